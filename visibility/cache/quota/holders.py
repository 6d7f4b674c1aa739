"""The Workloads that hold quota in one ClusterQueue, in the orders that preemption asks for."""

import bisect
import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from visibility.model import vocabulary
from visibility.model.kueue.workload import FlavorResource, Usage, Workload
from visibility.model.meta import Key

Arrival = tuple[int, int]
EvictionOrder = tuple[int, int, int, str, Key]
"""The lowest priority goes first, and then the one that has had its quota for the shortest time."""
HolderKey = tuple[FlavorResource, bool]
"""What holders use, and whether they have been told to stop already."""

eviction_order = attrgetter("eviction_order")
_seniority: Callable[["Holder"], tuple[Any, ...]] = attrgetter(
    "workload.priority", "arrival", "eviction_order"
)


class Holder(NamedTuple):
    """A Workload with a reservation."""

    workload: Workload
    cluster_queue: str
    usage: Usage
    arrival: Arrival
    eviction_order: EvictionOrder
    latest_end: float
    """When its time limit has freed its quota. Infinite without a limit, and before it counts."""

    @classmethod
    def of(cls, workload: Workload, cluster_queue: str, arrival: Arrival) -> "Holder":
        reserved = workload.when(vocabulary.QUOTA_RESERVED)
        since, stamp = reserved.since if reserved else 0, workload.submitted_at or 0
        order = (workload.priority, -since, -stamp, workload.uid, workload.key)
        seconds, end = workload.holds_quota_for, math.inf
        if seconds is not None and (admitted := workload.when(vocabulary.ADMITTED)):
            end = admitted.since + seconds
        return cls(workload, cluster_queue, workload.usage, arrival, order, end)


class PreemptibleHolders:
    """The holders of one ClusterQueue, but for those with orphaned pods, which nobody can stop."""

    def __init__(self) -> None:
        self.using: dict[HolderKey, list[Holder]] = {}
        """In order of eviction."""
        self._by_seniority: list[Holder] = []
        self._by_priority: dict[FlavorResource, dict[int, int]] = {}

    def copy(self) -> "PreemptibleHolders":
        clone = PreemptibleHolders()
        clone.using = {key: holders.copy() for key, holders in self.using.items()}
        clone._by_seniority = self._by_seniority.copy()
        clone._by_priority = {fr: used.copy() for fr, used in self._by_priority.items()}
        return clone

    def __len__(self) -> int:
        return len(self._by_seniority)

    def charge(self, holder: Holder, sign: int) -> None:
        if holder.workload.when(vocabulary.ORPHANED):
            return
        _place(self._by_seniority, holder, _seniority, sign)
        priority, evicted = holder.workload.priority, holder.workload.evicted
        for fr, amount in holder.usage.items():
            if amount:
                _place(self.using.setdefault((fr, evicted), []), holder, eviction_order, sign)
                used = self._by_priority.setdefault(fr, {})
                if total := used.pop(priority, 0) + sign * amount:
                    used[priority] = total

    def used_below(self, fr: FlavorResource, priority: float) -> int:
        """What the holders of a lower priority use."""
        used = self._by_priority.get(fr)
        return sum(n for theirs, n in used.items() if theirs < priority) if used else 0

    def newer_equals(self, priority: int, arrival: Arrival) -> list[Holder]:
        """The holders of this priority that arrived later."""
        end = bisect.bisect_left(self._by_seniority, (priority + 1,), key=_seniority)
        return self._by_seniority[self._count_through(priority, arrival) : end]

    def round_down(self, priority: int, arrival: Arrival) -> Arrival:
        """The earliest arrival that has the same `newer_equals`."""
        older = self._count_through(priority, arrival)
        last = self._by_seniority[older - 1] if older else None
        return last.arrival if last and last.workload.priority == priority else (-1, 0)

    def _count_through(self, priority: int, arrival: Arrival) -> int:
        return bisect.bisect_left(
            self._by_seniority, (priority, arrival, (math.inf,)), key=_seniority
        )


def _place(holders: list[Holder], holder: Holder, key: Callable[[Holder], Any], sign: int) -> None:
    index = bisect.bisect_left(holders, key(holder), key=key)
    if sign > 0:
        holders.insert(index, holder)
    else:
        del holders[index]
