"""Asks kube-apiserver whether a Job still has pods."""

from visibility.kube.client import Client
from visibility.model import kinds, names

_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


async def has_pods(client: Client, namespace: str, job_uid: str, terminating: bool) -> bool:
    """A Job's status lags behind its pods. `terminating`: whether pods on their way out count."""
    for label in (names.CONTROLLER_UID_LABEL, names.POD_JOB_UID_LABEL):
        selectors = {
            "labelSelector": f"{label}={job_uid}",
            "fieldSelector": "status.phase!=Succeeded,status.phase!=Failed",
        }
        async for page in client.pages(kinds.POD.path(namespace), selectors, _METADATA):
            if any(terminating or "deletionTimestamp" not in p["metadata"] for p in page["items"]):
                return True
    return False
