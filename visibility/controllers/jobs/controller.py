"""Keeps each managed Job and its Workload in step, one conditional write at a time.

Every step follows from stored state alone, so a new leader carries on wherever the last one died.
"""

import asyncio
import time

from msgspec.structs import replace

from visibility.admission import limited, scope, transitions
from visibility.admission.job_workload import (
    WORKLOAD_PRIORITY_CLASS,
    MissingPriorityClassError,
    copied_labels,
    job_priority,
    stands_for,
    with_progress,
)
from visibility.cluster import kinds
from visibility.cluster.errors import ApiError
from visibility.cluster.writes import difference, update
from visibility.controllers.arrivals import Arrivals
from visibility.controllers.jobs import documents
from visibility.controllers.jobs.border import Border, is_held
from visibility.controllers.jobs.shrinking import ShrinkController
from visibility.controllers.jobs.starting_line import PATIENCE, StartingLine
from visibility.controllers.jobs.switch import Switch
from visibility.controllers.term import Term
from visibility.controllers.workload_store import let_end, store
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.model import names, vocabulary
from visibility.model.catalog import PriorityClass
from visibility.model.document import Document
from visibility.model.job import Job
from visibility.model.meta import Key
from visibility.model.vocabulary import Eviction
from visibility.model.workload import Workload
from visibility.snapshot.table import either


