"""All that the scheduler may read of a pending Workload."""

from typing import Self

import msgspec

from visibility.model import vocabulary
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.workload import BackfillReservation, PodSet, Workload, remaining_pods


class SchedulingRequest(msgspec.Struct, frozen=True, gc=False):
    """What `decide` gets in place of a Workload.

    Equal requests get equal verdicts, so the request is also the key under which a verdict is
    shared. To let `decide` read something new of a Workload, add a field here.
    """

    namespace: str
    queue_name: str
    framework: str
    pod_sets: tuple[PodSet, ...]
    reclaimable: tuple[tuple[str, int], ...]
    priority: int
    slots: tuple[ConcurrencySlot, ...]
    awaits_victims: bool
    preempts_in_return: bool
    """It was preempted, and now waits for victims of its own."""
    was_reclaimed: bool
    is_preempted_too_often: bool
    holds_quota_for: int | None
    backfill: BackfillReservation | None
    arrival: tuple[int, int] = (0, 0)
    """Set only where it decides who may be preempted, since no two Workloads share it."""

    @classmethod
    def of(cls, workload: Workload, slots: tuple[ConcurrencySlot, ...] = ()) -> Self:
        was_preempted = workload.when(vocabulary.PREEMPTED) is not None
        return cls(
            workload.namespace,
            workload.queue_name,
            workload.owner.framework if workload.owner else "",
            workload.pod_sets,
            workload.reclaimable,
            workload.priority,
            slots,
            awaits_victims := workload.awaits_victims,
            was_preempted and awaits_victims,
            was_preempted and workload.was_reclaimed,
            was_preempted and workload.is_preempted_too_often,
            workload.holds_quota_for,
            workload.backfill,
        )

    def remaining(self, pod_set: PodSet) -> int:
        return remaining_pods(pod_set, self.reclaimable)
