"""Places the pod sets of one Workload, each in the room that those before it leave."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from visibility.cache.nodes.assumed_pods import AssumedPlacement, AssumedPods
from visibility.cache.snapshot import Snapshot
from visibility.model.core.placement import Placement, PodRequirements
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Workload
from visibility.scheduler.placement.assume import planned
from visibility.scheduler.placement.pod_requirements import (
    PodSetRequest,
    pod_labels,
    pod_requirements,
)
from visibility.scheduler.placement.results import failure_of, placement_of, what_if


class Attempt(NamedTuple):
    wanted: PodSetRequest
    requirements: PodRequirements
    placement: Placement
    assumed_pods: AssumedPods
    """The room that it was made in."""


def room_without(snapshot: Snapshot, leaving: Sequence[Workload]) -> AssumedPods:
    assumed_pods = planned(snapshot, snapshot.assumed_pods)
    if not leaving:
        return assumed_pods
    case = frozenset(each.key for each in leaving)
    return planned(snapshot, what_if(assumed_pods, case, lambda twin: twin.vacate(leaving)))


def first_failure(
    snapshot: Snapshot,
    assumed_pods: AssumedPods,
    request: SchedulingRequest,
    all_wanted: Iterable[PodSetRequest],
) -> Attempt | None:
    previous = None
    for wanted in all_wanted:
        if wanted.pods:
            assumed_pods = (
                after(snapshot, assumed_pods, request, previous) if previous else assumed_pods
            )
            requirements = pod_requirements(snapshot, request, wanted)
            if failure := failure_of(assumed_pods, requirements, wanted.pods):
                return Attempt(wanted, requirements, failure, assumed_pods)
            previous = wanted
    return None


def attempt(
    snapshot: Snapshot, assumed_pods: AssumedPods, request: SchedulingRequest, wanted: PodSetRequest
) -> Attempt:
    requirements = pod_requirements(snapshot, request, wanted)
    return Attempt(
        wanted, requirements, placement_of(assumed_pods, requirements, wanted.pods), assumed_pods
    )


def after(
    snapshot: Snapshot, assumed_pods: AssumedPods, request: SchedulingRequest, wanted: PodSetRequest
) -> AssumedPods:
    """The room that is left for the Workload's next pod set."""
    requirements = pod_requirements(snapshot, request, wanted)
    labels = tuple(pod_labels(snapshot, request, wanted.pod_set).items())
    placement = placement_of(assumed_pods, requirements, wanted.pods, naming_nodes=True)
    # No Workload has the empty name, and of its plans only the namespace is looked at.
    nameless = Workload(namespace=request.namespace, name="")
    plan = AssumedPlacement("", labels, requirements, placement)
    assume = partial(AssumedPods.assume, workload=nameless, plan=plan)
    return what_if(assumed_pods, (request.namespace, labels, requirements, wanted.pods), assume)
