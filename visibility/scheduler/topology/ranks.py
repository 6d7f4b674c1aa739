"""Which gated pod is released to which of its pod set's domains."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping

from visibility.model.core.pods import Pod
from visibility.model.kueue.topology import TopologyAssignment
from visibility.scheduler.topology.domains import Values


def domain_of(pod: Pod, assignment: TopologyAssignment) -> Values:
    """The domain that a pod has been released to."""
    selector = dict(pod.topology.node_selector) if pod.topology else {}
    return tuple(selector.get(level, "") for level in assignment.levels)


def _rank(pod: Pod, count: int) -> int:
    """A pod's place among the `count` of its pod set; beyond them all if it has none."""
    if pod.topology is None or not pod.index.isdecimal():
        return count
    which, of = pod.topology.subgroup
    return which * (count // of) + int(pod.index)


def releases(
    assignment: TopologyAssignment, pods: Iterable[Pod], under_way: Mapping[str, Values]
) -> list[tuple[Pod, Values]]:
    """A pod goes where its rank belongs, or else to the first domain with a place left.

    `under_way` has, by UID, the pods that were released but may still be seen with their gate.
    """
    places, gated = Counter[Values](), []
    for values, count in assignment.domains:
        places[values] += count
    for pod in pods:
        if pod.deleting or pod.topology is None:
            continue
        if pod.topology.gated and pod.topology.uid not in under_way:
            gated.append(pod)
        else:
            places[under_way.get(pod.topology.uid) or domain_of(pod, assignment)] -= 1
    ends = list(itertools.accumulate(count for _, count in assignment.domains))
    released, others = [], []
    for pod in sorted(gated, key=lambda pod: (len(pod.index), pod.index, pod.name)):
        index = bisect.bisect_right(ends, _rank(pod, ends[-1] if ends else 0))
        if index < len(ends) and places[values := assignment.domains[index][0]] > 0:
            places[values] -= 1
            released.append((pod, values))
        else:
            others.append(pod)
    return [*released, *zip(others, places.elements(), strict=False)]
