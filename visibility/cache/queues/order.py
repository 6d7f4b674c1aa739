"""The queues as their readers see them: a page costs O(log n + page), a position O(log n)."""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from visibility.cache.queues.rank_tree import RankTree
from visibility.cache.queues.ranking import Rank, Ranking
from visibility.cache.queues.resource_vectors import ResourceVectors
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key

Placed = tuple[Workload, int, int]
"""A Workload with its positions in the ClusterQueue and in the LocalQueue."""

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
        """All that hold its ranks."""
        return (self.ranks,) if self.queue is None else (self.ranks, *self.queue.trees_of(self))


class ClusterQueueOrder:
    """One ClusterQueue: its lines by fair-sharing usage, and lines of equal usage merged by rank.

    A change of usage moves a whole line, so usage is no part of a rank; moving would otherwise
    cost O(line). With fair sharing, reads pay a factor for the number of lines instead.
    """

    def __init__(self, workloads: dict[Rank, Workload], lines: dict[Key, LocalQueueOrder]) -> None:
        self._workloads = workloads
        self._lines_by_key = lines
        self.ranks = RankTree()
        self.lines: list[LocalQueueOrder] = []
        """By ascending usage."""
        # The lines with any usage. The others all tie, and are counted as the difference.
        self._charged = RankTree()

    def __len__(self) -> int:
        return len(self.ranks)

    def attach(self, line: LocalQueueOrder) -> None:
        self.ranks = _with(self.ranks, line)
        if line.usage:
            self._charged = _with(self._charged, line)
        bisect.insort(self.lines, line, key=_usage)
        line.queue = self

    def detach(self, line: LocalQueueOrder) -> None:
        self.ranks = _without(self.ranks, line)
        if line.usage:
            self._charged = _without(self._charged, line)
        self.lines.remove(line)
        line.queue = None

    def move(self, line: LocalQueueOrder, usage: float) -> None:
        if bool(usage) != bool(line.usage):
            self._charged = (_with if usage else _without)(self._charged, line)
        line.usage = usage
        self.lines.sort(key=_usage)

    def trees_of(self, line: LocalQueueOrder) -> tuple[RankTree, ...]:
        return (self.ranks, self._charged) if line.usage else (self.ranks,)

    def count_through(self, usage: float, rank: Rank) -> int:
        """How many stand before this place or at it. The place itself may be empty by now."""
        if self.level:
            return self.ranks.bisect_right(rank)
        before = sum(len(line) for line in self.lines if line.usage < usage)
        return before + _count_through([line for line in self.lines if line.usage == usage], rank)

    def spot(self, line: LocalQueueOrder, rank: Rank) -> RankPosition:
        if self.level or not line.usage:
            count, weight = self.ranks.before(rank)
            behind, their_weight = (0, 0) if self.level else self._charged.before(rank)
            return RankPosition(count - behind, line.ranks.bisect_left(rank), weight - their_weight)
        local, weight = line.ranks.before(rank)
        count = local
        for other in self.lines:
            if other.usage > line.usage:
                break
            if other.usage < line.usage:
                count += len(other)
                weight += other.ranks.weight
            elif other is not line:
                peers, peers_weight = other.ranks.before(rank)
                count += peers
                weight += peers_weight
        return RankPosition(count, local, weight)

    def ranks_from(self, offset: int) -> Iterator[Rank]:
        """Valid only until the next change."""
        if offset >= len(self):
            return iter(())
        return self.ranks.islice(offset) if self.level else self._by_usage(offset)

    def walk(self, offset: int) -> Iterator[Placed]:
        """The ClusterQueue from `offset` on. Valid only until the next change."""
        following: dict[Key, int] = {}
        for position, rank in enumerate(self.ranks_from(offset), offset):
            workload = self._workloads[rank]
            key = (workload.namespace, workload.queue_name)
            local = following.get(key)
            if local is None:
                local = self._lines_by_key[key].ranks.bisect_left(rank)
            following[key] = local + 1
            yield workload, position, local

    def walk_line(self, line: LocalQueueOrder, offset: int) -> Iterator[Placed]:
        """One of its LocalQueues from `offset` on. Valid only until the next change."""
        if offset >= len(line):
            return
        before = 0
        peers = [self.ranks]
        if not self.level:
            before = sum(len(other) for other in self.lines if other.usage < line.usage)
            peers = [other.ranks for other in self.lines if other.usage == line.usage and other]
        for local, rank in enumerate(line.ranks.islice(offset), offset):
            position = before
            for ranks in peers:
                position += ranks.bisect_left(rank)
            yield self._workloads[rank], position, local

    @property
    def level(self) -> bool:
        """Whether usage separates no two lines, as is always so without fair sharing."""
        return not self.lines or self.lines[0].usage == self.lines[-1].usage

    def _by_usage(self, offset: int) -> Iterator[Rank]:
        for _, equals in itertools.groupby(filter(None, self.lines), _usage):
            tier = list(equals)
            size = sum(map(len, tier))
            if offset < size:
                yield from self._merged(tier, offset)
            offset = max(0, offset - size)

    def _merged(self, tier: list[LocalQueueOrder], offset: int) -> Iterator[Rank]:
        if len(tier) == 1:
            return tier[0].ranks.islice(offset)
        start = bisect.bisect_right(self.ranks, offset, key=lambda r: _count_through(tier, r))
        first = self.ranks[start]
        return heapq.merge(*(line.ranks.islice(line.ranks.bisect_left(first)) for line in tier))


