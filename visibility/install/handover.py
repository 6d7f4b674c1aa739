"""What admitting leaves on users' objects, and how to let go of it: finalizers and held Jobs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from visibility.cache.table import R
from visibility.errors import VisibilityError
from visibility.install.manifests import Manifest
from visibility.install.permissions import Access
from visibility.install.waiting import Report
from visibility.jobframework.job import Job
from visibility.jobframework.registry import JOB_KINDS
from visibility.kube.client import Client
from visibility.kube.errors import ApiError
from visibility.kube.writes import set_finalizer
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.kinds import WORKLOAD, Kind
from visibility.model.meta import Record, record_fields
from visibility.model.names import APP, IN_USE_FINALIZER, UNMANAGED_NAMESPACES

# This ClusterRole is removed last, so that a second attempt knows that there is work left.
ADMIT_ROLE = f"{APP}-server-admit"

_FINALIZED = (WORKLOAD, kinds.CLUSTER_QUEUE, kinds.RESOURCE_FLAVOR, kinds.ADMISSION_CHECK)
FINALIZER_ACCESS = [
    *(Access(verb, kind) for kind in _FINALIZED for verb in ("list", "get", "patch")),
    *(Access("list", adapter.kind) for adapter in JOB_KINDS.values()),
]
RELEASE_ACCESS = [Access("patch", adapter.kind) for adapter in JOB_KINDS.values()]

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_PARALLEL_WRITES = 16
_ATTEMPTS = 5


def has_admitted(installed: Iterable[Manifest]) -> bool:
    return any(manifest.name == ADMIT_ROLE for manifest in installed)


def is_waiting(job: Job) -> bool:
    ours = job.stamped or (job.labelled and job.namespace not in UNMANAGED_NAMESPACES)
    return job.suspended and ours and not (job.deleting or job.outcome)


async def waiting_jobs(client: Client) -> list[Job]:
    """The jobs that wait for admission, oldest first. A deactivated one is stopped, not waiting."""
    deactivated = {
        owner["uid"]
        async for workload in _listed(client, WORKLOAD)
        if not workload["spec"].get("active", True)
        for owner in workload["metadata"].get("ownerReferences", [])
    }
    jobs = [
        job
        for adapter in JOB_KINDS.values()
        async for document in _listed(client, adapter.kind)
        if is_waiting(job := adapter.parse(document)) and job.uid not in deactivated
    ]
    return sorted(jobs, key=lambda job: job.created)


def count_jobs(count: int) -> str:
    return f"{count} waiting Job{'' if count == 1 else 's'}"


async def report_waiting_jobs(client: Client, report: Report) -> None:
    if jobs := await waiting_jobs(client):
        report(f"{count_jobs(len(jobs))} left suspended")


async def release_jobs(client: Client, report: Report) -> None:
    async def release(job: Job) -> None:
        # With the UID, a new job of the same name is refused the patch.
        change = job.with_suspend({"metadata": {"uid": job.uid}}, False)
        await client.patch(job.kind.path(*job.key), change)

    jobs = await waiting_jobs(client)
    await _for_each(jobs, release, "release Job")
    report(f"{count_jobs(len(jobs))} released")


async def remove_finalizers(client: Client, report: Report) -> None:
    for kind in _FINALIZED:
        if count := await _remove_finalizers(client, kind):
            report(f"Finalizer {IN_USE_FINALIZER} removed from {kind.plural}: {count}")


async def _remove_finalizers(client: Client, kind: Kind) -> int:
    async def remove(record: Record) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                await set_finalizer(client, kind, record, False)
                return
            except ApiError as error:
                if error.code != 409 or attempt == _ATTEMPTS:
                    raise
            record = Record(**record_fields(await client.get(kind.path(*record.key))))

    held = [
        Record(**record_fields(item))
        async for item in _listed(client, kind, _METADATA_ONLY)
        if IN_USE_FINALIZER in item["metadata"].get("finalizers", [])
    ]
    await _for_each(held, remove, f"remove the finalizer of {kind.name}")
    return len(held)


async def _listed(
    client: Client, kind: Kind, accept: str = "application/json"
) -> AsyncIterator[Document]:
    try:
        async for page in client.pages(kind.path(), accept=accept):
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
