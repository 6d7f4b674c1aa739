"""Whether a Workload may start in spite of the backfill reservations in its cohort tree."""

from collections.abc import Sequence

from visibility.cache.quota.backfill import Reserved, yields_to
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Usage
from visibility.model.vocabulary import Waiting
from visibility.scheduler.preemption import quota_without
from visibility.scheduler.verdict import Blocker, Victim


def outlasted(snapshot: Snapshot, node: QuotaNode, request: SchedulingRequest) -> list[Reserved]:
    """The reservations that it must respect, and at whose start it might still run."""
    seconds = request.holds_quota_for
    return [
        each
        for each in snapshot.backfill.in_tree(node.root)
        if (seconds is None or int(snapshot.now) + seconds > each.start)
        and _binds(each, node, request)
    ]


def reservation_blocker(
    snapshot: Snapshot,
    node: QuotaNode,
    reservations: Sequence[Reserved],
    usage: Usage,
    victims: Sequence[Victim] = (),
) -> Blocker | None:
    """Names the earliest of the `outlasted` reservations that needs some of this usage."""
    after_victims, found = quota_without(snapshot.quota, node, victims), []
    for each in reservations:
        contested = [
            fr
            for fr, amount in usage.items()
            if amount
            and each.usage.get(fr)
            and (each.node is node or after_victims.would_borrow(fr, amount))
        ]
        if not contested:
            continue
        projected, trial = each.projected, ScratchQuota()
        for holder, _ in victims:
            if not each.waits_for(holder):
                theirs = snapshot.quota.queues[holder.cluster_queue]
                trial[projected[theirs]].charge(holder.usage, -1)
        trial[projected[node]].charge(usage)
        before = projected[each.node]
        found += [
            (each.start, fr)
            for fr in contested
            if each.room(trial[before], fr) < min(each.usage[fr], each.room(before, fr))
        ]
    if not found:
        return None
    start, (flavor, resource) = min(found)
    detail = f"the free {resource} of flavor {flavor} is reserved for a Workload that goes first"
    return Blocker(Waiting.FOR_QUOTA, detail, "", flavor, resource, reserved_from=start)


def _binds(reserved: Reserved, node: QuotaNode, request: SchedulingRequest) -> bool:
    theirs, ours = reserved.reservation, request.backfill
    if request.awaits_victims and not theirs.is_promise:
        return False
    if reserved.node is node:
        return theirs != ours and request.priority <= reserved.workload.priority
    # Otherwise two that both have to borrow could wait for each other for ever.
    return ours is None or yields_to(ours, theirs)
