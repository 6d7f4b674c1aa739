"""Places the pod sets of one Workload, each in the room that those before it leave."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from visibility.cache.nodes.assumed_pods import AssumedPlacement, AssumedPods
from visibility.cache.snapshot import Snapshot
from visibility.model.core.placement import Placement, PodRequirements
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.topology import TopologyAssignment
from visibility.model.kueue.workload import Workload
from visibility.scheduler.placement.assume import assume_due
from visibility.scheduler.placement.pod_requirements import (
    PodSetRequest,
    pod_labels,
    pod_requirements,
)
from visibility.scheduler.placement.results import placement_of, what_if
from visibility.scheduler.topology.assigned import assigned_placement


class Attempt(NamedTuple):
    """The placement of one pod set, with the room that it was made in."""

    wanted: PodSetRequest
    requirements: PodRequirements
    placement: Placement
    assumed_pods: AssumedPods


def room_without(snapshot: Snapshot, leaving: Sequence[Workload]) -> AssumedPods:
    """The room on the nodes once these Workloads' pods have gone."""
    assumed = assume_due(snapshot, snapshot.assumed_pods)
    if not leaving:
        return assumed
    key = frozenset(each.key for each in leaving)
    return assume_due(snapshot, what_if(assumed, key, lambda clone: clone.remove_pods_of(leaving)))


def attempt(
    snapshot: Snapshot, assumed: AssumedPods, request: SchedulingRequest, wanted: PodSetRequest
) -> Attempt:
    pod = pod_requirements(snapshot, request, wanted)
    return Attempt(wanted, pod, placement_of(assumed, pod, wanted.pods), assumed)


def room_after(
    snapshot: Snapshot,
    assumed: AssumedPods,
    request: SchedulingRequest,
    wanted: PodSetRequest,
    domains: TopologyAssignment | None = None,
) -> AssumedPods:
    """The room that is left for the Workload's next pod set. `domains` are this one's, if known."""
    pod = pod_requirements(snapshot, request, wanted)
    labels = tuple(pod_labels(snapshot, request, wanted.pod_set).items())
    if domains:
        placement = assigned_placement(assumed, pod, domains, ())
    else:
        placement = placement_of(assumed, pod, wanted.pods, naming_nodes=True)
    # No Workload has the empty name, and of its plans only the namespace is looked at.
    nameless = Workload(namespace=request.namespace, name="")
    plan = AssumedPlacement("", labels, pod, placement)
    assume = partial(AssumedPods.assume, workload=nameless, plan=plan)
    return what_if(assumed, (request.namespace, labels, pod, wanted.pods, domains), assume)
