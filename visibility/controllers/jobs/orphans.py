"""Finishes or deletes the Workloads of jobs that are deleted, or that we no longer manage."""

import time

from cachetools import TTLCache

from visibility.controllers.context import LeaderContext
from visibility.controllers.jobs.adopter import is_held
from visibility.controllers.jobs.pods import has_pods
from visibility.controllers.workloads.writes import remove_finalizer, store
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.jobframework import scope
from visibility.jobframework.job import Job
from visibility.kube.writes import set_finalizer
from visibility.model import kinds, names
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.workload import transitions

# The garbage collector normally deletes a Job's pods well within this many seconds.
_LINGERING = 3.0


class OrphanController:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._snapshot = leader.snapshot
        self._store = leader.store
        self._queue = WorkQueue("the orphaned Workload", self._reconcile, workers=4)
        self._noticed_at: TTLCache[str, float] = TTLCache(100_000, 600)
        leader.follow(leader.store.workloads, self._workload_changed)
        leader.follow_jobs(self._job_changed)
        leader.follow_scope(self._scope_changed)
        self._queue.add_all(leader.store.workloads)

    async def run(self) -> None:
        await self._queue.run()

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if new and self._is_orphan(new):
            self._queue.add(new.key)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old and old.workload_key in self._store.workloads:
            self._queue.add(old.workload_key)

    def _scope_changed(self, namespace: str) -> None:
        workloads = self._store.workloads
        self._queue.add_all((k for k in workloads if k[0] == namespace) if namespace else workloads)

    def _is_orphan(self, workload: Workload) -> bool:
        if workload.framework == names.POD_FRAMEWORK:
            # Its pods come and go, so the reconciler of pod groups decides when it is over.
            return False
        return bool(workload.job_uid) and not self._keeps(self._store.jobs.of(workload), workload)

    async def _reconcile(self, key: Key) -> None:
        workload, client = self._store.workloads.find(key), self._leader.client
        if workload is None or not self._is_orphan(workload):
            return
        if workload.finished:
            await set_finalizer(client, kinds.WORKLOAD, workload, False)
            return
        adapter = (self._store.jobs.adapters | self._store.registry.adapters).get(
            workload.framework
        )
        if adapter is None and not self._store.settings_known:
            raise NotYetError
        job = await self._live_job(adapter, workload) if adapter else None
        if self._keeps(job, workload):
            # Jobs and Workloads have separate watches, and the one for Jobs is behind.
            raise NotYetError
        lives_on = job is not None and job.uid == workload.job_uid and not job.deleting
        if lives_on and not workload.deleting:
            # It has left our care. Should it return, it will need this name for a new Workload.
            options = {"preconditions": {"uid": workload.uid}}
            await client.delete(kinds.WORKLOAD.path(*key), options)
            return
        # Pods outlive a Job that is deleted with --cascade=orphan or held by a finalizer.
        holds_quota = workload.reservation and not lives_on
        where = (workload.namespace, workload.job_uid, workload.framework)
        if holds_quota and await has_pods(client, *where, terminating=False):
            if self._lingers(workload):
                await store(self._leader, workload, transitions.orphan(workload, time.time()))
            raise NotYetError
        if workload.deleting:
            await remove_finalizer(self._leader, workload)
        else:
            kind = workload.owner.kind if workload.owner else "Job"
            why = f"The {kind} is deleted" if adapter else f"The kind {kind} is no longer declared"
            gone = transitions.finish(workload, "OwnerNotFound", why, time.time())
            await store(self._leader, workload, gone)

    def _lingers(self, workload: Workload) -> bool:
        now = time.monotonic()
        return now - self._noticed_at.setdefault(workload.uid, now) > _LINGERING

    async def _live_job(self, adapter: type[Job], workload: Workload) -> Job | None:
        if workload.owner is None:
            return None
        path = adapter.kind.path(workload.namespace, workload.owner.name)
        document = await self._leader.client.find(path)
        return adapter.parse(document) if document else None

    def _keeps(self, job: Job | None, workload: Workload) -> bool:
        if job is None or job.uid != workload.job_uid or job.deleting:
            return False
        # Letting go of a Job takes its Workload, which has the template to restore.
        return (
            scope.manages(self._snapshot, job)
            or is_held(job, workload)
            or not scope.is_decidable(self._snapshot, job.namespace)
        )
