"""The queues as the scheduler sees them: Workloads grouped by their SchedulingRequest.

When the first of a group does not fit, none does, so the group is marked inadmissible as one. The
mark is the backlog's epoch, and waking a backlog starts a new epoch, which costs O(1).
"""

import bisect
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sortedcontainers import SortedList

from visibility.cache.queues.ranking import Rank, Ranking
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key


class Explanation(NamedTuple):
    reason: str
    message: str


class Group:
    """The Workloads of one LocalQueue that have equal requests. The first is the group's front."""

    __slots__ = ("explanation", "inadmissible_in", "ranks")

    def __init__(self) -> None:
        # A plain list: where shapes are all different, there are as many groups as Workloads.
        self.ranks: list[Rank] = []
        self.inadmissible_in = -1
        self.explanation: Explanation | None = None
        """Why its first member last had to wait."""


class LocalQueueBacklog:
    """The admissible Workloads of one LocalQueue."""

    def __init__(self, request: Callable[[Workload], SchedulingRequest]) -> None:
        self.request = request
        self._workloads: dict[Rank, Workload] = {}
        self._groups: dict[SchedulingRequest, Group] = {}
        self._fronts: SortedList[Rank] = SortedList()
        self._epoch = 0
        # Every group whose front lies before the cursor is inadmissible; None says that all are.
        self._cursor: Rank | None = None
        self.awaiting_nodes: set[Group] = set()

    def __len__(self) -> int:
        return len(self._workloads)

    def __contains__(self, rank: object) -> bool:
        return rank in self._workloads

    def head(self) -> tuple[Rank, Workload] | None:
        """The first Workload that is not inadmissible."""
        if self._cursor is None:
            return None
        for rank in self._fronts.irange(self._cursor):
            workload = self._workloads[rank]
            if self._groups[self.request(workload)].inadmissible_in != self._epoch:
                self._cursor = rank
                return rank, workload
        self._cursor = None
        return None

    def fronts(self) -> Iterator[Workload]:
        """The first Workload of each group, in order."""
        return (self._workloads[rank] for rank in self._fronts)

    def group(self, workload: Workload) -> Group | None:
        return self._groups.get(self.request(workload))

    def members(self, group: Group) -> Iterator[Workload]:
        """The group's Workloads, in order. Valid only until the next change."""
        return map(self._workloads.__getitem__, group.ranks)

    def mark_inadmissible(self, group: Group) -> None:
        group.inadmissible_in = self._epoch

    def wake(self) -> None:
        self._epoch += 1
        self._cursor = b""

    def wake_for_nodes(self) -> None:
        """Wakes only those that nodes held back: pods change far more often than quota."""
        for group in self.awaiting_nodes:
            if group.ranks:
                group.inadmissible_in, front = -1, group.ranks[0]
                self._cursor = front if self._cursor is None else min(self._cursor, front)
        self.awaiting_nodes.clear()

    # These three return whether the Workload is, or was, the first of its group.

    def refresh(self, rank: Rank, workload: Workload) -> bool:
        self._workloads[rank] = workload
        return rank in self._fronts

    def add(self, rank: Rank, workload: Workload) -> bool:
        self._workloads[rank] = workload
        group = self._groups.setdefault(self.request(workload), Group())
        bisect.insort(group.ranks, rank)
        if group.ranks[0] == rank:
            if len(group.ranks) > 1:
                self._fronts.remove(group.ranks[1])
            self._fronts.add(rank)
            # An older Workload may preempt what a newer one of the same shape may not.
            group.inadmissible_in = -1
            self._cursor = rank if self._cursor is None else min(self._cursor, rank)
        return group.ranks[0] == rank

    def remove(self, rank: Rank) -> bool:
        request = self.request(self._workloads.pop(rank))
        ranks = self._groups[request].ranks
        index = bisect.bisect_left(ranks, rank)
        del ranks[index]
        if index == 0:
            self._fronts.remove(rank)
            if ranks:
                self._fronts.add(ranks[0])
            else:
                del self._groups[request]
        return index == 0


class Backlog:
    def __init__(
        self, ranking: Ranking, slots: Callable[[Workload], tuple[ConcurrencySlot, ...]]
    ) -> None:
        self._ranking = ranking
        self._slots = slots
        self.lq_backlogs: dict[Key, LocalQueueBacklog] = {}
        self.fronts_revision = 0
        """Rises whenever the first Workload of a group comes, goes or changes."""
        self._awaiting_nodes: dict[Key, None] = {}

    def request(self, workload: Workload) -> SchedulingRequest:
        return SchedulingRequest.of(workload, self._slots(workload))

    def update(self, old: Workload | None, new: Workload | None) -> bool:
        """Applies a Workload's change, and returns whether the scheduler could act on it."""
        old_rank = self._ranking.rank(old) if old and old.admissible else None
        new_rank = self._ranking.rank(new) if new and new.admissible else None
        stays = old_rank == new_rank
        if stays and old and new and new_rank and self.request(old) == self.request(new):
            self.fronts_revision += self.lq_backlogs[new.local_queue].refresh(new_rank, new)
            return False
        if old and old_rank:
            lq_backlog = self.lq_backlogs[old.local_queue]
            self.fronts_revision += lq_backlog.remove(old_rank)
            if not lq_backlog:
                del self.lq_backlogs[old.local_queue]
        if new and new_rank:
            if new.local_queue not in self.lq_backlogs:
                self.lq_backlogs[new.local_queue] = LocalQueueBacklog(self.request)
            self.fronts_revision += self.lq_backlogs[new.local_queue].add(new_rank, new)
        return bool(old_rank or new_rank)

    def await_nodes(self, workload: Workload) -> None:
        lq_backlog = self.lq_backlogs[workload.local_queue]
        if group := lq_backlog.group(workload):
            lq_backlog.awaiting_nodes.add(group)
            self._awaiting_nodes[workload.local_queue] = None

    def wake_for_nodes(self) -> list[Key]:
        """Wakes the groups that nodes held back, and returns their LocalQueues."""
        woken = [key for key in self._awaiting_nodes if key in self.lq_backlogs]
        self._awaiting_nodes.clear()
        for key in woken:
            self.lq_backlogs[key].wake_for_nodes()
        return woken

    def explanation(self, workload: Workload) -> Explanation | None:
        lq_backlog = self.lq_backlogs.get(workload.local_queue)
        group = lq_backlog.group(workload) if lq_backlog else None
        return group.explanation if group else None
