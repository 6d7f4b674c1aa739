"""Concurrency limits in admission, and the Jobs that wait for nothing else."""

from collections.abc import Callable, Iterable

from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.limits import ConcurrencySlot, Limit, limit_kind
from visibility.model.kueue.workload import Admission, PodSetAssignment, Workload
from visibility.model.vocabulary import Waiting
from visibility.scheduler.verdict import Blocker, Fit, Verdict
from visibility.workload import transitions


def limit_blockers(snapshot: Snapshot, slots: Iterable[ConcurrencySlot]) -> tuple[Blocker, ...]:
    return tuple(
        Blocker(Waiting.FOR_LIMIT, _is_full(limit, slot), slot=slot)
        for limit, slot in snapshot.limits.full(slots)
    )


def _is_full(limit: Limit, slot: ConcurrencySlot) -> str:
    share = ""
    if limit.per_label:
        share = (
            f" with {limit.per_label}={slot.value}" if slot.value else f" without {limit.per_label}"
        )
    return f"{limit_kind(limit.key)} {limit.name} lets no more Jobs{share} run at once"


def decide_without_queue(snapshot: Snapshot, workload: Workload) -> Verdict:
    if blockers := limit_blockers(snapshot, snapshot.limits.slots(workload)):
        return Verdict(Fit.NONE, reason=Waiting.FOR_LIMIT, blockers=blockers)
    return Verdict(Fit.NOW, _assignments(workload))


def admit_without_quota(snapshot: Snapshot, workload: Workload, now: float) -> Workload:
    """Admits a Workload that takes no quota, whether or not a slot is free."""
    admission = Admission("", _assignments(workload), snapshot.limits.slots(workload))
    return transitions.reserve(workload, admission, [], now)


def head_without_queue(
    snapshot: Snapshot, premature: Callable[[Workload], bool]
) -> Workload | None:
    """The first in any namespace, since a ClusterConcurrencyLimit spans them."""
    lq_backlogs = (
        lq_backlog for (_, name), lq_backlog in snapshot.backlog.lq_backlogs.items() if not name
    )
    heads = [
        head for lq_backlog in lq_backlogs if (head := lq_backlog.head()) and not premature(head[1])
    ]
    return min(heads, key=lambda head: head[0])[1] if heads else None


def _assignments(workload: Workload) -> tuple[PodSetAssignment, ...]:
    return tuple(PodSetAssignment(pod_set.name, pod_set.count, ()) for pod_set in workload.pod_sets)
