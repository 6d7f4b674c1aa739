"""Records and usage in the shape of the published schemas."""

from collections import Counter
from collections.abc import Mapping

import msgspec

from visibility.api import render
from visibility.api.models import records as models
from visibility.api.models.common import Owner
from visibility.api.render import timeline
from visibility.model.quantity import NANO, nanos_per_amount
from visibility.model.times import format_time
from visibility.records.queries import Coverage, Totals
from visibility.records.record import FirstEstimate, WorkloadRecord


def record(stored: WorkloadRecord, known: Coverage, names_others: bool) -> bytes:
    past, first = stored.timeline, stored.first_estimate
    used = Counter[tuple[str, str]]()
    for allocation in past.allocations:
        for each in allocation.charges:
            used[each.flavor, each.resource] += round(each.amount_seconds)
    submitted = format_time(past.events[0].time)
    body = models.WorkloadRecord(
        **msgspec.structs.asdict(timeline.time_spent(past)),
        outcome=str(stored.outcome),
        message=stored.message,
        owner=Owner(kind=stored.owner_kind, name=stored.owner_name) if stored.owner_name else None,
        submitter=stored.submitter,
        local_queue_name=stored.local_queue,
        cluster_queue_name=stored.cluster_queue,
        priority=stored.priority,
        pods=stored.pods,
        requests=render.amounts(stored.requests),
        time_limit_seconds=stored.time_limit,
        flavors=sorted({flavor for flavor, _ in used}),
        resource_hours=_hours(used),
        submit_time=submitted,
        start_time=format_time(past.allocations[0].start) if past.allocations else "",
        end_time=format_time(stored.ended),
        last_run_seconds=next((e.ran_seconds for e in past.events[::-1] if e.ran_seconds), 0),
        first_estimate=_estimate(first) if first else None,
        complete_since=format_time(known.complete_since),
        timeline=timeline.events(past, stored.priority, None if names_others else stored.namespace),
    )
    identity = {"name": stored.name, "namespace": stored.namespace, "uid": stored.uid}
    metadata = identity | {"creationTimestamp": submitted, "labels": stored.labels}
    return render.whole_object("WorkloadRecord", metadata, body)


def usage(
    metadata: Mapping[str, object], group: Mapping[str, str], totals: Totals, known: Coverage
) -> bytes:
    by_flavor: dict[str, dict[tuple[str, str], int]] = {}
    for (flavor, resource), amount in sorted(totals.amount_seconds.items()):
        by_flavor.setdefault(flavor, {})[flavor, resource] = amount
    body = models.UsageSummary(
        namespace=group.get("namespace", ""),
        local_queue_name=group.get("local_queue", ""),
        cluster_queue_name=group.get("cluster_queue", ""),
        submitter=group.get("submitter", ""),
        resource_hours=_hours(totals.amount_seconds),
        flavor_hours={flavor: _hours(amounts) for flavor, amounts in by_flavor.items()},
        ended=totals.ended,
        started=totals.started,
        failed=totals.failed,
        evictions=totals.evictions,
        mean_wait_seconds=round(totals.waited_seconds / totals.started) if totals.started else None,
        longest_wait_seconds=totals.longest_wait_seconds if totals.started else None,
        running=totals.running,
        complete_since=format_time(known.complete_since),
    )
    return render.whole_object("UsageSummary", metadata, body)


def coverage(known: Coverage) -> dict[str, object]:
    return {
        "completeSince": format_time(known.complete_since),
        "recordedSince": format_time(known.recorded_since),
        "dropped": known.dropped,
    }


def _estimate(first: FirstEstimate) -> models.FirstEstimate:
    made, p50, p90 = map(format_time, (first.made, first.p50, first.p90))
    return models.FirstEstimate(time=made, p50_start_time=p50, p90_start_time=p90)


def _hours(amount_seconds: Mapping[tuple[str, str], int]) -> models.Hours:
    sums = Counter[str]()
    for (_, resource), amount in amount_seconds.items():
        sums[resource] += amount
    return {r: round(sums[r] * nanos_per_amount(r) / NANO / 3600, 9) for r in sorted(sums)}
