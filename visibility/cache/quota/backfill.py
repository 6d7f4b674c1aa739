"""The backfill reservations of each cohort tree, and the quota as it will be at their start times.

All of it follows from stored Workloads, so every replica has the same.
"""

import math
import zlib
from collections.abc import Callable, Collection, Iterator
from functools import cached_property

from visibility.cache.quota.holders import Holder
from visibility.cache.quota.reservations import Reservations
from visibility.cache.quota.tree import QuotaNode, QuotaTree
from visibility.cache.store import Store
from visibility.cache.table import either
from visibility.model.kueue.workload import (
    BackfillReservation,
    FlavorResource,
    Workload,
    total_usage,
)
from visibility.model.meta import Key
from visibility.model.vocabulary import StopPolicy

RunTimes = Callable[[Workload, float], float | None]
"""Given the time, how much longer a Workload is expected to run. None if nothing is known."""


def checksum(workload: Workload) -> int:
    """Stands for a Workload in the reservation of another, who may be another tenant."""
    return zlib.crc32(workload.uid.encode())


def precedence(reservation: BackfillReservation) -> tuple[bool, int, str]:
    """Of two reservations that need the same quota, the lower has it first."""
    return reservation.borrows, reservation.since, reservation.admission.cluster_queue


def yields_to(ours: BackfillReservation, theirs: BackfillReservation) -> bool:
    """Whether the quota of another ClusterQueue's reservation is not to be had for ours."""
    return not theirs.borrows or precedence(theirs) < precedence(ours)


class ProjectedQuota(dict[QuotaNode, QuotaNode]):
    """Copies of nodes that start out unused, made as they are looked up."""

    def __missing__(self, node: QuotaNode) -> QuotaNode:
        clone = self[node] = node.copy(node.parent and self[node.parent])
        clone.usage = {}
        return clone


class Reserved:
    """A waiting Workload with its reservation."""

    def __init__(self, backfill: "Backfill", workload: Workload, node: QuotaNode) -> None:
        assert workload.backfill is not None
        self._backfill = backfill
        self.workload, self.reservation, self.node = workload, workload.backfill, node
        self.start = self.reservation.start
        self.usage = total_usage(self.reservation.admission.assignments)
        self.end = self.start + (workload.holds_quota_for or math.inf)

    @cached_property
    def projected(self) -> ProjectedQuota:
        """The quota at its start time, with all that is in use by then except its own."""
        quota, root = ProjectedQuota(), self.node.root
        for node in root.queues():
            if held := self._backfill.reservations.cluster_queues.get(node.name):
                quota[node].charge(held.reserved)
                for holder in filter(self.waits_for, held.holders.values()):
                    quota[node].charge(holder.usage, -1)
        for other in filter(self._overlaps, self._backfill.in_tree(root)):
            quota[other.node].charge(other.usage)
        return quota

    @property
    def fits(self) -> bool:
        """Whether its quota will be free at its start time."""
        node = self.projected[self.node]
        return all(amount <= max(0, self.room(node, fr)) for fr, amount in self.usage.items())

    def room(self, later: QuotaNode, fr: FlavorResource) -> int:
        """What it can count on in its queue's quota. A lender may take back what it has lent."""
        own = later.capacity.get(fr, 0) - later.usage.get(fr, 0)
        return later.balance(fr) if self.reservation.borrows else min(own, later.balance(fr))

    def waits_for(self, holder: Holder) -> bool:
        """Whether it counts on this holder to have ended."""
        awaited = self.reservation.awaited
        return holder.latest_end <= self.start or (
            bool(awaited) and checksum(holder.workload) in awaited
        )

    def charge_holder(self, node: QuotaNode, holder: Holder, sign: int) -> None:
        if "projected" in self.__dict__ and not self.waits_for(holder):
            self.projected[node].charge(holder.usage, sign)

    def charge_reserved(self, other: "Reserved", sign: int) -> None:
        if "projected" in self.__dict__ and self._overlaps(other):
            self.projected[other.node].charge(other.usage, sign)

    def _overlaps(self, other: "Reserved") -> bool:
        return (
            other.start <= self.start < other.end
            and other.node is not self.node
            and yields_to(self.reservation, other.reservation)
        )


