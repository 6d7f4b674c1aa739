"""One cohort tree as it is at one moment, copied so that a simulation may take its time."""

import copy
import itertools
from collections.abc import Generator, Iterable
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from visibility.cache.cache import Cache
from visibility.cache.index import Index
from visibility.cache.queues.ranking import Rank
from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.cache.table import R, Table
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.workload.obstacles import cluster_queue_inactivity

MOST_STARTS = 500
"""The horizon of a scenario."""
_MOST_GROUPS, _LEAST_PER_QUEUE, _LEAST_PER_LOCAL_QUEUE = 1000, 16, 4
_MOST_NODES = 250


class PendingGroup:
    """Waiting Workloads that share every verdict. Only those that get a turn are looked up."""

    def __init__(self, snapshot: Cache, ranks: list[Rank], front: Workload) -> None:
        self.rank = ranks[0]
        self.front = front
        self.members = [(self.rank, front)]
        self._find = snapshot.order.find
        self._unseen = itertools.islice(ranks, 1, None)

    def member(self, index: int) -> tuple[Rank, Workload] | None:
        while index >= len(self.members):
            if (rank := next(self._unseen, None)) is None:
                return None
            if (workload := self._find(rank)) and workload.admissible:
                self.members.append((rank, workload))
        return self.members[index]


class ForecastInput(NamedTuple):
    base: Snapshot
    """Has the reservations, and no waiting Workload. Nothing is played on it."""
    root: QuotaNode
    placing: bool
    holders: list[Workload]
    bunches: list[PendingGroup]
    waiting: int
    """How many there are, in the bunches and left out."""


def no_queue() -> QuotaNode:
    """The tree of the Jobs that only concurrency limits hold."""
    return QuotaNode("", {}, is_queue=False)


def places_pods(snapshot: Cache) -> bool:
    """On more nodes, placing one Workload would take longer than a slice."""
    return len(snapshot.fleet.nodes) <= _MOST_NODES


def capture(
    snapshot: Cache, root: QuotaNode, guest: Workload | None = None
) -> Generator[None, None, ForecastInput]:
    """What runs is copied at once. What waits is added a LocalQueue at a time, between pauses."""
    placing = places_pods(snapshot)
    base = _detached(snapshot, root)
    holders = [holder.workload for holder in base.ledger.holders.values()]
    lanes = [
        [key for key in base.local_queues_of[queue.name] if not base.local_queues[key].stopped]
        for queue in base.cluster_queues.values()
        if not cluster_queue_inactivity(snapshot, queue)
    ]
    if not root.name:
        lanes = [[key for key in snapshot.backlog.lanes if not key[1]]]
    # Those in other trees free no quota here, but they do free slots.
    outsiders = [snapshot.ledger.holders[key] for key in base.limits.held]
    holders += [h.workload for h in outsiders if h.workload.key not in base.ledger.holders]
    bunches = [PendingGroup(snapshot, [snapshot.ranking.rank(guest)], guest)] if guest else []
    waiting = sum(len(snapshot.backlog.lanes.get(key, ())) for keys in lanes for key in keys)
    for keys in lanes:
        most = max(_LEAST_PER_QUEUE, _MOST_GROUPS // len(lanes))
        bunches += yield from _first_bunches(snapshot, keys, most)
    running = {workload.key for workload in holders}
    bunches = [bunch for bunch in bunches if bunch.front.key not in running]
    return ForecastInput(base, root, placing, holders, bunches, waiting)


def _first_bunches(
    snapshot: Cache, keys: list[Key], most: int
) -> Generator[None, None, list[PendingGroup]]:
    """Of one ClusterQueue. None of them is behind one that is left out."""
    keys = [key for key in keys if key in snapshot.backlog.lanes]
    depth = max(_LEAST_PER_LOCAL_QUEUE, min(most, 4 * most // max(1, len(keys))))
    bunches: list[PendingGroup] = []
    left_out: list[Rank] = []
    for key in keys:
        lane = snapshot.backlog.lanes.get(key)
        fronts = list(itertools.islice(lane.fronts(), depth + 1)) if lane else []
        left_out += map(snapshot.ranking.rank, fronts[depth:])
        for front in fronts[:depth]:
            yield
            if lane and (group := lane.group(front)):
                front = snapshot.order.find(group.ranks[0]) or front
                bunches.append(PendingGroup(snapshot, group.ranks[:MOST_STARTS], front))
    bunches.sort(key=attrgetter("rank"))
    if left_out and not snapshot.fair_sharing(snapshot.cluster_queue_of(keys[0])):
        cut = min(left_out)
        bunches = [bunch for bunch in bunches if bunch.rank < cut]
    return bunches[:most]


def _detached(snapshot: Cache, root: QuotaNode) -> Snapshot:
    """A fork with queues of its own, which therefore outlasts any change to the original."""
    fork = Snapshot(snapshot, root, places_pods(snapshot))
    names = [node.name for node in root.queues()]
    fork.cluster_queues = table_of(snapshot.cluster_queues["", name] for name in names)
    fork.cohorts = table_of(snapshot.cohorts.values())
    fork.local_queues, fork.local_queues_of = Table(), Index()
    for name in names:
        for key in snapshot.local_queues_of[name]:
            fork.local_queues.put(snapshot.local_queues[key])
            fork.local_queues_of.move(key, None, name)
    fork.ranking.strict_queues = copy.copy(fork.ranking.strict_queues)
    # No pod ever becomes ready in a simulation.
    patience = replace(fork.settings.wait_for_pods_ready, block_admission=False)
    fork.settings = replace(fork.settings, wait_for_pods_ready=patience)
    return fork


def table_of(records: Iterable[R]) -> Table[R]:
    table = Table[R]()
    for record in records:
        table.put(record)
    return table
