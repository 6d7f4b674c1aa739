"""Who holds quota, and the totals by queue."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from visibility.cache.index import add_count
from visibility.model import vocabulary
from visibility.model.kueue.workload import Usage, Workload
from visibility.model.meta import Key

K = TypeVar("K")


class Holder(NamedTuple):
    """A Workload with a reservation."""

    workload: Workload
    cluster_queue: str
    usage: Usage


class QueueUsage:
    def __init__(self) -> None:
        self.holders: dict[Key, Holder] = {}
        self.reserved: Usage = {}
        self.admitted: Usage = {}
        self.admitted_count = 0
        self.priorities = Counter[int]()
        """How many holders have each priority."""

    def copy(self) -> "QueueUsage":
        clone = QueueUsage()
        clone.holders, clone.priorities = self.holders.copy(), self.priorities.copy()
        clone.reserved, clone.admitted = self.reserved.copy(), self.admitted.copy()
        clone.admitted_count = self.admitted_count
        return clone

    def charge(self, holder: Holder, sign: int) -> None:
        if sign > 0:
            self.holders[holder.workload.key] = holder
        else:
            del self.holders[holder.workload.key]
        _add(self.reserved, holder.usage, sign)
        add_count(self.priorities, holder.workload.priority, sign)
        if holder.workload.admitted:
            self.admitted_count += sign
            _add(self.admitted, holder.usage, sign)


def _add(total: Usage, usage: Usage, sign: int) -> None:
    for fr, amount in usage.items():
        total[fr] = total.get(fr, 0) + sign * amount


class Reservations:
    """The holders of quota, by the name of their queue, so they count while it is missing too."""

    def __init__(self) -> None:
        self.holders: dict[Key, Holder] = {}
        self.cluster_queues: dict[str, QueueUsage] = {}
        self.local_queues: dict[Key, QueueUsage] = {}
        self.unready: set[Key] = set()
        """Admitted Workloads whose pods are not all ready."""
        self.evicted: dict[Key, Workload] = {}
        """The holders that have been told to stop, the earliest first."""
        self.revision = 0

    def copy(self, cluster_queues: Iterable[str]) -> "Reservations":
        """A copy for these ClusterQueues, but with all of `unready` and `evicted`."""
        clone = Reservations()
        clone.unready, clone.evicted = self.unready.copy(), self.evicted.copy()
        for name in cluster_queues:
            if usage := self.cluster_queues.get(name):
                clone.cluster_queues[name] = usage.copy()
                clone.holders |= usage.holders
        for key, usage in self.local_queues.items():
            if not usage.holders.keys().isdisjoint(clone.holders.keys()):
                clone.local_queues[key] = usage.copy()
        return clone

    def of_cluster_queue(self, name: str) -> QueueUsage:
        return self.cluster_queues.get(name) or QueueUsage()

    def of_local_queue(self, key: Key) -> QueueUsage:
        return self.local_queues.get(key) or QueueUsage()

    def add(self, workload: Workload) -> Holder | None:
        if (reservation := workload.reservation) is None:
            return None
        holder = Holder(workload, reservation.cluster_queue, workload.usage)
        self.holders[workload.key] = holder
        self._charge(holder, 1)
        if workload.evicted:
            self.evicted[workload.key] = workload
        ready = workload.condition(vocabulary.PODS_READY)
        # Nobody reports on the pods of a bare Workload, so waiting for them would never end.
        awaited = not ready.true if ready else bool(workload.job_uid)
        if workload.admitted and holder.cluster_queue and awaited:
            self.unready.add(workload.key)
        return holder

    def remove(self, key: Key) -> Holder | None:
        self.evicted.pop(key, None)
        if holder := self.holders.pop(key, None):
            self._charge(holder, -1)
            self.unready.discard(key)
        return holder

    def _charge(self, holder: Holder, sign: int) -> None:
        self.revision += 1
        _charge(self.cluster_queues, holder.cluster_queue, holder, sign)
        _charge(self.local_queues, holder.workload.local_queue, holder, sign)


def _charge(by_queue: dict[K, QueueUsage], key: K, holder: Holder, sign: int) -> None:
    usage = by_queue.setdefault(key, QueueUsage())
    usage.charge(holder, sign)
    if not usage.holders:
        del by_queue[key]
