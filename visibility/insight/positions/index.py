"""Everything that has a QueuePosition, indexed for lists. It follows stored objects only."""

from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

import orjson
from sortedcontainers import SortedDict, SortedList

from visibility.cache.index import Index
from visibility.cache.snapshot import Snapshot
from visibility.cache.table import either
from visibility.insight.explain.states import State, state_with_quota
from visibility.insight.positions.journal import Journal, digest
from visibility.insight.positions.sorted_keys import SortedKeys
from visibility.insight.stand_ins import is_stored, missing_class, stand_in
from visibility.jobframework.job import Job
from visibility.jobframework.scope import manages
from visibility.model import vocabulary
from visibility.model.kueue.catalog import PriorityClass
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.kueue.workload import JobRef, Workload
from visibility.model.meta import Key

Phase = Literal["Waiting", "Reserved", "Admitted"]
ReservationKey = tuple[int, str, str]
"""When quota was reserved, and the holder's namespace and name."""


class IndexKey(NamedTuple):
    """What field selectors tell apart within a namespace, except for names."""

    local_queue: str
    phase: Phase
    reserved_in: str


def index_key_of(workload: Workload) -> IndexKey:
    if (reservation := workload.reservation) is None:
        return IndexKey(workload.queue_name, "Waiting", "")
    phase: Phase = "Admitted" if workload.admitted and not workload.evicted else "Reserved"
    return IndexKey(workload.queue_name, phase, reservation.cluster_queue)


def identity(workload: Workload) -> str:
    """The UID of its QueuePosition, which a Job keeps when its Workload is created at last."""
    return workload.job_uid or workload.uid


def reservation_key(workload: Workload) -> ReservationKey:
    reserved = workload.condition(vocabulary.QUOTA_RESERVED)
    return (reserved.since if reserved else 0, workload.namespace, workload.name)


class _IndexEntry(NamedTuple):
    index_key: IndexKey
    owner: str
    labels: dict[str, str]
    uid: str
    reservation_key: ReservationKey | None
    not_admissible: bool
    submitter: str
    state_with_quota: State | None


