"""Starts and stops Jobs."""

import time

from visibility.controllers.context import LeaderContext
from visibility.controllers.jobs import documents, shrinking
from visibility.controllers.jobs.pods import has_pods
from visibility.controllers.workloads.writes import store
from visibility.controllers.workqueue import NotYetError
from visibility.kube.errors import ApiError
from visibility.kube.writes import update
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.job import Job, parse_job
from visibility.model.kueue.workload import Workload
from visibility.model.quantity import format_amount
from visibility.workload import transitions

# What validation, a policy or another webhook answers.
_REFUSALS = (400, 403, 422)


class JobControl:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._client = leader.client

    async def read(self, job: Job) -> tuple[Job, Document]:
        """Templates are not kept in memory, so the few steps that need one fetch it."""
        document = await self._client.get(kinds.JOB.path(*job.key))
        if document["metadata"]["uid"] != job.uid:
            raise NotYetError
        return parse_job(document), document

    async def start(self, job: Job, workload: Workload) -> bool:
        """Takes the next step. True if it was the last, whether the Job runs or never will."""
        try:
            return await self._start(job, workload)
        except ApiError as error:
            if error.code not in _REFUSALS or error.outdated:
                raise
            # A policy may be lifted, and Kubernetes 1.36.0 refuses until the Job is Suspended.
            refused = transitions.refuse_start(workload, str(error), time.time())
            if refused is not workload:
                await store(self._leader, workload, refused)
                self._leader.events.record(kinds.JOB, job, "StartRefused", str(error), warning=True)
            raise NotYetError from error

    async def _start(self, job: Job, workload: Workload) -> bool:
        assert workload.admission is not None
        if not workload.admission.cluster_queue:
            await update(self._client, kinds.JOB, job, {"spec": {"suspend": False}})
            self._leader.events.record(
                kinds.JOB, job, "Started", "Its concurrency limits have room"
            )
            return True
        if not await shrinking.clear_to_start(self._leader, workload):
            return False
        if job.has_start_time:
            await self._clear_start_time(job)
            return False
        _, document = await self.read(job)
        original = await self._original(workload)
        flavors = [self._leader.store.flavors.named(n) for n in sorted(workload.admission.flavors)]
        try:
            if not all(flavors):
                raise documents.ConflictingValuesError("one of its flavors has been deleted")
            patch = documents.start_patch(job, document, workload, original, filter(None, flavors))
            await update(self._client, kinds.JOB, job, patch)
        except ApiError as error:
            if not workload.sizes:
                raise
            await shrinking.set_mark(self._leader, workload, shrinking.refusal(error, document))
            return False
        except documents.ConflictingValuesError as error:
            # Trying again could not help, and would hold the quota for ever.
            failed = transitions.finish(workload, "FailedToStart", str(error)[:2000], time.time())
            await store(self._leader, workload, failed)
            self._leader.events.record(kinds.JOB, job, "FailedToStart", str(error), warning=True)
        else:
            message = f"Admitted by ClusterQueue {workload.admission.cluster_queue}"
            if given := [f"{r}={format_amount(r, amount)}" for _, r, amount in workload.sizes]:
                message += f", shrunk to {','.join(given)}"
            self._leader.events.record(kinds.JOB, job, "Started", message)
        return True

    async def stop(self, job: Job, workload: Workload | None, why: str) -> bool:
        """Takes the next step. True when there is none left: suspended, and as submitted."""
        if not job.suspended:
            await update(self._client, kinds.JOB, job, {"spec": {"suspend": True}})
            self._leader.events.record(kinds.JOB, job, "Stopped", why)
        elif job.started and job.has_start_time:
            await self._clear_start_time(job)
        elif job.started:
            await self._restore(job, workload)
        else:
            return True
        return False

    async def confirm_stopped(self, job: Job, workload: Workload) -> None:
        """Returns only if the Job has no pod, and cannot get one on the strength of old quota."""
        if job.live_pods or await has_pods(self._client, job.namespace, job.uid, terminating=True):
            raise NotYetError
        # A start that was sent earlier, perhaps by a former leader, must conflict from now on.
        if job.fence != workload.resource_version:
            touch = {names.FENCE_ANNOTATION: workload.resource_version}
            await update(self._client, kinds.JOB, job, {"metadata": {"annotations": touch}})

    async def _restore(self, job: Job, workload: Workload | None) -> None:
        sizes = workload.sizes if workload else ()
        if sizes and job.live_pods:
            # Kubernetes lets resources change only once no pod is active.
            return
        _, document = await self.read(job)
        original = await self._original(workload) if workload else None
        try:
            patch = documents.restore_patch(job, document, original, sizes)
            await update(self._client, kinds.JOB, job, patch)
        except ApiError as error:
            if not sizes:
                raise
            # Insisting on its size would hold the quota for ever.
            message = f"It stays at its smaller size, because {shrinking.refusal(error, document)}"
            patch = documents.restore_patch(job, document, original)
            await update(self._client, kinds.JOB, job, patch)
            self._leader.events.record(kinds.JOB, job, "CannotRestore", message, warning=True)

    async def _clear_start_time(self, job: Job) -> None:
        # Kubernetes lets a template's scheduling fields change only in a Job without one.
        await update(self._client, kinds.JOB, job, {"status": {"startTime": None}}, "status")

    async def _original(self, workload: Workload) -> Document:
        """The pod set as it was admitted."""
        document = await self._client.get(kinds.WORKLOAD.path(*workload.key))
        if document["metadata"]["resourceVersion"] != workload.resource_version:
            raise NotYetError
        pod_set: Document = document["spec"]["podSets"][0]
        return pod_set
