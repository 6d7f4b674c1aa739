"""Releases each gated pod of an admitted Workload to one of its domains."""

import asyncio

from visibility.cache.nodes.node_cache import NodeChanges
from visibility.controllers.context import LeaderContext
from visibility.controllers.workqueue import WorkQueue
from visibility.kube.errors import ApiError, ClusterError
from visibility.model import kinds, names
from visibility.model.core.pods import Pod
from visibility.model.kueue import topology
from visibility.model.kueue.topology import TopologyAssignment
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.scheduler.topology.domains import Values
from visibility.scheduler.topology.ranks import domain_of, releases

_STRATEGIC_MERGE = "application/strategic-merge-patch+json"
# The webhook lets only us remove the gate of a queued Pod.
_AS_US = {"fieldManager": names.APP}
_WRITERS = 16


class Ungater:
    def __init__(self, leader: LeaderContext) -> None:
        self._client = leader.client
        self._snapshot = leader.snapshot
        self._queue = WorkQueue("the pods of Workload", self._reconcile, workers=4)
        self._writers = asyncio.Semaphore(_WRITERS)
        self._under_way: dict[Key, dict[str, Values]] = {}
        leader.follow(leader.store.workloads, self._workload_changed)
        leader.follow_nodes(self._nodes_changed)
        self._nodes_changed(None)

    async def run(self) -> None:
        await self._queue.run()

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if new and new.has_domains:
            self._queue.add(new.key)
        elif old:
            self._under_way.pop(old.key, None)

    def _nodes_changed(self, changes: NodeChanges | None) -> None:
        assumed = self._snapshot.assumed_pods
        claims = assumed.node_cache.topology_pods.keys()
        for claim in claims & changes.claims if changes else claims:
            if workload := assumed.claimant(claim):
                self._queue.add(workload.key)

    async def _reconcile(self, key: Key) -> None:
        workload = self._snapshot.store.workloads.find(key)
        if not (workload and workload.admitted and self._snapshot.knows_nodes) or workload.evicted:
            return
        earlier, under_way, writes = self._under_way.get(key, {}), dict[str, Values](), []
        for pod_set in workload.pod_sets:
            if assignment := workload.assignment(pod_set).topology:
                pods = self._snapshot.assumed_pods.topology_pods(workload, pod_set.name)
                gated = {pod.topology.uid for pod in pods if pod.topology and pod.topology.gated}
                under_way |= {uid: earlier[uid] for uid in gated & earlier.keys()}
                for pod, values in releases(assignment, pods, earlier):
                    writes.append(self._release(pod, assignment, values, under_way))
                writes += map(self._delete, _stranded(assignment, pods))
        self._under_way[key] = under_way
        for outcome in await asyncio.gather(*writes, return_exceptions=True):
            if outcome:
                raise outcome

    async def _release(
        self, pod: Pod, assignment: TopologyAssignment, values: Values, under_way: dict[str, Values]
    ) -> None:
        """A repeat does no harm: a pod's node selector cannot change once its gates are gone."""
        assert pod.topology is not None
        spec = {
            "schedulingGates": [{"name": topology.GATE, "$patch": "delete"}],
            "nodeSelector": dict(zip(assignment.levels, values, strict=True)),
        }
        body = {"metadata": {"uid": pod.topology.uid}, "spec": spec}
        async with self._writers:
            under_way[pod.topology.uid] = values
            try:
                path = kinds.POD.path(*pod.key)
                await self._client.request(
                    "PATCH", path, body=body, params=_AS_US, content_type=_STRATEGIC_MERGE
                )
            except ClusterError as error:
                del under_way[pod.topology.uid]
                if not (isinstance(error, ApiError) and error.code == 404):
                    raise

    async def _delete(self, pod: Pod) -> None:
        assert pod.topology is not None
        async with self._writers:
            only_this = {"preconditions": {"uid": pod.topology.uid}}
            await self._client.delete(kinds.POD.path(*pod.key), only_this)


def _stranded(assignment: TopologyAssignment, pods: list[Pod]) -> list[Pod]:
    """The pods that wait for a node that has been replaced. Their job will make new ones."""
    domains = {values for values, _ in assignment.domains}
    unbound = (p for p in pods if p.topology and not (p.topology.gated or p.node or p.deleting))
    return [p for p in unbound if all(domain := domain_of(p, assignment)) and domain not in domains]
