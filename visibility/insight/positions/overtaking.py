"""Counts the later Workloads that have been given quota while one waits.

A replica that has just started knows only of those that still exist, so its count may be lower.
"""

import bisect
import itertools
from collections import defaultdict
from typing import NamedTuple

from visibility.cache.cache import Cache
from visibility.cache.quota.holders import Arrival
from visibility.model import vocabulary
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key

MOST_KEPT = 10_000
"""For each ClusterQueue."""
_STARVED_AFTER = 5
_FIRST_PRUNING = 64
_MOST_PRIORITIES = 256


class _Start(NamedTuple):
    arrival: Arrival
    uid: str
    key: Key
    reserved_at: int


class Passed(NamedTuple):
    by: int = 0
    first: int = 0
    last: int = 0
    """When the earliest and the latest to arrive got their quota."""

    def is_starved(self, now: float) -> bool:
        """Whether several have passed it, and went on doing so for over half of the time since."""
        return self.by >= _STARVED_AFTER and now - self.last <= self.last - self.first


class Overtaking:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._arrival = cache.snapshot.ranking.arrival
        self._starts = defaultdict[str, list[_Start]](list)
        """By ClusterQueue, in order of arrival."""
        self._pruned_at: dict[str, int] = {}
        for workload in cache.store.workloads.values():
            self._workload_changed(None, workload)
        cache.store.workloads.subscribe(self._workload_changed)
        cache.store.cluster_queues.subscribe(
            lambda old, new: self._forget(old.name) if old and not new else None
        )

    def of(self, queue: str, workload: Workload) -> Passed:
        starts = self._starts.get(queue, [])
        index = bisect.bisect_left(starts, (self._arrival(workload), workload.uid + "\0"))
        if workload.evicted and (waiting := workload.condition(vocabulary.QUOTA_RESERVED)):
            # Those that started while it ran have not passed it.
            starts, index = (
                [each for each in starts[index:] if each.reserved_at >= waiting.since],
                0,
            )
        if index == len(starts):
            return Passed()
        return Passed(len(starts) - index, starts[index].reserved_at, starts[-1].reserved_at)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if not (new and new.admission) or (old and old.admission):
            return
        if reserved := new.when(vocabulary.QUOTA_RESERVED):
            starts = self._starts[queue := new.admission.cluster_queue]
            start = _Start(self._arrival(new), new.uid, new.key, reserved.since)
            index = bisect.bisect_left(starts, start[:2])
            is_known = index < len(starts) and starts[index].uid == new.uid
            starts[index : index + is_known] = [start]
            if len(starts) >= self._pruned_at.get(queue, _FIRST_PRUNING):
                self._prune(queue)

    def _prune(self, queue: str) -> None:
        """Drops those that are gone, and arrived before all that wait."""
        starts, order = self._starts[queue], self._cache.order.queues.get(queue)
        ranks = itertools.islice(order.firsts_by_priority(), _MOST_PRIORITIES) if order else ()
        waiting = filter(None, map(self._cache.order.find, ranks))
        oldest = min(map(self._arrival, waiting), default=None)
        stored = self._cache.store.workloads
        kept = [s for s in starts if (oldest and s.arrival >= oldest) or s.key in stored]
        starts[:] = kept[-MOST_KEPT:]
        self._pruned_at[queue] = len(starts) + max(_FIRST_PRUNING, len(starts) // 4)

    def _forget(self, queue: str) -> None:
        self._starts.pop(queue, None)
        self._pruned_at.pop(queue, None)
