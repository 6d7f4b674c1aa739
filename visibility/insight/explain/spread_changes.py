"""Describes an attempt at placement, and finds the change of spread that would make it succeed."""

from collections.abc import Iterator

from msgspec.structs import replace

from visibility.insight.explain.placement_words import in_words
from visibility.insight.explain.topology_words import describe_shortage
from visibility.model.core.pod_rules import Spread
from visibility.scheduler.placement.assume import without_pools
from visibility.scheduler.placement.attempts import Attempt
from visibility.scheduler.placement.results import failure_of


def describe_attempt(attempt: Attempt, scheduled: int | None = None) -> str:
    """Words an attempt. For an admitted Workload, `scheduled` of its pods have a node already."""
    _, requirements, placement, assumed_pods = attempt
    if placement.fit_error and (shortage := placement.fit_error.domains):
        return describe_shortage(requirements, placement.pods, shortage)
    text = in_words(requirements, placement, spread_change(attempt), scheduled)
    alone = placement.fit_error and without_pools(assumed_pods, requirements, placement.pods)
    if alone and not alone.fit_error:
        text += " (kube-scheduler does not count the NodePools' domains, and may place them all)"
    return text


def spread_change(attempt: Attempt) -> str:
    """The least change that is enough, as it is written in a template, or else empty."""
    _, requirements, placement, assumed_pods = attempt
    if not (placement.fit_error and (skew := placement.fit_error.skew)):
        return ""
    for words, spreads in _changes(requirements.spreads, skew.spread, skew.domains):
        changed = requirements._replace(spreads=spreads)
        if changed != requirements and failure_of(assumed_pods, changed, placement.pods) is None:
            return words
    return ""


def _changes(
    spreads: tuple[Spread, ...], culprit: Spread, domains: int
) -> Iterator[tuple[str, tuple[Spread, ...]]]:
    def where(words: str) -> str:
        return f"{words} for {culprit.key}" if len(spreads) > 1 else words

    def with_culprit(new: Spread) -> tuple[Spread, ...]:
        return tuple(new if spread == culprit else spread for spread in spreads)

    yield "nodeTaintsPolicy: Honor", tuple(replace(s, honors_taints=True) for s in spreads)
    yield "nodeAffinityPolicy: Honor", tuple(replace(s, honors_affinity=True) for s in spreads)
    if 0 < domains < culprit.min_domains:
        yield where(f"minDomains: {domains}"), with_culprit(replace(culprit, min_domains=domains))
    wider = culprit.max_skew + 1
    yield where(f"maxSkew: {wider}"), with_culprit(replace(culprit, max_skew=wider))
    others = tuple(spread for spread in spreads if spread != culprit)
    yield where("whenUnsatisfiable: ScheduleAnyway"), others
