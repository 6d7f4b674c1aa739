"""Who holds quota, and the totals by queue."""

from typing import NamedTuple, TypeVar

from visibility.model import vocabulary
from visibility.model.kueue.workload import Usage, Workload
from visibility.model.meta import Key

K = TypeVar("K")


class Holder(NamedTuple):
    workload: Workload
    cluster_queue: str
    usage: Usage


class QueueUsage:
    def __init__(self) -> None:
        self.holders: dict[Key, Holder] = {}
        self.reserved: Usage = {}
        self.admitted: Usage = {}
        self.admitted_count = 0

    def book(self, holder: Holder, sign: int) -> None:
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
    """By name, so a reservation counts even while its queue is missing."""

    def __init__(self) -> None:
        self.holders: dict[Key, Holder] = {}
        self.cluster_queues: dict[str, QueueUsage] = {}
        self.local_queues: dict[Key, QueueUsage] = {}
        self.unready: set[Key] = set()
        """Admitted Workloads whose pods are not all ready."""

    def of_cluster_queue(self, name: str) -> QueueUsage:
        return self.cluster_queues.get(name) or QueueUsage()

    def of_local_queue(self, key: Key) -> QueueUsage:
        return self.local_queues.get(key) or QueueUsage()

    def add(self, workload: Workload) -> Holder | None:
        if (reservation := workload.reservation) is None:
            return None
        holder = Holder(workload, reservation.cluster_queue, workload.usage)
        self.holders[workload.key] = holder
        self._book(holder, 1)
        ready = workload.condition(vocabulary.PODS_READY)
        # Nobody reports on the pods of a bare Workload, so waiting for them would never end.
        awaited = not ready.true if ready else bool(workload.job_uid)
        if workload.admitted and holder.cluster_queue and awaited:
            self.unready.add(workload.key)
        return holder

    def remove(self, key: Key) -> Holder | None:
        if holder := self.holders.pop(key, None):
            self._book(holder, -1)
            self.unready.discard(key)
        return holder

    def _book(self, holder: Holder, sign: int) -> None:
        _book(self.cluster_queues, holder.cluster_queue, holder, sign)
        _book(self.local_queues, holder.workload.local_queue, holder, sign)


def _book(accounts: dict[K, QueueUsage], key: K, holder: Holder, sign: int) -> None:
    account = accounts.setdefault(key, QueueUsage())
    account.book(holder, sign)
    if not account.holders:
        del accounts[key]
