"""The pods that a spread constraint's selector matches, bound or planned, by node."""

import itertools
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.model.core.placement import UNNAMED_OWNER, NewNode
from visibility.model.core.pods import PER_POD_LABELS, Pod, PodClass
from visibility.model.selectors import Requirement, Selector, matches
from visibility.model.steps import Steps

_PODS_AT_ONCE = 2048


def count_matching(
    assumed: AssumedPods, namespace: str, selector: Selector
) -> Steps[tuple[Counter[str], Counter[NewNode]]]:
    on_nodes, on_new_nodes = Counter[str](), Counter[NewNode]()
    # As in kube-scheduler, an empty selector counts no pod at all.
    if not selector:
        return on_nodes, on_new_nodes
    for_unnamed_owner = any(r.operator == "In" and r.values == (UNNAMED_OWNER,) for r in selector)
    matcher = _PodMatcher(selector)
    pods = iter(() if for_unnamed_owner else assumed.node_cache.pods.applied_in(namespace))
    while some := list(itertools.islice(pods, _PODS_AT_ONCE)):
        if removed := assumed.removed:
            some = [pod for pod in some if pod.claim not in removed]
        for found in matcher.match(some):
            on_nodes.update(map(attrgetter("node"), found))
        yield
    for (its_namespace, _), plans in assumed.plans.items():
        for plan in plans if its_namespace == namespace else ():
            if matches(selector, dict(plan.labels)):
                on_nodes.update(plan.placement.nodes)
                on_new_nodes.update(plan.placement.new_nodes)
    return on_nodes, on_new_nodes


class _PodMatcher:
    """Tries a selector once for each class, and on single pods only for labels of their own."""

    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        self._left: dict[PodClass, Selector | None] = {}
        """What remains to be tried on each pod. None if no pod of the class matches."""

    def match(self, pods: list[Pod]) -> Iterator[list[Pod]]:
        classes = set(map(attrgetter("pod_class"), pods))
        by_rest: dict[Selector, set[PodClass]] = {}
        for pod_class in classes:
            if pod_class not in self._left:
                self._left[pod_class] = self._try(pod_class)
            if (rest := self._left[pod_class]) is not None:
                by_rest.setdefault(rest, set()).add(pod_class)
        for rest, alike in by_rest.items():
            found = pods if alike == classes else [pod for pod in pods if pod.pod_class in alike]
            for requirement in rest:
                found = _matching(requirement, found)
            yield found

    def _try(self, pod_class: PodClass) -> Selector | None:
        shared = tuple(r for r in self._selector if r.key not in pod_class.per_pod_keys)
        if pod_class.terminating or not matches(shared, dict(pod_class.labels)):
            return None
        return tuple(r for r in self._selector if r.key in pod_class.per_pod_keys)


def _matching(requirement: Requirement, pods: list[Pod]) -> list[Pod]:
    key, values = requirement.key, list(map(attrgetter(PER_POD_LABELS[requirement.key]), pods))
    candidates = requirement.values if requirement.operator == "In" else set(values)
    passing = {value for value in candidates if requirement.matches({key: value})}
    return list(itertools.compress(pods, map(passing.__contains__, values)))
