"""What `detail=true` adds to a queue's summary."""

import math
from collections.abc import Mapping

from visibility.api import render
from visibility.api.models import summaries
from visibility.insight.backfill_plan import BackfillPlan
from visibility.insight.domain_room import FlavorRoom
from visibility.model.kueue.workload import FlavorResource
from visibility.model.times import format_time

_MOST_DOMAINS = 200


def backfill(plan: BackfillPlan | None) -> summaries.BackfillPlan | None:
    if plan is None:
        return None
    releases = [
        summaries.PlannedRelease(time=format_time(each.time), usage=_usage(each.usage))
        for each in plan.releases
    ]
    reservations = [
        summaries.PlannedStart(
            time=format_time(each.start),
            until=format_time(each.end) if each.end < math.inf else "",
            promised=each.reservation.is_promise,
            usage=_usage(each.usage),
        )
        for each in plan.reservations
    ]
    return summaries.BackfillPlan(releases=releases, reservations=reservations)


def flavor_room(room: FlavorRoom) -> summaries.FlavorRoom:
    domains = [
        summaries.DomainRoom(
            name="/".join(each.values),
            nodes=each.nodes,
            allocatable=render.amounts(each.allocatable),
            free=render.amounts(each.free),
        )
        for each in room.domains[:_MOST_DOMAINS]
    ]
    return summaries.FlavorRoom(
        flavor=room.flavor, level=room.level, total_domains=len(room.domains), domains=domains
    )


def _usage(usage: Mapping[FlavorResource, int]) -> list[summaries.FlavorAmount]:
    return [
        summaries.FlavorAmount(flavor=flavor, resource=name, amount=render.quantity(name, amount))
        for (flavor, name), amount in sorted(usage.items())
    ]
