"""Keeps count of the waiting Workloads by reason, from one scrape to the next.

One finish may change the reason of any Workload in its cohort, and only a verdict for each shape
can tell. So a scrape spends a bounded amount of work on the shapes that were asked longest ago. The
others keep their last reason, unless the leader has stored another on one of their Workloads. How
many wait, and since when, is always current.
"""

import time
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from visibility.cache.table import either
from visibility.insight.explain.head_search import verdict_work
from visibility.insight.insight import Insight
from visibility.insight.positions.reason_counts import ReasonCounts, ReasonGroup
from visibility.insight.stand_ins import is_stored
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
from visibility.model.vocabulary import Waiting
from visibility.scheduler.verdict import Reason

# In the units of `verdict_work`. This is about a tenth of a second.
WORK_PER_SCRAPE = 1600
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
    """That of the cache when the oldest of the reasons was asked for; -1 if one never was."""
    asked_at: float


class WaitingCounts:
    def __init__(self, insight: Insight) -> None:
        self._insight, self._store = insight, insight.store
        self._tallies: dict[Key, _Tally] = {}
        """Those asked longest ago come first."""
        self._changes = Counter(self._store.local_queues.keys())
        """The LocalQueues whose tally is missing, or is of other Workloads than wait now."""
        self._sums: dict[str, QueueCounts] = {}
        self._work_left = 0
        insight.position_index.listeners.append(self._workload_changed)
        insight.snapshot.on_accounted.append(self._workload_changed)
        self._store.local_queues.subscribe(self._local_queue_changed)
        self._store.cluster_queues.subscribe(self._cluster_queue_changed)

    def update(self) -> Steps[float]:
        """Counts again. Returns the age of the oldest reason that may no longer hold."""
        revision, self._work_left = self._insight.reader.revision, WORK_PER_SCRAPE
        for key, tally in list(self._tallies.items()):
            if self._work_left <= 0:
                break
            if tally.revision < revision:
                yield from self._count(key, None, may_trust_stored=False)
        for key in list(self._changes):
            yield from self._count(key, self._tallies.get(key), self._work_left <= 0)
        tallies = self._tallies.values()
        old = (t.asked_at for t in tallies if t.revision < revision and t.counts.reasons)
        now = time.monotonic()
        return now - min(old, default=now)

    def of(self, queue: ClusterQueue) -> QueueCounts:
        """The counts as of the last `update`."""
        if (known := self._sums.get(queue.name)) is None:
            counts = ReasonCounts()
            for key in self._store.local_queues_of[queue.name]:
                if tally := self._tallies.get(key):
                    counts.add(tally.counts)
            known = self._sums[queue.name] = QueueCounts(counts, self._head(queue))
        return known

    def reasons_in(self, local_queue: Key) -> Counter[str]:
        tally = self._tallies.get(local_queue)
        return tally.counts.reasons if tally else Counter()

    def _head(self, queue: ClusterQueue) -> Head | None:
        if (placed := self._insight.head(queue)) is None:
            return None
        head = ReasonGroup(placed[0])
        tally = self._tallies.get(head.first.local_queue)
        known = tally.reasons.get(self._shape(head)) if tally else None
        return Head(self._insight.since(head.first), known or self._insight.why(head.first).reason)

    def _count(self, key: Key, last: _Tally | None, may_trust_stored: bool) -> Steps[None]:
        """Counts a LocalQueue. It asks for the reasons that are not in `last`."""
        revision, began = self._insight.reader.revision, time.monotonic()
        counts, reasons, changes = ReasonCounts(), dict[Hashable, str](), self._changes[key]
        queue = self._store.cluster_queue_of(key)
        # In a StrictFIFO queue, what is stored does not tell the head from those behind it.
        trusts = may_trust_stored and queue is not None and not queue.policy.strict

        def reason_of(same_reason: ReasonGroup) -> str:
            nonlocal revision
            shape, first = self._shape(same_reason), same_reason.first
            if last and shape in last.reasons:
                reason = last.reasons[shape]
            elif trusts and shape and first.waiting_reason == Waiting.FOR_QUOTA:
                reason, revision = Waiting.FOR_QUOTA, -1
            else:
                reason = self._insight.why(first).reason
                # The rest of a group share the verdict of its first.
                if same_reason.group is None:
                    self._work_left -= verdict_work(queue) if queue else 1
            if shape and reason not in _OF_A_TURN:
                reasons[shape] = reason
            return reason

        yield from counts.take(self._insight, [key], reason_of)
        is_forgotten = last is not None and key not in self._tallies
        if (local := self._store.local_queues.find(key)) and not is_forgotten:
            if last:
                revision, began = min(revision, last.revision), last.asked_at
            else:
                self._tallies.pop(key, None)
            self._tallies[key] = _Tally(counts, reasons, revision, began)
            self._sums.pop(local.cluster_queue, None)
            if self._changes[key] == changes:
                del self._changes[key]
        yield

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
        if old and new and (stored := new.waiting_reason) not in ("", old.waiting_reason):
            tally = self._tallies.get(new.local_queue)
            if tally and stored not in tally.counts.reasons:
                self._forget(new.local_queue)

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
