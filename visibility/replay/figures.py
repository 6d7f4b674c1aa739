"""Sums up a replay by ClusterQueue."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from msgspec import Struct

from visibility.cache.cache import Cache
from visibility.cache.quota.tree import QuotaNode
from visibility.errors import VisibilityError
from visibility.replay.player import Outcome, Player
from visibility.replay.swf import Entry


class Figures(Struct, rename="camel"):
    """Waits are of the jobs that ran to their end, and None where there is none."""

    name: str
    jobs: int
    never_ran: int
    mean_wait_seconds: int | None
    median_wait_seconds: int | None
    p90_wait_seconds: int | None
    longest_wait_seconds: int | None
    large_mean_wait_seconds: int | None
    """Of jobs that ask for over half of what their ClusterQueue can have."""
    utilisation: float | None
    """Of the nominal quota, from the first submission to the last end."""
    preemptions: int
    promises: int
    promises_moved: int
    """Missed, for a cause that the job was told."""
    promises_broken: int


class Result(Struct, rename="camel"):
    name: str
    resource: str
    cluster_queues: list[Figures]
    total: Figures


def replay(
    name: str,
    cache: Cache,
    entries: Sequence[Entry],
    resource: str | None,
    number_of: Callable[[Entry], int],
) -> tuple[Result, list[Outcome]]:
    resource = _resource(name, cache, resource)
    player, quota = Player(cache, resource, number_of), cache.snapshot.quota
    player.play(entries)
    by_queue = defaultdict[str, list[Outcome]](list)
    for outcome in player.outcomes:
        by_queue[outcome.cluster_queue].append(outcome)

    def utilisation(used: float, nodes: Sequence[QuotaNode]) -> float | None:
        nominal = sum(
            q.nominal for n in nodes for fr, q in n.quotas.items() if fr.resource == resource
        )
        offered = nominal / player.unit * (player.now - entries[0].submitted)
        return round(used / offered, 4) if offered else None

    rows = [
        _figures(queue, by_queue[queue], utilisation(player.used[queue], [node]))
        for queue, node in sorted(quota.queues.items())
    ]
    in_all = utilisation(
        sum(player.used.values()), [*quota.queues.values(), *quota.cohorts.values()]
    )
    return Result(name, resource, rows, _figures("", player.outcomes, in_all)), player.outcomes


def _resource(name: str, cache: Cache, wanted: str | None) -> str:
    queues = cache.store.cluster_queues.values()
    covered: list[str] = list(
        dict.fromkeys(fr.resource for queue in queues for fr in queue.policy.quotas)
    )
    if wanted is None and len(covered) == 1:
        return covered[0]
    if (wanted or "cpu") not in covered:
        others = f"; --resource may be {', '.join(covered)}" if covered else ""
        raise VisibilityError(f"{name}: no ClusterQueue has quota for {wanted or 'cpu'}{others}")
    return wanted or "cpu"


def _figures(name: str, outcomes: Sequence[Outcome], utilisation: float | None) -> Figures:
    ran = [outcome for outcome in outcomes if outcome.waiting_since is None]
    waits = sorted(outcome.waited for outcome in ran)
    large = [outcome.waited for outcome in ran if outcome.share > 0.5]
    promised = [(outcome, at) for outcome in outcomes if (at := outcome.promised) is not None]
    missed = [o for o, at in promised if o.started is None or o.started > at]
    moved = sum(bool(outcome.promise_moved_by) for outcome in missed)

    def quantile(share: float) -> int | None:
        return round(waits[math.ceil(share * len(waits)) - 1]) if waits else None

    return Figures(
        name,
        jobs=len(outcomes),
        never_ran=len(outcomes) - len(ran),
        mean_wait_seconds=round(fmean(waits)) if waits else None,
        median_wait_seconds=quantile(0.5),
        p90_wait_seconds=quantile(0.9),
        longest_wait_seconds=quantile(1),
        large_mean_wait_seconds=round(fmean(large)) if large else None,
        utilisation=utilisation,
        preemptions=sum(outcome.preemptions for outcome in outcomes),
        promises=len(promised),
        promises_moved=moved,
        promises_broken=len(missed) - moved,
    )
