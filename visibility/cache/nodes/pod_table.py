"""The pods, by namespace, with changes held back until they are asked for."""

import itertools
from collections.abc import Collection, Iterator

from visibility.cache.table import Table
from visibility.model.core.pods import Pod
from visibility.model.meta import Key


class PodTable(Table[Pod]):
    """A Table without listeners. It keeps no key for a pod: that would be a fifth of the memory."""

    def __init__(self) -> None:
        super().__init__()
        self._applied: dict[str, dict[str, Pod]] = {}
        self._pending: dict[Key, Pod | None] = {}

    def __getitem__(self, key: Key) -> Pod:
        if (pod := self.find(key)) is None:
            raise KeyError(key)
        return pod

    def __iter__(self) -> Iterator[Key]:
        for namespace, pods in self._applied.items():
            keys = zip(itertools.repeat(namespace), pods)
            yield from itertools.filterfalse(self._pending.__contains__, keys)
        yield from (key for key, pod in self._pending.items() if pod)

    def __len__(self) -> int:
        arrivals = (bool(pod) - bool(self._find_applied(key)) for key, pod in self._pending.items())
        return sum(map(len, self._applied.values())) + sum(arrivals)

    def find(self, key: Key) -> Pod | None:
        return self._pending[key] if key in self._pending else self._find_applied(key)

    def put(self, record: Pod) -> None:
        if self.find(record.key) != record:
            self._pending[record.key] = record

    def remove(self, key: Key) -> None:
        if self.find(key):
            self._pending[key] = None

    def applied_in(self, namespace: str) -> Collection[Pod]:
        return self._applied.get(namespace, {}).values()

    @property
    def has_changes(self) -> bool:
        return bool(self._pending)

    def apply_changes(self, most: int) -> Iterator[tuple[Pod | None, Pod | None]]:
        """Applies the oldest of the pending changes, and yields each as (old, new)."""
        for key in list(itertools.islice(self._pending, most)):
            (namespace, _), new = key, self._pending.pop(key)
            pods = self._applied.setdefault(namespace, {})
            old = pods.pop(key[1], None)
            if new:
                pods[new.name] = new
            elif not pods:
                del self._applied[namespace]
            yield old, new
        if not self._pending:
            # A dict never gives back the room that a whole list once took.
            self._pending = {}

    def _find_applied(self, key: Key) -> Pod | None:
        pods = self._applied.get(key[0])
        return pods.get(key[1]) if pods else None
