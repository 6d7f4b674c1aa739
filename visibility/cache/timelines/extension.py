"""Extends a timeline by what a Workload shows and the timeline still lacks.

Conditions tell of the present reservation only. So a Workload that is admitted once needs nothing
stored, and one that is evicted needs its timeline kept before the conditions are overwritten.
"""

import re
from collections import Counter

from msgspec.structs import replace

from visibility.model import vocabulary
from visibility.model.core.requests import declared_requests
from visibility.model.kueue.timeline import (
    Allocation,
    Charge,
    Event,
    EventType,
    Stage,
    Timeline,
    WorkloadReference,
)
from visibility.model.kueue.workload import FlavorResource, Usage, Workload
from visibility.model.meta import Condition
from visibility.model.quantity import format_amount, to_amount
from visibility.model.vocabulary import Eviction, Waiting

MOST_EVENTS = 32
MOST_ALLOCATIONS = 8
_LONGEST_MESSAGE = 300
_KUEUES_PREEMPTOR = re.compile(r"\(UID: ([-0-9a-f]{1,64})")


def extended(timeline: Timeline | None, workload: Workload, now: int = 0) -> Timeline:
    """`now` dates the changes that no condition does. Without it they follow the last event."""
    timeline = timeline or _first_seen(workload)
    if timeline.stage is Stage.ENDED:
        return timeline
    finished = workload.when(vocabulary.FINISHED)
    now = min(now, finished.since) if finished else now
    reserved = workload.when(vocabulary.QUOTA_RESERVED) if workload.admission else None
    if timeline.stage.holds_quota and not (reserved and reserved.since == timeline.reserved_at):
        timeline = _quota_released(timeline, workload)
    if not timeline.stage.holds_quota:
        timeline = _with_hold(timeline, workload, min(now, reserved.since) if reserved else now)
    if reserved:
        timeline = _with_quota(timeline, workload, reserved, now)
    if finished:
        return ended(
            timeline, EventType.FINISHED, finished.since, finished.reason, finished.message
        )
    return timeline


def resized(timeline: Timeline, old: Workload, new: Workload, now: int) -> Timeline:
    if (before := _size(old)) == (after := _size(new)):
        return timeline
    return _add(timeline, timeline.stage, EventType.RESIZED, now, "", f"from {before} to {after}")


def ended(
    timeline: Timeline, type_: EventType, time: int, reason: str = "", message: str = ""
) -> Timeline:
    return _add(timeline, Stage.ENDED, type_, time, reason, message)


def counted(timeline: Timeline, until: int) -> Timeline:
    """The timeline with its totals brought up to a later time."""
    if (seconds := until - timeline.counted_until) <= 0:
        return timeline
    stage, allocations = timeline.stage, timeline.allocations
    if stage.holds_quota and allocations:
        *earlier, last = allocations
        charges = tuple(
            replace(c, amount_seconds=c.amount_seconds + c.amount * seconds) for c in last.charges
        )
        allocations = (*earlier, replace(last, end=until, charges=charges))
    waits = stage in (Stage.WAITING, Stage.RESERVED)
    return replace(
        timeline,
        counted_until=until,
        allocations=allocations,
        waited_seconds=timeline.waited_seconds + seconds * waits,
        held_seconds=timeline.held_seconds + seconds * (stage is Stage.HELD),
        ran_seconds=timeline.ran_seconds + seconds * (stage is Stage.RUNNING),
    )


def _first_seen(workload: Workload) -> Timeline:
    timeline = Timeline((Event(EventType.SUBMITTED, workload.created),), workload.created)
    evicted = workload.condition(vocabulary.EVICTED)
    if evicted is None or (evicted.true and workload.admission and not _ran_before(workload)):
        return timeline
    # Kueue counts every eviction. We count only preemptions.
    count = max(1, sum(each["count"] for each in workload.eviction_counts))
    is_stopping = evicted.true and workload.admission is not None
    until = workload.condition(vocabulary.QUOTA_RESERVED) if is_stopping else evicted
    timeline = counted(timeline, (until or evicted).since)
    ran = min(workload.past_execution_seconds, timeline.waited_seconds)
    earlier = max(1, count - is_stopping)
    events = timeline.events
    if evicted.true and not is_stopping:
        events += (replace(_eviction(workload, evicted), ran_seconds=(count == 1) * ran or None),)
    return replace(
        timeline,
        events=events,
        waited_seconds=timeline.waited_seconds - ran,
        ran_seconds=ran,
        runs=earlier if ran else 0,
        evictions=earlier,
        incomplete=True,
    )


def _ran_before(workload: Workload) -> bool:
    return bool(workload.past_execution_seconds or workload.condition(vocabulary.REQUEUED))


def _quota_released(timeline: Timeline, workload: Workload) -> Timeline:
    timeline = _with_eviction(timeline, workload)
    waiting = workload.condition(vocabulary.QUOTA_RESERVED)
    # If it has quota again already, the time at which it lost the last is not known.
    time = waiting.since if waiting and not waiting.true else 0
    return _add(timeline, Stage.WAITING, EventType.QUOTA_RELEASED, time)


def _with_hold(timeline: Timeline, workload: Workload, now: int) -> Timeline:
    is_held = (workload.held or not workload.active) and workload.admission is None
    if is_held == (timeline.stage is Stage.HELD):
        return timeline
    if is_held:
        reason = "" if workload.active else Waiting.DEACTIVATED
        return _add(timeline, Stage.HELD, EventType.HELD, now, reason)
    time = now or (workload.released_at or 0) // 10**6
    return _add(timeline, Stage.WAITING, EventType.RELEASED, time)


