"""Containers that leave no empty entries behind, and that are cheap to copy."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Generic, Protocol, Self, TypeVar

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


class _Copyable(Protocol):
    def copy(self) -> Self: ...


C = TypeVar("C", bound=_Copyable)


class CopyOnWrite(dict[K, C]):
    """A dict that shares its values with its copies. Change a value only through `own`."""

    def __init__(self, new: Callable[[], C]) -> None:
        self._new = new
        self._owned: set[K] = set()

    def share(self, keys: Iterable[K] | None = None) -> "CopyOnWrite[K, C]":
        """A copy with these keys, or with all."""
        clone = CopyOnWrite[K, C](self._new)
        clone.update(self if keys is None else {key: self[key] for key in keys if key in self})
        self._owned.clear()
        return clone

    def own(self, key: K) -> C:
        if key not in self._owned:
            self._owned.add(key)
            self[key] = self[key].copy() if key in self else self._new()
        return self[key]

    def discard(self, key: K) -> None:
        self.pop(key, None)
        self._owned.discard(key)


def add_count(counts: Counter[K], key: K, amount: int) -> None:
    counts[key] += amount
    if not counts[key]:
        del counts[key]
