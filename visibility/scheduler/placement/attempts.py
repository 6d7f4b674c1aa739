"""Places the pod sets of one Workload, each in the room that those before it leave."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from visibility.cache.cache import Cache
from visibility.cache.nodes.assumed_pods import AssumedPlacement, AssumedPods
from visibility.model.core.placement import Placement, PodRequirements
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


def room_without(cache: Cache, leaving: Sequence[Workload]) -> AssumedPods:
    assumed_pods = planned(cache, cache.assumed_pods)
    if not leaving:
        return assumed_pods
    case = frozenset(workload.key for workload in leaving)
    return planned(cache, what_if(assumed_pods, case, lambda twin: twin.vacate(leaving)))


def first_failure(
    cache: Cache, assumed_pods: AssumedPods, workload: Workload, all_wanted: Iterable[PodSetRequest]
) -> Attempt | None:
    previous = None
    for wanted in all_wanted:
        if wanted.pods:
            assumed_pods = (
                after(cache, assumed_pods, workload, previous) if previous else assumed_pods
            )
            requirements = pod_requirements(cache, workload, wanted)
            if failure := failure_of(assumed_pods, requirements, wanted.pods):
                return Attempt(wanted, requirements, failure, assumed_pods)
            previous = wanted
    return None


def attempt(
    cache: Cache, assumed_pods: AssumedPods, workload: Workload, wanted: PodSetRequest
) -> Attempt:
    requirements = pod_requirements(cache, workload, wanted)
    return Attempt(
        wanted, requirements, placement_of(assumed_pods, requirements, wanted.pods), assumed_pods
    )


def after(
    cache: Cache, assumed_pods: AssumedPods, workload: Workload, wanted: PodSetRequest
) -> AssumedPods:
    """The room that is left for the Workload's next pod set."""
    requirements = pod_requirements(cache, workload, wanted)
    labels = tuple(pod_labels(cache, workload, wanted.pod_set, has_pods=False).items())
    placement = placement_of(assumed_pods, requirements, wanted.pods, naming_nodes=True)
    assume = partial(
        AssumedPods.assume,
        workload=workload,
        plan=AssumedPlacement("", labels, requirements, placement),
    )
    return what_if(assumed_pods, (workload.namespace, labels, requirements, wanted.pods), assume)
