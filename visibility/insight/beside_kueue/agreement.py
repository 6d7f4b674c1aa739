"""Compares each decision of Kueue with what we expected just before it."""

from collections import Counter, deque
from enum import StrEnum

from visibility.cache.snapshot import Snapshot, reserves
from visibility.insight.explain.evaluation import CohortEvaluations
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import PodSetAssignment, Workload
from visibility.model.names import Mode
from visibility.scheduler.verdict import Fit

RECENT = 20
_TOLERATED = 2


class Decision(StrEnum):
    ADMISSION = "admission"
    PREEMPTION = "preemption"
    REFUSAL = "refusal"


class Agreement:
    def __init__(self, snapshot: Snapshot, evaluations: CohortEvaluations) -> None:
        self._snapshot = snapshot
        self._evaluations = evaluations
        self.totals = Counter[tuple[Decision, bool]]()
        """By kind, and by whether it was expected."""
        self.recent: dict[tuple[bool, str], deque[bool]] = {}
        """By the root of a cohort tree: whether that is a ClusterQueue, and its name."""
        if snapshot.store.mode is Mode.OBSERVE:
            snapshot.on_storing.append(self._storing)

    def surprises(self, queue: ClusterQueue) -> tuple[int, int] | None:
        """How many of how many recent decisions in its tree were unexpected, if that is many."""
        recent = self.recent.get(self._key(queue), ())
        unexpected = len(recent) - sum(recent)
        return (unexpected, len(recent)) if unexpected > _TOLERATED else None

    def count(self, queue: ClusterQueue, decision: Decision, expected: bool) -> None:
        self.totals[decision, expected] += 1
        if (key := self._key(queue)) not in self.recent:
            quota = self._snapshot.quota
            for is_queue, name in list(self.recent) if len(self.recent) > len(quota.queues) else ():
                if name not in (quota.queues if is_queue else quota.cohorts):
                    del self.recent[is_queue, name]
        self.recent.setdefault(key, deque(maxlen=RECENT)).append(expected)

    def _key(self, queue: ClusterQueue) -> tuple[bool, str]:
        root = self._snapshot.quota.queues[queue.name].root
        return root.is_queue, root.name

    def _storing(self, old: Workload, new: Workload) -> None:
        store = self._snapshot.store
        queue = store.cluster_queues.named(new.admission.cluster_queue) if new.admission else None
        if queue is None or queue.problem or old.uid != new.uid:
            return
        if store.requires_placement(queue) and not self._snapshot.knows_nodes:
            return
        if reserves(old, new) and not old.problem:
            self.count(queue, Decision.ADMISSION, self._expects_admission(queue, old, new))
        is_preempted = old.reservation and new.when(vocabulary.PREEMPTED) and not old.evicted
        if is_preempted and (victims := self._evaluations.of(queue).next_victims()) is not None:
            self.count(queue, Decision.PREEMPTION, old.key in victims)

    def _expects_admission(self, queue: ClusterQueue, old: Workload, new: Workload) -> bool:
        """Whose turn it was is not compared: Kueue's writes of one cycle land in any order."""
        assert new.admission is not None
        verdict = self._evaluations.of(queue).shared_verdict(queue, old).verdict
        expected, given = verdict.assignments, new.admission.assignments
        return verdict.fit is Fit.NOW and set(map(_gist, expected)) == set(map(_gist, given))


def _gist(assignment: PodSetAssignment) -> tuple[str, int, frozenset[str]]:
    flavors = frozenset(fr.flavor for fr, amount in assignment.usage if amount)
    return assignment.pod_set, assignment.count, flavors
