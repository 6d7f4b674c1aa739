"""A Table: the records of one kind by key, with listeners for their changes."""

from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from typing import Any, TypeVar

from visibility.model.meta import Key, Record

R = TypeVar("R", bound=Record)


class Table(Mapping[Key, R]):
    def __init__(self) -> None:
        self._records: dict[Key, R] = {}
        self._is_shared = False
        self.revision = 0
        """For configuration: the store's revision when one of these records last raised it."""
        self._listeners: list[Callable[[R | None, R | None], None]] = []

    def __getitem__(self, key: Key) -> R:
        return self._records[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def values(self) -> ValuesView[R]:
        return self._records.values()

    def items(self) -> ItemsView[Key, R]:
        return self._records.items()

    def copy(self) -> "Table[R]":
        """A table without listeners. The two share their records until either one changes."""
        clone = Table[R]()
        clone._records = self._records
        clone._is_shared = self._is_shared = True
        return clone

    def copy_keys(self) -> set[Key]:
        """The keys, much sooner than from `set(table)`, which would hash each anew."""
        return set(self._records)

    def expose_to_collector(self) -> None:
        """Makes the garbage collector track the records' dict, so that `gc.freeze` covers it."""
        records: dict[Any, Any] = self._own_records()
        records[None] = []
        del records[None]

    def find(self, key: Key) -> R | None:
        return self._records.get(key)

    def named(self, name: str) -> R | None:
        """A record at cluster scope."""
        return self._records.get(("", name))

    def subscribe(self, listener: Callable[[R | None, R | None], None]) -> Callable[[], None]:
        """Calls `listener(old, new)` after each change, until the returned function is called."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def put(self, record: R) -> None:
        key = record.key
        old = self._records.get(key)
        if old is not None and old.uid != record.uid:
            # Deleted and created again while nobody was watching.
            self.remove(key)
            old = None
        self._own_records()[key] = record
        for listener in self._listeners:
            listener(old, record)

    def remove(self, key: Key) -> None:
        if (old := self._own_records().pop(key, None)) is not None:
            for listener in self._listeners:
                listener(old, None)

    def _own_records(self) -> dict[Key, R]:
        if self._is_shared:
            self._records, self._is_shared = dict(self._records), False
        return self._records


def either(old: R | None, new: R | None) -> R:
    """The newest known record of a change."""
    record = new or old
    assert record is not None
    return record
