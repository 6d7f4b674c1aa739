"""Long stretches of a queue, as they stood at one moment.

Taking one copies only references, at the speed of C. Positions are counted as it is read, so it can
be read in slices while the queue moves on.
"""

import itertools
from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from visibility.model.workload import Workload
from visibility.snapshot.order import Line, Order, Placed, QueueOrder
from visibility.snapshot.rank_tree import RankTree
from visibility.snapshot.ranking import Rank


class Excerpt(NamedTuple):
    workloads: list[Workload]
    placed: Iterator[Placed]


def of_queue(order: Order, queue: QueueOrder, offset: int, limit: int) -> Excerpt:
    ranks = _ranks(queue, offset, limit)
    if not (workloads := order.find_all(ranks)):
        return Excerpt([], iter(()))
    # Lines of lower usage have ended by here, and those of higher usage have not begun.
    usage = order.lines[workloads[0].local_queue].usage
    following = {
        key: line.ranks.bisect_left(ranks[0]) if line.usage == usage else 0
        for key, line in order.lines.items()
        if line.queue is queue
    }

    def place() -> Iterator[Placed]:
        for position, workload in enumerate(workloads, offset):
            key = (workload.namespace, workload.queue_name)
            yield workload, position, following[key]
            following[key] += 1

    return Excerpt(workloads, place())


def of_line(order: Order, queue: QueueOrder, line: Line, offset: int, limit: int) -> Excerpt:
    ranks = _stretch(line.ranks, offset, limit)
    if not (workloads := order.find_all(ranks)):
        return Excerpt([], iter(()))
    first, last = (queue.count_through(line.usage, rank) - 1 for rank in (ranks[0], ranks[-1]))
    # All of these have the line's usage, so they are in order of rank.
    between = _ranks(queue, first, last - first + 1)
    placed = (
        (workload, first + bisect_left(between, rank), local)
        for local, (rank, workload) in enumerate(zip(ranks, workloads, strict=True), offset)
    )
    return Excerpt(workloads, placed)


def _stretch(tree: RankTree, offset: int, limit: int) -> list[Rank]:
    return list(itertools.islice(tree.islice(offset), limit)) if offset < len(tree) else []


def _ranks(queue: QueueOrder, offset: int, limit: int) -> list[Rank]:
    if queue.level:
        return _stretch(queue.ranks, offset, limit)
    ranks: list[Rank] = []
    for _, equals in itertools.groupby(queue.lines, attrgetter("usage")):
        tier = [line.ranks for line in equals]
        size = sum(map(len, tier))
        if offset < size and len(ranks) < limit:
            merged = sorted(itertools.chain.from_iterable(tree.islice(0) for tree in tier))
            ranks += merged[offset : offset + limit - len(ranks)]
        offset = max(0, offset - size)
    return ranks
