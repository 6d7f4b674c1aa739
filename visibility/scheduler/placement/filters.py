"""Which nodes a pod could use if they were empty, and which count for its spread."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from visibility.cache.nodes.columns import NodeColumns
from visibility.model.core.nodes import CORDON
from visibility.model.core.placement import FilterFailure, FilterReason, PodRequirements
from visibility.model.core.pod_rules import Spread
from visibility.model.core.taints import Taint
from visibility.model.selectors import matches
from visibility.model.steps import Steps

_ROWS_AT_ONCE = 256


class FilterResult(NamedTuple):
    """What the filters say of a node, or of one that a NodePool could add."""

    failure: FilterFailure | None
    selected: bool
    tolerated: bool
    has_keys: bool

    def counts_for(self, spread: Spread) -> bool:
        by_affinity = self.selected or not spread.honors_affinity
        return self.has_keys and by_affinity and (self.tolerated or not spread.honors_taints)


class FeasibleNodes(NamedTuple):
    results: list[FilterResult]
    usable: list[int]
    """The indexes of the nodes that pass every filter."""
    filtered_out: Counter[FilterFailure]

    def counted_by(self, spread: Spread) -> list[bool]:
        verdicts = {filtered: filtered.counts_for(spread) for filtered in set(self.results)}
        return list(map(verdicts.__getitem__, self.results))


def feasible_nodes(columns: NodeColumns, pod: PodRequirements) -> Steps[FeasibleNodes]:
    topology = tuple(spread.key for spread in pod.spreads)
    memo_key = (pod.flavor, pod.selector, pod.terms, pod.tolerations, topology)
    if (known := columns.derived.get(memo_key)) is None:
        known = columns.derived[memo_key] = yield from _filter_all(columns, pod, topology)
    return known


def untolerated(pod: PodRequirements, taints: Iterable[Taint]) -> Taint | None:
    return next((t for t in taints if not any(own.tolerates(t) for own in pod.tolerations)), None)


def _filter_all(
    columns: NodeColumns, pod: PodRequirements, topology: tuple[str, ...]
) -> Steps[FeasibleNodes]:
    """Filters every node. Those that differ in nothing that the pod looks at are judged once."""
    selectors = (pod.flavor, pod.selector, *(pod.terms or ()))
    keys = list({r.key for selector in selectors for r in selector})
    missing: list[str | None] = [None] * len(columns.nodes)
    for key in reversed(topology):
        values = columns.label(key)
        missing = [key if v is None else m for v, m in zip(values, missing, strict=True)]
        yield
    label_columns = []
    for key in keys:
        label_columns.append(columns.label(key))
        yield
    taints = [node.taints for node in columns.nodes]
    cordons = [node.cordoned for node in columns.nodes]
    rows = list(zip(taints, cordons, missing, *label_columns, strict=True))
    yield
    judged = {}
    for number, row in enumerate(set(rows), 1):
        labels = {key: value for key, value in zip(keys, row[3:], strict=True) if value is not None}
        judged[row] = _filter(pod, labels, row[0], row[1], row[2])
        if number % _ROWS_AT_ONCE == 0:
            yield
    results = list(map(judged.__getitem__, rows))
    yield
    failures = [filtered.failure for filtered in results]
    usable = [index for index, failure in enumerate(failures) if failure is None]
    return FeasibleNodes(results, usable, Counter(filter(None, failures)))


def _filter(
    pod: PodRequirements,
    labels: Mapping[str, str],
    taints: Iterable[Taint],
    cordoned: bool,
    lacks: str | None,
) -> FilterResult:
    of_flavor = matches(pod.flavor, labels)
    selected = (
        of_flavor
        and matches(pod.selector, labels)
        and (pod.terms is None or any(matches(term, labels) for term in pod.terms))
    )
    taint, failure = untolerated(pod, taints), None
    if not selected:
        failure = FilterFailure(FilterReason.SELECTOR if of_flavor else FilterReason.FLAVOR)
    elif lacks:
        failure = FilterFailure(FilterReason.LABEL, lacks)
    elif cordoned and untolerated(pod, (CORDON,)):
        failure = FilterFailure(FilterReason.CORDON)
    elif taint:
        failure = FilterFailure(FilterReason.TAINT, str(taint))
    return FilterResult(failure, selected, taint is None, lacks is None)
