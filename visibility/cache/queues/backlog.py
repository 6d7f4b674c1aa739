"""The queues as the admission loop sees them: Workloads grouped by the verdict they must share.

When the first of a group does not fit, none does, so the group is parked as one. Waking a lane
costs O(1): parking is marked with the lane's epoch, and a wake starts a new epoch.
"""

import bisect
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from sortedcontainers import SortedList

from visibility.cache.queues.ranking import Rank, Ranking
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key


class Explanation(NamedTuple):
    reason: str
    message: str


class Group:
    __slots__ = ("explanation", "parked_in", "ranks")

    def __init__(self) -> None:
        # A plain list: where shapes are all different, there are as many groups as Workloads.
        self.ranks: list[Rank] = []
        self.parked_in = -1
        self.explanation: Explanation | None = None
        """Why its first member last had to wait."""


class LocalQueueBacklog:
    """The admissible Workloads of one LocalQueue."""

    def __init__(self, likeness: Callable[[Workload], Hashable]) -> None:
        self._likeness = likeness
        self._workloads: dict[Rank, Workload] = {}
        self._groups: dict[Hashable, Group] = {}
        self._fronts: SortedList[Rank] = SortedList()
        self._epoch = 0
        # Every group whose front lies before the cursor is parked; None says that all are.
        self._cursor: Rank | None = None
        self.awaiting_nodes: set[Group] = set()

    def __len__(self) -> int:
        return len(self._workloads)

    def head(self) -> tuple[Rank, Workload] | None:
        """The first Workload that is not parked."""
        if self._cursor is None:
            return None
        for rank in self._fronts.irange(self._cursor):
            workload = self._workloads[rank]
            if self._groups[self._likeness(workload)].parked_in != self._epoch:
                self._cursor = rank
                return rank, workload
        self._cursor = None
        return None

    def fronts(self) -> Iterator[Workload]:
        """The first Workload of each group, in order."""
        return (self._workloads[rank] for rank in self._fronts)

    def group(self, workload: Workload) -> Group | None:
        return self._groups.get(self._likeness(workload))

    def members(self, group: Group) -> list[Workload]:
        return [self._workloads[rank] for rank in group.ranks]

    def park(self, group: Group) -> None:
        group.parked_in = self._epoch

    def wake(self) -> None:
        self._epoch += 1
        self._cursor = b""

    def wake_for_nodes(self) -> None:
        """Wakes only those that nodes held back: pods change far more often than quota."""
        for group in self.awaiting_nodes:
            if group.ranks:
                group.parked_in, front = -1, group.ranks[0]
                self._cursor = front if self._cursor is None else min(self._cursor, front)
        self.awaiting_nodes.clear()

    def refresh(self, rank: Rank, workload: Workload) -> None:
        self._workloads[rank] = workload

    def add(self, rank: Rank, workload: Workload) -> None:
        self._workloads[rank] = workload
        group = self._groups.setdefault(self._likeness(workload), Group())
        bisect.insort(group.ranks, rank)
        if group.ranks[0] == rank:
            if len(group.ranks) > 1:
                self._fronts.remove(group.ranks[1])
            self._fronts.add(rank)
            # An older Workload may preempt what a newer one of the same shape may not.
            group.parked_in = -1
            self._cursor = rank if self._cursor is None else min(self._cursor, rank)

    def remove(self, rank: Rank) -> None:
        likeness = self._likeness(self._workloads.pop(rank))
        ranks = self._groups[likeness].ranks
        index = bisect.bisect_left(ranks, rank)
        del ranks[index]
        if index == 0:
            self._fronts.remove(rank)
            if ranks:
                self._fronts.add(ranks[0])
            else:
                del self._groups[likeness]


class Backlog:
    def __init__(self, ranking: Ranking, seats: Callable[[Workload], Hashable]) -> None:
        self._ranking = ranking
        self._seats = seats
        self.lanes: dict[Key, LocalQueueBacklog] = {}
        self._awaiting_nodes: dict[Key, None] = {}

    def _likeness(self, w: Workload) -> Hashable:
        """Within one LocalQueue, all of a Workload that its verdict depends on."""
        history = (w.awaits_victims, w.was_reclaimed)
        return (w.pod_sets, w.reclaimable, w.priority, history, self._seats(w))

    def update(self, old: Workload | None, new: Workload | None) -> bool:
        """Returns whether anything changed that the admission loop could act on."""
        old_rank = self._ranking.rank(old) if old and old.admissible else None
        new_rank = self._ranking.rank(new) if new and new.admissible else None
        if (
            old
            and new
            and new_rank
            and (old_rank, old.queue_name, self._likeness(old))
            == (new_rank, new.queue_name, self._likeness(new))
        ):
            self.lanes[new.local_queue].refresh(new_rank, new)
            return False
        if old and old_rank:
            lane = self.lanes[old.local_queue]
            lane.remove(old_rank)
            if not lane:
                del self.lanes[old.local_queue]
        if new and new_rank:
            if new.local_queue not in self.lanes:
                self.lanes[new.local_queue] = LocalQueueBacklog(self._likeness)
            self.lanes[new.local_queue].add(new_rank, new)
        return bool(old_rank or new_rank)

    def await_nodes(self, workload: Workload) -> None:
        lane = self.lanes[workload.local_queue]
        if group := lane.group(workload):
            lane.awaiting_nodes.add(group)
            self._awaiting_nodes[workload.local_queue] = None

    def wake_for_nodes(self) -> list[Key]:
        """Returns the LocalQueues whose head may be another now."""
        woken = [key for key in self._awaiting_nodes if key in self.lanes]
        self._awaiting_nodes.clear()
        for key in woken:
            self.lanes[key].wake_for_nodes()
        return woken

    def explanation(self, workload: Workload) -> Explanation | None:
        lane = self.lanes.get(workload.local_queue)
        group = lane.group(workload) if lane else None
        return group.explanation if group else None