def _with_quota(timeline: Timeline, workload: Workload, reserved: Condition, now: int) -> Timeline:
    admitted, usage = workload.when(vocabulary.ADMITTED), workload.assigned_usage
    if not timeline.stage.holds_quota:
        assert workload.admission is not None
        timeline = counted(timeline, reserved.since)
        start = timeline.counted_until
        allocation = Allocation(workload.admission.cluster_queue, start, start, _charges((), usage))
        allocations = _bounded((*timeline.allocations, allocation))
        timeline = replace(
            timeline, stage=Stage.RESERVED, reserved_at=reserved.since, allocations=allocations
        )
        if not admitted or admitted.since > reserved.since:
            timeline = _add(timeline, Stage.RESERVED, EventType.QUOTA_RESERVED, start)
    if admitted and timeline.stage is Stage.RESERVED:
        terms = _terms(workload)
        timeline = _add(timeline, Stage.RUNNING, EventType.ADMITTED, admitted.since, "", terms)
        timeline = replace(timeline, runs=timeline.runs + 1, running_since=timeline.counted_until)
    timeline = _with_eviction(timeline, workload)
    if timeline.allocations:
        charges = timeline.allocations[-1].charges
        if _charges(charges, usage) != charges:
            timeline = counted(timeline, now)
            *earlier, last = timeline.allocations
            last = replace(last, charges=_charges(last.charges, usage))
            timeline = replace(timeline, allocations=(*earlier, last))
    return timeline


def _with_eviction(timeline: Timeline, workload: Workload) -> Timeline:
    evicted = workload.when(vocabulary.EVICTED)
    if evicted is None or timeline.stage is Stage.STOPPING:
        return timeline
    event = _eviction(workload, evicted)
    timeline = _append(timeline, Stage.STOPPING, event)
    return replace(timeline, evictions=timeline.evictions + 1)


def _eviction(workload: Workload, evicted: Condition) -> Event:
    if evicted.reason != Eviction.PREEMPTED:
        message = evicted.message[:_LONGEST_MESSAGE]
        return Event(EventType.EVICTED, evicted.since, evicted.reason, message)
    # Kueue's message tells of the preemptor's queue, so it is not kept.
    found = _KUEUES_PREEMPTOR.search(evicted.message)
    preempted = workload.condition(vocabulary.PREEMPTED)
    return Event(
        EventType.EVICTED,
        evicted.since,
        evicted.reason,
        preempted.reason if preempted else "",
        preemptor=workload.preemptor or (WorkloadReference(found[1]) if found else None),
    )


def _add(
    timeline: Timeline,
    stage: Stage,
    type_: EventType,
    time: int,
    reason: str = "",
    message: str = "",
) -> Timeline:
    return _append(timeline, stage, Event(type_, time, str(reason), message[:_LONGEST_MESSAGE]))


def _append(timeline: Timeline, stage: Stage, event: Event) -> Timeline:
    timeline = counted(timeline, event.time)
    event = replace(event, time=timeline.counted_until)
    if timeline.stage is Stage.RUNNING and stage is not Stage.RUNNING:
        event = replace(event, ran_seconds=event.time - timeline.running_since)
    first, *later = *timeline.events, event
    excess = max(0, len(later) + 1 - MOST_EVENTS)
    omitted = timeline.omitted_events + excess
    return replace(timeline, stage=stage, events=(first, *later[excess:]), omitted_events=omitted)


def _charges(charges: tuple[Charge, ...], usage: Usage) -> tuple[Charge, ...]:
    """The charges with other amounts from now on."""
    so_far = {FlavorResource(c.flavor, c.resource): c.amount_seconds for c in charges}
    return tuple(
        Charge(*fr, usage.get(fr, 0), so_far.get(fr, 0)) for fr in sorted(so_far.keys() | usage)
    )


def _bounded(allocations: tuple[Allocation, ...]) -> tuple[Allocation, ...]:
    """Merges the two oldest, which keeps their sum and blurs when it was used."""
    if len(allocations) <= MOST_ALLOCATIONS:
        return allocations
    first, second, *rest = allocations
    sums: dict[tuple[str, str], float] = {}
    for c in (*first.charges, *second.charges):
        sums[c.flavor, c.resource] = sums.get((c.flavor, c.resource), 0) + c.amount_seconds
    charges = tuple(Charge(*fr, 0, total) for fr, total in sorted(sums.items()))
    return (Allocation(second.cluster_queue, first.start, second.end, charges), *rest)


def _terms(workload: Workload) -> str:
    assert workload.admission is not None
    admission, parts = workload.admission, []
    if admission.cluster_queue:
        parts.append(f"by ClusterQueue {admission.cluster_queue}")
    if flavors := sorted(admission.flavors):
        parts.append(f"on flavor {' and '.join(flavors)}")
    given = sum(each.count for each in admission.assignments)
    if 0 < given < (asked := sum(map(workload.remaining, workload.pod_sets))):
        parts.append(f"with {given} of {asked} pods")
    if sizes := [f"{format_amount(r, amount)} {r}" for _, r, amount in workload.sizes]:
        parts.append(f"shrunk to {' and '.join(sizes)}")
    return " ".join(parts)


def _size(workload: Workload) -> str:
    totals, pods = Counter[str](), 0
    for each in workload.pod_sets:
        pods += each.count
        for resource, nanos in declared_requests(each.shape.demand).items():
            totals[resource] += to_amount(resource, nanos) * each.count
    amounts = ", ".join(f"{format_amount(r, n)} {r}" for r, n in sorted(totals.items()))
    return f"{pods} pod{'s' * (pods != 1)}" + (f" ({amounts})" if amounts else "")
