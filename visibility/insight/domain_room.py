"""The free room in each rack, or whatever a flavor's Topology has just above its nodes."""

from collections.abc import Iterator
from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.model.core.nodes import HOSTNAME
from visibility.model.kueue.queues import ClusterQueue
from visibility.scheduler.placement.assume import assume_due
from visibility.scheduler.placement.pod_requirements import selecting
from visibility.scheduler.topology.domains import leaves_of


class Room(NamedTuple):
    """Of the nodes that are ready and not cordoned."""

    values: tuple[str, ...]
    nodes: int
    allocatable: dict[str, int]
    free: dict[str, int]


class FlavorRoom(NamedTuple):
    flavor: str
    level: str
    domains: list[Room]


def room_by_domain(snapshot: Snapshot, queue: ClusterQueue) -> Iterator[FlavorRoom]:
    store = snapshot.store
    for name in dict.fromkeys(fr.flavor for fr in queue.policy.quotas if snapshot.knows_nodes):
        flavor = store.flavors.named(name)
        if not (flavor and (topology := store.topologies.named(flavor.topology))):
            continue
        assumed = assume_due(snapshot, snapshot.assumed_pods)
        nodes, free = assumed.columns.nodes, assumed.free
        resources = [fr.resource for fr in queue.policy.quotas if fr.flavor == name]
        resources = [each for each in resources if each in free]
        levels = topology.levels
        depth = len(levels) - (len(levels) > 1 and levels[-1] == HOSTNAME)
        selector = selecting(flavor.node_labels.items())
        members: dict[tuple[str, ...], list[int]] = {}
        for values, leaf in leaves_of(assumed.columns, selector, levels).items():
            usable = (i for i in leaf if not nodes[i].cordoned and nodes[i].not_ready_since is None)
            members.setdefault(values[:depth], []).extend(usable)
        domains = [
            Room(
                values,
                len(indexes),
                {r: sum(nodes[i].allocatable.get(r, 0) for i in indexes) for r in resources},
                {r: sum(max(0, free[r][i]) for i in indexes) for r in resources},
            )
            for values, indexes in members.items()
        ]
        yield FlavorRoom(name, levels[depth - 1], domains)
