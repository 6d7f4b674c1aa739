"""The queues as the scheduler sees them: Workloads grouped by their SchedulingRequest.

When the first of a group does not fit, none does, so the scheduler looks only at those fronts.
"""

import bisect
from collections.abc import Callable, Collection, Iterator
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

    __slots__ = ("explanation", "local_queue", "ranks")

    def __init__(self, local_queue: Key) -> None:
        self.local_queue = local_queue
        # A plain list: where shapes are all different, there are as many groups as Workloads.
        self.ranks: list[Rank] = []
        """Empty once the group is gone."""
        self.explanation: Explanation | None = None
        """Why its first member last had to wait."""


class LocalQueueBacklog:
    """The admissible Workloads of one LocalQueue."""

    def __init__(self, key: Key, request: Callable[[Workload], SchedulingRequest]) -> None:
        self._key = key
        self._request = request
        self._workloads: dict[Rank, Workload] = {}
        self._groups: dict[SchedulingRequest, Group] = {}
        self._fronts: SortedList[Rank] = SortedList()

    def __len__(self) -> int:
        return len(self._workloads)

    def __getitem__(self, rank: Rank) -> Workload:
        return self._workloads[rank]

    @property
    def groups(self) -> Collection[Group]:
        return self._groups.values()

    def fronts(self) -> Iterator[Workload]:
        """The first Workload of each group, in order."""
        return (self._workloads[rank] for rank in self._fronts)

    def group(self, workload: Workload) -> Group | None:
        return self._groups.get(self._request(workload))

    def members(self, group: Group) -> Iterator[Workload]:
        """The group's Workloads, in order. Valid only until the next change."""
        return map(self._workloads.__getitem__, group.ranks)

    def refresh(self, rank: Rank, workload: Workload) -> None:
        self._workloads[rank] = workload

    def add(self, rank: Rank, workload: Workload) -> Group | None:
        """Returns the Workload's group if it is the front."""
        self._workloads[rank] = workload
        if (group := self._groups.get(request := self._request(workload))) is None:
            group = self._groups[request] = Group(self._key)
        bisect.insort(group.ranks, rank)
        if group.ranks[0] != rank:
            return None
        if len(group.ranks) > 1:
            self._fronts.remove(group.ranks[1])
        self._fronts.add(rank)
        return group

    def remove(self, rank: Rank) -> Group | None:
        """Returns the Workload's group if it was the front."""
        request = self._request(self._workloads.pop(rank))
        group = self._groups[request]
        index = bisect.bisect_left(group.ranks, rank)
        del group.ranks[index]
        if index > 0:
            return None
        self._fronts.remove(rank)
        if group.ranks:
            self._fronts.add(group.ranks[0])
        else:
            del self._groups[request]
        return group


class Backlog:
    def __init__(
        self,
        ranking: Ranking,
        slots: Callable[[Workload], tuple[ConcurrencySlot, ...]],
        on_front_changed: Callable[[Group], None],
    ) -> None:
        self._ranking = ranking
        self._slots = slots
        self._on_front_changed = on_front_changed
        self.lq_backlogs: dict[Key, LocalQueueBacklog] = {}

    def request(self, workload: Workload) -> SchedulingRequest:
        return SchedulingRequest.of(workload, self._slots(workload))

    def front(self, group: Group) -> Workload:
        return self.lq_backlogs[group.local_queue][group.ranks[0]]

    def groups_of(self, local_queue: Key) -> Collection[Group]:
        lq_backlog = self.lq_backlogs.get(local_queue)
        return lq_backlog.groups if lq_backlog else ()

    def update(self, old: Workload | None, new: Workload | None) -> None:
        old_rank = self._ranking.rank(old) if old and old.admissible else None
        new_rank = self._ranking.rank(new) if new and new.admissible else None
        stays = old_rank == new_rank
        if stays and old and new and new_rank and self.request(old) == self.request(new):
            self.lq_backlogs[new.local_queue].refresh(new_rank, new)
            return
        if old and old_rank:
            lq_backlog = self.lq_backlogs[old.local_queue]
            if group := lq_backlog.remove(old_rank):
                self._on_front_changed(group)
            if not lq_backlog:
                del self.lq_backlogs[old.local_queue]
        if new and new_rank:
            if (key := new.local_queue) not in self.lq_backlogs:
                self.lq_backlogs[key] = LocalQueueBacklog(key, self.request)
            if group := self.lq_backlogs[key].add(new_rank, new):
                self._on_front_changed(group)

    def explanation(self, workload: Workload) -> Explanation | None:
        lq_backlog = self.lq_backlogs.get(workload.local_queue)
        group = lq_backlog.group(workload) if lq_backlog else None
        return group.explanation if group else None