class JobController:
    def __init__(self, term: Term, arrivals: Arrivals) -> None:
        self._term = term
        self._client = term.client
        self._snapshot = snapshot = term.snapshot
        self._arrivals = arrivals
        self._switch = Switch(term)
        self._border = Border(term, self._switch)
        self._shrinking = ShrinkController(term)
        self._queue = WorkQueue("Job", self._reconcile, workers=8)
        self._line = StartingLine(self._queue.add)
        self._complaints: dict[Key, str] = {}

        term.follow(snapshot.jobs, self._job_changed)
        term.follow(snapshot.workloads, self._workload_changed)
        term.follow(snapshot.workload_priority_classes, self._priority_class_changed)
        term.follow(snapshot.priority_classes, self._priority_class_changed)
        term.follow_decisions(self._workload_decided)
        term.follow_scope(self._scope_changed)
        jobs = sorted(snapshot.jobs.values(), key=lambda job: job.submitted_at or 0)
        for job in jobs:
            self._expect(job)
            if workload := snapshot.workloads.find(job.workload_key):
                self._workload_decided(None, workload)
        self._queue.add_all(job.key for job in jobs)

    async def run(self) -> None:
        await asyncio.gather(self._queue.run(), self._shrinking.run())

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        key = either(old, new).key
        if new is None:
            self._complaints.pop(key, None)
            self._line.leave(key)
            self._arrivals.settle(key)
        elif old is None:
            self._expect(new)
        self._queue.add(key)

    def _scope_changed(self, namespace: str) -> None:
        jobs = [job for job in self._snapshot.jobs.values() if namespace in ("", job.namespace)]
        for job in jobs:
            if not job.stamped:
                self._expect(job)
        self._queue.add_all(job.key for job in jobs)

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
            self._queue.add(key)

    def _workload_decided(self, old: Workload | None, new: Workload | None) -> None:
        workload = either(old, new)
        job = workload.owner and self._snapshot.jobs.find((workload.namespace, workload.owner.name))
        if not job or job.uid != workload.job_uid:
            return
        if not (new and new.admitted and not new.evicted):
            self._line.leave(job.key)
        elif job.suspended and not (old and old.admitted):
            self._line.join(job.key, new)

    def _priority_class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if old is None:
            self._queue.add_all(self._complaints)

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
            return job.outcome is None and await self._enqueue(job)
        elif workload.job_uid != job.uid:
            self._complain(job, f"its Workload's name, {workload.name}, is taken")
            await self._switch.stop(job, None, "It has no Workload")
            raise NotYetError
        elif (
            _runs_unheld(job)
            and not (workload.reservation or workload.deleting)
            and workload.active
        ):
            await store(self._term, workload, limited.seat(snapshot, workload, time.time()))
            return True
        else:
            await self._tend(job, workload)
        return False

    async def _enqueue(self, job: Job) -> bool:
        """Returns whether a Workload is on its way."""
        if not _runs_unheld(job):
            # A leader that has just taken over may not have seen the Workload yet.
            if not job.suspended and await self._client.find(
                kinds.WORKLOAD.path(*job.workload_key)
            ):
                raise NotYetError
            if not await self._switch.stop(job, None, "It has no Workload") or job.live_pods:
                return False
        namespace = self._snapshot.namespaces.named(job.namespace)
        if job.problem or (namespace and namespace.deleting):
            return False
        # The Job changes as soon as its controller sees it, so its record may be behind already.
        job, document = await self._switch.read(job)
        at_rest = _runs_unheld(job) or (job.suspended and not job.started)
        if job.problem or not (at_rest and scope.manages(self._snapshot, job)):
            return False
        if (priority := self._priority(job)) is None:
            return False
        try:
            body = documents.new_workload(job, document, priority)
            body["metadata"]["annotations"] |= await self._shrinking.first_mark(job)
            await self._client.create(kinds.WORKLOAD.path(job.namespace), body)
        except ApiError as error:
            if error.code == 409:
                return True
            if not error.outdated:
                self._complain(job, str(error))
            raise
        self._term.events.record(
            kinds.JOB, job, "CreatedWorkload", f"Queued as {job.workload_key[1]}"
        )
        return True

    async def _tend(self, job: Job, workload: Workload) -> None:
        if job.outcome and not workload.finished:
            reason = "Succeeded" if job.outcome.succeeded else "Failed"
            finished = transitions.finish(workload, reason, job.outcome.message, time.time())
            await store(self._term, workload, finished)
            self._term.events.record(
                kinds.JOB, job, "FinishedWorkload", f"Finished {workload.name}"
            )
        elif job.outcome or (_runs_unheld(job) and workload.deleting):
            await let_end(self._term, workload)
        elif objection := _objection(job, workload):
            if await self._switch.stop(job, workload, objection):
                await self._tend_stopped(job, workload)
        elif job.suspended and job.live_pods:
            # It was suspended by hand. Its new pods must not run beside the old ones.
            self._line.leave(job.key)
        elif job.suspended and not self._line.may_start(job.key):
            self._queue.add_after(job.key, PATIENCE)
        elif job.suspended:
            if await self._switch.start(job, workload):
                self._line.leave(job.key)
        else:
            self._line.leave(job.key)
            await self._carry_over(job, workload)

    async def _tend_stopped(self, job: Job, workload: Workload) -> None:
        now = time.time()
        if workload.reservation and (workload.deleting or workload.evicted):
            await self._switch.confirm_stopped(job, workload)
        if workload.finished or workload.deleting:
            await let_end(self._term, workload)
        elif workload.reservation and workload.evicted:
            await store(self._term, workload, transitions.release(workload, now))
        elif stands_for(workload, job):
            await self._carry_over(job, workload)
        elif workload.reservation:
            message = "The Job has changed since its quota was reserved"
            await store(
                self._term,
                workload,
                transitions.evict(workload, Eviction.JOB_CHANGED, message, now),
            )
        elif workload.reclaimable:
            # They count pods of the old size.
            await store(self._term, workload, replace(workload, reclaimable=()))
        elif not job.problem:
            job, document = await self._switch.read(job)
            if job.suspended and not job.started:
                fields = documents.requested_fields(job, document)
                await update(self._client, kinds.WORKLOAD, workload, fields)

    async def _carry_over(self, job: Job, workload: Workload) -> None:
        """Copies what may change at any time, without costing the Workload its quota or place."""
        merge: Document = {}
        copied = copied_labels(workload.labels)
        if labels := difference(copied, copied_labels(job.labels)):
            merge["metadata"] = {"labels": labels}
        if job.gates != workload.gates:
            annotations = {names.GATES_ANNOTATION: job.gates or None}
            merge["metadata"] = merge.get("metadata", {}) | {"annotations": annotations}
        labelled = (WORKLOAD_PRIORITY_CLASS, job.priority_class)
        relabelled = job.priority_class and workload.priority_class != labelled
        if relabelled and (priority := self._priority(job)):
            merge["spec"] = priority
        if merge:
            await update(self._client, kinds.WORKLOAD, workload, merge)
        else:
            await store(self._term, workload, with_progress(workload, job, time.time()))

    def _priority(self, job: Job) -> Document | None:
        try:
            priority = job_priority(self._snapshot, job)
        except MissingPriorityClassError as error:
            self._complain(job, str(error))
            return None
        self._complaints.pop(job.key, None)
        return documents.priority_fields(*priority)

    def _complain(self, job: Job, complaint: str) -> None:
        if self._complaints.get(job.key) != complaint:
            self._complaints[job.key] = complaint
            self._term.events.record(kinds.JOB, job, "CannotQueue", complaint, warning=True)


def _runs_unheld(job: Job) -> bool:
    """It was running before a limit covered it: it counts, but is not stopped."""
    return not (job.labelled or job.stamped or job.suspended or job.outcome)


def _objection(job: Job, workload: Workload) -> str:
    """Why the Job may not run; empty if it may."""
    if workload.deleting or workload.finished:
        return "Its Workload is deleted or finished"
    if evicted := workload.when(vocabulary.EVICTED):
        return evicted.message or "Its Workload is evicted"
    if not workload.admitted:
        return "Its Workload is not admitted"
    return "" if stands_for(workload, job) else "It has changed since it was admitted"
