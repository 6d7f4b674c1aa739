"""Books room for the pods that admitted Workloads have yet to get onto a node."""

from visibility.cache.cache import Cache
from visibility.cache.nodes.assumed_pods import AssumedPlacement, AssumedPods
from visibility.cache.nodes.columns import NodeColumns
from visibility.model import vocabulary
from visibility.model.core.placement import Placement, PodRequirements
from visibility.model.kueue.workload import Workload
from visibility.scheduler.placement.pod_requirements import (
    PodSetRequest,
    assigned_requests,
    pod_labels,
    pod_requirements,
)
from visibility.scheduler.placement.results import placement_of, what_if
from visibility.workload.pod_requests import InvalidResourcesError


def planned(snapshot: Cache, bookings: AssumedPods) -> AssumedPods:
    """The bookings, with every plan that was due. Older reservations choose first."""
    for workload in sorted(bookings.due.values(), key=_seniority) if bookings.due else ():
        assert workload.admission is not None
        made = {plan.pod_set for plan in bookings.plans.get(workload.key, ())}
        for wish in assigned_requests(workload, workload.admission.grants):
            if wish.pod_set.name not in made and (count := _unbound(bookings, workload, wish)):
                _plan(snapshot, bookings, workload, wish._replace(pods=count))
        del bookings.due[workload.key]
    return bookings


def _seniority(workload: Workload) -> tuple[int, str]:
    reserved = workload.condition(vocabulary.QUOTA_RESERVED)
    return reserved.since if reserved else 0, workload.uid


def _unbound(bookings: AssumedPods, workload: Workload, wish: PodSetRequest) -> int:
    fleet, name = bookings.fleet, wish.pod_set.name
    if workload.evicted:
        return 0
    seen = bookings.pods_of(workload, name, fleet.unbound)
    if not _is_predictable(workload):
        return seen
    return max(seen, wish.pods - bookings.pods_of(workload, name, fleet.bound))


def _is_predictable(workload: Workload) -> bool:
    """Whether it is bound to get all the pods that it has quota for, and that we would know."""
    if not workload.queue_name or workload.when(vocabulary.ORPHANED):
        return False
    if workload.owner is None:
        return not workload.when(vocabulary.PODS_READY)
    # Other frameworks make pods when they please, which may not lead back to their Workload.
    return workload.owner.kind == "Job" or not workload.admitted


def _plan(snapshot: Cache, bookings: AssumedPods, workload: Workload, wish: PodSetRequest) -> None:
    has_pods = bool(bookings.pods_of(workload, wish.pod_set.name, bookings.fleet.bound))
    try:
        ask = pod_requirements(snapshot, workload, wish, has_pods or workload.key in bookings.plans)
    except InvalidResourcesError:
        return
    labels = tuple(pod_labels(snapshot, workload, wish.pod_set, has_pods=True).items())
    placement = without_pools(bookings, ask, wish.pods)
    if placement is None or placement.obstruction:
        placement = placement_of(bookings, ask, wish.pods, naming_nodes=True)
    bookings.book(workload, AssumedPlacement(wish.pod_set.name, labels, ask, placement))


def without_pools(bookings: AssumedPods, ask: PodRequirements, count: int) -> Placement | None:
    """What kube-scheduler does before Karpenter sees a pod; None where that is no different."""
    if not (ask.spreads and bookings.layout.pools):
        return None

    def drop_pools(twin: AssumedPods) -> None:
        twin.layout = twin.layout.without_pools

    return placement_of(what_if(bookings, NodeColumns, drop_pools), ask, count, naming_nodes=True)
