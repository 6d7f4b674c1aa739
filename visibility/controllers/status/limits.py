"""Writes the status of each concurrency limit."""

import asyncio
import time
from collections.abc import Hashable

from visibility.cache.limits import MOST_PER_NAMESPACE
from visibility.cache.table import either
from visibility.controllers.context import LeaderContext
from visibility.controllers.workqueue import WorkQueue
from visibility.jobframework import scope
from visibility.kube.writes import update
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.kueue.limits import ENFORCED, Limit
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Condition, Key, render_conditions, set_condition
from visibility.model.selectors import matches
from visibility.model.times import format_time

_PAUSE = 0.5
# A reservation that was assumed and then retracted changes totals without any watch event.
_RESYNC = 30.0


class LimitController:
    def __init__(self, leader: LeaderContext) -> None:
        self._client = leader.client
        self._snapshot = leader.snapshot
        self._limits = leader.snapshot.limits
        self._covered: set[Hashable] | None = None
        self._queue = WorkQueue("the limit", self._write, workers=8)
        leader.follow_limits(lambda old, new: self._queue.add(either(old, new).key))
        leader.follow(leader.store.workloads, self._workload_changed)

    async def run(self) -> None:
        await self._queue.run()

    def cover(self, limits: set[Hashable]) -> None:
        """Takes the coverage of each limit that the webhook now covers."""
        if limits != self._covered:
            self._covered, store = limits, self._snapshot.store
            self._queue.add_all((*store.namespaced_limits, *store.cluster_limits))

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload in filter(None, (old, new)):
            for slot in self._limits.slots(workload):
                self._queue.add(slot.limit)

    async def _write(self, key: Key) -> None:
        if (limit := self._limits.find(key)) is None or self._covered is None:
            return
        self._queue.add_after(key, _RESYNC)
        reason, message = self._enforcement(limit, self._covered)
        status = str(reason == "WebhookActive")
        enforced = Condition(ENFORCED, status, reason, message, int(time.time()), limit.generation)
        wanted: Document = {
            "running": len(self._limits.holders[key]),
            "waiting": len(self._limits.waiting.get(key, ())),
            "conditions": render_conditions(set_condition(limit.conditions, enforced)),
        }
        if limit.first_enforced or enforced.true:
            wanted["firstEnforcedTime"] = format_time(limit.first_enforced or enforced.since)
        if wanted != limit.status:
            kind = kinds.CONCURRENCY_LIMIT if limit.namespace else kinds.CLUSTER_CONCURRENCY_LIMIT
            await update(self._client, kind, limit, {"status": wanted}, "status")
            await asyncio.sleep(_PAUSE)

    def _enforcement(self, limit: Limit, covered: set[Hashable]) -> tuple[str, str]:
        if limit.problem:
            return "Invalid", limit.problem
        if limit not in self._limits.in_force(limit.namespace):
            return "TooManyLimits", f"Only a namespace's oldest {MOST_PER_NAMESPACE} limits count"
        labels = scope.namespace_labels(self._snapshot, limit.namespace)
        managed = scope.managed_namespaces(self._snapshot.store.settings)
        if limit.namespace and not matches(managed, labels):
            return "NamespaceNotManaged", "managedJobsNamespaceSelector leaves this namespace out"
        if limit.coverage not in covered:
            return "WebhookPending", "A new Job may start, and be suspended again a moment later"
        return "WebhookActive", "New Jobs are held as they are created"
