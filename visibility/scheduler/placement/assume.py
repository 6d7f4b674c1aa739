"""Books room for the pods that admitted Workloads have yet to get onto a node."""

from visibility.cache.nodes.assumed_pods import AssumedPlacement, AssumedPods
from visibility.cache.nodes.columns import NodeColumns
from visibility.cache.snapshot import Snapshot
from visibility.jobframework.registry import JOB_KINDS
from visibility.model import vocabulary
from visibility.model.core.placement import Placement, PodRequirements
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Workload
from visibility.scheduler.placement.pod_requirements import (
    PodSetRequest,
    assigned_requests,
    pod_labels,
    pod_requirements,
)
from visibility.scheduler.placement.results import is_provisional, placement_of, what_if
from visibility.workload.pod_requests import InvalidResourcesError


def planned(snapshot: Snapshot, assumed_pods: AssumedPods) -> AssumedPods:
    """The bookings, with every plan that was due. Older reservations choose first."""
    for workload in sorted(assumed_pods.due.values(), key=_seniority) if assumed_pods.due else ():
        assert workload.admission is not None
        made = {plan.pod_set for plan in assumed_pods.plans.get(workload.key, ())}
        for wanted in assigned_requests(workload, workload.admission.assignments):
            if wanted.pod_set.name not in made and (
                count := _unbound(assumed_pods, workload, wanted)
            ):
                _plan(snapshot, assumed_pods, workload, wanted._replace(pods=count))
        if is_provisional():
            break
        del assumed_pods.due[workload.key]
    return assumed_pods


def _seniority(workload: Workload) -> tuple[int, str]:
    reserved = workload.condition(vocabulary.QUOTA_RESERVED)
    return reserved.since if reserved else 0, workload.uid


def _unbound(assumed_pods: AssumedPods, workload: Workload, wanted: PodSetRequest) -> int:
    node_cache, name = assumed_pods.node_cache, wanted.pod_set.name
    if workload.evicted:
        return 0
    seen = assumed_pods.pods_of(workload, name, node_cache.unbound)
    if not _is_predictable(workload):
        return seen
    return max(seen, wanted.pods - assumed_pods.pods_of(workload, name, node_cache.bound))


def _is_predictable(workload: Workload) -> bool:
    """Whether it is bound to get all the pods that it has quota for, and that we would know."""
    if not workload.queue_name or workload.when(vocabulary.ORPHANED):
        return False
    if workload.owner is None:
        return not workload.when(vocabulary.PODS_READY)
    # Other frameworks make pods when they please, which may not lead back to their Workload.
    return workload.owner.kind in JOB_KINDS or not workload.admitted


def _plan(
    snapshot: Snapshot, assumed_pods: AssumedPods, workload: Workload, wanted: PodSetRequest
) -> None:
    request, name = SchedulingRequest.of(workload), wanted.pod_set.name
    has_pods = assumed_pods.pods_of(workload, name, assumed_pods.node_cache.bound)
    owner = workload.owner if has_pods or workload.key in assumed_pods.plans else None
    try:
        requirements = pod_requirements(snapshot, request, wanted, owner, workload.checks)
    except InvalidResourcesError:
        return
    labels = tuple(pod_labels(snapshot, request, wanted.pod_set, workload.owner).items())
    placement = without_pools(assumed_pods, requirements, wanted.pods)
    if placement is None or placement.fit_error:
        placement = placement_of(assumed_pods, requirements, wanted.pods, naming_nodes=True)
    if not is_provisional():
        assumed_pods.assume(workload, AssumedPlacement(name, labels, requirements, placement))


def without_pools(
    assumed_pods: AssumedPods, requirements: PodRequirements, count: int
) -> Placement | None:
    """What kube-scheduler does before Karpenter sees a pod; None where that is no different."""
    if not (requirements.spreads and assumed_pods.columns.pools):
        return None

    def drop_pools(twin: AssumedPods) -> None:
        twin.columns = twin.columns.without_pools

    return placement_of(
        what_if(assumed_pods, NodeColumns, drop_pools), requirements, count, naming_nodes=True
    )
