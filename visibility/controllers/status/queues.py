"""Writes the statuses of both queue kinds, each at most once a second, and fair-sharing usage."""

import asyncio
import time

from cachetools import TTLCache

from visibility.cache.queues.admission_fair_sharing import Consumption, decayed
from visibility.cache.table import either
from visibility.controllers.context import LeaderContext
from visibility.controllers.status.queue_status import cluster_queue_status, local_queue_status
from visibility.controllers.workqueue import WorkQueue
from visibility.kube.errors import ApiError
from visibility.kube.writes import update
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.quantity import Quantities, format_nanos
from visibility.model.times import format_time

_INTERVAL = 1.0
# A status costs kube-apiserver as much as an admission, so it gives way to a burst of those.
_PAUSE_WHILE_ADMITTING = 0.5


class QueueController:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._snapshot = leader.snapshot
        self._store = store = leader.store
        self._cluster = WorkQueue("ClusterQueue", self._write_cluster_queue, workers=2)
        self._local = WorkQueue("LocalQueue", self._write_local_queue, workers=2)
        self._written_at: TTLCache[Key, float] = TTLCache(1_000_000, _INTERVAL)
        self._saving: dict[Key, tuple[Quantities, Consumption]] = {}

        leader.follow_decisions(self._workload_changed)
        leader.follow(store.cluster_queues, self._cluster_queue_changed)
        leader.follow(store.local_queues, self._local_queue_changed)
        leader.follow_catalog(self._revisit_all)
        leader.follow_quota(lambda: self._cluster.add_all(store.cluster_queues))
        leader.follow_settings(self._revisit_all)

    async def run(self) -> None:
        self._revisit_all()
        await asyncio.gather(self._cluster.run(), self._local.run())

    def _revisit_all(self) -> None:
        self._cluster.add_all(self._store.cluster_queues)
        self._local.add_all(self._store.local_queues)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        # What is only assumed will be told again, once it is stored or retracted.
        if new and new.key in self._snapshot.assumed:
            return
        for workload in filter(None, (old, new)):
            self._local.add(workload.local_queue)
            if workload.admission:
                self._cluster.add(("", workload.admission.cluster_queue))
            elif queue := self._store.cluster_queue_of(workload.local_queue):
                self._cluster.add(queue.key)

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        queue = either(old, new)
        self._cluster.add(queue.key)
        if not (old and new and old.generation == new.generation):
            self._local.add_all(self._store.local_queues_of[queue.name])

    def _local_queue_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        queue = either(old, new)
        written, penalties = self._saving.pop(queue.key, (None, Consumption()))
        if written == queue.consumed and queue.key in self._snapshot.unsaved_penalties:
            self._snapshot.unsaved_penalties[queue.key].subtract(penalties)
        self._local.add(queue.key)
        self._cluster.add(("", queue.cluster_queue))

    async def _write_cluster_queue(self, key: Key) -> None:
        queue = self._store.cluster_queues.find(key)
        if queue and not self._postponed(self._cluster, key):
            status = cluster_queue_status(self._leader.cache, queue, time.time())
            await self._write(kinds.CLUSTER_QUEUE, queue, status)

    async def _write_local_queue(self, key: Key) -> None:
        queue = self._store.local_queues.find(key)
        if queue and not self._postponed(self._local, key):
            now = time.time()
            status = local_queue_status(self._leader.cache, queue, now)
            await self._write(kinds.LOCAL_QUEUE, queue, status | self._fair_share(queue, now))

    def _postponed(self, work: WorkQueue[Key], key: Key) -> bool:
        if (written_at := self._written_at.get(key)) is not None:
            work.add_after(key, written_at + _INTERVAL - time.monotonic())
        return written_at is not None

    async def _write(
        self, kind: kinds.Kind, queue: ClusterQueue | LocalQueue, status: Document
    ) -> None:
        if any(queue.status.get(field) != value for field, value in status.items()):
            self._written_at[queue.key] = time.monotonic()
            try:
                await update(self._leader.client, kind, queue, {"status": status}, "status")
            except ApiError as error:
                if error.outdated:
                    # A full interval later, a writer with the same period would be first again.
                    self._written_at.pop(queue.key, None)
                raise
            if self._leader.is_admitting:
                await asyncio.sleep(_PAUSE_WHILE_ADMITTING)

    def _fair_share(self, queue: LocalQueue, now: float) -> Document:
        """The status field that holds a new sample or new penalties, if there is either."""
        sharing = self._store.admission_fair_sharing(self._store.cluster_queue_of(queue.key))
        if sharing is None:
            return {}
        consumed, sampled_at = Consumption(dict(queue.consumed)), queue.sampled_at or int(now)
        if now >= sampled_at + sharing.usage_sampling_interval:
            admitted = self._snapshot.reservations.of_local_queue(queue.key).admitted
            consumed = decayed(queue, admitted, int(now) - sampled_at, sharing)
            sampled_at = int(now)
        self._local.add_after(queue.key, sampled_at + sharing.usage_sampling_interval - now)
        penalties = Consumption(self._snapshot.unsaved_penalties.get(queue.key, {}))
        consumed.update(penalties)
        # A merge patch removes no key, so a resource that has decayed away is written as 0.
        resources = sorted(consumed.keys() | dict(queue.consumed).keys())
        total = tuple((resource, max(0, consumed[resource])) for resource in resources)
        if (total, sampled_at) == (queue.consumed, queue.sampled_at):
            return {}
        self._saving[queue.key] = (total, penalties)
        status = {
            "consumedResources": {resource: format_nanos(nanos) for resource, nanos in total},
            "lastUpdate": format_time(sampled_at),
        }
        return {"fairSharing": {"weightedShare": 0, "admissionFairSharingStatus": status}}
