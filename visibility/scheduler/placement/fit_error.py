"""Says why the next pod of a PlacementRun finds no node."""

import heapq
from collections import Counter

from visibility.model.core.placement import FilterFailure, FilterReason, FitError, Skew
from visibility.model.steps import Steps
from visibility.scheduler.placement.run import PlacementRun
from visibility.scheduler.placement.spread import SpreadCounts

_CLOSENESS = {reason: rank for rank, reason in enumerate(FilterReason)}
_MOST_NAMED = 3


def fit_error_of(run: PlacementRun) -> Steps[FitError]:
    failures = Counter(run.feasible.filtered_out)
    del failures[FilterFailure(FilterReason.FLAVOR)]
    full = [node for node in run.feasible.usable if run.room[node] <= 0]
    for resource, quotients in run.quotients.items():
        others = [node for node in full if quotients[node] != run.first_room[node]]
        failures[FilterFailure(FilterReason.ROOM, resource)], full = len(full) - len(others), others
    yield

    with_room, offered, skews = run.with_room(), run.pool_capacity.usable(), []
    for constraint in run.constraints:
        counts, domains, ceiling = constraint.counts, constraint.domains, constraint.ceiling
        others = [node for node in with_room if counts[domains[node]] <= ceiling]
        filtered_out, with_room = len(with_room) - len(others), others
        failures[FilterFailure(FilterReason.SPREAD, constraint.spread.key)] = filtered_out
        if filtered_out or any(run.violated_spread(node) is constraint for node in offered):
            skews.append(_skew(run, constraint))
        yield

    by_pool: dict[str, list[FilterFailure]] = {}
    for option in run.pool_capacity.options:
        failure = run.pool_capacity.failure(option)
        if failure and failure.reason is not FilterReason.FLAVOR:
            by_pool.setdefault(failure.pool, []).append(failure)
    growing = {node.pool for node in offered}
    return FitError(
        tuple(sorted((+failures).items(), key=lambda entry: (_closeness(entry[0]), -entry[1]))),
        tuple(min(found, key=_closeness) for pool, found in by_pool.items() if pool not in growing),
        min(skews, key=_only_blames_spread, default=None),
    )


def _closeness(failure: FilterFailure) -> int:
    return _CLOSENESS[failure.reason]


def _only_blames_spread(skew: Skew) -> bool:
    return {failure.reason for _, failure in skew.lowest} == {FilterReason.SPREAD}


def _skew(run: PlacementRun, constraint: SpreadCounts) -> Skew:
    lowest = [domain for domain, count in constraint.counts.items() if count == constraint.least]
    if constraint.least > constraint.ceiling:
        # The minimum is taken to be 0, though no domain is that empty.
        return Skew(constraint.spread, len(constraint.counts))
    first = heapq.nsmallest(_MOST_NAMED, lowest)
    found: dict[str | None, set[FilterFailure | None]] = {domain: set() for domain in first}
    for node in [node for node, domain in enumerate(constraint.domains) if domain in found]:
        if constraint.counted[node]:
            found[constraint.domains[node]].add(_failure(run, node))
    for option in run.pool_capacity.options:
        domain = constraint.of_new(option.node)
        if domain in found and option.filtered.counts_for(constraint.spread):
            other = run.violated_spread(option.node) if option.filtered.failure is None else None
            spread = FilterFailure(FilterReason.SPREAD, other.spread.key) if other else None
            found[domain].add(run.pool_capacity.failure(option) or spread)
    named = tuple(
        (domain, min(filter(None, failures), key=lambda failure: (_closeness(failure), failure)))
        for domain, failures in found.items()
        if domain is not None and any(failures)
    )
    return Skew(constraint.spread, len(constraint.counts), named, len(lowest))


def _failure(run: PlacementRun, node: int) -> FilterFailure | None:
    if failure := run.feasible.results[node].failure:
        return failure
    if run.room[node] <= 0:
        scarcest = min(run.quotients, key=lambda resource: run.quotients[resource][node])
        return FilterFailure(FilterReason.ROOM, scarcest)
    constraint = run.violated_spread(node)
    return FilterFailure(FilterReason.SPREAD, constraint.spread.key) if constraint else None
