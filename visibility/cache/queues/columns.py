"""Pages of a queue, as they stood at one moment.

Taking one copies only references, at the speed of C. Positions are counted as it is read, so a
long one can be read in slices while the queue moves on.
"""

import itertools
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from visibility.cache.queues.order import ClusterQueueOrder, LocalQueueOrder, Order, Positioned
from visibility.cache.queues.rank_tree import RankTree
from visibility.cache.queues.ranking import Rank
from visibility.model.kueue.workload import Workload

# Up to here a walk is cheaper than the preparations for a long excerpt.
_LONGEST_WALK = 5000

_local_queue = attrgetter("namespace", "queue_name")


class PageColumns(NamedTuple):
    """A page as columns, which can be encoded without a loop in Python. To be read once."""

    workloads: Sequence[Workload] = ()
    in_cluster_queue: Iterable[int] = ()
    in_local_queue: Iterable[int] = ()

    @classmethod
    def of(cls, placed: Iterable[Positioned]) -> "PageColumns":
        return cls(*zip(*placed, strict=True))

    @property
    def placed(self) -> Iterator[Positioned]:
        return zip(*self, strict=True)


def of_cluster_queue(
    order: Order, queue: ClusterQueueOrder, offset: int, limit: int
) -> PageColumns:
    if not (ranks := _ranks(queue, offset, limit)):
        return PageColumns()
    workloads = order.find_all(ranks)
    usage = order.lq_orders[workloads[0].local_queue].usage
    is_short = len(workloads) <= _LONGEST_WALK
    keys = list(map(_local_queue, workloads)) if is_short else map(_local_queue, workloads)
    counters = {}
    for key in set(keys) if is_short else order.lq_orders:
        # LocalQueues of lower usage have ended by here, and those of higher usage have not begun.
        lq_order = order.lq_orders[key]
        begun = offset and lq_order.queue is queue and lq_order.usage == usage
        counters[key] = itertools.count(lq_order.ranks.bisect_left(ranks[0]) if begun else 0)
    local = map(next, map(counters.__getitem__, keys))
    return PageColumns(workloads, range(offset, offset + len(ranks)), local)


def of_local_queue(
    order: Order, queue: ClusterQueueOrder, lq_order: LocalQueueOrder, offset: int, limit: int
) -> PageColumns:
    if limit <= _LONGEST_WALK:
        return PageColumns.of(itertools.islice(queue.walk_local_queue(lq_order, offset), limit))
    if not (ranks := _slice(lq_order.ranks, offset, limit)):
        return PageColumns()
    first, last = (queue.count_through(lq_order.usage, rank) - 1 for rank in (ranks[0], ranks[-1]))
    # All of these have the LocalQueue's usage, so they are in order of rank.
    between = _ranks(queue, first, last - first + 1)
    whole = (first + bisect_left(between, rank) for rank in ranks)
    return PageColumns(order.find_all(ranks), whole, range(offset, offset + len(ranks)))


def _slice(tree: RankTree, offset: int, limit: int) -> list[Rank]:
    return list(itertools.islice(tree.islice(offset), limit)) if offset < len(tree) else []


def _ranks(queue: ClusterQueueOrder, offset: int, limit: int) -> list[Rank]:
    if queue.has_equal_usage or limit <= _LONGEST_WALK:
        return list(itertools.islice(queue.ranks_from(offset), limit))
    ranks: list[Rank] = []
    for _, equals in itertools.groupby(queue.lq_orders, attrgetter("usage")):
        tier = [lq_order.ranks for lq_order in equals]
        size = sum(map(len, tier))
        if offset < size and len(ranks) < limit:
            merged = sorted(itertools.chain.from_iterable(tree.islice(0) for tree in tier))
            ranks += merged[offset : offset + limit - len(ranks)]
        offset = max(0, offset - size)
    return ranks