def _with(tree: RankTree, line: LocalQueueOrder) -> RankTree:
    if len(line) * 16 > len(tree):
        return RankTree(sorted([*tree.entries(), *line.ranks.entries()]))
    for rank, weight in line.ranks.entries():
        tree.add(rank, weight)
    return tree


def _without(tree: RankTree, line: LocalQueueOrder) -> RankTree:
    if len(line) * 16 > len(tree):
        leaving = set(line.ranks.islice(0))
        return RankTree([entry for entry in tree.entries() if entry[0] not in leaving])
    for rank in line.ranks.islice(0):
        tree.remove(rank)
    return tree


def _count_through(lines: list[LocalQueueOrder], rank: Rank) -> int:
    return sum(line.ranks.bisect_right(rank) for line in lines)


class Order:
    """Every line and queue. It sees only stored Workloads, so all replicas agree."""

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        self._workloads: dict[Rank, Workload] = {}
        self.lines: dict[Key, LocalQueueOrder] = {}
        self.queues: dict[str, ClusterQueueOrder] = {}
        self.scale = ResourceVectors()
        self.weigh: Callable[[Workload], int] = lambda workload: 0
        """What a Workload asks for, on that scale. Only a layer above knows what a pod costs."""

    def find(self, rank: Rank) -> Workload | None:
        return self._workloads.get(rank)

    def find_all(self, ranks: list[Rank]) -> list[Workload]:
        return list(map(self._workloads.__getitem__, ranks))

    def reweigh(self, rank: Rank) -> None:
        """For when `weigh` may give another answer than it did."""
        if workload := self._workloads.get(rank):
            line, weight = self.lines[workload.local_queue], self.weigh(workload)
            for tree in line.trees:
                if not tree.reweigh(rank, weight):
                    return

    def place(self, workload: Workload) -> Placed | None:
        """None for a Workload that is in no queue's order."""
        line, rank = self.lines.get(workload.local_queue), self._ranking.rank(workload)
        if line is None or line.queue is None or rank not in self._workloads:
            return None
        position = line.queue.count_through(line.usage, rank) - 1
        return workload, position, line.ranks.bisect_left(rank)

    def update(self, old: Workload | None, new: Workload | None) -> None:
        old_rank = self._ranking.rank(old) if old and old.in_line else None
        new_rank = self._ranking.rank(new) if new and new.in_line else None
        if old and new and new_rank and old_rank == new_rank and old.queue_name == new.queue_name:
            self._workloads[new_rank] = new
            if (old.pod_sets, old.reclaimable) != (new.pod_sets, new.reclaimable):
                self.reweigh(new_rank)
            return
        if old and old_rank:
            self._leave(old, old_rank)
        if new and new_rank:
            self._join(new, new_rank)

    def open_queue(self, name: str) -> None:
        self.queues[name] = ClusterQueueOrder(self._workloads, self.lines)

    def close_queue(self, name: str) -> None:
        for line in self.queues.pop(name).lines:
            line.queue = None

    def route(self, key: Key, cluster_queue: str | None, usage: float) -> None:
        """Makes a line part of a ClusterQueue's order, or of none."""
        line = self._line(key)
        queue = self.queues.get(cluster_queue) if cluster_queue else None
        if line.queue is not None and line.queue is not queue:
            line.queue.detach(line)
        if line.queue is None:
            line.usage = usage
            if queue is not None:
                queue.attach(line)
        elif line.usage != usage:
            line.queue.move(line, usage)
        self._discard_if_unused(key)

    def _line(self, key: Key) -> LocalQueueOrder:
        line = self.lines.get(key)
        if line is None:
            line = self.lines[key] = LocalQueueOrder()
        return line

    def _join(self, workload: Workload, rank: Rank) -> None:
        line = self._line(workload.local_queue)
        self._workloads[rank] = workload
        weight = self.weigh(workload)
        for tree in line.trees:
            tree.add(rank, weight)

    def _leave(self, workload: Workload, rank: Rank) -> None:
        line = self.lines[workload.local_queue]
        del self._workloads[rank]
        for tree in line.trees:
            tree.remove(rank)
        self._discard_if_unused(workload.local_queue)

    def _discard_if_unused(self, key: Key) -> None:
        line = self.lines[key]
        if line.queue is None and not line:
            del self.lines[key]
