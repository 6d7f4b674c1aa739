"""What waits for one condition, in order. The first that fits is found without a scan."""

import bisect
from collections.abc import Callable, Iterator
from operator import attrgetter, itemgetter
from typing import Generic, TypeVar

from visibility.cache.quota.shares import ShareOrder
from visibility.scheduler.heads.conditions import Amounts, is_within

T = TypeVar("T")

Seniority = tuple[int, tuple[int, int], str, int]
"""Negated priority, arrival and UID, and a number that keeps any two apart."""
ListKey = tuple[ShareOrder, Seniority]

_BLOCK = 32
_key = itemgetter(0)
_last = attrgetter("last")


class _Block(Generic[T]):
    __slots__ = ("_least", "entries")

    def __init__(self, entries: list[tuple[ListKey, Amounts, T]]) -> None:
        self.entries = entries
        self._least: Amounts | None = None

    @property
    def last(self) -> ListKey:
        return self.entries[-1][0]

    @property
    def least(self) -> Amounts:
        """The smallest amount of each resource. If that does not fit, no entry does."""
        if self._least is None:
            self._least = tuple(map(min, zip(*map(itemgetter(1), self.entries), strict=True)))
        return self._least

    def changed(self) -> None:
        self._least = None


class WaitList(Generic[T]):
    def __init__(self) -> None:
        self._blocks: list[_Block[T]] = []

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def __iter__(self) -> Iterator[tuple[ListKey, T]]:
        return ((key, value) for block in self._blocks for key, _, value in block.entries)

    def add(self, key: ListKey, amounts: Amounts, value: T) -> None:
        if not self._blocks:
            self._blocks.append(_Block([(key, amounts, value)]))
            return
        index = min(bisect.bisect_left(self._blocks, key, key=_last), len(self._blocks) - 1)
        block = self._blocks[index]
        bisect.insort(block.entries, (key, amounts, value), key=_key)
        block.changed()
        if len(block.entries) > 2 * _BLOCK:
            self._blocks.insert(index + 1, _Block(block.entries[_BLOCK:]))
            del block.entries[_BLOCK:]

    def remove(self, key: ListKey) -> None:
        index = bisect.bisect_left(self._blocks, key, key=_last)
        block = self._blocks[index]
        del block.entries[bisect.bisect_left(block.entries, key, key=_key)]
        block.changed()
        if index and len(self._blocks[index - 1].entries) + len(block.entries) <= _BLOCK:
            self._blocks[index - 1].entries += block.entries
            self._blocks[index - 1].changed()
            del self._blocks[index]
        elif not block.entries:
            del self._blocks[index]

    def first(
        self, room: Amounts, after: ListKey | None = None, wanted: Callable[[T], bool] = bool
    ) -> tuple[ListKey, T] | None:
        start = bisect.bisect_right(self._blocks, after, key=_last) if after else 0
        for block in self._blocks[start:]:
            if is_within(block.least, room):
                skipped = bisect.bisect_right(block.entries, after, key=_key) if after else 0
                for key, amounts, value in block.entries[skipped:]:
                    if is_within(amounts, room) and wanted(value):
                        return key, value
        return None
