"""Concurrency limits in admission, and the Jobs that wait for nothing else."""

from collections.abc import Iterable

from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.limits import ConcurrencySlot, Limit, limit_kind
from visibility.model.kueue.workload import Admission, PodSetAssignment, Workload
from visibility.model.vocabulary import Waiting
from visibility.scheduler.verdict import Blocker, Fit, Verdict
from visibility.workload import transitions


def limit_blockers(snapshot: Snapshot, slots: Iterable[ConcurrencySlot]) -> tuple[Blocker, ...]:
    full = snapshot.limits.full(slots)
    return tuple(Blocker(Waiting.FOR_LIMIT, _is_full(x, slot), slot=slot) for x, slot in full)


def _is_full(limit: Limit, slot: ConcurrencySlot) -> str:
    share = f" with {limit.per_label}={slot.value}" if slot.value else f" without {limit.per_label}"
    jobs = f"Jobs{share}" if limit.per_label else "Jobs"
    return f"{limit_kind(limit.key)} {limit.name} lets no more {jobs} run at once"


def decide_without_queue(snapshot: Snapshot, workload: Workload) -> Verdict:
    if blockers := limit_blockers(snapshot, snapshot.limits.slots(workload)):
        return Verdict(Fit.NONE, reason=Waiting.FOR_LIMIT, blockers=blockers)
    return Verdict(Fit.NOW, _assignments(workload))


def admit_without_quota(snapshot: Snapshot, workload: Workload, now: float) -> Workload:
    """Admits a Workload that takes no quota, whether or not a slot is free."""
    admission = Admission("", _assignments(workload), snapshot.limits.slots(workload))
    return transitions.reserve(workload, admission, [], now)


def _assignments(workload: Workload) -> tuple[PodSetAssignment, ...]:
    return tuple(PodSetAssignment(pod_set.name, pod_set.count, ()) for pod_set in workload.pod_sets)
