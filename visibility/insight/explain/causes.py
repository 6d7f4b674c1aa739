"""The things that can be in a Workload's way, and their wording."""

import difflib
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.insight.explain.spread_changes import describe_attempt
from visibility.model.kueue.limits import limit_kind
from visibility.model.kueue.workload import FlavorResource
from visibility.model.quantity import format_amount
from visibility.model.times import format_time
from visibility.model.vocabulary import Waiting
from visibility.scheduler.placement.attempts import Attempt
from visibility.scheduler.placement.oversized import OversizedPod
from visibility.scheduler.verdict import PERMANENT, Blocker, Reason, Verdict


class Shortage(NamedTuple):
    """A ClusterQueue's figures for one flavor and resource."""

    free: int
    limit: int
    nominal: int
    lent: int
    borrowed: int


class BlockingHead(NamedTuple):
    """A Workload that goes first. It may be another tenant's, so it has no name."""

    priority: int
    requests: tuple[tuple[str, int], ...]
    reason: str
    is_refused: bool = False


class Cause(NamedTuple):
    """One thing in a Workload's way, with its figures. The API serves it as a blocker."""

    reason: str
    message: str
    pod_set: str = ""
    flavor: str = ""
    resource: str = ""
    requested: int = 0
    shortage: Shortage | None = None
    taint: str = ""
    node_label: str = ""
    admission_check: str = ""
    did_you_mean: str = ""
    until: int = 0
    head: BlockingHead | None = None
    concurrency_limit: str = ""
    is_closed: bool = False
    """Whether that limit lets no Job run at all."""

    @property
    def permanent(self) -> bool:
        return self.reason in PERMANENT or self.is_closed


class Why(NamedTuple):
    causes: tuple[Cause, ...] = ()
    """The first gives the reason. Empty only for a Workload that runs."""
    needs_change: bool = False
    verdict: Verdict | None = None
    """Set if the Workload is next to be given quota."""
    certain: bool = True
    """False if there was too much to look at to know whether others go first."""
    is_refused: bool = False
    """Whether the cause is Kueue's own, for we see none."""
    starved_since: int = 0

    @property
    def reason(self) -> str:
        return self.causes[0].reason if self.causes else ""


_LEAD_INS: dict[str, str] = {
    Waiting.FOR_QUOTA: "Waiting for quota: ",
    Waiting.FOR_NODES: "Waiting for nodes: ",
    Waiting.EXCEEDS_MAX_QUOTA: "It can never fit: ",
    Waiting.TOPOLOGY: "It can never fit: ",
    Waiting.NO_MATCHING_FLAVOR: "No flavor matches: ",
    Reason.REFUSED: "The Job would be refused: ",
}
_ALWAYS_TOLD = (Reason.TOO_LARGE, Reason.STARVED)
_MOST_CLAUSES = 3
REFUSED_BY_KUEUE = "Kueue has refused it"


def shortage(node: QuotaNode, fr: FlavorResource) -> Shortage:
    nominal, free = node.capacity.get(fr, 0), node.free(fr)
    # A cohort pools its quota, so only what a queue cannot get back at once counts as lent.
    lent = max(0, nominal - node.usage.get(fr, 0) - free)
    return Shortage(free, node.potential_available(fr), nominal, lent, node.borrowed(fr))


def verdict_causes(snapshot: Snapshot, node: QuotaNode, verdict: Verdict) -> tuple[Cause, ...]:
    """The causes of a verdict that is not viable, the one that gives its reason first."""
    assert verdict.reason is not None
    # Of the flavors whose nodes are too few, the one that comes closest goes first.
    blockers = sorted(verdict.blockers, key=lambda b: -fitting(b.attempt) if b.attempt else 0)
    causes = [_cause(snapshot, node, blocker) for blocker in blockers]
    causes.sort(key=lambda cause: cause.reason != verdict.reason)
    if verdict.reason is Waiting.FOR_QUOTA and verdict.hinges_on_backfill:
        causes.sort(key=lambda cause: cause.reason != Reason.RESERVED)
    elif not causes or causes[0].reason != verdict.reason:
        causes.insert(0, Cause(verdict.reason, f"no flavor of ClusterQueue {node.name} has room"))
    return tuple(causes)


def fitting(attempt: Attempt) -> int:
    return attempt.placement.fitting


