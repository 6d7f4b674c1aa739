"""A one-to-many mapping that leaves no empty entries behind."""

from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class Index(Generic[K, V]):
    def __init__(self) -> None:
        # Dicts, not sets: they keep their order, which keeps every run the same.
        self._entries: dict[K, dict[V, None]] = {}

    def __getitem__(self, key: K) -> Collection[V]:
        return self._entries.get(key, ())

    def keys(self) -> Iterable[K]:
        return self._entries.keys()

    def move(self, value: V, old: K | None, new: K | None) -> None:
        if old == new:
            return
        if old is not None:
            del self._entries[old][value]
            if not self._entries[old]:
                del self._entries[old]
        if new is not None:
            self._entries.setdefault(new, {})[value] = None
