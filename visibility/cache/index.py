"""An index and a counter that leave no empty entries behind."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class Index(Generic[K, V]):
    """A one-to-many mapping."""

    def __init__(self) -> None:
        # Dicts, not sets: they keep their order, which keeps every run the same.
        self._entries: dict[K, dict[V, None]] = {}
        self._is_shared = False

    def __getitem__(self, key: K) -> Collection[V]:
        return self._entries.get(key, ())

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

    def copy(self) -> "Index[K, V]":
        """A copy that shares the entries until either of the two changes."""
        clone = Index[K, V]()
        clone._entries = self._entries
        clone._is_shared = self._is_shared = True
        return clone

    def move(self, value: V, old: K | None, new: K | None) -> None:
        if old == new:
            return
        if self._is_shared:
            self._entries = {key: dict(values) for key, values in self._entries.items()}
            self._is_shared = False
        if old is not None:
            del self._entries[old][value]
            if not self._entries[old]:
                del self._entries[old]
        if new is not None:
            self._entries.setdefault(new, {})[value] = None


def add_count(counts: Counter[K], key: K, amount: int) -> None:
    counts[key] += amount
    if not counts[key]:
        del counts[key]
