"""The nodes that Karpenter's NodePools could add for a pod.

Which instance types the cloud offers is not stored in the cluster. So a label that comes from them
can have any value that the pool does not rule out, and a new node is taken to be large enough.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.cache.nodes.columns import NodeColumns
from visibility.model.core.nodes import HOSTNAME, NodePool
from visibility.model.core.placement import FilterFailure, FilterReason, NewNode, PodRequirements
from visibility.model.core.pod_rules import NODE_NAME
from visibility.model.selectors import Requirement, Selector, matches
from visibility.scheduler.placement.filters import FilterResult, untolerated

_UNLIMITED = 2**62
_MOST_OPTIONS = 64
_SOME_OTHER = "(new)"
_NAMES = (HOSTNAME, NODE_NAME)
_FROM_THE_CLOUD = (
    "karpenter.",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "node.kubernetes.io/",
    "topology.k8s.aws/",
    "topology.kubernetes.io/",
)


class NewNodeOption(NamedTuple):
    node: NewNode
    """It has no domain for a key under which every new node is a domain of its own."""
    filtered: FilterResult


class NodePoolCapacity:
    def __init__(self, assumed: AssumedPods, pod: PodRequirements) -> None:
        self.options: list[NewNodeOption] = []
        self.room: dict[str, int] = {}
        """How many such pods each pool's limits allow."""
        self._scarce: dict[str, str] = {}
        for pool in assumed.columns.pools:
            options = _options(assumed.columns, pool, pod)
            self.options += itertools.islice(options, _MOST_OPTIONS)
            spent = assumed.pool_usage.get(pool.name) or dict[str, int]()
            limits = [
                (max(0, pool.headroom[resource] - spent.get(resource, 0)) // amount, resource)
                for resource, amount in pod.amounts
                if resource in pool.headroom
            ]
            # A limit that is reached stops the pool, whatever the pod asks for.
            limits += ((0, r) for r in ("cpu", "memory", "nodes") if pool.headroom.get(r) == 0)
            self.room[pool.name], self._scarce[pool.name] = min(limits, default=(_UNLIMITED, ""))

    def usable(self) -> list[NewNode]:
        return [option.node for option in self.options if self.failure(option) is None]

    def failure(self, option: NewNodeOption) -> FilterFailure | None:
        pool = option.node.pool
        if option.filtered.failure or self.room[pool]:
            return option.filtered.failure
        return FilterFailure(FilterReason.LIMIT, self._scarce[pool], pool)


def _options(columns: NodeColumns, pool: NodePool, pod: PodRequirements) -> Iterator[NewNodeOption]:
    keys = [spread.key for spread in pod.spreads]
    choices = [_domains(columns, pool, key) for key in keys]
    lacks = next((key for key, values in zip(keys, choices, strict=True) if not values), None)
    taint = untolerated(pod, pool.taints)
    for values in [()] if lacks else itertools.product(*choices):
        domains = tuple((k, v) for k, v in zip(keys, values, strict=False) if v is not None)
        of_flavor = (*(Requirement(key, "In", (value,)) for key, value in domains), *pod.flavor)
        terms = ((),) if pod.terms is None else pod.terms
        selected = any(_allows(pool, (*of_flavor, *pod.selector, *term)) for term in terms)
        failure = None
        if not selected:
            reason = FilterReason.SELECTOR if _allows(pool, of_flavor) else FilterReason.FLAVOR
            failure = FilterFailure(reason, "", pool.name)
        elif lacks:
            failure = FilterFailure(FilterReason.LABEL, lacks, pool.name)
        elif taint:
            failure = FilterFailure(FilterReason.TAINT, str(taint), pool.name)
        elif not pool.grows:
            failure = FilterFailure(FilterReason.IDLE, "", pool.name)
        # Karpenter leaves a pool that it cannot use out of its counting too.
        filtered = FilterResult(failure, selected, taint is None, pool.grows and not lacks)
        yield NewNodeOption(NewNode(pool.name, domains), filtered)


def _domains(columns: NodeColumns, pool: NodePool, key: str) -> list[str | None]:
    """The domains that a pool's nodes can be in. None stands for one that has no name yet."""
    if key == HOSTNAME:
        return [None]
    if not _allows(pool, (Requirement(key, "Exists"),)):
        return []
    own = tuple(r for r in pool.requirements if r.key == key)
    listed = {value for r in own if r.operator == "In" for value in r.values}
    known = listed or {value for value in set(columns.label(key)) if value is not None}
    return [value for value in sorted(known) if matches(own, {key: value})] or [None]


def _allows(pool: NodePool, wanted: Selector) -> bool:
    """Whether the pool could label one node so that all of `wanted` holds."""
    for key in {requirement.key for requirement in wanted}:
        own = tuple(r for r in pool.requirements if r.key == key)
        both = own + tuple(r for r in wanted if r.key == key)
        labelings: list[dict[str, str]] = [{}]
        if key in _NAMES:
            labelings = [{key: _SOME_OTHER}]
        elif own or key.startswith(_FROM_THE_CLOUD):
            labelings += ({key: value} for value in _candidates(both))
        if not any(matches(both, labels) for labels in labelings):
            return False
    return True


def _candidates(selector: Selector) -> Iterator[str]:
    """Label values to try: if any value meets all of the selector, one of these does."""
    yield _SOME_OTHER
    for _, operator, values in selector:
        if operator == "In":
            yield from values
        elif operator in ("Gt", "Lt"):
            bound, step = int(values[0]), 1 if operator == "Gt" else -1
            excluded = sum(len(r.values) for r in selector if r.operator == "NotIn")
            yield from (str(bound + step * n) for n in range(1, excluded + 2))
