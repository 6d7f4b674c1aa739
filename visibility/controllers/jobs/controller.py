"""Decides when a Job needs looking at, and whether to take it in, tend it or let it go."""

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
from visibility.controllers.scheduling.expectations import Expectations
from visibility.controllers.workloads.writes import store
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.jobframework import scope
from visibility.jobframework.job_workload import stands_for
from visibility.model.job import Job
from visibility.model.kueue.catalog import PriorityClass
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.pacing import Pacer
from visibility.scheduler import concurrency_limits


class JobController:
    def __init__(self, term: LeaderContext, arrivals: Expectations) -> None:
        self._term = term
        self._snapshot = snapshot = term.snapshot
        self._arrivals = arrivals
        self._switch = JobControl(term)
        self._border = Adopter(term, self._switch)
        self._shrinking = ShrinkController(term)
        self._queue = WorkQueue("Job", self._reconcile, workers=8)
        self._line = StartOrder(self._queue.add)
        self._pairing = JobReconciler(
            term, self._switch, self._shrinking, self._line, self._queue.add_after
        )

        term.follow(snapshot.jobs, self._job_changed)
        term.follow(snapshot.workloads, self._workload_changed)
        term.follow(snapshot.workload_priority_classes, self._priority_class_changed)
        term.follow(snapshot.priority_classes, self._priority_class_changed)
        term.follow_decisions(self._workload_decided)
        term.follow_scope(self._scope_changed)
        self._rescoped: set[str] = set()
        self._scope_has_changed = asyncio.Event()
        arrivals.doubt()

    async def run(self) -> None:
        await self._take_stock()
        await asyncio.gather(self._queue.run(), self._shrinking.run(), self._follow_scope())

    async def _take_stock(self) -> None:
        """Jobs that others wait for come first, in the order of their submission."""
        snapshot, pacer = self._snapshot, Pacer()
        keys, first = list(snapshot.jobs), SortedList[tuple[int, Key]]()
        for key in keys:
            if (job := snapshot.jobs.find(key)) and not job.outcome:
                workload = snapshot.workloads.find(job.workload_key)
                if workload is None or workload.reservation:
                    first.add((job.submitted_at or 0, key))
            await pacer.breathe()
        for _, key in first:
            if job := snapshot.jobs.find(key):
                self._expect(job)
                if workload := snapshot.workloads.find(job.workload_key):
                    self._workload_decided(None, workload)
                self._queue.add(key)
            await pacer.breathe()
        self._queue.add_all(keys)

    async def _follow_scope(self) -> None:
        jobs = self._snapshot.jobs
        while True:
            while self._rescoped:
                namespaces, self._rescoped, pacer = self._rescoped, set(), Pacer()
                for key in list(jobs):
                    if ("" in namespaces or key[0] in namespaces) and (job := jobs.find(key)):
                        if not job.stamped:
                            self._expect(job)
                        self._queue.add(key)
                    await pacer.breathe()
            self._arrivals.complete()
            self._scope_has_changed.clear()
            await self._scope_has_changed.wait()

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        key = either(old, new).key
        if new is None:
            self._pairing.complaints.pop(key, None)
            self._line.leave(key)
            self._arrivals.settle(key)
        elif old is None:
            self._expect(new)
        self._queue.add(key)

    def _scope_changed(self, namespace: str) -> None:
        self._rescoped.add(namespace)
        self._arrivals.doubt()
        self._scope_has_changed.set()

    def _expect(self, job: Job) -> None:
        if not job.outcome and job.workload_key not in self._snapshot.workloads:
            self._arrivals.expect(job)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        workload = either(old, new)
        if workload.job_uid and workload.owner:
            key = (workload.namespace, workload.owner.name)
            job = self._snapshot.jobs.find(key)
            # One that runs already has arrived only once it is counted.
            if new and job and job.uid == new.job_uid and (job.stamped or new.reservation):
                self._arrivals.settle(key)
            if new and job and new.evicted and not new.reservation:
                if stands_for(new, job):
                    self._arrivals.settle_update(new)
                elif old and old.reservation:
                    self._arrivals.expect_update(new)
            self._queue.add(key)

    def _workload_decided(self, old: Workload | None, new: Workload | None) -> None:
        workload = either(old, new)
        job = workload.owner and self._snapshot.jobs.find((workload.namespace, workload.owner.name))
        if not job or job.uid != workload.job_uid:
            return
        # One whose reservation met another write is admissible again, and keeps its turn.
        if new is None or new.evicted or not (new.admitted or new.admissible):
            self._line.leave(job.key)
        elif new.admitted and job.suspended and not (old and old.admitted):
            self._line.join(job.key, new)

    def _priority_class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if old is None:
            self._queue.add_all(self._pairing.complaints)

    async def _reconcile(self, key: Key) -> None:
        job, on_its_way = self._snapshot.jobs.find(key), False
        try:
            if job is not None and not job.deleting:
                on_its_way = await self._step(job)
        finally:
            if on_its_way:
                # Normally its event comes first. If it never does, the queue must not wait for it.
                self._queue.add_after(key, 5)
            else:
                self._arrivals.settle(key)

    async def _step(self, job: Job) -> bool:
        """Returns whether the Job is about to arrive in its queue or under its limits."""
        snapshot = self._snapshot
        workload = snapshot.workloads.find(job.workload_key)
        decidable = scope.is_decidable(snapshot, job.namespace)
        if not (decidable or workload or job.stamped):
            return False
        if workload is None and self._border.slipped(job):
            await self._border.take_in(job)
            return True
        if not scope.manages(snapshot, job):
            if decidable and is_held(job, workload):
                await self._border.let_go(job, workload)
            return False
        waits = job.suspended and not (workload and workload.reservation)
        labels = scope.namespace_labels(snapshot, job.namespace)
        if decidable and waits and scope.lost_its_default(snapshot, job, labels):
            await self._border.drop_default_queue(job)
        elif workload is None:
            return job.outcome is None and await self._pairing.enqueue(job)
        elif workload.job_uid != job.uid:
            self._pairing.complain(job, f"its Workload's name, {workload.name}, is taken")
            await self._switch.stop(job, None, "It has no Workload")
            raise NotYetError
        elif (
            runs_unheld(job) and not (workload.reservation or workload.deleting) and workload.active
        ):
            await store(
                self._term, workload, concurrency_limits.seat(snapshot, workload, time.time())
            )
            return True
        else:
            await self._pairing.tend(job, workload)
        return False
