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

    def __init__(self, cache: Cache, ranks: list[Rank], front: Workload) -> None:
        self.rank = ranks[0]
        self.front = front
        self.members = [(self.rank, front)]
        self._find = cache.order.find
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
    groups: list[PendingGroup]
    waiting: int
    """How many there are, in the groups and left out."""


def no_queue() -> QuotaNode:
    """The tree of the Jobs that only concurrency limits hold."""
    return QuotaNode("", {}, is_queue=False)


def places_pods(cache: Cache) -> bool:
    """On more nodes, placing one Workload would take longer than a slice."""
    return len(cache.node_cache.nodes) <= _MOST_NODES


def capture(
    cache: Cache, root: QuotaNode, guest: Workload | None = None
) -> Generator[None, None, ForecastInput]:
    """What runs is copied at once. What waits is added a LocalQueue at a time, between pauses."""
    placing = places_pods(cache)
    base = _detached(cache, root)
    holders = [holder.workload for holder in base.reservations.holders.values()]
    lq_backlogs = [
        [key for key in base.local_queues_of[queue.name] if not base.local_queues[key].stopped]
        for queue in base.cluster_queues.values()
        if not cluster_queue_inactivity(cache, queue)
    ]
    if not root.name:
        lq_backlogs = [[key for key in cache.backlog.lq_backlogs if not key[1]]]
    # Those in other trees free no quota here, but they do free slots.
    outsiders = [cache.reservations.holders[key] for key in base.limits.held]
    holders += [h.workload for h in outsiders if h.workload.key not in base.reservations.holders]
    groups = [PendingGroup(cache, [cache.ranking.rank(guest)], guest)] if guest else []
    waiting = sum(
        len(cache.backlog.lq_backlogs.get(key, ())) for keys in lq_backlogs for key in keys
    )
    for keys in lq_backlogs:
        most = max(_LEAST_PER_QUEUE, _MOST_GROUPS // len(lq_backlogs))
        groups += yield from _first_groups(cache, keys, most)
    running = {workload.key for workload in holders}
    groups = [group for group in groups if group.front.key not in running]
    return ForecastInput(base, root, placing, holders, groups, waiting)


def _first_groups(
    cache: Cache, keys: list[Key], most: int
) -> Generator[None, None, list[PendingGroup]]:
    """Of one ClusterQueue. None of them is behind one that is left out."""
    keys = [key for key in keys if key in cache.backlog.lq_backlogs]
    depth = max(_LEAST_PER_LOCAL_QUEUE, min(most, 4 * most // max(1, len(keys))))
    groups: list[PendingGroup] = []
    left_out: list[Rank] = []
    for key in keys:
        lq_backlog = cache.backlog.lq_backlogs.get(key)
        fronts = list(itertools.islice(lq_backlog.fronts(), depth + 1)) if lq_backlog else []
        left_out += map(cache.ranking.rank, fronts[depth:])
        for front in fronts[:depth]:
            yield
            if lq_backlog and (backlog_group := lq_backlog.group(front)):
                front = cache.order.find(backlog_group.ranks[0]) or front
                groups.append(PendingGroup(cache, backlog_group.ranks[:MOST_STARTS], front))
    groups.sort(key=attrgetter("rank"))
    if left_out and not cache.fair_sharing(cache.cluster_queue_of(keys[0])):
        cut = min(left_out)
        groups = [group for group in groups if group.rank < cut]
    return groups[:most]


def _detached(cache: Cache, root: QuotaNode) -> Snapshot:
    """A snapshot with queues of its own, which therefore outlasts any change to the original."""
    snapshot = Snapshot(cache, root, places_pods(cache))
    names = [node.name for node in root.queues()]
    snapshot.cluster_queues = table_of(cache.cluster_queues["", name] for name in names)
    snapshot.cohorts = table_of(cache.cohorts.values())
    snapshot.local_queues, snapshot.local_queues_of = Table(), Index()
    for name in names:
        for key in cache.local_queues_of[name]:
            snapshot.local_queues.put(cache.local_queues[key])
            snapshot.local_queues_of.move(key, None, name)
    snapshot.ranking.strict_queues = copy.copy(snapshot.ranking.strict_queues)
    # No pod ever becomes ready in a simulation.
    patience = replace(snapshot.settings.wait_for_pods_ready, block_admission=False)
    snapshot.settings = replace(snapshot.settings, wait_for_pods_ready=patience)
    return snapshot


def table_of(records: Iterable[R]) -> Table[R]:
    table = Table[R]()
    for record in records:
        table.put(record)
    return table
