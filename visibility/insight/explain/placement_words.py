"""A placement as a sentence. It names nodes' labels and taints, but never a pod."""

from visibility.model.core.placement import (
    FilterFailure,
    FilterReason,
    FitError,
    Placement,
    PodRequirements,
    Skew,
)
from visibility.model.core.pods import Amounts
from visibility.model.core.requests import PODS
from visibility.model.quantity import format_amount

_MOST_CLAUSES = 4

# What is said of some nodes, of a domain's nodes, and of a NodePool.
_OF_NODES = {
    FilterReason.SPREAD: "would break the spread over {subject}",
    FilterReason.ROOM: "{has} no room for {need}",
    FilterReason.CORDON: "{is_} cordoned",
    FilterReason.TAINT: "{has} the taint {subject}",
    FilterReason.LABEL: "{has} no label {subject}",
    FilterReason.SELECTOR: "{is_} ruled out by its node selector or affinity",
}
_OF_DOMAIN = {
    FilterReason.SPREAD: "has no node that the spread over {subject} allows",
    FilterReason.ROOM: "has no node with room for {need}",
    FilterReason.CORDON: "has no node that is not cordoned",
    FilterReason.TAINT: "has no untainted node",
    FilterReason.SELECTOR: "has no node that its node selector and affinity allow",
    FilterReason.FLAVOR: "has no node of its flavor",
}
_OF_POOL = {
    FilterReason.LIMIT: "is at its {subject} limit",
    FilterReason.IDLE: "adds no nodes now",
    FilterReason.TAINT: "has the taint {subject}",
    FilterReason.LABEL: "sets no label {subject}",
    FilterReason.SELECTOR: "is ruled out by its node selector or affinity",
    FilterReason.FLAVOR: "makes no nodes of its flavor",
}


def in_words(
    requirements: PodRequirements, placement: Placement, remedy: str, scheduled: int | None = None
) -> str:
    """Words a placement. For an admitted Workload, `scheduled` of its pods have a node already."""
    total = placement.pods + (scheduled or 0)
    if scheduled is not None:
        text = f"{scheduled} of {_pods(total)} {'is' if total == 1 else 'are'} scheduled"
        text += _the_rest(placement)
    elif placement.fit_error:
        text = f"{placement.fitting} of {_pods(total)} {'fits' if total == 1 else 'fit'}"
        text += f" ({_on_new_nodes(placement)})" if placement.new_nodes else ""
    else:
        text = "its pod fits" if total == 1 else f"all {total} pods fit"
        text += f" after a scale-up, {_on_new_nodes(placement)}" if placement.new_nodes else ""
    if placement.fit_error:
        text += f": {_fit_error(placement.fit_error, requirements.amounts)}"
    if remedy:
        text += f"; {remedy} would let {'it' if total == 1 else f'all {total}'} start"
    return text


def _pods(count: int) -> str:
    return f"{count} pod{'s' * (count != 1)}"


def _the_rest(placement: Placement) -> str:
    if placement.fit_error:
        more = placement.fitting
        return f", and {f'only {more}' if more else 'no'} more {'fits' if more == 1 else 'fit'}"
    if placement.new_nodes:
        return f", and the rest fit after a scale-up, {_on_new_nodes(placement)}"
    return ", though the nodes have room for the rest"


def _on_new_nodes(placement: Placement) -> str:
    pools = sorted({node.pool for node in placement.new_nodes})
    return f"{placement.on_new_nodes} on new nodes from NodePool {' and '.join(pools)}"


def _fit_error(fit_error: FitError, amounts: Amounts) -> str:
    if fit_error.skew:
        return _skew(fit_error.skew, amounts)
    clauses = [
        f"{count} node{'s' * (count > 1)} {_clause(_OF_NODES, failure, amounts, count)}"
        for failure, count in fit_error.nodes[:_MOST_CLAUSES]
    ]
    if others := sum(count for _, count in fit_error.nodes[_MOST_CLAUSES:]):
        clauses.append(f"{others} more {'is' if others == 1 else 'are'} ruled out otherwise")
    clauses = clauses or ["there is no such node"]
    clauses += (
        f"NodePool {failure.pool} {_clause(_OF_POOL, failure, amounts)}"
        for failure in fit_error.pools[:_MOST_CLAUSES]
    )
    return ", ".join(clauses)


def _skew(skew: Skew, amounts: Amounts) -> str:
    spread, most = skew.spread, f"maxSkew is {skew.spread.max_skew}"
    if not skew.lowest:
        domains = f"{skew.domains} domain{'s' * (skew.domains != 1)}"
        return f"{spread.key} has {domains}, minDomains is {spread.min_domains} and {most}"
    clauses = [
        f"{domain} depends on NodePool {failure.pool}, which {_clause(_OF_POOL, failure, amounts)}"
        if failure.pool
        else f"{domain} {_clause(_OF_DOMAIN, failure, amounts)}"
        for domain, failure in skew.lowest
    ]
    if others := skew.all_lowest - len(clauses):
        clauses.append(f"{others} more can take no pod either")
    return f"{', '.join(clauses)}{',' * (',' in clauses[-1] or len(clauses) > 1)} and {most}"


def _clause(
    wordings: dict[FilterReason, str], failure: FilterFailure, amounts: Amounts, count: int = 1
) -> str:
    need = "another pod"
    if failure.reason is FilterReason.ROOM and failure.subject != PODS:
        amount = format_amount(failure.subject, dict(amounts)[failure.subject])
        need = f"{amount} more {failure.subject}"
    has, is_ = ("has", "is") if count == 1 else ("have", "are")
    return wordings[failure.reason].format(subject=failure.subject, need=need, has=has, is_=is_)
