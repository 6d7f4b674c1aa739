"""Starts and stops jobs, one conditional write at a time."""

import contextlib
import time
from collections.abc import AsyncIterator

from visibility.controllers.context import LeaderContext
from visibility.controllers.jobs import shrinking
from visibility.controllers.jobs.pods import has_pods
from visibility.controllers.workloads.writes import store
from visibility.controllers.workqueue import NotYetError
from visibility.jobframework import documents
from visibility.jobframework.job import Job
from visibility.kube.errors import ApiError
from visibility.kube.writes import difference, update
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kueue.catalog import Flavor
from visibility.model.kueue.workload import Workload
from visibility.model.quantity import format_amount
from visibility.model.vocabulary import FAILED_TO_START
from visibility.workload import transitions

# What validation, a policy or another webhook answers.
_REFUSALS = (400, 403, 422)


class JobControl:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._client = leader.client

    async def read(self, job: Job) -> tuple[Job, Document]:
        """Fetches a job with its document, since templates are not kept in memory."""
        document = await self._client.get(job.kind.path(*job.key))
        if document["metadata"]["uid"] != job.uid:
            raise NotYetError
        return job.parse(document), document

    async def start(self, job: Job, workload: Workload) -> bool:
        """Takes a step to start a job. True if it was the last, whether it runs or never will."""
        async with self.noting_refusal(job, workload):
            return await self._start(job, workload)

    @contextlib.asynccontextmanager
    async def noting_refusal(self, job: Job, workload: Workload) -> AsyncIterator[None]:
        """Records on the Workload that the cluster refuses a write that would start its job."""
        try:
            yield
        except ApiError as error:
            if error.code not in _REFUSALS or error.outdated:
                raise
            # A policy may be lifted, and Kubernetes 1.36.0 refuses until the Job is Suspended.
            refused = transitions.refuse_start(workload, str(error), time.time())
            if refused is not workload:
                await store(self._leader, workload, refused)
                self._leader.report(job, "StartRefused", str(error), warning=True)
            raise NotYetError from error

    def flavors_of(self, workload: Workload) -> list[Flavor]:
        """Raises ConflictingValuesError if one is missing."""
        wanted = sorted(workload.admission.flavors) if workload.admission else []
        flavors = list(filter(None, map(self._leader.store.flavors.named, wanted)))
        if len(flavors) < len(wanted):
            raise documents.ConflictingValuesError("one of its flavors has been deleted")
        return flavors

    async def fail_to_start(self, job: Job, workload: Workload, why: str) -> None:
        """Finishes the Workload, since trying again could not help and would hold its quota."""
        failed = transitions.finish(workload, FAILED_TO_START, why[:2000], time.time())
        await store(self._leader, workload, failed)
        self._leader.report(job, FAILED_TO_START, why, warning=True)

    async def _start(self, job: Job, workload: Workload) -> bool:
        assert workload.admission is not None
        if not workload.admission.cluster_queue:
            await update(self._client, job.kind, job, job.with_suspend({}, False))
            self._leader.report(job, "Started", "Its concurrency limits have room")
            return True
        if not await shrinking.clear_to_start(self._leader, workload):
            return False
        if job.status_to_clear():
            await self._clear_status(job)
            return False
        _, document = await self.read(job)
        originals = await self._originals(workload)
        try:
            flavors = self.flavors_of(workload)
            started = documents.started(job, document, workload, originals, flavors)
            await self._edit(job, document, started)
        except ApiError as error:
            if not workload.sizes:
                raise
            why = shrinking.refusal(error, job, document)
            await shrinking.set_mark(self._leader, workload, why)
            return False
        except documents.ConflictingValuesError as error:
            await self.fail_to_start(job, workload, str(error))
        else:
            message = f"Admitted by ClusterQueue {workload.admission.cluster_queue}"
            if given := [f"{r}={format_amount(r, amount)}" for _, r, amount in workload.sizes]:
                message += f", shrunk to {','.join(given)}"
            self._leader.report(job, "Started", message)
        return True

    async def stop(self, job: Job, workload: Workload | None, why: str) -> bool:
        """Takes a step to stop a job. True when none is left: suspended, and as submitted."""
        if not job.suspended:
            await update(self._client, job.kind, job, job.with_suspend({}, True))
            self._leader.report(job, "Stopped", why)
        elif job.started and job.status_to_clear():
            await self._clear_status(job)
        elif job.started:
            await self._restore(job, workload)
        else:
            return True
        return False

    async def confirm_stopped(self, job: Job, workload: Workload) -> None:
        """Returns only if the Job has no pod, and cannot get one on the strength of old quota."""
        client, where = self._client, (job.namespace, job.uid, job.kind.framework)
        if job.has_live_pods or await has_pods(client, *where, terminating=True):
            raise NotYetError
        # A start that was sent earlier, perhaps by a former leader, must conflict from now on.
        if job.fence != workload.resource_version:
            touch = {names.FENCE_ANNOTATION: workload.resource_version}
            await update(client, job.kind, job, {"metadata": {"annotations": touch}})

    async def _restore(self, job: Job, workload: Workload | None) -> None:
        sizes = workload.sizes if workload else ()
        if sizes and job.has_live_pods:
            # Kubernetes lets resources change only once no pod is active.
            return
        _, document = await self.read(job)
        originals = await self._originals(workload) if workload else []
        try:
            await self._edit(job, document, documents.restored(job, document, originals, sizes))
        except ApiError as error:
            if not sizes:
                raise
            # Insisting on its size would hold the quota for ever.
            why = shrinking.refusal(error, job, document)
            message = f"It stays at its smaller size, because {why}"
            await self._edit(job, document, documents.restored(job, document, originals))
            self._leader.report(job, "CannotRestore", message, warning=True)

    async def _edit(self, job: Job, old: Document, new: Document) -> None:
        # A CRD whose schema lacks a field would drop it, and the job would run without its flavor.
        merge = {"spec": difference(old["spec"], new["spec"])}
        await update(self._client, job.kind, job, merge, params={"fieldValidation": "Strict"})

    async def _clear_status(self, job: Job) -> None:
        await update(self._client, job.kind, job, {"status": job.status_to_clear()}, "status")

    async def _originals(self, workload: Workload) -> list[Document]:
        """Fetches the pod sets as they were admitted."""
        document = await self._client.get(kinds.WORKLOAD.path(*workload.key))
        if document["metadata"]["resourceVersion"] != workload.resource_version:
            raise NotYetError
        return list(document["spec"]["podSets"])
