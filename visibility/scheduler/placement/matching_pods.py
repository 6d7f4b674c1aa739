"""The pods that a spread constraint's selector matches, bound or planned, by node."""

import itertools
from collections import Counter
from collections.abc import Generator, Iterator
from operator import attrgetter

from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.model.core.placement import NEWCOMER, NewNode
from visibility.model.core.pods import Pod, PodClass, personal_field
from visibility.model.selectors import Requirement, Selector, matches

_PODS_AT_ONCE = 2048


def count_matching(
    bookings: AssumedPods, namespace: str, selector: Selector
) -> Generator[None, None, tuple[Counter[str], Counter[NewNode]]]:
    on_nodes, on_new_nodes = Counter[str](), Counter[NewNode]()
    # As in kube-scheduler, an empty selector counts no pod at all.
    if not selector:
        return on_nodes, on_new_nodes
    for_newcomer = any(r.operator == "In" and r.values == (NEWCOMER,) for r in selector)
    sieve = _PodMatcher(selector)
    pods = iter(() if for_newcomer else bookings.fleet.pods.settled_in(namespace))
    while some := list(itertools.islice(pods, _PODS_AT_ONCE)):
        if gone := bookings.gone:
            some = [pod for pod in some if pod.claim not in gone]
        for found in sieve.sift(some):
            on_nodes.update(map(attrgetter("node"), found))
        yield
    for (its_namespace, _), plans in bookings.plans.items():
        for plan in plans if its_namespace == namespace else ():
            if matches(selector, dict(plan.labels)):
                on_nodes.update(plan.placement.nodes)
                on_new_nodes.update(plan.placement.new_nodes)
    return on_nodes, on_new_nodes


class _PodMatcher:
    """Tries a selector once for each breed, and on single pods only for labels of their own."""

    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        self._left: dict[PodClass, Selector | None] = {}
        """What remains to be tried on each pod. None if no pod of the breed matches."""

    def sift(self, pods: list[Pod]) -> Iterator[list[Pod]]:
        breeds = set(map(attrgetter("breed"), pods))
        by_rest: dict[Selector, set[PodClass]] = {}
        for breed in breeds:
            if breed not in self._left:
                self._left[breed] = self._try(breed)
            if (rest := self._left[breed]) is not None:
                by_rest.setdefault(rest, set()).add(breed)
        for rest, alike in by_rest.items():
            found = pods if alike == breeds else [pod for pod in pods if pod.breed in alike]
            for requirement in rest:
                found = _meeting(requirement, found)
            yield found

    def _try(self, breed: PodClass) -> Selector | None:
        shared = tuple(r for r in self._selector if r.key not in breed.personal)
        if breed.leaving or not matches(shared, dict(breed.labels)):
            return None
        return tuple(r for r in self._selector if r.key in breed.personal)


def _meeting(requirement: Requirement, pods: list[Pod]) -> list[Pod]:
    key, values = requirement.key, list(map(attrgetter(personal_field(requirement.key)), pods))
    candidates = requirement.values if requirement.operator == "In" else set(values)
    passing = {value for value in candidates if requirement.matches({key: value})}
    return list(itertools.compress(pods, map(passing.__contains__, values)))
