"""The queues as their readers see them: a page costs O(log n + page), a position O(log n)."""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, overload
from weakref import WeakSet

from visibility.cache.queues.rank_tree import RankTree
from visibility.cache.queues.ranking import Rank, Ranking, last_of_priority
from visibility.cache.queues.resource_vectors import ResourceVectors
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key

Positioned = tuple[Workload, int, int]
"""A Workload with its positions in the ClusterQueue and in the LocalQueue."""

# Up to here, looking Workloads up holds the event loop for no more than a few milliseconds.
_FOUND_AT_ONCE = 5000

_usage = attrgetter("usage")


class RankPosition(NamedTuple):
    """Where a rank stands, or would stand."""

    in_cluster_queue: int
    in_local_queue: int
    weight_ahead: int


class LocalQueueOrder:
    """The Workloads that wait under one LocalQueue name, whether or not that queue exists."""

    __slots__ = ("queue", "ranks", "usage")

    def __init__(self) -> None:
        self.ranks = RankTree()
        self.queue: ClusterQueueOrder | None = None
        self.usage = 0.0

    def __len__(self) -> int:
        return len(self.ranks)

    @property
    def trees(self) -> tuple[RankTree, ...]:
        """The trees that hold its ranks."""
        return (self.ranks,) if self.queue is None else (self.ranks, *self.queue.trees_of(self))


class ClusterQueueOrder:
    """The order of one ClusterQueue: its LocalQueues by usage, those of equal usage merged by rank.

    A change of fair-sharing usage moves a whole LocalQueue, so usage is no part of a rank. Reads
    pay a factor for the number of LocalQueues instead.
    """

    def __init__(
        self, workloads: dict[Rank, Workload], lq_orders: dict[Key, LocalQueueOrder]
    ) -> None:
        self._workloads = workloads
        self._lq_orders = lq_orders
        self.ranks = RankTree()
        self.lq_orders: list[LocalQueueOrder] = []
        """By ascending usage."""
        # The LocalQueues with any usage. The others all tie, and are counted as the difference.
        self._charged = RankTree()

    def __len__(self) -> int:
        return len(self.ranks)

    def attach(self, lq_order: LocalQueueOrder) -> None:
        self.ranks = _with(self.ranks, lq_order)
        if lq_order.usage:
            self._charged = _with(self._charged, lq_order)
        bisect.insort(self.lq_orders, lq_order, key=_usage)
        lq_order.queue = self

    def detach(self, lq_order: LocalQueueOrder) -> None:
        self.ranks = _without(self.ranks, lq_order)
        if lq_order.usage:
            self._charged = _without(self._charged, lq_order)
        self.lq_orders.remove(lq_order)
        lq_order.queue = None

    def move(self, lq_order: LocalQueueOrder, usage: float) -> None:
        if bool(usage) != bool(lq_order.usage):
            self._charged = (_with if usage else _without)(self._charged, lq_order)
        self.lq_orders.remove(lq_order)
        lq_order.usage = usage
        bisect.insort(self.lq_orders, lq_order, key=_usage)

    def trees_of(self, lq_order: LocalQueueOrder) -> tuple[RankTree, ...]:
        return (self.ranks, self._charged) if lq_order.usage else (self.ranks,)

    def count_through(self, usage: float, rank: Rank) -> int:
        """How many Workloads stand before this place or at it. The place itself may be empty."""
        if self.has_equal_usage:
            return self.ranks.bisect_right(rank)
        before = sum(len(other) for other in self.lq_orders if other.usage < usage)
        return before + _count_through([o for o in self.lq_orders if o.usage == usage], rank)

    def position_of(self, lq_order: LocalQueueOrder, rank: Rank) -> RankPosition:
        if self.has_equal_usage or not lq_order.usage:
            count, weight = self.ranks.before(rank)
            behind, excess = (0, 0) if self.has_equal_usage else self._charged.before(rank)
            return RankPosition(count - behind, lq_order.ranks.bisect_left(rank), weight - excess)
        local, weight = lq_order.ranks.before(rank)
        count = local
        for other in self.lq_orders:
            if other.usage > lq_order.usage:
                break
            if other.usage < lq_order.usage:
                count += len(other)
                weight += other.ranks.weight
            elif other is not lq_order:
                peers, peers_weight = other.ranks.before(rank)
                count += peers
                weight += peers_weight
        return RankPosition(count, local, weight)

    def firsts_by_priority(self) -> Iterator[Rank]:
        """The rank of the earliest Workload of each priority."""
        offset = 0
        while offset < len(self.ranks):
            yield (rank := self.ranks[offset])
            offset = self.ranks.bisect_right(last_of_priority(rank))

    def ranks_from(self, offset: int) -> Iterator[Rank]:
        """The ranks in order, from `offset` on. Valid only until the next change."""
        if offset >= len(self):
            return iter(())
        return self.ranks.islice(offset) if self.has_equal_usage else self._by_usage(offset)

    def walk(self, offset: int) -> Iterator[Positioned]:
        """The ClusterQueue from `offset` on. Valid only until the next change."""
        following: dict[Key, int] = {}
        for position, rank in enumerate(self.ranks_from(offset), offset):
            workload = self._workloads[rank]
            key = (workload.namespace, workload.queue_name)
            if (local := following.get(key)) is None:
                local = self._lq_orders[key].ranks.bisect_left(rank)
            following[key] = local + 1
            yield workload, position, local

    def walk_local_queue(self, lq_order: LocalQueueOrder, offset: int) -> Iterator[Positioned]:
        """One of its LocalQueues from `offset` on. Valid only until the next change."""
        if offset >= len(lq_order):
            return
        before, peers, usage = 0, [self.ranks], lq_order.usage
        if not self.has_equal_usage:
            before = sum(len(other) for other in self.lq_orders if other.usage < usage)
            peers = [other.ranks for other in self.lq_orders if other.usage == usage and other]
        for local, rank in enumerate(lq_order.ranks.islice(offset), offset):
            position = before
            for ranks in peers:
                position += ranks.bisect_left(rank)
            yield self._workloads[rank], position, local

    @property
    def has_equal_usage(self) -> bool:
        """Whether usage separates no two LocalQueues, as is always so without fair sharing."""
        return not self.lq_orders or self.lq_orders[0].usage == self.lq_orders[-1].usage

    def _by_usage(self, offset: int) -> Iterator[Rank]:
        for _, equals in itertools.groupby(filter(None, self.lq_orders), _usage):
            tier = list(equals)
            size = sum(map(len, tier))
            if offset < size:
                yield from self._merged(tier, offset)
            offset = max(0, offset - size)

    def _merged(self, tier: list[LocalQueueOrder], offset: int) -> Iterator[Rank]:
        if len(tier) == 1:
            return tier[0].ranks.islice(offset)
        start = bisect.bisect_right(self.ranks, offset, key=lambda r: _count_through(tier, r))
        first, trees = self.ranks[start], [lq_order.ranks for lq_order in tier]
        return heapq.merge(*(tree.islice(tree.bisect_left(first)) for tree in trees))


