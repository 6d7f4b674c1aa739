"""A cache for hot paths: a hit costs one dict look-up, and it is emptied when full."""

from collections.abc import Hashable
from typing import TypeVar

V = TypeVar("V")

_CAPACITY = 2048


class Memo(dict[Hashable, V]):
    def keep(self, key: Hashable, value: V) -> V:
        if len(self) >= _CAPACITY:
            self.clear()
        self[key] = value
        return value
