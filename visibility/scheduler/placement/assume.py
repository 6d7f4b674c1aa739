"""Assumes onto nodes the pods that admitted Workloads have yet to get bound."""

from visibility.cache.nodes.assumed_pods import AssumedPlacement, AssumedPods
from visibility.cache.nodes.columns import NodeColumns
from visibility.cache.snapshot import Snapshot
from visibility.model import names, vocabulary
from visibility.model.core.placement import Placement, PodRequirements
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Workload
from visibility.model.steps import Steps, run_to_end
from visibility.scheduler.placement.pod_requirements import (
    PodSetRequest,
    assigned_requests,
    pod_labels,
    pod_requirements,
)
from visibility.scheduler.placement.results import is_provisional, placement_of, what_if
from visibility.scheduler.topology.assigned import assigned_placement
from visibility.workload.pod_requests import InvalidResourcesError

# More than these are due when the nodes have just become known.
_MOST_AT_ONCE = 64


def assume_due(snapshot: Snapshot, assumed: AssumedPods) -> AssumedPods:
    """Makes every plan that is due, and returns `assumed`."""
    if assumed.due:
        run_to_end(_assume_each(snapshot, assumed))
    return assumed


def catch_up(snapshot: Snapshot) -> Steps[None]:
    """Makes the plans in steps, if there are too many for a verdict to make."""
    if len((assumed := snapshot.assumed_pods).due) > _MOST_AT_ONCE and assumed.live:
        for _ in _assume_each(snapshot, assumed):
            yield
            if snapshot.assumed_pods is not assumed:
                return


def _assume_each(snapshot: Snapshot, assumed: AssumedPods) -> Steps[None]:
    """Older reservations choose first."""
    for listed in sorted(assumed.due.values(), key=_reservation_order):
        if (workload := assumed.due.get(listed.key)) is None:
            continue
        assert workload.admission is not None
        made = {plan.pod_set for plan in assumed.plans.get(workload.key, ())}
        for wanted in assigned_requests(workload, workload.admission.assignments):
            if wanted.pod_set.name in made:
                continue
            given = workload.assignment(wanted.pod_set)
            if given.topology:
                if given.count > assumed.pods_of(workload, given.pod_set, assumed.node_cache.bound):
                    _plan(snapshot, assumed, workload, wanted)
            elif pods := _unbound(assumed, workload, wanted):
                _plan(snapshot, assumed, workload, wanted._replace(pods=pods))
        if is_provisional():
            return
        del assumed.due[workload.key]
        yield


def _reservation_order(workload: Workload) -> tuple[int, str]:
    reserved = workload.condition(vocabulary.QUOTA_RESERVED)
    return reserved.since if reserved else 0, workload.uid


def _unbound(assumed: AssumedPods, workload: Workload, wanted: PodSetRequest) -> int:
    node_cache, name = assumed.node_cache, wanted.pod_set.name
    if workload.evicted:
        return 0
    seen = assumed.pods_of(workload, name, node_cache.unbound)
    if not _is_predictable(workload):
        return seen
    return max(seen, wanted.pods - assumed.pods_of(workload, name, node_cache.bound))


def _is_predictable(workload: Workload) -> bool:
    """Whether it is sure to get all the pods that it has quota for, and they lead back to it."""
    if not workload.queue_name or workload.when(vocabulary.ORPHANED):
        return False
    if workload.job_uid and workload.framework == names.POD_FRAMEWORK:
        return True
    if workload.owner is None:
        return not workload.when(vocabulary.PODS_READY)
    # Other frameworks make pods when they please, which may not lead back to their Workload.
    is_known = workload.job_uid or workload.owner.framework == names.BATCH_FRAMEWORK
    return bool(is_known) or not workload.admitted


def _plan(
    snapshot: Snapshot, assumed: AssumedPods, workload: Workload, wanted: PodSetRequest
) -> None:
    request, name = SchedulingRequest.of(workload), wanted.pod_set.name
    has_pods = assumed.pods_of(workload, name, assumed.node_cache.bound)
    owner = workload.owner if has_pods or workload.key in assumed.plans else None
    try:
        pod = pod_requirements(snapshot, request, wanted, owner, workload.checks)
    except InvalidResourcesError:
        return
    labels = tuple(pod_labels(snapshot, request, wanted.pod_set, workload.owner).items())
    placement: Placement | None
    if domains := workload.assignment(wanted.pod_set).topology:
        placement = assigned_placement(assumed, pod, domains, assumed.topology_pods(workload, name))
    else:
        # Without an assignment, its pods go wherever kube-scheduler puts them.
        pod = pod._replace(topology=None)
        placement = without_pools(assumed, pod, wanted.pods)
    if placement is None or placement.fit_error:
        placement = placement_of(assumed, pod, wanted.pods, naming_nodes=True)
    if not is_provisional():
        assumed.assume(workload, AssumedPlacement(name, labels, pod, placement))


def without_pools(assumed: AssumedPods, pod: PodRequirements, count: int) -> Placement | None:
    """The placement by kube-scheduler before Karpenter sees a pod; None if it is no different."""
    if not (pod.spreads and assumed.columns.pools):
        return None

    def drop_pools(clone: AssumedPods) -> None:
        clone.columns = clone.columns.without_pools

    bare = what_if(assumed, NodeColumns, drop_pools)
    return placement_of(bare, pod, count, naming_nodes=True)
