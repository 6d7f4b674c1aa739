"""Asks kube-apiserver whether a Job still has pods."""

from visibility.cluster import kinds
from visibility.cluster.client import Client
from visibility.controllers.workqueue import NotYetError

_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


async def require_no_pods(client: Client, namespace: str, job_uid: str, terminating: bool) -> None:
    """A Job's status lags behind its pods. `terminating`: whether pods on their way out count."""
    selectors = {
        "labelSelector": f"batch.kubernetes.io/controller-uid={job_uid}",
        "fieldSelector": "status.phase!=Succeeded,status.phase!=Failed",
    }
    async for page in client.pages(kinds.POD.path(namespace), selectors, _METADATA):
        if any(terminating or "deletionTimestamp" not in pod["metadata"] for pod in page["items"]):
            raise NotYetError
