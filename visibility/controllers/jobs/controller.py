"""Decides when a job needs looking at, and whether to adopt, reconcile or release it."""

import asyncio
import time

from sortedcontainers import SortedList

from visibility.cache.table import either
from visibility.controllers.context import LeaderContext
from visibility.controllers.jobs.adopter import Adopter, is_held
from visibility.controllers.jobs.control import JobControl
from visibility.controllers.jobs.reconciler import JobReconciler, runs_unheld
from visibility.controllers.jobs.shrinking import ShrinkController
from visibility.controllers.jobs.start_order import StartOrder
from visibility.controllers.pods.reconciler import PodGroupReconciler
from visibility.controllers.scheduling.expectations import Expectations
from visibility.controllers.workloads.writes import store
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.jobframework import scope
from visibility.jobframework.job import Job
from visibility.jobframework.job_workload import stands_for
from visibility.model.kueue.catalog import PriorityClass
from visibility.model.kueue.workload import JobRef, Workload
from visibility.model.names import POD_FRAMEWORK
from visibility.pacing import Pacer
from visibility.scheduler import concurrency_limits


class JobController:
    def __init__(self, leader: LeaderContext, expectations: Expectations) -> None:
        self._leader = leader
        self._snapshot = leader.snapshot
        self._store = leader.store
        self._expectations = expectations
        self._control = JobControl(leader)
        self._adopter = Adopter(leader, self._control)
        self._shrinking = ShrinkController(leader)
        self._queue = WorkQueue("job", self._reconcile, workers=8)
        self._start_order = StartOrder(self._queue.add)
        self._reconciler = JobReconciler(
            leader, self._control, self._shrinking, self._start_order, self._queue.add_after
        )
        self._pod_groups = PodGroupReconciler(
            leader, self._control, self._reconciler, self._queue.add_after
        )

        leader.follow_jobs(self._job_changed)
        leader.follow(self._store.workloads, self._workload_changed)
        leader.follow(self._store.workload_priority_classes, self._priority_class_changed)
        leader.follow(self._store.priority_classes, self._priority_class_changed)
        leader.follow_decisions(self._workload_decided)
        leader.follow_scope(self._scope_changed)
        self._rescoped: set[str] = set()
        self._scope_has_changed = asyncio.Event()
        expectations.mark_incomplete()

    async def run(self) -> None:
        await self._initial_sync()
        await asyncio.gather(self._queue.run(), self._shrinking.run(), self._follow_scope())

    async def _initial_sync(self) -> None:
        """Queues every job. Those that others wait for come first, in order of submission."""
        jobs, workloads, pacer = self._store.jobs, self._store.workloads, Pacer()
        refs, first = [], SortedList[tuple[int, JobRef]]()
        for job in jobs.each():
            refs.append(job.ref)
            if not job.outcome:
                workload = workloads.find(job.workload_key)
                if workload is None or workload.reservation:
                    first.add((job.submitted_at or 0, job.ref))
            await pacer.yield_if_due()
        for _, ref in first:
            if current := jobs.get(ref):
                self._expect(current)
                if workload := workloads.find(current.workload_key):
                    self._workload_decided(None, workload)
                self._queue.add(ref)
            await pacer.yield_if_due()
        for workload in list(workloads.values()):
            # A group may have no pod just now.
            if workload.framework == POD_FRAMEWORK:
                refs.append((POD_FRAMEWORK, *workload.key))
            await pacer.yield_if_due()
        self._queue.add_all(refs)

    async def _follow_scope(self) -> None:
        jobs = self._store.jobs
        while True:
            while self._rescoped:
                namespaces, self._rescoped, pacer = self._rescoped, set(), Pacer()
                for seen in jobs.each():
                    if ("" in namespaces or seen.namespace in namespaces) and (
                        job := jobs.get(seen.ref)
                    ):
                        if not job.stamped:
                            self._expect(job)
                        self._queue.add(job.ref)
                    await pacer.yield_if_due()
            self._expectations.complete()
            self._scope_has_changed.clear()
            await self._scope_has_changed.wait()

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        ref = either(old, new).ref
        if new is None:
            self._reconciler.complaints.pop(ref, None)
            self._start_order.leave(ref)
            self._expectations.settle(ref)
        elif old is None or old.awaits:
            self._expect(new)
        self._queue.add(ref)

    def _scope_changed(self, namespace: str) -> None:
        self._rescoped.add(namespace)
        self._expectations.mark_incomplete()
        self._scope_has_changed.set()

    def _expect(self, job: Job) -> None:
        if not (job.outcome or job.awaits) and job.workload_key not in self._store.workloads:
            self._expectations.expect(job)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        workload = either(old, new)
        if workload.job_uid and (ref := workload.job_ref):
            job = self._store.jobs.get(ref)
            # One that runs already has arrived only once it is counted.
            if new and job and job.uid == new.job_uid and (job.stamped or new.reservation):
                self._expectations.settle(ref)
            if new and job and job.suspend_path and new.evicted and not new.reservation:
                if stands_for(new, job):
                    self._expectations.settle_update(new)
                elif old and old.reservation:
                    self._expectations.expect_update(new)
            self._queue.add(ref)

    def _workload_decided(self, old: Workload | None, new: Workload | None) -> None:
        if (job := self._store.jobs.of(either(old, new))) is None or not job.suspend_path:
            return
        # One whose reservation met another write is admissible again, and keeps its turn.
        if new is None or new.evicted or not (new.admitted or new.admissible):
            self._start_order.leave(job.ref)
        elif new.admitted and job.suspended and not (old and old.admitted):
            self._start_order.join(job.ref, new)

    def _priority_class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if old is None:
            self._queue.add_all(self._reconciler.complaints)

    async def _reconcile(self, ref: JobRef) -> None:
        job, on_its_way = self._store.jobs.get(ref), False
        try:
            if ref[0] == POD_FRAMEWORK:
                on_its_way = await self._pod_groups.reconcile(ref)
            elif job is not None and not job.deleting:
                on_its_way = await self._step(job)
        finally:
            if on_its_way:
                # Normally its event comes first. If it never does, the queue must not wait for it.
                self._queue.add_after(ref, 5)
            else:
                self._expectations.settle(ref)

    async def _step(self, job: Job) -> bool:
        """Takes one step. True if the job is about to arrive in its queue or under its limits."""
        snapshot = self._snapshot
        workload = self._store.workloads.find(job.workload_key)
        decidable = scope.is_decidable(snapshot, job.namespace)
        if not (decidable or workload or job.stamped):
            return False
        if workload is None and self._adopter.slipped(job):
            await self._adopter.adopt(job)
            return True
        if not scope.manages(snapshot, job):
            if decidable and is_held(job, workload):
                await self._adopter.release_job(job, workload)
            return False
        waits = job.suspended and not (workload and workload.reservation)
        labels = scope.namespace_labels(snapshot, job.namespace)
        if decidable and waits and scope.lost_its_default(snapshot, job, labels):
            await self._adopter.drop_default_queue(job)
        elif workload is None:
            return job.outcome is None and await self._reconciler.enqueue(job)
        elif workload.job_uid != job.uid:
            if not await self._reconciler.claim(job, workload):
                await self._control.stop(job, None, "It has no Workload")
                raise NotYetError
        elif (
            runs_unheld(job) and workload.active and not (workload.reservation or workload.deleting)
        ):
            counted = concurrency_limits.admit_without_quota(snapshot, workload, time.time())
            await store(self._leader, workload, counted)
            return True
        else:
            await self._reconciler.reconcile(job, workload)
        return False
