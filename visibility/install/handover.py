"""What admitting leaves on users' objects, and how to let go of it: finalizers and held Jobs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from visibility.errors import VisibilityError
from visibility.install.manifests import Manifest
from visibility.install.permissions import Access
from visibility.install.waiting import Report
from visibility.kube.client import Client
from visibility.kube.errors import ApiError
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.job import parse_job
from visibility.model.kinds import JOB, WORKLOAD, Kind
from visibility.model.names import APP, IN_USE_FINALIZER, QUEUE_LABEL, UNMANAGED_NAMESPACES

# This ClusterRole is removed last, so that a second attempt knows that there is work left.
ADMIT_ROLE = f"{APP}-server-admit"

_FINALIZED = (WORKLOAD, kinds.CLUSTER_QUEUE, kinds.RESOURCE_FLAVOR, kinds.ADMISSION_CHECK)
FINALIZER_ACCESS = [
    *(Access(verb, kind) for kind in _FINALIZED for verb in ("list", "get", "patch")),
    Access("list", JOB),
]

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_PARALLEL_WRITES = 16
_ATTEMPTS = 5


def has_admitted(installed: Iterable[Manifest]) -> bool:
    return any(manifest.name == ADMIT_ROLE for manifest in installed)


def is_waiting(job: Document) -> bool:
    metadata, conditions = job["metadata"], (job.get("status") or {}).get("conditions") or []
    queued = QUEUE_LABEL in (metadata.get("labels") or {})
    return (
        bool(job["spec"].get("suspend"))
        and (
            parse_job(job).stamped or (queued and metadata["namespace"] not in UNMANAGED_NAMESPACES)
        )
        and "deletionTimestamp" not in metadata
        and not any(
            each["type"] in ("Complete", "Failed") and each["status"] == "True"
            for each in conditions
        )
    )


async def waiting_jobs(client: Client) -> list[Document]:
    """Their metadata, oldest first. One whose Workload was deactivated is stopped, not waiting."""
    deactivated = {
        owner["uid"]
        for owners in await _collect(client, WORKLOAD, _owners_if_deactivated)
        for owner in owners["ownerReferences"]
    }
    jobs = [
        _identity(job)
        async for page in client.pages(JOB.path())
        for job in page["items"]
        if is_waiting(job) and job["metadata"]["uid"] not in deactivated
    ]
    return sorted(jobs, key=lambda metadata: metadata["creationTimestamp"])


def count_jobs(count: int) -> str:
    return f"{count} waiting Job{'' if count == 1 else 's'}"


async def report_waiting_jobs(client: Client, report: Report) -> None:
    if jobs := await waiting_jobs(client):
        report(f"{count_jobs(len(jobs))} left suspended")


async def release_jobs(client: Client, report: Report) -> None:
    async def release(metadata: Document) -> None:
        # With the UID, a new Job of the same name is refused the patch.
        change = {"metadata": {"uid": metadata["uid"]}, "spec": {"suspend": False}}
        await client.patch(_path(JOB, metadata), change)

    jobs = await waiting_jobs(client)
    await _for_each(jobs, release, "release Job")
    report(f"{count_jobs(len(jobs))} released")


async def remove_finalizers(client: Client, report: Report) -> None:
    for kind in _FINALIZED:
        if count := await _remove_finalizers(client, kind):
            report(f"Finalizer {IN_USE_FINALIZER} removed from {kind.plural}: {count}")


async def _remove_finalizers(client: Client, kind: Kind) -> int:
    async def remove(metadata: Document) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            others = [each for each in metadata.get("finalizers", []) if each != IN_USE_FINALIZER]
            change = {"resourceVersion": metadata["resourceVersion"], "finalizers": others}
            try:
                await client.patch(_path(kind, metadata), {"metadata": change})
                return
            except ApiError as error:
                if error.code != 409 or attempt == _ATTEMPTS:
                    raise
            metadata = (await client.get(_path(kind, metadata)))["metadata"]

    held = await _collect(client, kind, _identity_if_finalized, _METADATA_ONLY)
    await _for_each(held, remove, f"remove the finalizer of {kind.name}")
    return len(held)


async def _collect(
    client: Client,
    kind: Kind,
    pick: Callable[[Document], Document | None],
    accept: str = "application/json",
) -> list[Document]:
    try:
        return [
            picked
            async for page in client.pages(kind.path(), accept=accept)
            for item in page["items"]
            if (picked := pick(item))
        ]
    except ApiError as error:
        # Someone has deleted the CRD already.
        if error.code == 404:
            return []
        raise


def _owners_if_deactivated(workload: Document) -> Document | None:
    if workload["spec"].get("active", True):
        return None
    return {"ownerReferences": workload["metadata"].get("ownerReferences", [])}


def _identity_if_finalized(item: Document) -> Document | None:
    return _identity(item) if IN_USE_FINALIZER in item["metadata"].get("finalizers", []) else None


def _identity(item: Document) -> Document:
    keys = ("namespace", "name", "uid", "resourceVersion", "creationTimestamp", "finalizers")
    return {key: item["metadata"][key] for key in keys if key in item["metadata"]}


def _path(kind: Kind, metadata: Document) -> str:
    return kind.path(metadata.get("namespace", ""), metadata["name"])


async def _for_each(
    objects: list[Document], write: Callable[[Document], Awaitable[None]], what: str
) -> None:
    """One object that is refused does not hold up the others."""
    remaining = iter(objects)
    failures = []

    async def work() -> None:
        for metadata in remaining:
            try:
                await write(metadata)
            except ApiError as error:
                if error.code != 404:
                    name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
                    failures.append(f"{name}: {error}")

    await asyncio.gather(*(work() for _ in range(_PARALLEL_WRITES)))
    if failures:
        more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
        raise VisibilityError(f"cannot {what} {failures[0]}{more}; run this again to finish")
