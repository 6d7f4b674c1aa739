"""Why the next pod of a trial finds no node."""

import heapq
from collections import Counter
from collections.abc import Generator

from visibility.model.core.placement import FilterFailure, FilterReason, FitError, Skew
from visibility.scheduler.placement.run import PlacementRun
from visibility.scheduler.placement.spread import SpreadCounts

_NEARNESS = {reason: rank for rank, reason in enumerate(FilterReason)}
_MOST_NAMED = 3


def fit_error_of(trial: PlacementRun) -> Generator[None, None, FitError]:
    bars = Counter(trial.reach.barred)
    del bars[FilterFailure(FilterReason.FLAVOR)]
    full = [node for node in trial.reach.usable if trial.room[node] <= 0]
    for resource, quotients in trial.quotients.items():
        others = [node for node in full if quotients[node] != trial.first_room[node]]
        bars[FilterFailure(FilterReason.ROOM, resource)], full = len(full) - len(others), others
    yield

    roomy, offered, skews = trial.roomy(), trial.supply.usable(), []
    for level in trial.levels:
        counts, domains, ceiling = level.counts, level.domains, level.ceiling
        others = [node for node in roomy if counts[domains[node]] <= ceiling]
        barred, roomy = len(roomy) - len(others), others
        bars[FilterFailure(FilterReason.SPREAD, level.spread.key)] = barred
        if barred or any(trial.barring(node) is level for node in offered):
            skews.append(_skew(trial, level))
        yield

    by_pool: dict[str, list[FilterFailure]] = {}
    for offer in trial.supply.offers:
        if (bar := trial.supply.bar(offer)) and bar.reason is not FilterReason.FLAVOR:
            by_pool.setdefault(bar.pool, []).append(bar)
    growing = {node.pool for node in offered}
    return FitError(
        tuple(sorted((+bars).items(), key=lambda entry: (_nearness(entry[0]), -entry[1]))),
        tuple(min(found, key=_nearness) for pool, found in by_pool.items() if pool not in growing),
        min(skews, key=_only_blames_spread, default=None),
    )


def _nearness(bar: FilterFailure) -> int:
    return _NEARNESS[bar.reason]


def _only_blames_spread(skew: Skew) -> bool:
    return bool(skew.lowest) and all(bar.reason is FilterReason.SPREAD for _, bar in skew.lowest)


def _skew(trial: PlacementRun, level: SpreadCounts) -> Skew:
    lowest = [domain for domain, count in level.counts.items() if count == level.least]
    if level.least > level.ceiling:
        # The minimum is taken to be 0, though no domain is that empty.
        return Skew(level.spread, len(level.counts))
    found: dict[str | None, set[FilterFailure | None]] = {
        domain: set() for domain in heapq.nsmallest(_MOST_NAMED, lowest)
    }
    for node in [node for node, domain in enumerate(level.domains) if domain in found]:
        if level.counted[node]:
            found[level.domains[node]].add(_bar(trial, node))
    for offer in trial.supply.offers:
        if (domain := level.of_new(offer.node)) in found and offer.standing.counts_for(
            level.spread
        ):
            other = trial.barring(offer.node) if offer.standing.bar is None else None
            spread = FilterFailure(FilterReason.SPREAD, other.spread.key) if other else None
            found[domain].add(trial.supply.bar(offer) or spread)
    named = tuple(
        (domain, min(filter(None, bars), key=lambda bar: (_nearness(bar), bar)))
        for domain, bars in found.items()
        if domain is not None and any(bars)
    )
    return Skew(level.spread, len(level.counts), named, len(lowest))


def _bar(trial: PlacementRun, node: int) -> FilterFailure | None:
    if bar := trial.reach.standings[node].bar:
        return bar
    if trial.room[node] <= 0:
        return FilterFailure(
            FilterReason.ROOM, min(trial.quotients, key=lambda r: trial.quotients[r][node])
        )
    level = trial.barring(node)
    return FilterFailure(FilterReason.SPREAD, level.spread.key) if level else None
