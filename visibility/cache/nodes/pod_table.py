"""The pods, by namespace, with changes held back until they are asked for."""

import itertools
from collections.abc import Collection, Iterator

from visibility.cache.table import Table
from visibility.model.core.pods import Pod
from visibility.model.meta import Key


class PodTable(Table[Pod]):
    """To the watch that feeds it, a table like any other, though without listeners.

    It keeps no key for a pod, which would take a fifth of the memory.
    """

    def __init__(self) -> None:
        super().__init__()
        self._settled: dict[str, dict[str, Pod]] = {}
        self._news: dict[Key, Pod | None] = {}

    def __getitem__(self, key: Key) -> Pod:
        if (pod := self.find(key)) is None:
            raise KeyError(key)
        return pod

    def __iter__(self) -> Iterator[Key]:
        for namespace, pods in self._settled.items():
            keys = zip(itertools.repeat(namespace), pods)
            yield from itertools.filterfalse(self._news.__contains__, keys)
        yield from (key for key, pod in self._news.items() if pod)

    def __len__(self) -> int:
        arrivals = (bool(pod) - bool(self._find_settled(key)) for key, pod in self._news.items())
        return sum(map(len, self._settled.values())) + sum(arrivals)

    def find(self, key: Key) -> Pod | None:
        return self._news[key] if key in self._news else self._find_settled(key)

    def put(self, record: Pod) -> None:
        if self.find(record.key) != record:
            self._news[record.key] = record

    def remove(self, key: Key) -> None:
        if self.find(key):
            self._news[key] = None

    def settled_in(self, namespace: str) -> Collection[Pod]:
        return self._settled.get(namespace, {}).values()

    @property
    def has_changes(self) -> bool:
        return bool(self._news)

    def settle(self, most: int) -> Iterator[tuple[Pod | None, Pod | None]]:
        """Lets the oldest changes through, and tells of each."""
        for key in list(itertools.islice(self._news, most)):
            (namespace, _), new = key, self._news.pop(key)
            pods = self._settled.setdefault(namespace, {})
            old = pods.pop(key[1], None)
            if new:
                pods[new.name] = new
            elif not pods:
                del self._settled[namespace]
            yield old, new
        if not self._news:
            # A dict never gives back the room that a whole list once took.
            self._news = {}

    def _find_settled(self, key: Key) -> Pod | None:
        pods = self._settled.get(key[0])
        return pods.get(key[1]) if pods else None
