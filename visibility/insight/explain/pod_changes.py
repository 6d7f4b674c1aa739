"""Changes to a Workload's pods after which its verdict would be to start at once."""

import bisect
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.insight.explain.causes import amounts_in_words
from visibility.model.core.shape import Resources
from visibility.model.core.taints import Taint, Toleration
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import PodSet
from visibility.model.quantity import Quantities, nanos_per_amount, to_amount
from visibility.scheduler.decide import decide
from visibility.scheduler.verdict import Blocker, Fit, Verdict

_MOST_OF_A_KIND = 2
_MEBIBYTE = 2**20


class SuggestedChange(NamedTuple):
    type: str
    words: str
    """Completes "It would start now ..."."""
    pod_set: str = ""
    pods: int | None = None
    container_index: int | None = None
    requests: tuple[tuple[str, int], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    node_selector_keys: tuple[str, ...] = ()
    local_queue: str = ""
    priority_class: str = ""
    time_limit: int | None = None


class PodChange(NamedTuple):
    change: SuggestedChange
    pod_sets: tuple[PodSet, ...]


def pod_changes(
    snapshot: Snapshot, queue: ClusterQueue, request: SchedulingRequest, verdict: Verdict
) -> tuple[PodChange, ...]:
    """The changes that would make the request fit, those that cost the user least first."""

    def swapped(new: PodSet) -> tuple[PodSet, ...]:
        return tuple(new if old.name == new.name else old for old in request.pod_sets)

    @functools.cache
    def fits(new: PodSet) -> bool:
        return decide(snapshot, queue, replace(request, pod_sets=swapped(new))).fit is Fit.NOW

    found: dict[str, dict[SuggestedChange, PodChange]] = {}
    for pod_set in request.pod_sets:
        by_flavor: dict[str, list[Blocker]] = {}
        for blocker in verdict.blockers:
            if blocker.pod_set == pod_set.name and blocker.flavor:
                by_flavor.setdefault(blocker.flavor, []).append(blocker)
        guesses = [
            guess
            for blockers in by_flavor.values()
            for guess in (*_tolerating(pod_set, blockers), *_unselecting(pod_set, blockers))
        ]
        short = [blockers for blockers in by_flavor.values() if all(b.free for b in blockers)]
        crowded = any(b.attempt and b.attempt.placement.fitting for b in verdict.blockers)
        if (short or crowded) and pod_set.min_count is None and not request.reclaimable:
            guesses += _fewer(pod_set, fits)
        for blockers in short:
            guesses += _smaller(pod_set, pod_set.min_count or request.remaining(pod_set), blockers)
        for change, changed in guesses:
            kept = found.setdefault(change.type, {})
            if len(kept) < _MOST_OF_A_KIND and change not in kept and fits(changed):
                kept[change] = PodChange(change, swapped(changed))
    return tuple(each for kept in found.values() for each in kept.values())


_Guesses = Iterator[tuple[SuggestedChange, PodSet]]


def _tolerating(pod_set: PodSet, blockers: list[Blocker]) -> _Guesses:
    taints: list[Taint] = [blocker.taint for blocker in blockers if blocker.taint]
    if len(taints) == len(blockers):
        added = tuple(Toleration(t.key, "Equal", t.value, t.effect) for t in taints)
        noun = "a toleration" if len(taints) == 1 else "tolerations"
        words = f"with {noun} for {' and '.join(map(str, taints))}"
        shape = replace(pod_set.shape, tolerations=(*pod_set.shape.tolerations, *added))
        change = SuggestedChange("AddTolerations", words, pod_set.name, tolerations=added)
        yield change, replace(pod_set, shape=shape)


def _unselecting(pod_set: PodSet, blockers: list[Blocker]) -> _Guesses:
    selector = dict(pod_set.shape.node_selector)
    if all(blocker.label in selector for blocker in blockers):
        keys = tuple(dict.fromkeys(blocker.label for blocker in blockers))
        words = f"without {' and '.join(f'{k}={selector[k]}' for k in keys)} in its nodeSelector"
        kept = tuple(entry for entry in selector.items() if entry[0] not in keys)
        change = SuggestedChange("RemoveNodeSelector", words, pod_set.name, node_selector_keys=keys)
        yield change, replace(pod_set, shape=replace(pod_set.shape, node_selector=kept))


def _fewer(pod_set: PodSet, fits: Callable[[PodSet], bool]) -> _Guesses:
    counts = range(1, pod_set.count)
    if count := bisect.bisect(counts, False, key=lambda n: not fits(replace(pod_set, count=n))):
        words = f"with {count} pod{'s' * (count > 1)} instead of {pod_set.count}"
        change = SuggestedChange("FewerPods", words, pod_set.name, count)
        yield change, replace(pod_set, count=count)


def _smaller(pod_set: PodSet, pods: int, blockers: list[Blocker]) -> _Guesses:
    """Takes all that is too much from the one container that asks for the most."""
    demand = pod_set.shape.demand
    declared = [dict(c.limits) | dict(c.requests) for c in demand.containers]
    if not (declared and pods):
        return
    index = max(range(len(declared)), key=lambda i: declared[i].get(blockers[0].resource, 0))
    amounts = {}
    for blocker in blockers:
        excess = -(-(blocker.requested - blocker.free) // pods)
        amount = to_amount(blocker.resource, declared[index].get(blocker.resource, 0)) - excess
        if amount <= 0:
            return
        in_bytes = blocker.resource.endswith(("memory", "storage")) and amount > _MEBIBYTE
        amounts[blocker.resource] = amount - amount % _MEBIBYTE if in_bytes else amount
    containers = list(demand.containers)
    containers[index] = _lowered(containers[index], amounts)
    shape = replace(pod_set.shape, demand=replace(demand, containers=tuple(containers)))
    requests = tuple(amounts.items())
    place = "per pod" if len(containers) == 1 else f"in container {index + 1} of each pod"
    words = f"with {amounts_in_words(requests)} {place}"
    change = SuggestedChange("SmallerRequests", words, pod_set.name, None, index, requests)
    yield change, replace(pod_set, shape=shape)


def _lowered(container: Resources, amounts: dict[str, int]) -> Resources:
    nanos = {resource: n * nanos_per_amount(resource) for resource, n in amounts.items()}
    limits: Quantities = tuple((r, nanos.get(r, limit)) for r, limit in container.limits)
    requests = tuple(sorted((dict(container.requests) | nanos).items()))
    return replace(container, requests=requests, limits=limits)
