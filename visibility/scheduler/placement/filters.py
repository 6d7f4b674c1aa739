"""Which nodes a pod could use if they were empty, and which count for its spread."""

import itertools
from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from typing import NamedTuple

from visibility.cache.nodes.columns import NodeColumns
from visibility.model.core.nodes import CORDON
from visibility.model.core.placement import FilterFailure, FilterReason, PodRequirements
from visibility.model.core.pod_rules import Spread
from visibility.model.core.taints import Taint
from visibility.model.selectors import matches

_MOST_KEPT = 128
_ROWS_AT_ONCE = 256


class FilterResult(NamedTuple):
    """Of a node, or of one that a NodePool could add."""

    bar: FilterFailure | None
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
    standings: list[FilterResult]
    usable: list[int]
    """The indexes of the nodes without a bar."""
    barred: Counter[FilterFailure]

    def counted_by(self, spread: Spread) -> list[bool]:
        verdicts = {standing: standing.counts_for(spread) for standing in set(self.standings)}
        return list(map(verdicts.__getitem__, self.standings))


def feasible_nodes(
    layout: NodeColumns, ask: PodRequirements
) -> Generator[None, None, FeasibleNodes]:
    topology = tuple(spread.key for spread in ask.spreads)
    case = (ask.flavor, ask.selector, ask.terms, ask.tolerations, topology)
    if (known := layout.derived.get(case)) is None:
        known = yield from _filter_all(layout, ask, topology)
        if len(layout.derived) >= _MOST_KEPT:
            layout.derived.clear()
        layout.derived[case] = known
    return known


def untolerated(ask: PodRequirements, taints: Iterable[Taint]) -> Taint | None:
    return next((t for t in taints if not any(own.tolerates(t) for own in ask.tolerations)), None)


def _filter_all(
    layout: NodeColumns, ask: PodRequirements, topology: tuple[str, ...]
) -> Generator[None, None, FeasibleNodes]:
    """Nodes that differ in nothing that the pod looks at are judged once."""
    keys = list({r.key for r in itertools.chain(ask.flavor, ask.selector, *ask.terms or ())})
    missing: list[str | None] = [None] * len(layout.nodes)
    for key in reversed(topology):
        missing = [key if v is None else m for v, m in zip(layout.label(key), missing, strict=True)]
        yield
    columns = []
    for key in keys:
        columns.append(layout.label(key))
        yield
    taints = [node.taints for node in layout.nodes]
    cordons = [node.cordoned for node in layout.nodes]
    rows = list(zip(taints, cordons, missing, *columns, strict=True))
    yield
    judged = {}
    for number, row in enumerate(set(rows), 1):
        labels = {key: value for key, value in zip(keys, row[3:], strict=True) if value is not None}
        judged[row] = _filter(ask, labels, row[0], row[1], row[2])
        if number % _ROWS_AT_ONCE == 0:
            yield
    standings = list(map(judged.__getitem__, rows))
    yield
    bars = [standing.bar for standing in standings]
    usable = [index for index, bar in enumerate(bars) if bar is None]
    return FeasibleNodes(standings, usable, Counter(filter(None, bars)))


def _filter(
    ask: PodRequirements,
    labels: Mapping[str, str],
    taints: Iterable[Taint],
    cordoned: bool,
    lacks: str | None,
) -> FilterResult:
    of_flavor = matches(ask.flavor, labels)
    selected = (
        of_flavor
        and matches(ask.selector, labels)
        and (ask.terms is None or any(matches(term, labels) for term in ask.terms))
    )
    taint, bar = untolerated(ask, taints), None
    if not selected:
        bar = FilterFailure(FilterReason.SELECTOR if of_flavor else FilterReason.FLAVOR)
    elif lacks:
        bar = FilterFailure(FilterReason.LABEL, lacks)
    elif cordoned and untolerated(ask, (CORDON,)):
        bar = FilterFailure(FilterReason.CORDON)
    elif taint:
        bar = FilterFailure(FilterReason.TAINT, str(taint))
    return FilterResult(bar, selected, taint is None, lacks is None)
