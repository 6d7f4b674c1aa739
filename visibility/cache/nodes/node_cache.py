"""The nodes, the NodePools and the pods, as placement sees them.

Pods change all the time, and any change can alter any placement. So events only pile up, at O(1)
each, and placement sees them in batches (see `apply_changes`).
"""

from collections import Counter
from typing import NamedTuple

from visibility.cache.index import add_count
from visibility.cache.nodes.columns import NodeColumns
from visibility.cache.nodes.pod_table import PodTable
from visibility.cache.table import R, Table, either
from visibility.model.core.nodes import Node, NodePool
from visibility.model.core.pods import Amounts, Pod

_PODS_AT_ONCE = 500


class NodeChanges(NamedTuple):
    nodes: set[str]
    """The nodes that have changed; the empty name stands for any NodePool."""
    charges: list[tuple[str, Amounts, int]]
    """A node, what a pod takes of it, and 1 or -1."""
    claims: set[str]


class NodeCache:
    def __init__(self) -> None:
        self.nodes = Table[Node]()
        self.pools = Table[NodePool]()
        self.pods = PodTable()
        self.columns = NodeColumns()
        self.used: dict[str, dict[str, int]] = {}
        """What pods take, by the name of their node, which need not exist."""
        self.bound = Counter[str]()
        """Pods by their claim. This and the next two leave out those that are being deleted."""
        self.unbound = Counter[str]()
        self.refused = Counter[str]()
        self.topology_pods: dict[str, dict[str, Pod]] = {}
        """The pods of topology-aware scheduling, by their claim and name."""
        self._changed_nodes: set[str] = set()
        self.nodes.subscribe(self._node_changed)
        self.pools.subscribe(self._node_changed)

    @property
    def has_changes(self) -> bool:
        return bool(self._changed_nodes) or self.pods.has_changes

    def apply_changes(self) -> NodeChanges:
        """Takes in as much as can be done without a stall. `has_changes` tells if more is left."""
        batch = NodeChanges(self._changed_nodes, [], set())
        if self._changed_nodes:
            self._changed_nodes = set()
            self.columns = NodeColumns(self.nodes.values(), self.pools.values())
        for old, new in self.pods.apply_changes(_PODS_AT_ONCE):
            for pod, sign in ((old, -1), (new, 1)):
                if pod:
                    self._count(pod, sign, batch)
        return batch

    def _node_changed(self, old: R | None, new: R | None) -> None:
        if old != new:
            record = either(old, new)
            self._changed_nodes.add(record.name if isinstance(record, Node) else "")

    def _count(self, pod: Pod, sign: int, batch: NodeChanges) -> None:
        if pod.node:
            used = self.used.setdefault(pod.node, {})
            for resource, amount in pod.pod_class.amounts:
                used[resource] = used.get(resource, 0) + sign * amount
            if not any(used.values()):
                del self.used[pod.node]
            batch.charges.append((pod.node, pod.pod_class.amounts, sign))
        if pod.claim and pod.topology:
            batch.claims.add(pod.claim)
            pods = self.topology_pods.setdefault(pod.claim, {})
            if sign > 0:
                pods[pod.name] = pod
            elif pods.pop(pod.name) and not pods:
                del self.topology_pods[pod.claim]
        if pod.claim and not pod.deleting:
            batch.claims.add(pod.claim)
            add_count(self.bound if pod.node else self.unbound, pod.claim, sign)
            if pod.refused:
                add_count(self.refused, pod.claim, sign)