def _cause(snapshot: Snapshot, node: QuotaNode, blocker: Blocker) -> Cause:
    _, _, pod_set, flavor, resource, requested, *_ = blocker
    cause = Cause(blocker.reason, str(blocker), pod_set, flavor, resource, requested)
    if blocker.slot:
        return limit_cause(snapshot, blocker)
    if start := blocker.reserved_from:
        message = f"{blocker}, from {format_time(start)}; only what ends by then may use it"
        return cause._replace(reason=Reason.RESERVED, message=message, resource="", until=start)
    if attempt := blocker.attempt:
        where = f"on flavor {' and '.join(attempt.wanted.flavors)}, " if flavor else ""
        return cause._replace(message=where + describe_attempt(attempt))
    if blocker.taint:
        return cause._replace(taint=str(blocker.taint))
    if blocker.label:
        value = snapshot.store.flavors["", flavor].node_labels[blocker.label]
        return cause._replace(node_label=f"{blocker.label}={value}")
    if blocker.detail:
        return cause
    short = shortage(node, FlavorResource(flavor, resource))
    cause = cause._replace(shortage=short)
    if blocker.reason is not Waiting.FOR_QUOTA:
        return cause
    free, limit, _, lent, borrowed = (format_amount(resource, amount) for amount in short)
    message = f"needs {_need(cause)} of flavor {flavor}, where {free} of {limit} are free"
    if short.lent:
        message += f" ({lent} lent to other queues)"
    elif short.borrowed:
        message += f" ({borrowed} borrowed already)"
    return cause._replace(message=message)


def limit_cause(snapshot: Snapshot, blocker: Blocker) -> Cause:
    assert blocker.slot is not None
    limit = snapshot.limits.find(blocker.slot.limit)
    assert limit is not None
    if not limit.max_running:
        message = (
            f"{limit_kind(limit.key)} {limit.name} has maxRunning: 0, and must be raised first"
        )
        return Cause(blocker.reason, message, concurrency_limit=limit.name, is_closed=True)
    numbers = f"{snapshot.limits.taken[blocker.slot]} running, at most {limit.max_running}"
    return Cause(blocker.reason, f"{blocker} ({numbers})", concurrency_limit=limit.name)


def _need(cause: Cause) -> str:
    return f"{format_amount(cause.resource, cause.requested)} {cause.resource}"


@functools.lru_cache(maxsize=1024)
def headline(causes: Sequence[Cause]) -> str:
    """One sentence for the first cause, and for those of its kind."""
    if not causes:
        return ""
    first = causes[0]
    alike = [cause for cause in causes if cause.reason == first.reason]
    if first.reason == Waiting.FOR_QUOTA and first.shortage:
        text = "needs " + " and ".join(dict.fromkeys(_need(c) for c in alike if c.shortage))
    elif first.reason == Waiting.FOR_NODES:
        text = first.message
    else:
        text = "; ".join(list(dict.fromkeys(cause.message for cause in alike))[:_MOST_CLAUSES])
    text = ("" if text.startswith(REFUSED_BY_KUEUE) else _LEAD_INS.get(first.reason, "")) + text
    # Without these, the first cause would suggest that waiting is all it takes.
    besides = (c for c in causes if c.reason in _ALWAYS_TOLD and c.reason != first.reason)
    return " ".join(map(_sentence, (text, *(cause.message for cause in besides))))


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:] + ("" if text.endswith(("?", ".")) else ".")


def too_large(pod: OversizedPod) -> Cause:
    asked, most = (format_amount(pod.resource, n) for n in (pod.requested, pod.largest))
    message = (
        f"one pod needs {asked} {pod.resource}, and the largest node that it could use has {most}; "
        "it takes smaller pods or a larger node"
    )
    return Cause(Reason.TOO_LARGE, message, pod.pod_set, "", pod.resource, pod.requested)


def starved(passed_by: int) -> Cause:
    message = f"{passed_by:,} later Workloads have passed it, and nothing is reserved for it"
    return Cause(Reason.STARVED, message)


def amounts_in_words(amounts: Iterable[tuple[str, int]]) -> str:
    return " and ".join(f"{format_amount(resource, n)} {resource}" for resource, n in amounts)


def missing(message: str, name: str, existing: Iterable[str]) -> Cause:
    """The cause for a name that does not exist. `existing` must all be the user's to see."""
    if near := _nearest(name, tuple(sorted(existing))):
        message += f"; did you mean {near}?"
    return Cause(Waiting.MISCONFIGURED, message, did_you_mean=near)


@functools.lru_cache(maxsize=256)
def _nearest(name: str, existing: tuple[str, ...]) -> str:
    return next(iter(difflib.get_close_matches(name[:253], existing, n=1)), "")
