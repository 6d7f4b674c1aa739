"""Concurrency limits in admission, and the Jobs that wait for nothing else."""

from collections.abc import Callable

from visibility.cache.cache import Cache
from visibility.model.kueue.limits import ConcurrencySlot, Limit, limit_kind
from visibility.model.kueue.workload import Admission, PodSetAssignment, Workload
from visibility.model.vocabulary import Waiting
from visibility.scheduler.verdict import Blocker, Fit, Verdict
from visibility.workload import transitions


def limit_blockers(snapshot: Cache, workload: Workload) -> tuple[Blocker, ...]:
    return tuple(
        Blocker(Waiting.FOR_LIMIT, _is_full(limit, seat), seat=seat)
        for limit, seat in snapshot.limits.full(workload)
    )


def _is_full(limit: Limit, seat: ConcurrencySlot) -> str:
    share = ""
    if limit.per_label:
        share = (
            f" with {limit.per_label}={seat.value}" if seat.value else f" without {limit.per_label}"
        )
    return f"{limit_kind(limit.key)} {limit.name} lets no more Jobs{share} run at once"


def needs_no_queue(snapshot: Cache, workload: Workload) -> bool:
    """Where every Job must name a queue, a limit of one's own is no way round that."""
    return (
        not workload.queue_name
        and not snapshot.settings.manage_jobs_without_queue_name
        and bool(snapshot.limits.seats(workload))
    )


def decide_without_queue(snapshot: Cache, workload: Workload) -> Verdict:
    if blockers := limit_blockers(snapshot, workload):
        return Verdict(Fit.NONE, reason=Waiting.FOR_LIMIT, blockers=blockers)
    return Verdict(Fit.NOW, _grants(workload))


def seat(snapshot: Cache, workload: Workload, now: float) -> Workload:
    """Admits a Workload that takes no quota, whether or not a seat is free."""
    admission = Admission("", _grants(workload), snapshot.limits.seats(workload))
    return transitions.reserve(workload, admission, [], now)


def head_without_queue(snapshot: Cache, premature: Callable[[Workload], bool]) -> Workload | None:
    """The first in any namespace, since a ClusterConcurrencyLimit spans them."""
    lanes = (lane for (_, name), lane in snapshot.backlog.lanes.items() if not name)
    heads = [head for lane in lanes if (head := lane.head()) and not premature(head[1])]
    return min(heads, key=lambda head: head[0])[1] if heads else None


def _grants(workload: Workload) -> tuple[PodSetAssignment, ...]:
    return tuple(PodSetAssignment(pod_set.name, pod_set.count, ()) for pod_set in workload.pod_sets)
