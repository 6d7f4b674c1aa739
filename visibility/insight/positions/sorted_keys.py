"""A sorted set that a full garbage collection does not have to go through.

The collector follows every reference in a list, as in a SortedList. It stops looking at a tuple
once it has seen that nothing in it can form a cycle.
"""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import itemgetter
from typing import Generic, TypeVar

K = TypeVar("K", str, tuple[str, str, str])

_WIDEST = 64
_last = itemgetter(-1)


class SortedKeys(Generic[K]):
    __slots__ = ("_chunks",)

    def __init__(self) -> None:
        self._chunks: list[tuple[K, ...]] = []

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def add(self, key: K) -> None:
        at = max(0, min(bisect_left(self._chunks, key, key=_last), len(self._chunks) - 1))
        keys = list(self._chunks[at] if self._chunks else ())
        keys.insert(bisect_left(keys, key), key)
        halves = [keys[: _WIDEST // 2], keys[_WIDEST // 2 :]] if len(keys) > _WIDEST else [keys]
        self._chunks[at : at + 1] = map(tuple, halves)

    def remove(self, key: K) -> None:
        at = bisect_left(self._chunks, key, key=_last)
        keys = list(self._chunks[at])
        keys.remove(key)
        self._chunks[at : at + 1] = [tuple(keys)] if keys else []

    def after(self, key: K) -> Iterator[K]:
        """The greater keys, in order. Valid only until the next change."""
        chunks = self._chunks
        following = range(bisect_right(chunks, key, key=_last), len(chunks))
        rests = (chunks[at][bisect_right(chunks[at], key) :] for at in following)
        return itertools.chain.from_iterable(rests)
