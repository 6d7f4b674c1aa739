"""Keeps count of the waiting Workloads by reason, from one scrape to the next.

One finish may change the reason of any Workload in its cohort, and only a verdict for each shape
can tell. So a scrape asks about a bounded number of shapes, those that were asked longest ago, and
the others keep their last reason. How many wait, and since when, is always current.
"""

import time
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from visibility.cache.table import either
from visibility.insight.insight import Insight
from visibility.insight.positions.reason_counts import ReasonCounts, ReasonGroup
from visibility.insight.stand_ins import is_stored
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
from visibility.model.vocabulary import Waiting
from visibility.scheduler.verdict import Reason

SHAPES_PER_SCRAPE = 250
# These say whose turn it is, so they do not pass from one Workload to the next of its shape.
_OF_A_TURN = (Waiting.PENDING_EVALUATION, Waiting.FOR_VICTIMS, Reason.BEHIND_HEAD)


class Head(NamedTuple):
    since: int
    reason: str


class QueueCounts(NamedTuple):
    counts: ReasonCounts
    head: Head | None


class _Tally(NamedTuple):
    """The counts of one LocalQueue."""

    counts: ReasonCounts
    reasons: dict[Hashable, str]
    """By shape."""
    revision: int
    """That of the cache when the oldest of the reasons was asked for."""
    asked_at: float


class WaitingCounts:
    def __init__(self, insight: Insight) -> None:
        self._insight, self._store = insight, insight.store
        self._tallies: dict[Key, _Tally] = {}
        """Those asked longest ago come first."""
        self._changes = Counter(self._store.local_queues.keys())
        """The LocalQueues whose tally is missing, or is of other Workloads than wait now."""
        self._sums: dict[str, QueueCounts] = {}
        insight.position_index.listeners.append(self._workload_changed)
        insight.snapshot.on_accounted.append(self._workload_changed)
        self._store.local_queues.subscribe(self._local_queue_changed)
        self._store.cluster_queues.subscribe(self._cluster_queue_changed)

    def update(self) -> Steps[float]:
        """Counts again. Returns the age of the oldest reason that may no longer hold."""
        revision, asked, age = self._insight.reader.revision, 0, 0.0
        for key, tally in list(self._tallies.items()):
            if tally.revision >= revision:
                break
            if asked >= SHAPES_PER_SCRAPE and tally.counts.reasons:
                age = time.monotonic() - tally.asked_at
                break
            asked += yield from self._count(key, None)
        for key in list(self._changes):
            yield from self._count(key, self._tallies.get(key))
        return age

    def of(self, queue: ClusterQueue) -> QueueCounts:
        """The counts as of the last `update`."""
        if (known := self._sums.get(queue.name)) is None:
            counts = ReasonCounts()
            for key in self._store.local_queues_of[queue.name]:
                if tally := self._tallies.get(key):
                    counts.add(tally.counts)
            known = self._sums[queue.name] = QueueCounts(counts, self._head(queue))
        return known

    def _head(self, queue: ClusterQueue) -> Head | None:
        if (placed := self._insight.head(queue)) is None:
            return None
        head = ReasonGroup(placed[0])
        reason = self._reason(head, self._shape(head), self._tallies.get(head.first.local_queue))
        return Head(self._insight.since(head.first), reason)

    def _count(self, key: Key, last: _Tally | None) -> Steps[int]:
        """Counts a LocalQueue, with the reasons in `last`. Returns how many shapes it has."""
        tally = _Tally(ReasonCounts(), {}, self._insight.reader.revision, time.monotonic())
        changes, shapes = self._changes[key], 0

        def reason_of(same_reason: ReasonGroup) -> str:
            nonlocal shapes
            shapes += same_reason.group is None
            reason = self._reason(same_reason, shape := self._shape(same_reason), last)
            if shape and reason not in _OF_A_TURN:
                tally.reasons[shape] = reason
            return reason

        yield from tally.counts.take(self._insight, [key], reason_of)
        if local := self._store.local_queues.find(key):
            if last and key in self._tallies:
                self._tallies[key] = last._replace(counts=tally.counts, reasons=tally.reasons)
            else:
                self._tallies.pop(key, None)
                self._tallies[key] = tally
            self._sums.pop(local.cluster_queue, None)
            if self._changes[key] == changes:
                del self._changes[key]
        yield
        return shapes

    def _reason(self, same_reason: ReasonGroup, shape: Hashable, last: _Tally | None) -> str:
        known = last.reasons.get(shape) if last else None
        return known or self._insight.why(same_reason.first).reason

    def _shape(self, same_reason: ReasonGroup) -> Hashable:
        """What its reason is kept by. None if the reason is that one Workload's own."""
        first = same_reason.first
        if not (first.admissible and is_stored(first)):
            return None
        return self._insight.snapshot.backlog.request(first), same_reason.group is None

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload in filter(None, (old, new)):
            waits = not (workload.admission and (workload.reservation or workload.finished))
            if waits and workload.local_queue in self._store.local_queues:
                self._changes[workload.local_queue] += 1

    def _local_queue_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        if not (old and new and (old.cluster_queue, old.stop) == (new.cluster_queue, new.stop)):
            self._forget(either(old, new).key)
            if old:
                self._sums.pop(old.cluster_queue, None)

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if not (old and new and (old.policy, old.deleting) == (new.policy, new.deleting)):
            name = either(old, new).name
            self._sums.pop(name, None)
            for key in self._store.local_queues_of[name]:
                self._forget(key)

    def _forget(self, key: Key) -> None:
        self._tallies.pop(key, None)
        self._changes[key] += 1
        if key not in self._store.local_queues:
            del self._changes[key]
