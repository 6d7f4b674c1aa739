"""Which QueuePositions speak for an object that has none under its own name."""

from collections.abc import Callable, Iterator

from visibility.cli.plugin.kube.client import Client
from visibility.cli.plugin.kube.errors import ignoring
from visibility.cli.plugin.reading import pod_groups
from visibility.cli.plugin.reading.targets import WORKLOAD, Scope, Target, field_of
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.selectors import is_label_value

Select = Callable[[Scope], list[Document]]

_WITH_SELECTOR = ("Deployment", "ReplicaSet", "StatefulSet")
_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_SET_NAME_LABEL = "leaderworkerset.sigs.k8s.io/name"


def of_group(client: Client, select: Select, namespace: str, name: str) -> list[Document]:
    """The position of a Workload, or of the group of that name that still lacks Pods."""
    scope = Scope(namespace, fields={"metadata.name": name})
    items = select(scope) or pod_groups.incomplete(client, scope)
    return Target(WORKLOAD, name).pick(items, "metadata.name")


def of_ancestors(client: Client, select: Select, chain: list[Document]) -> list[Document]:
    """The position of a pod's group, or of the nearest owner in the chain that has one."""
    namespace = chain[0]["metadata"]["namespace"]
    name = _workload_of(chain[0]) if chain[0]["kind"] == kinds.POD.name else ""
    if name and (found := of_group(client, select, namespace, name)):
        return found
    for owner in chain[1:]:
        target = Target(owner["kind"].lower(), owner["metadata"]["name"])
        items = select(Scope(namespace, fields={"owner.name": target.name}))
        # A parent's Workload pays only for the pods of its group.
        if owner["kind"] not in _WITH_SELECTOR and (found := target.pick(items, "owner.name")):
            return found
    return []


def of_dependants(client: Client, select: Select, document: Document) -> list[Document]:
    """The positions of a CronJob's Jobs, or of the pods of a Deployment or the like."""
    wanted = set(_dependants(client, document))
    items = select(Scope(document["metadata"]["namespace"])) if wanted else []
    return [
        item
        for item in items
        if (field_of(item, "owner.kind"), field_of(item, "owner.name")) in wanted
        or (WORKLOAD, item["metadata"]["name"]) in wanted
    ]


def _dependants(client: Client, document: Document) -> Iterator[tuple[str, str]]:
    kind, metadata = document["kind"], document["metadata"]
    if kind == "CronJob":
        # Its status leaves out the Jobs that were made from it by hand.
        with ignoring(403):
            for job in client.collect(kinds.JOB.path(metadata["namespace"]), {}, _METADATA)[0]:
                if any(
                    o["uid"] == metadata["uid"] for o in job["metadata"].get("ownerReferences", ())
                ):
                    yield kinds.JOB.name, job["metadata"]["name"]
    labels: dict[str, str] = {}
    if kind in _WITH_SELECTOR:
        labels = document["spec"]["selector"].get("matchLabels") or {}
    elif kind == "LeaderWorkerSet" and is_label_value(metadata["name"]):
        labels = {_SET_NAME_LABEL: metadata["name"]}
    if labels:
        yield kind, metadata["name"]
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        query = {"labelSelector": f"{selector},{names.MANAGED_LABEL}=true"}
        with ignoring(403):
            for pod in client.collect(kinds.POD.path(metadata["namespace"]), query)[0]:
                group = pod_groups.group_of(pod)
                yield (WORKLOAD, group) if group else (kinds.POD.name, pod["metadata"]["name"])


def _workload_of(pod: Document) -> str:
    annotations = pod["metadata"].get("annotations") or {}
    return pod_groups.group_of(pod) or annotations.get(names.WORKLOAD_ANNOTATION, "")
