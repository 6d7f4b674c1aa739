"""Finds pods that no node could take even if it were empty."""

from collections.abc import Mapping
from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.model.core.placement import PodRequirements
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import PodSet, Workload
from visibility.model.steps import run_to_end
from visibility.scheduler.flavors.matching import mismatches
from visibility.scheduler.placement.filters import feasible_nodes
from visibility.scheduler.placement.pod_requirements import PodSetRequest, pod_requirements
from visibility.workload.pod_requests import InvalidResourcesError


class OversizedPod(NamedTuple):
    """What a pod asks of a resource, and what the node that comes closest has."""

    pod_set: str
    resource: str
    requested: int
    largest: int


def oversized_pod(
    snapshot: Snapshot, queue: ClusterQueue, workload: Workload
) -> OversizedPod | None:
    """None wherever a larger node may yet come: from a NodePool, or in a flavor that has none."""
    if not (snapshot.knows_nodes and snapshot.store.settings.placement.enabled):
        return None
    node_cache = snapshot.assumed_pods.node_cache
    if any(pool.grows for pool in node_cache.pools.values()):
        return None
    known = node_cache.columns.oversized
    key = (snapshot.store.revision, queue.name, workload.namespace, workload.pod_sets)
    if key not in known:
        request = SchedulingRequest.of(workload)
        fixed = (p for p in workload.pod_sets if p.count and not p.minimums)
        try:
            found = (_in_every_flavor(snapshot, queue, request, pod_set) for pod_set in fixed)
            known[key] = next(filter(None, found), None)
        except InvalidResourcesError:
            known[key] = None
    oversized: OversizedPod | None = known[key]
    return oversized


def _in_every_flavor(
    snapshot: Snapshot, queue: ClusterQueue, request: SchedulingRequest, pod_set: PodSet
) -> OversizedPod | None:
    closest = []
    for flavor in filter(None, map(snapshot.store.flavors.named, queue.policy.flavors)):
        if not any(mismatches(pod_set, flavor)):
            pod = pod_requirements(snapshot, request, PodSetRequest(pod_set, (flavor.name,), 1))
            if (found := _on_every_node(snapshot, pod_set.name, pod)) is None:
                return None
            closest.append(found)
    return max(closest, key=_closeness, default=None)


def _on_every_node(snapshot: Snapshot, pod_set: str, pod: PodRequirements) -> OversizedPod | None:
    columns = snapshot.assumed_pods.node_cache.columns
    results = run_to_end(feasible_nodes(columns, pod)).results
    # Nodes of one size share their record of it.
    sizes = {
        id(n.allocatable): n.allocatable
        for n, r in zip(columns.nodes, results, strict=True)
        if r.selected
    }

    def scarcest(size: Mapping[str, int]) -> OversizedPod:
        each = (OversizedPod(pod_set, r, n, size.get(r, 0)) for r, n in pod.amounts if n)
        return min(each, key=_closeness, default=OversizedPod(pod_set, "", 1, 1))

    best = max(map(scarcest, sizes.values()), key=_closeness, default=None)
    # Where no node has any of a resource, its nodes may have been scaled to zero.
    return best if best and 0 < best.largest < best.requested else None


def _closeness(pod: OversizedPod) -> float:
    return pod.largest / pod.requested
