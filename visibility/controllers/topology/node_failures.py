"""Moves a Workload's pods off a node that has failed, or evicts it if they have nowhere to go."""

import functools
import math
import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from visibility.cache.nodes.node_cache import NodeChanges
from visibility.controllers.context import LeaderContext
from visibility.controllers.workloads.writes import store
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.kube.errors import ClusterError
from visibility.model import kinds
from visibility.model.core.nodes import HOSTNAME, Node, parse_node
from visibility.model.core.placement import PodRequirements
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.selectors import is_label_value
from visibility.model.vocabulary import Eviction
from visibility.scheduler.topology.domains import leaves_of
from visibility.scheduler.topology.ranks import domain_of
from visibility.scheduler.topology.replacement import (
    hosts_of,
    refuses,
    requirements_of,
    without_host,
)
from visibility.workload import transitions

# A node that is back within this time was only restarting its kubelet.
_GRACE_SECONDS = 30


class NodeFailureController:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._snapshot = leader.snapshot
        self._queue = WorkQueue("the nodes of Workload", self._reconcile, workers=1)
        leader.follow(leader.store.workloads, self._workload_changed)
        leader.follow_nodes(self._nodes_changed)
        self._nodes_changed(None)

    async def run(self) -> None:
        await self._queue.run()

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if new and new.has_domains:
            self._queue.add(new.key)

    def _nodes_changed(self, changes: NodeChanges | None) -> None:
        assumed = self._snapshot.assumed_pods
        nodes = map(assumed.node_cache.nodes.named, filter(None, changes.nodes if changes else ()))
        if changes is None or any(_failed_at(node) < math.inf for node in nodes):
            if self._snapshot.store.has_topologies:
                self._queue.add_all(self._snapshot.reservations.holders)
            return
        for workload in map(assumed.claimant, changes.claims):
            self._workload_changed(None, workload)

    async def _reconcile(self, key: Key) -> None:
        snapshot, now = self._snapshot, time.time()
        workload = snapshot.store.workloads.find(key)
        if not (workload and workload.has_domains and snapshot.knows_nodes) or workload.evicted:
            return
        failed_at, host, pod_set = min(self._vacant_hosts(workload), default=(math.inf, "", ""))
        if failed_at > now:
            self._queue.add_after(key, failed_at - now)
            return
        # Another leader may have assigned a node that this replica has yet to see.
        selector = {"labelSelector": f"{HOSTNAME}={host}"}
        is_label = is_label_value(host)
        live = await self._leader.client.items(kinds.NODE.path(), selector) if is_label else []
        requirements = self._requirements(workload, pod_set)
        is_back = any(_lost_at(parse_node(node), requirements) > now for node in live)
        if is_back or snapshot.current(key) is not workload or not snapshot.knows_nodes:
            raise NotYetError
        await self._replace(workload, host, now)

    def _vacant_hosts(self, workload: Workload) -> Iterator[tuple[float, str, str]]:
        """When each host without a running pod counts as failed, its name, and the pod set."""
        assumed = self._snapshot.assumed_pods
        columns = assumed.columns
        by_host = leaves_of(columns, (), (HOSTNAME,))
        for pod_set in workload.pod_sets:
            pods = [p for p in assumed.topology_pods(workload, pod_set.name) if not p.deleting]
            busy, given = {pod.node for pod in pods}, workload.assignment(pod_set)
            unbound = (pod for pod in pods if not pod.node)
            awaited = {domain_of(pod, given.topology)[-1] for pod in unbound if given.topology}
            requirements = self._requirements(workload, pod_set.name)
            for host in hosts_of(given):
                node = next((columns.nodes[index] for index in by_host.get((host,), ())), None)
                if node is None or node.name not in busy:
                    since = _lost_at(node, requirements) if host in awaited else _failed_at(node)
                    yield since, host, pod_set.name

    def _requirements(self, workload: Workload, pod_set: str) -> Callable[[], PodRequirements]:
        """Worked out once for all hosts, and only if one of them calls for it."""
        return functools.cache(lambda: requirements_of(self._snapshot, workload, pod_set))

    async def _replace(self, old: Workload, host: str, now: float) -> None:
        if admission := without_host(self._snapshot, old, host):
            new = replace(old, admission=admission)
        else:
            message = f"Node {host} has failed, and its topology has no other room for those pods"
            new = transitions.evict(old, Eviction.NODE_FAILURES, message, now)
        # From here on, the scheduler must not give the new nodes to another.
        self._snapshot.assume(new)
        try:
            await store(self._leader, old, new)
        except ClusterError:
            if self._snapshot.assumed.get(old.key) is new:
                self._snapshot.retract(old.key)
            raise
        if admission:
            message = f"Node {host} has failed, and its pods were assigned to others"
            self._leader.events.record(kinds.WORKLOAD, new, "NodeReplaced", message, warning=True)


def _failed_at(node: Node | None) -> float:
    if node is None:
        return 0
    return math.inf if node.not_ready_since is None else node.not_ready_since + _GRACE_SECONDS


def _lost_at(node: Node | None, requirements: Callable[[], PodRequirements]) -> float:
    """A node that is drained or tainted is lost to the pods that wait for it."""
    if node and node.not_ready_since is None and refuses(node, requirements()):
        return 0
    return _failed_at(node)
