"""Deletes finished Workloads, and the Jobs of deactivated ones, once their retention has passed."""

import time

from visibility.controllers.context import LeaderContext
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.jobframework.job import Job
from visibility.jobframework.retention import expiry
from visibility.kube.writes import set_finalizer
from visibility.model import kinds
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.names import IN_USE_FINALIZER
from visibility.model.settings import ObjectRetentionPolicies


class RetentionController:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._client = leader.client
        self._cache = leader.cache
        # One worker, so that a large backlog does not crowd out admissions.
        self._queue = WorkQueue("the retention of Workload", self._reconcile, workers=1)
        leader.follow(leader.store.workloads, self._workload_changed)
        leader.follow_jobs(self._job_changed)
        leader.follow_scope(self._scope_changed)
        self._scope_changed("")

    async def run(self) -> None:
        await self._queue.run()

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        # A Workload that is gone is looked at too, which cancels its timer.
        if (workload := new or old) and (workload.finished or not workload.active):
            self._queue.add(workload.key)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new and old is None:
            self._workload_changed(None, self._cache.store.workloads.find(new.workload_key))

    def _scope_changed(self, namespace: str) -> None:
        if self._cache.store.settings.object_retention_policies == ObjectRetentionPolicies():
            return
        if not namespace:
            self._queue.add_all(self._cache.store.workloads)
        for local_queue in self._cache.unfinished:
            if local_queue[0] == namespace:
                self._queue.add_all(self._cache.unfinished[local_queue])

    async def _reconcile(self, key: Key) -> None:
        workload = self._cache.store.workloads.find(key)
        if workload is None or (expires := expiry(self._cache.snapshot, workload)) is None:
            return
        if (remaining := expires.due - time.time()) > 0:
            self._queue.add_after(key, remaining)
        elif isinstance(expires.subject, Job):
            await self._delete_job(expires.subject, workload)
        elif IN_USE_FINALIZER not in workload.finalizers:
            await self._delete_workload(workload)
        elif not workload.job_uid:
            # A Job's Workload loses the finalizer by itself, once its pods are gone.
            await set_finalizer(self._client, kinds.WORKLOAD, workload, False)

    async def _delete_workload(self, workload: Workload) -> None:
        seen = {"uid": workload.uid, "resourceVersion": workload.resource_version}
        await self._client.delete(kinds.WORKLOAD.path(*workload.key), {"preconditions": seen})
        message = "It is finished, and its retention (afterFinished) has passed"
        self._leader.events.record(kinds.WORKLOAD, workload, "Deleted", message, minor=True)

    async def _delete_job(self, job: Job, workload: Workload) -> None:
        # This cannot be undone, so it must not rest on a watch that has missed a reactivation.
        live = await self._client.find(kinds.WORKLOAD.path(*workload.key))
        if live is None or live["metadata"]["resourceVersion"] != workload.resource_version:
            raise NotYetError
        for each in job.objects:
            options = {"preconditions": {"uid": each.uid}, "propagationPolicy": "Background"}
            await self._client.delete(job.kind.path(*each.key), options)
        message = "It is deactivated, and its retention (afterDeactivatedByKueue) has passed"
        self._leader.report(job, "Deleted", message)
