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
    wish: PodSetRequest
    ask: PodRequirements
    placement: Placement
    bookings: AssumedPods
    """The room that it was made in."""


def room_without(snapshot: Cache, leaving: Sequence[Workload]) -> AssumedPods:
    bookings = planned(snapshot, snapshot.bookings)
    if not leaving:
        return bookings
    case = frozenset(workload.key for workload in leaving)
    return planned(snapshot, what_if(bookings, case, lambda twin: twin.vacate(leaving)))


def first_failure(
    snapshot: Cache, bookings: AssumedPods, workload: Workload, wishes: Iterable[PodSetRequest]
) -> Attempt | None:
    previous = None
    for wish in wishes:
        if wish.pods:
            bookings = after(snapshot, bookings, workload, previous) if previous else bookings
            ask = pod_requirements(snapshot, workload, wish)
            if failure := failure_of(bookings, ask, wish.pods):
                return Attempt(wish, ask, failure, bookings)
            previous = wish
    return None


def attempt(
    snapshot: Cache, bookings: AssumedPods, workload: Workload, wish: PodSetRequest
) -> Attempt:
    ask = pod_requirements(snapshot, workload, wish)
    return Attempt(wish, ask, placement_of(bookings, ask, wish.pods), bookings)


def after(
    snapshot: Cache, bookings: AssumedPods, workload: Workload, wish: PodSetRequest
) -> AssumedPods:
    """The room that is left for the Workload's next pod set."""
    ask = pod_requirements(snapshot, workload, wish)
    labels = tuple(pod_labels(snapshot, workload, wish.pod_set, has_pods=False).items())
    placement = placement_of(bookings, ask, wish.pods, naming_nodes=True)
    book = partial(
        AssumedPods.book, workload=workload, plan=AssumedPlacement("", labels, ask, placement)
    )
    return what_if(bookings, (workload.namespace, labels, ask, wish.pods), book)
