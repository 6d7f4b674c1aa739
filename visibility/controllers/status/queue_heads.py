"""Copies the first Workloads of each ClusterQueue into its status, if the settings ask for it."""

import asyncio
import contextlib
import itertools
import logging
import time

from visibility.controllers.context import LeaderContext
from visibility.controllers.workqueue import WorkQueue
from visibility.kube.informers.informers import Informers
from visibility.kube.schemas import Schemas
from visibility.kube.writes import update
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.meta import Key
from visibility.model.times import format_time

log = logging.getLogger(__name__)

_FIELD, _LIST = "pendingWorkloadsStatus", "clusterQueuePendingWorkload"
_NO_FIELD = (
    f"queueVisibility has no effect: the installed ClusterQueue CRD lacks status.{_FIELD}; "
    "run `visibility install` to update it"
)
# While it is off: a queue may still arrive with the field, as from a backup.
_IDLE_INTERVAL = 60


class QueueHeadController:
    """Looks at every queue once an interval, so its cost does not grow with the rate of change."""

    def __init__(self, leader: LeaderContext, informers: Informers) -> None:
        self._leader = leader
        self._cache = leader.cache
        self._informers = informers
        self._schemas = Schemas(leader.client)
        self._queue = WorkQueue("the head of ClusterQueue", self._write, workers=1)
        self._reconfigured = asyncio.Event()
        self._complained = False
        leader.follow_settings(self._reconfigured.set)

    async def run(self) -> None:
        await asyncio.gather(self._queue.run(), self._tick())

    async def _tick(self) -> None:
        while True:
            self._reconfigured.clear()
            self._queue.add_all(self._cache.store.cluster_queues)
            wanted = self._cache.store.settings.queue_visibility
            interval = wanted.update_interval_seconds if wanted else _IDLE_INTERVAL
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    await self._reconfigured.wait()
                self._schemas.forget()

    async def _write(self, key: Key) -> None:
        queue = self._cache.store.cluster_queues.find(key)
        if queue is None or not self._informers.fresh:
            return
        head, stored = self._head(queue), queue.status.get(_FIELD)
        if head == (None if stored is None else stored.get(_LIST, [])):
            return
        if head is None:
            value = None
        elif await self._has_field():
            value = {_LIST: head, "lastChangeTime": format_time(time.time())}
        else:
            return
        merge = {"status": {_FIELD: value}}
        await update(self._leader.client, kinds.CLUSTER_QUEUE, queue, merge, "status")

    def _head(self, queue: ClusterQueue) -> list[Document] | None:
        """The first pending Workloads of a queue; None where the field should be absent."""
        wanted = self._cache.store.settings.queue_visibility
        if wanted is None or not (most := wanted.cluster_queues.max_count):
            return None
        first = itertools.islice(self._cache.order.queues[queue.name].walk(0), most)
        return [{"name": workload.name, "namespace": workload.namespace} for workload, *_ in first]

    async def _has_field(self) -> bool:
        present = await self._schemas.has_field(kinds.CLUSTER_QUEUE, f"status.{_FIELD}")
        if not (present or self._complained):
            log.warning("%s", _NO_FIELD)
            key = (names.NAMESPACE, names.SETTINGS_CONFIG_MAP)
            if source := self._informers.settings.find(key):
                record = self._leader.events.record
                record(kinds.CONFIG_MAP, source, "Unsupported", _NO_FIELD, warning=True)
        self._complained = not present
        return present
