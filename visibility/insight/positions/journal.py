"""Recent arrivals and departures, so that a watch can resume on any replica.

A mark is a digest of which objects exist in a namespace, or in all, with everything that selectors
can see of them. Replicas pass through the same marks, without sharing a counter or a clock.
"""

import hashlib
import itertools
from collections import deque
from typing import NamedTuple

from visibility.model.kueue.workload import Workload

MODULUS = 2**64
_LENGTH = 8192


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


class JournalEntry(NamedTuple):
    namespace: str
    name: str
    old: Workload | None
    rerouted: bool
    """Not a Workload: a LocalQueue has come or gone under Workloads that name it."""
    mark_before: int
    cluster_mark_before: int


class Journal:
    def __init__(self) -> None:
        self._marks: dict[str, int] = {}
        self._entries = deque[JournalEntry](maxlen=_LENGTH)
        self.length = 0
        """How many entries were ever recorded."""

    def mark(self, namespace: str) -> int:
        """The present mark of a namespace. The empty namespace stands for all."""
        return self._marks.get(namespace, 0)

    def record(
        self, namespace: str, name: str, old: Workload | None, shift: int, rerouted: bool = False
    ) -> None:
        self.length += 1
        entry = JournalEntry(namespace, name, old, rerouted, self.mark(namespace), self.mark(""))
        self._entries.append(entry)
        for scope in (namespace, ""):
            if mark := (self._marks.pop(scope, 0) + shift) % MODULUS:
                self._marks[scope] = mark

    def since(self, namespace: str, mark: int, *, exact: bool) -> list[JournalEntry] | None:
        """The entries after a mark. None if the mark is too old, or still to come.

        A mark recurs when something comes and goes. That matters only to a reader who may have
        seen more than the mark says, and so is not `exact`.
        """
        entries = [entry for entry in self._entries if namespace in ("", entry.namespace)]
        marks = (e.mark_before if namespace else e.cluster_mark_before for e in entries)
        passes = enumerate(itertools.chain(marks, [self.mark(namespace)]))
        found = [index for index, passed in passes if passed == mark]
        return entries[found[-1 if exact else 0] :] if found else None
