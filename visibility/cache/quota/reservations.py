"""Who holds quota, and the totals by queue."""

from collections.abc import Callable, Collection
from typing import TypeVar

from visibility.cache.index import CopyOnWrite
from visibility.cache.quota.holders import Arrival, Holder, PreemptibleHolders
from visibility.model import vocabulary
from visibility.model.kueue.workload import Usage, Workload
from visibility.model.meta import Key

K = TypeVar("K")

_NONE_PREEMPTIBLE = PreemptibleHolders()


class QueueUsage:
    def __init__(self) -> None:
        self.holders: dict[Key, Holder] = {}
        self.reserved: Usage = {}
        self.admitted: Usage = {}
        self.admitted_count = 0

    def copy(self) -> "QueueUsage":
        clone = QueueUsage()
        clone.holders = self.holders.copy()
        clone.reserved, clone.admitted = self.reserved.copy(), self.admitted.copy()
        clone.admitted_count = self.admitted_count
        return clone

    def charge(self, holder: Holder, sign: int) -> None:
        if sign > 0:
            self.holders[holder.workload.key] = holder
        else:
            del self.holders[holder.workload.key]
        _add(self.reserved, holder.usage, sign)
        if holder.workload.admitted:
            self.admitted_count += sign
            _add(self.admitted, holder.usage, sign)


def _add(total: Usage, usage: Usage, sign: int) -> None:
    for fr, amount in usage.items():
        total[fr] = total.get(fr, 0) + sign * amount


class Reservations:
    """The holders of quota, by the name of their queue, so they count while it is missing too."""

    def __init__(self, arrival: Callable[[Workload], Arrival]) -> None:
        self._arrival = arrival
        self.holders: dict[Key, Holder] = {}
        self.cluster_queues = CopyOnWrite[str, QueueUsage](QueueUsage)
        self.local_queues = CopyOnWrite[Key, QueueUsage](QueueUsage)
        self._preemptible = CopyOnWrite[str, PreemptibleHolders](PreemptibleHolders)
        self.unready: set[Key] = set()
        """Admitted Workloads whose pods are not all ready."""
        self.evicted: dict[Key, Workload] = {}
        """The holders that have been told to stop, the earliest first."""
        self.revision = 0

    def copy_from(self, original: "Reservations", cluster_queues: Collection[str]) -> None:
        """Takes the holders of these ClusterQueues, but all of `unready` and `evicted`."""
        self.unready, self.evicted = original.unready.copy(), original.evicted.copy()
        self.cluster_queues = original.cluster_queues.share(cluster_queues)
        self.local_queues = original.local_queues.share()
        self._preemptible = original._preemptible.share(cluster_queues)
        for usage in self.cluster_queues.values():
            self.holders |= usage.holders

    def preemptible(self, cluster_queue: str) -> PreemptibleHolders:
        return self._preemptible.get(cluster_queue, _NONE_PREEMPTIBLE)

    def of_cluster_queue(self, name: str) -> QueueUsage:
        return self.cluster_queues.get(name) or QueueUsage()

    def of_local_queue(self, key: Key) -> QueueUsage:
        return self.local_queues.get(key) or QueueUsage()

    def add(self, workload: Workload) -> Holder | None:
        if (reservation := workload.reservation) is None:
            return None
        holder = Holder.of(workload, reservation.cluster_queue, self._arrival(workload))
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
        preemptible = self._preemptible.own(holder.cluster_queue)
        preemptible.charge(holder, sign)
        if not preemptible:
            self._preemptible.discard(holder.cluster_queue)


def _charge(by_queue: CopyOnWrite[K, QueueUsage], key: K, holder: Holder, sign: int) -> None:
    usage = by_queue.own(key)
    usage.charge(holder, sign)
    if not usage.holders:
        by_queue.discard(key)
