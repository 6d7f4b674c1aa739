"""Lets records share equal values, which is most of what the Jobs of one sweep hold."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

T = TypeVar("T", bound=Hashable)


def interner(size: int) -> Callable[[T], T]:
    """Unlike `sys.intern` on Python 3.12, it forgets, so it suits values that users make up."""
    return cast("Callable[[T], T]", functools.lru_cache(maxsize=size)(lambda value: value))