def _with(tree: RankTree, lq_order: LocalQueueOrder) -> RankTree:
    if len(lq_order) * 16 > len(tree):
        return RankTree(sorted([*tree.entries(), *lq_order.ranks.entries()]))
    for rank, weight in lq_order.ranks.entries():
        tree.add(rank, weight)
    return tree


def _without(tree: RankTree, lq_order: LocalQueueOrder) -> RankTree:
    if len(lq_order) * 16 > len(tree):
        leaving = set(lq_order.ranks.islice(0))
        return RankTree([entry for entry in tree.entries() if entry[0] not in leaving])
    for rank in lq_order.ranks.islice(0):
        tree.remove(rank)
    return tree


def _count_through(lq_orders: list[LocalQueueOrder], rank: Rank) -> int:
    return sum(lq_order.ranks.bisect_right(rank) for lq_order in lq_orders)


class _Excerpt(Sequence[Workload]):
    """Many Workloads, looked up as they are read. The Order hands it any that change meanwhile."""

    def __init__(self, ranks: list[Rank], workloads: dict[Rank, Workload]) -> None:
        self._ranks, self._workloads = ranks, workloads
        self.former: dict[Rank, Workload] = {}

    def __len__(self) -> int:
        return len(self._ranks)

    def __iter__(self) -> Iterator[Workload]:
        return map(self._find, self._ranks)

    @overload
    def __getitem__(self, index: int) -> Workload: ...
    @overload
    def __getitem__(self, index: slice) -> list[Workload]: ...
    def __getitem__(self, index: int | slice) -> Workload | list[Workload]:
        if isinstance(index, slice):
            return list(map(self._find, self._ranks[index]))
        return self._find(self._ranks[index])

    def _find(self, rank: Rank) -> Workload:
        return self.former.get(rank) or self._workloads[rank]


