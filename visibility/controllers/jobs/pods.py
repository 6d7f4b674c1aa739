"""Asks kube-apiserver whether a job still has pods, since a job's status lags behind them."""

from visibility.jobframework.registry import SHIPPED_ADAPTERS
from visibility.kube.client import Client
from visibility.model import kinds, names

_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


async def has_pods(
    client: Client, namespace: str, job_uid: str, framework: str, terminating: bool
) -> bool:
    """Whether an unfinished pod exists. `terminating` says whether those being deleted count."""
    adapter = SHIPPED_ADAPTERS.get(framework)
    for label in (*(adapter.uid_labels[:1] if adapter else ()), names.POD_JOB_UID_LABEL):
        selectors = {
            "labelSelector": f"{label}={job_uid}",
            "fieldSelector": "status.phase!=Succeeded,status.phase!=Failed",
        }
        async for page in client.pages(kinds.POD.path(namespace), selectors, _METADATA):
            if any(terminating or "deletionTimestamp" not in p["metadata"] for p in page["items"]):
                return True
    return False
