"""One spread constraint's count of pods in each domain, kept up to date as pods are placed."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.model.core.placement import Distribution, NewNode, PodRequirements
from visibility.model.core.pod_rules import Spread
from visibility.model.selectors import Selector, matches
from visibility.model.steps import Steps
from visibility.scheduler.placement.filters import FeasibleNodes
from visibility.scheduler.placement.matching_pods import count_matching
from visibility.scheduler.placement.node_pools import NodePoolCapacity

_MOST_SHOWN = 12


@dataclass(eq=False)
class SpreadCounts:
    spread: Spread
    domains: Sequence[str]
    """Each node's domain. A node is `counted` if the constraint's policies include it."""
    counted: list[bool]
    counts: dict[str, int]
    matches_self: bool
    """Whether the pods that are being placed count too."""
    open_ended: bool = False
    """Whether a NodePool can add an empty domain at any time."""

    def __post_init__(self) -> None:
        self._tally = Counter(self.counts.values())
        self.least = min(self._tally, default=0)

    @property
    def floor(self) -> int:
        """What the skew is measured from. It never falls."""
        too_few = len(self.counts) < self.spread.min_domains
        return 0 if too_few or self.open_ended else self.least

    @property
    def ceiling(self) -> int:
        """A domain with more pods than this cannot take another."""
        return self.floor + self.spread.max_skew - self.matches_self

    def add(self, domain: str | None) -> None:
        """Counts a pod. None is the domain of a new node, which has no name yet."""
        if domain is None:
            domain = f"(new node {len(self.counts)})"
            self.counts[domain], self.least = 0, 0
            self._tally[0] += 1
        if self.matches_self:
            before = self.counts[domain]
            self.counts[domain] = before + 1
            self._tally[before] -= 1
            self._tally[before + 1] += 1
            if before == self.least and not self._tally[before]:
                self.least += 1

    def of_new(self, node: NewNode) -> str | None:
        return next((value for key, value in node.domains if key == self.spread.key), None)

    def distribution(self) -> Distribution:
        names = [name for name in self.counts if not name.startswith("(")]
        if len(names) > _MOST_SHOWN:
            names.sort(key=self.counts.__getitem__)
            del names[_MOST_SHOWN // 2 : -_MOST_SHOWN // 2]
        shown = tuple((name, self.counts[name]) for name in sorted(names))
        return Distribution(self.spread, len(self.counts), shown)


def spread_counts(
    assumed: AssumedPods,
    pod: PodRequirements,
    feasible: FeasibleNodes,
    pool_capacity: NodePoolCapacity,
) -> Steps[list[SpreadCounts]]:
    """Counts the pods for each constraint. Those with the fewest domains come first."""
    constraints, labels, columns = [], dict(pod.labels), assumed.columns
    matching: dict[Selector, tuple[Counter[str], Counter[NewNode]]] = {}
    for spread in pod.spreads:
        selector = spread.selector or ()
        if selector not in matching:
            matching[selector] = yield from count_matching(assumed, pod.namespace, selector)
        on_nodes, on_new_nodes = matching[selector]
        # A node without the key is neither counted nor usable, so its None is never read.
        domains = cast(Sequence[str], columns.label(spread.key))
        counted = feasible.counted_by(spread)
        counts = dict.fromkeys(itertools.compress(domains, counted), 0)
        yield
        for name, pods in on_nodes.items():
            index = columns.index.get(name)
            if index is not None and counted[index]:
                counts[domains[index]] += pods
        for node in (o.node for o in pool_capacity.options if o.filtered.counts_for(spread)):
            if (domain := dict(node.domains).get(spread.key)) is not None:
                counts.setdefault(domain, 0)
        for node, pods in on_new_nodes.items():
            if (domain := dict(node.domains).get(spread.key)) is not None and domain in counts:
                counts[domain] += pods
        matches_self = bool(selector) and matches(selector, labels)
        constraints.append(SpreadCounts(spread, domains, counted, counts, matches_self))
        yield
    return sorted(constraints, key=lambda constraint: len(constraint.counts))
