"""The groups of Pods that Kueue queues. A group has no Workload until all its Pods exist."""

from collections import defaultdict

from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.errors import ignoring
from visibility.cli.plugin.reading.routes import API_VERSION
from visibility.cli.plugin.reading.targets import Scope
from visibility.model import names, vocabulary
from visibility.model.document import Document

INCOMPLETE = vocabulary.INCOMPLETE_POD_GROUP

_CORE = "/api/v1"
_GATE = {"name": names.ADMISSION_GATE}


def group_of(pod: Document) -> str:
    """The name of a Pod's group, which its Workload has too. Empty if there is none."""
    annotations = pod["metadata"].get("annotations") or {}
    return str(annotations.get(names.POD_GROUP_LABEL) or _label(pod, names.POD_GROUP_LABEL))


def incomplete(client: Client, scope: Scope) -> list[Document]:
    """Each group that lacks Pods, as a QueuePosition. Empty for a user who may not list Pods."""
    selector = ",".join(filter(None, (names.POD_GROUP_LABEL, names.QUEUE_LABEL, scope.labels)))
    query = {"labelSelector": selector, "fieldSelector": "status.phase=Pending"}
    groups = defaultdict[tuple[str, str], list[Document]](list)
    with ignoring(403, 404):
        for pod in client.collect(path(_CORE, scope.namespace, "pods"), query)[0]:
            # The server itself tells of the groups that it has gated.
            is_ours = names.SUBMITTED_AT_ANNOTATION in (pod["metadata"].get("annotations") or {})
            if _GATE in pod["spec"].get("schedulingGates", ()) and not is_ours:
                groups[pod["metadata"]["namespace"], group_of(pod)].append(pod)
    return [_position(*key, pods) for key, pods in groups.items() if len(pods) < _size(pods[0])]


def _position(namespace: str, group: str, pods: list[Document]) -> Document:
    return {
        "apiVersion": API_VERSION,
        "kind": "QueuePosition",
        "metadata": {"namespace": namespace, "name": group},
        "phase": "Waiting",
        "localQueueName": _label(pods[0], names.QUEUE_LABEL),
        "since": min(pod["metadata"]["creationTimestamp"] for pod in pods),
        "reason": INCOMPLETE,
        "message": f"It has {len(pods)} of its {_size(pods[0])} Pods, and is queued once complete.",
    }


def _label(pod: Document, key: str) -> str:
    return str((pod["metadata"].get("labels") or {}).get(key, ""))


def _size(pod: Document) -> int:
    text = (pod["metadata"].get("annotations") or {}).get(names.POD_GROUP_SIZE_ANNOTATION, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0
