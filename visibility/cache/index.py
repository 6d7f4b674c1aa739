"""A one-to-many mapping that leaves no empty entries behind."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class Index(Generic[K, V]):
    def __init__(self) -> None:
        # Dicts, not sets: they keep their order, which keeps every run the same.
        self._entries: dict[K, dict[V, None]] = {}
        self._is_shared = False

    def __getitem__(self, key: K) -> Collection[V]:
        return self._entries.get(key, ())

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

    def keys(self) -> Iterable[K]:
        return self._entries.keys()

    def copy(self) -> "Index[K, V]":
        """The two share their entries until either one changes."""
        twin = Index[K, V]()
        twin._entries = self._entries
        twin._is_shared = self._is_shared = True
        return twin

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
