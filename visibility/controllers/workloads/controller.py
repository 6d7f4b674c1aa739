"""Moves Workloads through their life, and keeps their reasons and priorities current."""

import asyncio
import time
from collections.abc import Iterable

from visibility.cache.table import either
from visibility.controllers.context import LeaderContext
from visibility.controllers.workloads.writes import store
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.kube.writes import update
from visibility.model import kinds
from visibility.model.kueue.catalog import PriorityClass
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.kueue.workload import PriorityClassRef, Workload
from visibility.model.meta import Key, Record, record_fields
from visibility.workload.lifecycle import advance, explain
from visibility.workload.obstacles import cluster_queue_inactivity

# Reasons are a courtesy, and there may be 100,000 to write: they must not crowd out admissions.
_REASON_PAUSE = 0.01
_REASON_PAUSE_WHILE_ADMITTING = 0.2


class WorkloadController:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._cache = leader.cache
        self._snapshot = leader.snapshot
        self._store = leader.store
        self._lifecycles = WorkQueue("Workload", self._advance, workers=8)
        self._reasons = WorkQueue("the reason of Workload", self._explain, workers=1)
        self._priorities = WorkQueue("the priority of Workload", self._reprioritise, workers=4)

        leader.follow(self._store.workloads, self._workload_changed)
        leader.follow(self._store.local_queues, self._local_queue_changed)
        leader.follow(self._store.cluster_queues, self._cluster_queue_changed)
        leader.follow(self._store.workload_priority_classes, self._priority_class_changed)
        leader.follow_catalog(self._check_queues)
        leader.follow_scope(self._scope_changed)
        self._queue_states = {q.name: self._state(q) for q in self._store.cluster_queues.values()}
        for queue in (self._lifecycles, self._reasons, self._priorities):
            queue.add_all(self._store.workloads)

    async def run(self) -> None:
        await asyncio.gather(self._lifecycles.run(), self._reasons.run(), self._priorities.run())

    def explain(self, keys: Iterable[Key]) -> None:
        self._reasons.add_all(keys)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        key = either(old, new).key
        self._lifecycles.add(key)
        if new and not new.finished:
            self._reasons.add(key)
            if old is None and new.job_uid:
                # Its class may have been edited while it was being created.
                self._priorities.add(key)

    def _scope_changed(self, namespace: str) -> None:
        holders = self._snapshot.reservations.holders
        if not namespace:
            self._lifecycles.add_all(holders)
            self._reasons.add_all(self._store.workloads)
            return
        self._lifecycles.add_all(key for key in holders if key[0] == namespace)
        for local_queue in self._cache.unfinished:
            if local_queue[0] == namespace:
                self._reasons.add_all(self._cache.unfinished[local_queue])

    def _local_queue_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        if not (old and new and (old.stop, old.cluster_queue) == (new.stop, new.cluster_queue)):
            self._revisit(self._cache.unfinished[either(old, new).key])

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        self._check_queue(either(old, new).name)

    def _check_queues(self) -> None:
        for _, name in self._store.cluster_queues:
            self._check_queue(name)

    def _check_queue(self, name: str) -> None:
        before = self._queue_states.pop(name, None)
        if queue := self._store.cluster_queues.named(name):
            self._queue_states[name] = self._state(queue)
        if self._queue_states.get(name) != before:
            self._revisit(self._snapshot.reservations.of_cluster_queue(name).holders)
            for local_queue in self._store.local_queues_of[name]:
                self._revisit(self._cache.unfinished[local_queue])

    def _state(self, queue: ClusterQueue) -> object:
        """All of a ClusterQueue that its Workloads' lifecycles and obstacles depend on."""
        policy = queue.policy
        inactivity = cluster_queue_inactivity(self._snapshot, queue)
        return inactivity, policy.checks, policy.strict, policy.backfill

    def _revisit(self, keys: Iterable[Key]) -> None:
        keys = list(keys)
        self._lifecycles.add_all(keys)
        self._reasons.add_all(keys)

    def _priority_class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if new and (old is None or old.value != new.value):
            reference = PriorityClassRef(kinds.WORKLOAD_PRIORITY_CLASS.name, new.name)
            workloads = self._store.workloads.items()
            self._priorities.add_all(key for key, w in workloads if w.priority_class == reference)

    async def _advance(self, key: Key) -> None:
        if workload := self._store.workloads.find(key):
            now = time.time()
            step = advance(self._snapshot, workload, now)
            self._lifecycles.add_after(key, step.due - now)
            if step.workload.admitted and not workload.admitted:
                await self._confirm_queues(step.workload)
            await store(self._leader, workload, step.workload)

    async def _confirm_queues(self, workload: Workload) -> None:
        """Returns only if the Workload's queues are still as the cache has them.

        Each kind has a watch of its own, so a check can be seen to turn Ready before its queue
        is seen to have been deleted or stopped.
        """
        assert workload.admission is not None
        queues: dict[kinds.Kind, Record | None] = {
            kinds.CLUSTER_QUEUE: self._store.cluster_queues.named(workload.admission.cluster_queue),
            kinds.LOCAL_QUEUE: self._store.local_queues.find(workload.local_queue),
        }
        for kind, known in queues.items():
            assert known is not None
            document = await self._leader.client.find(kind.path(*known.key))
            live = Record(**record_fields(document)) if document else None
            # The start of a deletion counts as a generation too.
            if live is None or (live.uid, live.generation) != (known.uid, known.generation):
                raise NotYetError

    async def _explain(self, key: Key) -> None:
        workload = self._store.workloads.find(key)
        if workload is None or workload.deleting or key in self._snapshot.assumed:
            return
        explained = explain(self._snapshot, workload, time.time())
        if explained is not workload or self._cache.timelines.is_unsaved(workload):
            await store(self._leader, workload, explained)
            admitting = self._leader.is_admitting
            await asyncio.sleep(_REASON_PAUSE_WHILE_ADMITTING if admitting else _REASON_PAUSE)

    async def _reprioritise(self, key: Key) -> None:
        workload = self._store.workloads.find(key)
        if workload is None or workload.finished or (reference := workload.priority_class) is None:
            return
        source = self._store.workload_priority_classes.named(reference.name)
        ours = reference.kind == kinds.WORKLOAD_PRIORITY_CLASS.name
        if ours and source and source.value != workload.priority:
            merge = {"spec": {"priority": source.value}}
            await update(self._leader.client, kinds.WORKLOAD, workload, merge)
