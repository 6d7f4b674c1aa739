"""Keeps one managed Job and its Workload in step, one conditional write at a time.

Every step follows from stored state alone, so a new leader carries on wherever the last one died.
"""

import time
from collections.abc import Callable

from msgspec.structs import replace

from visibility.controllers.context import LeaderContext
from visibility.controllers.jobs.control import JobControl
from visibility.controllers.jobs.shrinking import ShrinkController
from visibility.controllers.jobs.start_order import PATIENCE, StartOrder
from visibility.controllers.workloads.writes import remove_finalizer, store
from visibility.controllers.workqueue import NotYetError
from visibility.jobframework import documents, scope
from visibility.jobframework.job import Job
from visibility.jobframework.job_workload import (
    WORKLOAD_PRIORITY_CLASS,
    MissingPriorityClassError,
    copied_annotations,
    copied_labels,
    job_priority,
    may_claim,
    outlasts_reservation,
    stands_for,
    takes_priority_label,
    with_progress,
)
from visibility.kube.errors import ApiError
from visibility.kube.writes import difference, update
from visibility.model import kinds, names, vocabulary
from visibility.model.document import Document
from visibility.model.kueue.workload import JobRef, Workload
from visibility.model.vocabulary import Eviction
from visibility.workload import transitions


class JobReconciler:
    def __init__(
        self,
        leader: LeaderContext,
        control: JobControl,
        shrinking: ShrinkController,
        start_order: StartOrder,
        look_again: Callable[[JobRef, float], None],
    ) -> None:
        self._leader = leader
        self._client = leader.client
        self._snapshot = leader.snapshot
        self._control = control
        self._shrinking = shrinking
        self._start_order = start_order
        self._look_again = look_again
        self.complaints: dict[JobRef, str] = {}
        """What each Job that cannot get a Workload was last told."""

    async def enqueue(self, job: Job) -> bool:
        """Takes a step towards creating a job's Workload. True if it is on its way."""
        if not runs_unheld(job):
            # A leader that has just taken over may not have seen the Workload yet.
            path = kinds.WORKLOAD.path(*job.workload_key)
            if not job.suspended and await self._client.find(path):
                raise NotYetError
            if not await self._control.stop(job, None, "It has no Workload") or job.has_live_pods:
                return False
        namespace = self._snapshot.store.namespaces.named(job.namespace)
        if job.problem or (namespace and namespace.deleting):
            return False
        if job.prebuilt:
            raise NotYetError
        # The Job changes as soon as its controller sees it, so its record may be behind already.
        job, document = await self._control.read(job)
        at_rest = runs_unheld(job) or (job.suspended and not job.started)
        if job.problem or not (at_rest and scope.manages(self._snapshot, job)):
            return False
        annotations = copied_annotations(document["metadata"].get("annotations") or {})
        return await self.create_workload(job, job.charged_templates(document), annotations)

    async def create_workload(
        self, job: Job, templates: list[Document], annotations: dict[str, str]
    ) -> bool:
        """True if it is on its way."""
        if (priority := self._priority(job)) is None:
            return False
        try:
            body = documents.new_workload(job, templates, priority)
            body["metadata"]["annotations"] |= annotations | await self._shrinking.first_mark(job)
            await self._client.create(kinds.WORKLOAD.path(job.namespace), body)
        except ApiError as error:
            if error.code == 409:
                return True
            if not error.outdated:
                self.complain(job, str(error))
            raise
        self._leader.report(job, "CreatedWorkload", f"Queued as {job.workload_key[1]}")
        return True

    async def claim(self, job: Job, workload: Workload) -> bool:
        """Makes another's Workload of the job's name the job's own, or tells the job why not."""
        if not may_claim(workload, job) or workload.deleting:
            self.complain(job, f"its Workload's name, {workload.name}, is taken")
        elif job.suspend_path and not (workload.owner or stands_for(workload, job)):
            self.complain(
                job, f"its prebuilt Workload {workload.name} has another queue or pod sets"
            )
        else:
            merge = {"metadata": documents.claim(job, workload.finalizers)}
            await update(self._client, kinds.WORKLOAD, workload, merge)
            return True
        return False

    async def reconcile(self, job: Job, workload: Workload) -> None:
        if job.outcome and not workload.finished:
            reason = "Succeeded" if job.outcome.succeeded else "Failed"
            finished = transitions.finish(workload, reason, job.outcome.message, time.time())
            await store(self._leader, workload, finished)
            self._leader.report(job, "FinishedWorkload", f"Finished {workload.name}")
        elif job.outcome or (runs_unheld(job) and workload.deleting):
            await remove_finalizer(self._leader, workload)
        elif why_stop := _reason_to_stop(job, workload):
            if await self._control.stop(job, workload, why_stop):
                await self._reconcile_stopped(job, workload)
        elif outlasts_reservation(self._snapshot, workload, job):
            # The webhook refuses this edit, unless it had not seen the reservation yet.
            message = "Its deadline was extended into quota that is reserved for another Workload"
            evicted = transitions.evict(workload, Eviction.JOB_CHANGED, message, time.time())
            await store(self._leader, workload, evicted)
        elif job.suspended and job.has_live_pods:
            # It was suspended by hand. Its new pods must not run beside the old ones.
            self._start_order.leave(job.ref)
        elif job.suspended and not self._start_order.may_start(job.ref):
            self._look_again(job.ref, PATIENCE)
        elif job.suspended:
            if await self._control.start(job, workload):
                self._start_order.leave(job.ref)
        else:
            self._start_order.leave(job.ref)
            await self._sync_workload(job, workload)

    async def _reconcile_stopped(self, job: Job, workload: Workload) -> None:
        now = time.time()
        if workload.reservation and (workload.deleting or workload.evicted):
            await self._control.confirm_stopped(job, workload)
        if workload.finished or workload.deleting:
            await remove_finalizer(self._leader, workload)
        elif workload.reservation and workload.evicted:
            await store(self._leader, workload, transitions.release(workload, now))
        elif stands_for(workload, job):
            await self._sync_workload(job, workload)
        elif workload.reservation:
            message = f"The {job.kind.name} has changed since its quota was reserved"
            evicted = transitions.evict(workload, Eviction.JOB_CHANGED, message, now)
            await store(self._leader, workload, evicted)
        elif workload.reclaimable:
            # They count pods of the old size.
            await store(self._leader, workload, replace(workload, reclaimable=()))
        elif not job.problem:
            job, document = await self._control.read(job)
            if job.suspended and not job.started:
                fields = documents.requested_fields(job, job.charged_templates(document))
                await update(self._client, kinds.WORKLOAD, workload, fields)

    async def _sync_workload(self, job: Job, workload: Workload) -> None:
        if not await self.sync_metadata(job, workload):
            await store(self._leader, workload, with_progress(workload, job, time.time()))

    async def sync_metadata(self, job: Job, workload: Workload) -> bool:
        """Copies what may change without costing the Workload its place. True if anything had."""
        merge: Document = {}
        copied = copied_labels(workload.labels)
        # A prebuilt Workload keeps the labels and gates that it was made with.
        if labels := difference(
            copied, (copied if job.prebuilt else {}) | copied_labels(job.labels)
        ):
            merge["metadata"] = {"labels": labels}
        annotations: Document = {}
        if job.gates != workload.gates and not job.prebuilt:
            annotations[names.GATES_ANNOTATION] = job.gates or None
        if job.held != workload.held:
            annotations |= documents.hold_annotations(workload, job.held, time.time())
        if job.enforced_deadline != workload.deadline_seconds:
            annotations |= documents.deadline_annotation(job)
        if annotations:
            merge["metadata"] = merge.get("metadata", {}) | {"annotations": annotations}
        if takes_priority_label(workload, job) and (priority := self._priority(job)):
            merge["spec"] = priority
        if merge:
            await update(self._client, kinds.WORKLOAD, workload, merge)
        return bool(merge)

    def _priority(self, job: Job) -> Document | None:
        try:
            priority = job_priority(self._snapshot, job)
        except MissingPriorityClassError as error:
            own = error.reference.kind == WORKLOAD_PRIORITY_CLASS
            self.complain(job, str(error), also=("WorkloadPriorityClassNotFound",) if own else ())
            return None
        self.complaints.pop(job.ref, None)
        return documents.priority_fields(*priority)

    def complain(self, job: Job, complaint: str, also: tuple[str, ...] = ()) -> None:
        """Tells the Job once, in a CannotQueue Event and one for each reason in `also`."""
        if self.complaints.get(job.ref) != complaint:
            self.complaints[job.ref] = complaint
            for reason in ("CannotQueue", *also):
                self._leader.report(job, reason, complaint, warning=True)


def runs_unheld(job: Job) -> bool:
    """Whether a job ran before a limit covered it. Such a job counts, but is not stopped."""
    return not (job.labelled or job.stamped or job.suspended or job.outcome)


def _reason_to_stop(job: Job, workload: Workload) -> str:
    """Why the Job may not run; empty if it may."""
    if workload.deleting or workload.finished:
        return "Its Workload is deleted or finished"
    if evicted := workload.when(vocabulary.EVICTED):
        return evicted.message or "Its Workload is evicted"
    if not workload.admitted:
        return "Its Workload is not admitted"
    return "" if stands_for(workload, job) else "It has changed since it was admitted"
