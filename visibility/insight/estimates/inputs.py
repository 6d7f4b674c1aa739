"""One cohort tree as it is at one moment, copied so that a simulation may take its time."""

import itertools
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from visibility.cache.cache import Cache
from visibility.cache.queues.ranking import Rank
from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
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

    def __iter__(self) -> Iterator[Workload]:
        members = itertools.takewhile(bool, map(self.member, itertools.count()))
        return (member[1] for member in members if member)

    def member(self, index: int) -> tuple[Rank, Workload] | None:
        while index >= len(self.members):
            if (rank := next(self._unseen, None)) is None:
                return None
            if (workload := self._find(rank)) and workload.admissible:
                self.members.append((rank, workload))
        return self.members[index]


class ForecastInput(NamedTuple):
    base: Snapshot
    """A copy with the reservations, and no waiting Workload. Nothing is played on it."""
    root: QuotaNode
    queues: list[ClusterQueue]
    holders: list[Workload]
    groups: list[PendingGroup]
    waiting: int
    """How many there are, in the groups and left out."""
    revision: int
    """The revision of the configuration that was copied."""


def no_queue() -> QuotaNode:
    """The tree of the Jobs that only concurrency limits hold."""
    return QuotaNode("", {}, is_queue=False)


def places_pods(cache: Cache) -> bool:
    """Whether forecasts place pods. On more nodes, one Workload would take longer than a slice."""
    return len(cache.node_cache.nodes) <= _MOST_NODES


def capture(
    cache: Cache, root: QuotaNode, previewed: Workload | None = None
) -> Steps[ForecastInput]:
    """Copies a tree: what runs at once, and what waits a LocalQueue at a time, between pauses."""
    snapshot, backlogs = cache.snapshot, cache.snapshot.backlog.lq_backlogs
    base = snapshot.copy(root, places_pods(cache))
    store, revision = base.store, cache.store.revision
    # No pod ever becomes ready in a simulation.
    patience = replace(store.settings.wait_for_pods_ready, block_admission=False)
    store.configure(replace(store.settings, wait_for_pods_ready=patience))
    # Those in other trees free no quota here, but they do free slots.
    limited = {key: snapshot.reservations.holders[key] for key in base.limits.held}
    yield
    running = base.reservations.holders | limited
    holders = [holder.workload for holder in running.values()]
    queues = [store.cluster_queues["", name] for name in base.quota.queues]
    groups = (
        [PendingGroup(cache, [snapshot.ranking.rank(previewed)], previewed)] if previewed else []
    )
    waiting, most = 0, max(_LEAST_PER_QUEUE, _MOST_GROUPS // max(1, len(queues)))
    unqueued = [] if root.name else [[key for key in backlogs if not key[1]]]
    for keys in itertools.chain(unqueued, (_open_local_queues(base, queue) for queue in queues)):
        waiting += sum(len(backlogs.get(key, ())) for key in keys)
        groups += yield from _first_groups(cache, keys, most)
        yield
    groups = [group for group in groups if group.front.key not in running]
    return ForecastInput(base, root, queues, holders, groups, waiting, revision)


def _open_local_queues(snapshot: Snapshot, queue: ClusterQueue) -> list[Key]:
    if cluster_queue_inactivity(snapshot, queue):
        return []
    store = snapshot.store
    return [key for key in store.local_queues_of[queue.name] if not store.local_queues[key].stopped]


def _first_groups(cache: Cache, keys: list[Key], most: int) -> Steps[list[PendingGroup]]:
    """The first groups of one ClusterQueue, in order and with no gap between them."""
    keys = [key for key in keys if key in cache.snapshot.backlog.lq_backlogs]
    depth = max(_LEAST_PER_LOCAL_QUEUE, min(most, 4 * most // max(1, len(keys))))
    groups: list[PendingGroup] = []
    left_out: list[Rank] = []
    for key in keys:
        lq_backlog = cache.snapshot.backlog.lq_backlogs.get(key)
        fronts = list(itertools.islice(lq_backlog.fronts(), depth + 1)) if lq_backlog else []
        left_out += map(cache.snapshot.ranking.rank, fronts[depth:])
        for front in fronts[:depth]:
            yield
            if lq_backlog and (backlog_group := lq_backlog.group(front)):
                front = cache.order.find(backlog_group.ranks[0]) or front
                groups.append(PendingGroup(cache, backlog_group.ranks[:MOST_STARTS], front))
    groups.sort(key=attrgetter("rank"))
    if left_out and not cache.store.admission_fair_sharing(cache.store.cluster_queue_of(keys[0])):
        cut = min(left_out)
        groups = [group for group in groups if group.rank < cut]
    return groups[:most]
