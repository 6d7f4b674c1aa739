"""What admitting leaves on users' objects, and how to let go of it: finalizers and held Jobs."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from visibility.cache.table import R
from visibility.errors import VisibilityError
from visibility.install.manifests import Manifest
from visibility.install.permissions import Access
from visibility.install.waiting import Report
from visibility.jobframework.job import Job
from visibility.jobframework.pods import documents as pod_documents
from visibility.jobframework.pods.queued_pod import QueuedPod
from visibility.jobframework.registry import DEFAULT_ADAPTER, Registry
from visibility.kube.client import Client, Params
from visibility.kube.errors import ApiError
from visibility.kube.writes import set_finalizer
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kinds import WORKLOAD, Kind
from visibility.model.meta import Record, record_fields
from visibility.model.names import APP, IN_USE_FINALIZER, UNMANAGED_NAMESPACES

# This ClusterRole is removed last, so that a second attempt knows that there is work left.
ADMIT_ROLE = f"{APP}-server-admit"

_FINALIZED = (WORKLOAD, kinds.CLUSTER_QUEUE, kinds.RESOURCE_FLAVOR, kinds.ADMISSION_CHECK)
FINALIZER_ACCESS = [
    *(Access(verb, kind) for kind in _FINALIZED for verb in ("list", "get", "patch")),
    Access("list", kinds.JOB),
]
RELEASE_ACCESS = [Access("patch", kinds.JOB)]

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_PARALLEL_WRITES = 16
_ATTEMPTS = 5


def has_admitted(installed: Iterable[Manifest]) -> bool:
    return any(manifest.name == ADMIT_ROLE for manifest in installed)


def is_waiting(job: Job) -> bool:
    inherited = isinstance(job, DEFAULT_ADAPTER) and job.labelled
    ours = job.stamped or (inherited and job.namespace not in UNMANAGED_NAMESPACES)
    return job.suspended and ours and not (job.deleting or job.outcome or job.covered_by)


async def waiting_jobs(client: Client, registry: Registry) -> list[Job]:
    """The jobs that wait for admission, oldest first. A deactivated one is stopped, not waiting."""
    deactivated = {
        owner["uid"]
        async for workload in _listed(client, WORKLOAD)
        if not workload["spec"].get("active", True)
        for owner in workload["metadata"].get("ownerReferences", [])
    }
    jobs = [
        job
        for adapter in registry.adapters.values()
        if adapter.suspend_path or adapter is QueuedPod
        async for job in _jobs_of(client, adapter, registry)
        if is_waiting(job) and job.uid not in deactivated
    ]
    return sorted(jobs, key=lambda job: job.created)


def count_jobs(jobs: list[Job]) -> str:
    counts = Counter(job.kind.name for job in jobs) or {kinds.JOB.name: 0}
    return ", ".join(f"{n} waiting {kind}{'' if n == 1 else 's'}" for kind, n in counts.items())


async def report_waiting_jobs(client: Client, registry: Registry, report: Report) -> None:
    if jobs := await waiting_jobs(client, registry):
        report(f"{count_jobs(jobs)} left suspended")


async def release_jobs(client: Client, registry: Registry, report: Report) -> None:
    async def release(job: Job) -> None:
        if isinstance(job, QueuedPod):
            pod = await client.get(job.kind.path(*job.key))
            change = pod_documents.released(pod)
            change["metadata"]["uid"] = job.uid
        else:
            change = job.with_suspend({"metadata": {"uid": job.uid}}, False)
        # With the UID, a new job of the same name is refused the patch.
        await client.patch(job.kind.path(*job.key), change)

    jobs = await waiting_jobs(client, registry)
    await _for_each(jobs, release, "release Job")
    report(f"{count_jobs(jobs)} released")


async def remove_finalizers(client: Client, registry: Registry, report: Report) -> None:
    for kind in _FINALIZED:
        held = [Record(**record_fields(x)) async for x in _listed(client, kind, _METADATA_ONLY)]
        await _remove_finalizer(client, kind, held, IN_USE_FINALIZER, report)
    pods: list[Record] = [pod async for pod in _jobs_of(client, QueuedPod, registry)]
    await _remove_finalizer(client, kinds.POD, pods, names.POD_FINALIZER, report)


async def _remove_finalizer(
    client: Client, kind: Kind, records: list[Record], name: str, report: Report
) -> None:
    async def remove(record: Record) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                await set_finalizer(client, kind, record, False, name)
                return
            except ApiError as error:
                if error.code != 409 or attempt == _ATTEMPTS:
                    raise
            record = Record(**record_fields(await client.get(kind.path(*record.key))))

    if held := [record for record in records if name in record.finalizers]:
        await _for_each(held, remove, f"remove the finalizer of {kind.name}")
        report(f"Finalizer {name} removed from {kind.plural}: {len(held)}")


async def _jobs_of(client: Client, adapter: type[Job], registry: Registry) -> AsyncIterator[Job]:
    is_pod = adapter is QueuedPod
    params = {"labelSelector": f"{names.MANAGED_LABEL}=true"} if is_pod else {}
    try:
        async for document in _listed(client, adapter.kind, params=params):
            yield adapter.parse(document)
    except ApiError as error:
        # A kind that is off has jobs of ours only if the server had no time to let go of them.
        is_on = registry.gates_pods if is_pod else adapter.kind.framework in registry.enabled
        if error.code != 403 or is_on:
            raise


async def _listed(
    client: Client, kind: Kind, accept: str = "application/json", params: Params | None = None
) -> AsyncIterator[Document]:
    try:
        async for page in client.pages(kind.path(), params, accept):
            for item in page["items"]:
                yield item
    except ApiError as error:
        # Someone has deleted the CRD already.
        if error.code != 404:
            raise


async def _for_each(objects: list[R], write: Callable[[R], Awaitable[None]], what: str) -> None:
    """Writes objects in parallel. One that is refused does not hold up the others."""
    remaining = iter(objects)
    failures = []

    async def work() -> None:
        for record in remaining:
            try:
                await write(record)
            except ApiError as error:
                if error.code != 404:
                    failures.append(f"{'/'.join(record.key).lstrip('/')}: {error}")

    await asyncio.gather(*(work() for _ in range(_PARALLEL_WRITES)))
    if failures:
        more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
        raise VisibilityError(f"cannot {what} {failures[0]}{more}; run this again to finish")
