"""Places the pod sets of one Workload, each in the room that those before it leave."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from visibility.cache.cache import Snapshot
from visibility.cache.nodes.assumed_pods import Bookings, Plan
from visibility.model.core.placement import Ask, Placement
from visibility.model.kueue.workload import Workload
from visibility.scheduler.placement.assume import planned
from visibility.scheduler.placement.pod_requirements import Wish, ask_for, pod_labels
from visibility.scheduler.placement.results import failure_of, placement_of, what_if


class Attempt(NamedTuple):
    wish: Wish
    ask: Ask
    placement: Placement
    bookings: Bookings
    """The room that it was made in."""


def room_without(snapshot: Snapshot, leaving: Sequence[Workload]) -> Bookings:
    bookings = planned(snapshot, snapshot.bookings)
    if not leaving:
        return bookings
    case = frozenset(workload.key for workload in leaving)
    return planned(snapshot, what_if(bookings, case, lambda twin: twin.vacate(leaving)))


def first_failure(
    snapshot: Snapshot, bookings: Bookings, workload: Workload, wishes: Iterable[Wish]
) -> Attempt | None:
    previous = None
    for wish in wishes:
        if wish.pods:
            bookings = after(snapshot, bookings, workload, previous) if previous else bookings
            ask = ask_for(snapshot, workload, wish)
            if failure := failure_of(bookings, ask, wish.pods):
                return Attempt(wish, ask, failure, bookings)
            previous = wish
    return None


def attempt(snapshot: Snapshot, bookings: Bookings, workload: Workload, wish: Wish) -> Attempt:
    ask = ask_for(snapshot, workload, wish)
    return Attempt(wish, ask, placement_of(bookings, ask, wish.pods), bookings)


def after(snapshot: Snapshot, bookings: Bookings, workload: Workload, wish: Wish) -> Bookings:
    """The room that is left for the Workload's next pod set."""
    ask = ask_for(snapshot, workload, wish)
    labels = tuple(pod_labels(snapshot, workload, wish.pod_set, has_pods=False).items())
    placement = placement_of(bookings, ask, wish.pods, naming_nodes=True)
    book = partial(Bookings.book, workload=workload, plan=Plan("", labels, ask, placement))
    return what_if(bookings, (workload.namespace, labels, ask, wish.pods), book)
