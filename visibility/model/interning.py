"""Lets records share equal values, which is most of what the Jobs of one sweep hold."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

T = TypeVar("T", bound=Hashable)


def interner(size: int) -> Callable[[T], T]:
    """Makes an intern function. It forgets, unlike `sys.intern`, so it suits what users make up."""
    return cast("Callable[[T], T]", functools.lru_cache(maxsize=size)(lambda value: value))
