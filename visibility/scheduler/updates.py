"""What a cycle does to Workloads. Each update is assumed at once, and stored by the caller."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from visibility.cache.queues.backlog import Explanation
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Admission, Workload
from visibility.scheduler.concurrency_limits import admit_without_quota
from visibility.scheduler.heads.classes import EquivalenceClass
from visibility.scheduler.verdict import Verdict
from visibility.workload import transitions


class WorkloadUpdate(NamedTuple):
    """A change that the snapshot has assumed already. The caller stores it or retracts it."""

    old: Workload
    new: Workload


@dataclass
class CycleResult:
    changes: list[WorkloadUpdate] = field(default_factory=list)
    explained: list[Workload] = field(default_factory=list)
    """Waiting Workloads whose reason may have changed."""


class Updates:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._now = 0.0
        self._result = CycleResult()

    def begin(self, now: float) -> CycleResult:
        """Returns the result that the updates from now on are added to."""
        self._now, self._result = now, CycleResult()
        return self._result

    def reserve(self, queue: ClusterQueue, workload: Workload, verdict: Verdict) -> None:
        admission = Admission(
            queue.name, verdict.assignments, self._snapshot.limits.slots(workload)
        )
        checks = queue.policy.checks_for(admission.flavors)
        self._change(workload, transitions.reserve(workload, admission, checks, self._now))

    def admit_without_quota(self, workload: Workload) -> None:
        self._change(workload, admit_without_quota(self._snapshot, workload, self._now))

    def preempt(self, workload: Workload, verdict: Verdict) -> None:
        self._change(workload, transitions.wait(workload, verdict.explanation, self._now))
        for holder, reason in verdict.victims:
            if not (running := holder.workload).evicted:
                self._change(running, transitions.preempt(running, reason, self._now, workload))

    def set_backfill(self, changes: Iterable[tuple[Workload, Workload]]) -> None:
        for old, new in changes:
            self._change(old, new)

    def explain(self, waiting: EquivalenceClass, front: Workload, why: Explanation) -> None:
        """Gives a class its reason for waiting."""
        is_new = waiting.explanation != why
        for group in (m.group for m in waiting.members) if is_new else waiting.unexplained:
            previous, group.explanation = group.explanation, why
            if group.ranks and (previous is None or previous.reason != why.reason):
                lq_backlog = self._snapshot.backlog.lq_backlogs[group.local_queue]
                self._result.explained += lq_backlog.members(group)
        waiting.explanation, waiting.unexplained = why, {}
        if front.awaits_victims:
            # It has no victims any more, so it gives up the head.
            self._change(front, transitions.wait(front, why, self._now))

    def _change(self, old: Workload, new: Workload) -> None:
        # One write at a time for each Workload; seeing that one land starts another cycle.
        if new is not old and old.key not in self._snapshot.assumed:
            self._snapshot.assume(new)
            self._result.changes.append(WorkloadUpdate(old, new))
