"""Which nodes a pod could use if they were empty, and which count for its spread."""

import itertools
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
    """Of a node, or of one that a NodePool could add."""

    failure: FilterFailure | None
    selected: bool
    tolerated: bool
    has_keys: bool

    def counts_for(self, spread: Spread) -> bool:
        return (
            self.has_keys
            and (self.selected or not spread.honors_affinity)
            and (self.tolerated or not spread.honors_taints)
        )


class FeasibleNodes(NamedTuple):
    results: list[FilterResult]
    usable: list[int]
    """The indexes of the nodes without a bar."""
    filtered_out: Counter[FilterFailure]

    def counted_by(self, spread: Spread) -> list[bool]:
        verdicts = {filtered: filtered.counts_for(spread) for filtered in set(self.results)}
        return list(map(verdicts.__getitem__, self.results))


def feasible_nodes(columns: NodeColumns, requirements: PodRequirements) -> Steps[FeasibleNodes]:
    topology = tuple(spread.key for spread in requirements.spreads)
    case = (
        requirements.flavor,
        requirements.selector,
        requirements.terms,
        requirements.tolerations,
        topology,
    )
    if (known := columns.derived.get(case)) is None:
        known = yield from _filter_all(columns, requirements, topology)
        columns.derived[case] = known
    return known


def untolerated(requirements: PodRequirements, taints: Iterable[Taint]) -> Taint | None:
    return next(
        (t for t in taints if not any(own.tolerates(t) for own in requirements.tolerations)), None
    )


def _filter_all(
    columns: NodeColumns, requirements: PodRequirements, topology: tuple[str, ...]
) -> Steps[FeasibleNodes]:
    """Nodes that differ in nothing that the pod looks at are judged once."""
    keys = list(
        {
            r.key
            for r in itertools.chain(
                requirements.flavor, requirements.selector, *requirements.terms or ()
            )
        }
    )
    missing: list[str | None] = [None] * len(columns.nodes)
    for key in reversed(topology):
        missing = [
            key if v is None else m for v, m in zip(columns.label(key), missing, strict=True)
        ]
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
        judged[row] = _filter(requirements, labels, row[0], row[1], row[2])
        if number % _ROWS_AT_ONCE == 0:
            yield
    results = list(map(judged.__getitem__, rows))
    yield
    failures = [filtered.failure for filtered in results]
    usable = [index for index, failure in enumerate(failures) if failure is None]
    return FeasibleNodes(results, usable, Counter(filter(None, failures)))


def _filter(
    requirements: PodRequirements,
    labels: Mapping[str, str],
    taints: Iterable[Taint],
    cordoned: bool,
    lacks: str | None,
) -> FilterResult:
    of_flavor = matches(requirements.flavor, labels)
    selected = (
        of_flavor
        and matches(requirements.selector, labels)
        and (
            requirements.terms is None or any(matches(term, labels) for term in requirements.terms)
        )
    )
    taint, failure = untolerated(requirements, taints), None
    if not selected:
        failure = FilterFailure(FilterReason.SELECTOR if of_flavor else FilterReason.FLAVOR)
    elif lacks:
        failure = FilterFailure(FilterReason.LABEL, lacks)
    elif cordoned and untolerated(requirements, (CORDON,)):
        failure = FilterFailure(FilterReason.CORDON)
    elif taint:
        failure = FilterFailure(FilterReason.TAINT, str(taint))
    return FilterResult(failure, selected, taint is None, lacks is None)
