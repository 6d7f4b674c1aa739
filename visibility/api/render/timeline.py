"""A timeline in the shape of the published schemas, without the names of other tenants."""

import functools

from visibility.api.models.common import Owner
from visibility.api.models.timeline import OtherWorkload, TimelineEvent, TimeSpent
from visibility.model.kueue.timeline import Event, EventType, Timeline, WorkloadReference
from visibility.model.times import format_time
from visibility.model.vocabulary import Eviction, Preemption

_CAUSES: dict[str, str] = {
    Preemption.RECLAMATION: "because its cohort needed the borrowed quota back",
    Preemption.FAIR_SHARING: "for a ClusterQueue with a lower share of its cohort",
}
_time = functools.lru_cache(maxsize=4096)(format_time)


def events(timeline: Timeline, priority: int, seen_from: str | None) -> list[TimelineEvent]:
    """`seen_from` is the one namespace whose Workloads may be named; None for all."""
    return [
        TimelineEvent(
            type=str(each.type),
            time=_time(each.time),
            reason=each.reason,
            message=_preemption(each, priority) if _is_preemption(each) else each.message,
            ran_seconds=each.ran_seconds,
            preemptor=other_workload(each.preemptor, seen_from) if each.preemptor else None,
        )
        for each in timeline.events
    ]


def time_spent(timeline: Timeline) -> TimeSpent:
    return TimeSpent(
        as_of=_time(timeline.counted_until),
        waited_seconds=timeline.waited_seconds,
        held_seconds=timeline.held_seconds,
        ran_seconds=timeline.ran_seconds,
        runs=timeline.runs,
        evictions=timeline.evictions,
        omitted_events=timeline.omitted_events,
        incomplete=timeline.incomplete,
    )


def other_workload(other: WorkloadReference, seen_from: str | None) -> OtherWorkload:
    other = other if seen_from is None else other.seen_from(seen_from)
    return OtherWorkload(
        namespace=other.namespace,
        name=other.name,
        owner=Owner(kind=other.kind, name=other.owner_name) if other.owner_name else None,
        submitter=other.submitter,
        priority=other.priority,
    )


def _is_preemption(event: Event) -> bool:
    return (event.type, event.reason) == (EventType.EVICTED, Eviction.PREEMPTED)


def _preemption(event: Event, priority: int) -> str:
    """Its `message` holds the reason of the Preempted condition."""
    if event.message in _CAUSES:
        return _CAUSES[event.message]
    # The name of any other kind could be a tenant's own word.
    other = event.preemptor or WorkloadReference("")
    kind = "Job" if other.kind == "Job" else "Workload"
    is_higher = other.priority is not None and other.priority > priority
    if is_higher or event.message == Preemption.WHILE_BORROWING:
        return f"for a {kind} of higher priority"
    return f"for a {kind} that ranks higher in its queue"