class PositionIndex:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._stand_ins: dict[Key, Workload] = {}
        self._unqueued: set[JobRef] = set()
        self.by_namespace: SortedDict[str, dict[IndexKey, SortedKeys[str]]] = SortedDict()
        """The names under each IndexKey."""
        self._reserved_in = Index[str, tuple[str, IndexKey]]()
        self.owned = SortedKeys[tuple[str, str, str]]()
        """Namespace, owner's name and name."""
        self.reservation_keys: dict[Key, SortedList[ReservationKey]] = {}
        """By the key of a LocalQueue or a ClusterQueue."""
        self.holders_by_state: dict[Key, Counter[State | None]] = {}
        """By the same keys."""
        self.not_admissible = Index[Key, str]()
        """By LocalQueue, the names of those that wait and that the admission loop passes over."""
        self.local_queues: SortedList[Key] = SortedList()
        self.cluster_queues: SortedList[Key] = SortedList(snapshot.store.cluster_queues)
        self.journal = Journal()
        self.listeners: list[Callable[[Workload | None, Workload | None], None]] = []
        self.on_rerouted: list[Callable[[str], None]] = []

        store = snapshot.store
        store.local_queues.subscribe(self._local_queue_changed)
        store.workloads.subscribe(self._workload_changed)
        store.jobs.subscribe(self._job_changed)
        store.cluster_queues.subscribe(self._cluster_queue_changed)
        store.priority_classes.subscribe(self._class_changed)
        store.workload_priority_classes.subscribe(self._class_changed)
        for queue in store.local_queues.values():
            self._local_queue_changed(None, queue)
        for workload in store.workloads.values():
            self._workload_changed(None, workload)
        for job in store.jobs.each():
            self._job_changed(None, job)

    def find(self, key: Key) -> Workload | None:
        workload = self._snapshot.store.workloads.find(key)
        return self._stand_ins.get(key) if workload is None else _unfinished(workload)

    def local_queues_in(self, namespace: str) -> list[Key]:
        return list(self.local_queues.irange((namespace, ""), (namespace + "\0", "")))

    def namespaces_of(self, cluster_queue: str) -> list[str]:
        """In order, those that have a LocalQueue of this ClusterQueue, or hold its quota."""
        local_queues = self._snapshot.store.local_queues_of[cluster_queue]
        return sorted({key[0] for key in (*local_queues, *self._reserved_in[cluster_queue])})

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        workload = either(old, new)
        self._reindex(self._stand_ins.pop(workload.key, None) or _unfinished(old), _unfinished(new))
        if not (old and new) and (job := self._snapshot.store.jobs.of(workload)):
            self._job_changed(job, job)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        job = either(old, new)
        key, over = job.workload_key, job.deleting or job.outcome
        wants_one = (job.labelled or job.stamped) and not over and manages(self._snapshot, job)
        before, after = self._stand_ins.pop(key, None), None
        if new and wants_one and key not in self._snapshot.store.workloads:
            self._unqueued.add(job.ref)
            # Once shown, it stays until its Workload takes over, or a watcher would see it vanish.
            is_stuck = job.problem or job.awaits or job.prebuilt
            if before or is_stuck or missing_class(self._snapshot, job):
                after = self._stand_ins[key] = stand_in(self._snapshot, job)
        else:
            self._unqueued.discard(job.ref)
        self._reindex(before, after)

    def _class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        for job in [self._snapshot.store.jobs[key] for key in self._unqueued]:
            self._job_changed(job, job)

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old is None or new is None:
            (self.cluster_queues.add if new else self.cluster_queues.remove)(either(old, new).key)

    def _local_queue_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        if old and new and old.cluster_queue == new.cluster_queue:
            return
        namespace, name = key = either(old, new).key
        self.local_queues.discard(key)
        if new:
            self.local_queues.add(key)
        rerouted = IndexKey(name, "Waiting", "") in self.by_namespace.get(namespace, ())
        before, after = (
            digest(orjson.dumps([key, q.cluster_queue])) if q else 0 for q in (old, new)
        )
        self.journal.record(namespace, "", None, after - before, rerouted)
        for listener in self.on_rerouted if rerouted else ():
            listener(namespace)

    def _reindex(self, old: Workload | None, new: Workload | None) -> None:
        if old is None and new is None:
            return
        key = either(old, new).key
        before, after = _index_entry(old) if old else None, _index_entry(new) if new else None
        if before != after:
            if before:
                self._unindex(key, before)
            if after:
                self._index(key, after)
            if shift := _digest(key, after) - _digest(key, before):
                self.journal.record(*key, old, shift)
        for listener in self.listeners:
            listener(old, new)

    def _index(self, key: Key, entry: _IndexEntry) -> None:
        (namespace, name), index_key = key, entry.index_key
        by_namespace = self.by_namespace.setdefault(namespace, {})
        if index_key not in by_namespace:
            by_namespace[index_key] = SortedKeys()
            self._reserved_in.move((namespace, index_key), None, index_key.reserved_in or None)
        by_namespace[index_key].add(name)
        if entry.owner:
            self.owned.add((namespace, entry.owner, name))
        if entry.not_admissible:
            self.not_admissible.move(name, None, (namespace, index_key.local_queue))
        if entry.reservation_key:
            for queue in (("", index_key.reserved_in), (namespace, index_key.local_queue)):
                self.reservation_keys.setdefault(queue, SortedList()).add(entry.reservation_key)
                self.holders_by_state.setdefault(queue, Counter())[entry.state_with_quota] += 1

    def _unindex(self, key: Key, entry: _IndexEntry) -> None:
        (namespace, name), index_key = key, entry.index_key
        by_namespace = self.by_namespace[namespace]
        by_namespace[index_key].remove(name)
        if not by_namespace[index_key]:
            del by_namespace[index_key]
            self._reserved_in.move((namespace, index_key), index_key.reserved_in or None, None)
        if not by_namespace:
            del self.by_namespace[namespace]
        if entry.owner:
            self.owned.remove((namespace, entry.owner, name))
        if entry.not_admissible:
            self.not_admissible.move(name, (namespace, index_key.local_queue), None)
        if entry.reservation_key:
            for queue in (("", index_key.reserved_in), (namespace, index_key.local_queue)):
                self.reservation_keys[queue].remove(entry.reservation_key)
                self.holders_by_state[queue][entry.state_with_quota] -= 1
                if not self.reservation_keys[queue]:
                    del self.reservation_keys[queue], self.holders_by_state[queue]


def _unfinished(workload: Workload | None) -> Workload | None:
    return None if workload is None or workload.finished else workload


def _index_entry(workload: Workload) -> _IndexEntry:
    index_key = index_key_of(workload)
    waiting = index_key.phase == "Waiting"
    return _IndexEntry(
        index_key,
        workload.owner.name if workload.owner else "",
        workload.labels,
        identity(workload),
        None if waiting else reservation_key(workload),
        waiting and not (workload.admissible and is_stored(workload)),
        workload.submitter,
        None if waiting else state_with_quota(workload),
    )


def _digest(key: Key, entry: _IndexEntry | None) -> int:
    if entry is None:
        return 0
    selectable = (key, *entry.index_key, entry.owner, entry.labels, entry.uid, entry.submitter)
    return digest(orjson.dumps(selectable, option=orjson.OPT_SORT_KEYS))