class Order:
    """The order of every queue. It sees only stored Workloads, so all replicas agree."""

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        self._workloads: dict[Rank, Workload] = {}
        self.lq_orders: dict[Key, LocalQueueOrder] = {}
        self.queues: dict[str, ClusterQueueOrder] = {}
        self._excerpts = WeakSet[_Excerpt]()
        self.vectors = ResourceVectors()
        self.weigh: Callable[[Workload], int] = lambda workload: 0
        """A Workload's requests as a vector. Only a layer above knows what a pod costs."""

    def find(self, rank: Rank) -> Workload | None:
        return self._workloads.get(rank)

    def find_all(self, ranks: list[Rank]) -> Sequence[Workload]:
        """The Workloads of these ranks as they are now, however the order changes later."""
        if len(ranks) <= _FOUND_AT_ONCE:
            return list(map(self._workloads.__getitem__, ranks))
        self._excerpts.add(excerpt := _Excerpt(ranks, self._workloads))
        return excerpt

    def reweigh(self, rank: Rank) -> None:
        """Weighs a Workload again, for when `weigh` may give another answer than it did."""
        if workload := self._workloads.get(rank):
            lq_order, weight = self.lq_orders[workload.local_queue], self.weigh(workload)
            for tree in lq_order.trees:
                if not tree.reweigh(rank, weight):
                    return

    def is_listed(self, local_queue: Key) -> bool:
        """Whether the Workloads of this LocalQueue are part of a ClusterQueue's order."""
        lq_order = self.lq_orders.get(local_queue)
        return lq_order is not None and lq_order.queue is not None

    def place(self, workload: Workload) -> Positioned | None:
        """A Workload with its positions, or None if it is in no queue's order."""
        lq_order, rank = self.lq_orders.get(workload.local_queue), self._ranking.rank(workload)
        if lq_order is None or lq_order.queue is None or rank not in self._workloads:
            return None
        position = lq_order.queue.count_through(lq_order.usage, rank) - 1
        return workload, position, lq_order.ranks.bisect_left(rank)

    def update(self, old: Workload | None, new: Workload | None) -> None:
        old_rank = self._ranking.rank(old) if old and old.is_queued else None
        new_rank = self._ranking.rank(new) if new and new.is_queued else None
        if old and old_rank and self._excerpts:
            for excerpt in self._excerpts:
                excerpt.former.setdefault(old_rank, old)
        if old and new and new_rank and old_rank == new_rank and old.queue_name == new.queue_name:
            self._workloads[new_rank] = new
            if (old.pod_sets, old.reclaimable) != (new.pod_sets, new.reclaimable):
                self.reweigh(new_rank)
            return
        if old and old_rank:
            del self._workloads[old_rank]
            for tree in self.lq_orders[old.local_queue].trees:
                tree.remove(old_rank)
            self._discard_if_unused(old.local_queue)
        if new and new_rank:
            self._workloads[new_rank] = new
            weight = self.weigh(new)
            for tree in self._lq_order(new.local_queue).trees:
                tree.add(new_rank, weight)

    def open_queue(self, name: str) -> None:
        self.queues[name] = ClusterQueueOrder(self._workloads, self.lq_orders)

    def close_queue(self, name: str) -> None:
        for lq_order in self.queues.pop(name).lq_orders:
            lq_order.queue = None

    def route(self, key: Key, cluster_queue: str | None, usage: float) -> None:
        """Makes a LocalQueue part of a ClusterQueue's order, or of none."""
        lq_order = self._lq_order(key)
        queue = self.queues.get(cluster_queue) if cluster_queue else None
        if lq_order.queue is not None and lq_order.queue is not queue:
            lq_order.queue.detach(lq_order)
        if lq_order.queue is None:
            lq_order.usage = usage
            if queue is not None:
                queue.attach(lq_order)
        elif lq_order.usage != usage:
            lq_order.queue.move(lq_order, usage)
        self._discard_if_unused(key)

    def _lq_order(self, key: Key) -> LocalQueueOrder:
        if (lq_order := self.lq_orders.get(key)) is None:
            lq_order = self.lq_orders[key] = LocalQueueOrder()
        return lq_order

    def _discard_if_unused(self, key: Key) -> None:
        lq_order = self.lq_orders[key]
        if lq_order.queue is None and not lq_order:
            del self.lq_orders[key]