class Backfill:
    def __init__(self, store: Store, quota: QuotaTree, reservations: Reservations) -> None:
        self._store = store
        self._quota = quota
        self.reservations = reservations
        self.run_times: RunTimes = lambda workload, now: None
        self.workloads: dict[Key, Workload] = {}
        """The admissible Workloads that have a reservation, whether or not it is in force."""
        self._preemptors: dict[Key, Key] = {}
        """The LocalQueue of each Workload that awaits its victims."""
        self._trees: dict[QuotaNode, dict[Key, Reserved]] = {}
        self._as_of = -1

    def copy_from(self, original: "Backfill") -> None:
        self.run_times, self.workloads = original.run_times, original.workloads.copy()

    def __iter__(self) -> Iterator[Reserved]:
        return (each for tree in self._current().values() for each in tree.values())

    def in_tree(self, root: QuotaNode) -> Collection[Reserved]:
        """The reservations that are in force in a cohort tree."""
        return self._current().get(root, {}).values() if self.workloads else ()

    def in_queue(self, name: str) -> list[Reserved]:
        """There is one at most, but for the moment when it passes to another Workload."""
        node = self._quota.queues[name]
        return [each for each in self.in_tree(node.root) if each.node is node]

    def of(self, workload: Workload) -> BackfillReservation | None:
        """A Workload's reservation, if that is in force."""
        return workload.backfill if self._node_of(workload) else None

    def is_preempting(self, root: QuotaNode) -> bool:
        """Whether any Workload in a cohort tree awaits its victims."""
        queues = filter(None, map(self._store.cluster_queue_of, self._preemptors.values()))
        nodes = (self._quota.queues.get(queue.name) for queue in queues)
        return any(node and node.root is root for node in nodes)

    def counts_on(self, key: Key) -> bool:
        """Whether any reservation rests on the time limit of this holder."""
        holder = self.reservations.holders.get(key)
        if holder is None or (node := self._quota.queues.get(holder.cluster_queue)) is None:
            return False
        return any(
            holder.latest_end <= each.start and not holder.usage.keys().isdisjoint(each.usage)
            for each in self.in_tree(node.root)
        )

    def update_waiting(self, key: Key, new: Workload | None) -> QuotaNode | None:
        """Takes up a Workload's reservation. If that has changed, it returns its queue's node."""
        if new and new.awaits_victims and new.admissible:
            self._preemptors[key] = new.local_queue
        else:
            self._preemptors.pop(key, None)
        new = new if new and new.backfill and new.admissible else None
        if (old := self.workloads.get(key)) is None and new is None:
            return None
        trees = self._current()
        if new:
            self.workloads[key] = new
        else:
            del self.workloads[key]
        for tree in trees.values():
            if before := tree.pop(key, None):
                if new and _terms(new) == _terms(before.workload):
                    tree[key], before.workload = before, new
                    return None
                for each in tree.values():
                    each.charge_reserved(before, -1)
        if new and (node := self._node_of(new)):
            tree, after = trees.setdefault(node.root, {}), Reserved(self, new, node)
            for each in tree.values():
                each.charge_reserved(after, 1)
            tree[key] = after
        reservation = either(old, new).backfill
        assert reservation is not None
        return self._quota.queues.get(reservation.admission.cluster_queue)

    def charge(self, node: QuotaNode, holder: Holder, sign: int) -> None:
        for each in self.in_tree(node.root):
            each.charge_holder(node, holder, sign)

    def forget(self) -> None:
        """Call it when the quota tree has changed."""
        self._as_of = -1

    def _current(self) -> dict[QuotaNode, dict[Key, Reserved]]:
        if self._as_of != self._store.revision:
            self._trees, self._as_of = {}, self._store.revision
            for key, workload in self.workloads.items():
                if node := self._node_of(workload):
                    self._trees.setdefault(node.root, {})[key] = Reserved(self, workload, node)
        return self._trees

    def _node_of(self, workload: Workload) -> QuotaNode | None:
        """The node of its ClusterQueue, if its reservation is in force."""
        if not (workload.backfill and workload.admissible):
            return None
        store = self._store
        queue = store.cluster_queue_of(workload.local_queue)
        if not (queue and store.backfills(queue) and queue.policy.stop is StopPolicy.NONE):
            return None
        is_moved = queue.name != workload.backfill.admission.cluster_queue
        if is_moved or store.local_queues[workload.local_queue].stopped:
            return None
        return self._quota.queues.get(queue.name)


def _terms(workload: Workload) -> object:
    return workload.backfill, workload.local_queue, workload.priority, workload.holds_quota_for
