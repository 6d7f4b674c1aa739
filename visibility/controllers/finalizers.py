"""Keeps a flavor, check or ClusterQueue from being deleted while it is in use."""

import asyncio

from visibility.cache.table import either
from visibility.controllers.context import LeaderContext
from visibility.controllers.workqueue import WorkQueue
from visibility.kube.writes import set_finalizer
from visibility.model import kinds
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key, Record


class FinalizerController:
    def __init__(self, leader: LeaderContext) -> None:
        self._client = leader.client
        self._snapshot = leader.snapshot
        self._store = store = leader.store
        self._flavors = WorkQueue("ResourceFlavor", self._guard_flavor, workers=1)
        self._checks = WorkQueue("AdmissionCheck", self._guard_check, workers=1)
        self._queues = WorkQueue("ClusterQueue", self._guard_queue, workers=1)

        leader.follow(store.flavors, lambda old, new: self._flavors.add(either(old, new).key))
        leader.follow(
            store.admission_checks, lambda old, new: self._checks.add(either(old, new).key)
        )
        leader.follow(store.cluster_queues, self._queue_changed)
        leader.follow(store.workloads, self._workload_changed)
        self._flavors.add_all(store.flavors)
        self._checks.add_all(store.admission_checks)
        self._queues.add_all(store.cluster_queues)

    async def run(self) -> None:
        await asyncio.gather(self._flavors.run(), self._checks.run(), self._queues.run())

    def _queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        self._queues.add(either(old, new).key)
        if old and (new is None or old.policy != new.policy):
            self._flavors.add_all(("", name) for name in old.policy.flavors)
            self._checks.add_all(("", rule.name) for rule in old.policy.checks)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old and old.admission:
            self._queues.add(("", old.admission.cluster_queue))

    async def _guard_flavor(self, key: Key) -> None:
        queues = self._store.cluster_queues.values()
        in_use = any(key[1] in queue.policy.flavors for queue in queues)
        await self._guard(kinds.RESOURCE_FLAVOR, self._store.flavors.find(key), in_use)

    async def _guard_check(self, key: Key) -> None:
        queues = self._store.cluster_queues.values()
        in_use = any(rule.name == key[1] for queue in queues for rule in queue.policy.checks)
        await self._guard(kinds.ADMISSION_CHECK, self._store.admission_checks.find(key), in_use)

    async def _guard_queue(self, key: Key) -> None:
        in_use = key[1] in self._snapshot.reservations.cluster_queues
        await self._guard(kinds.CLUSTER_QUEUE, self._store.cluster_queues.find(key), in_use)

    async def _guard(self, kind: kinds.Kind, record: Record | None, in_use: bool) -> None:
        if record and not (record.deleting and in_use):
            await set_finalizer(self._client, kind, record, not record.deleting)
