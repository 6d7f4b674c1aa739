"""The Pod record. A cluster may have 150,000, so all that pods have in common is one object."""

from functools import lru_cache
from sys import intern

import msgspec

from visibility.jobframework.registry import DEFAULT_ADAPTER
from visibility.model import names
from visibility.model.core.requests import PODS, Requests, declared_requests, largest
from visibility.model.core.shape import parse_shape
from visibility.model.document import Document
from visibility.model.interning import interner
from visibility.model.kueue import topology
from visibility.model.kueue.workload import MAIN_POD_SET
from visibility.model.meta import Owner, Record, controller_of
from visibility.model.quantity import to_amount

Amounts = tuple[tuple[str, int], ...]
"""Millicores for cpu and units for the rest, sorted by resource."""

# A pod's rank in its pod set is in the first of these that it has.
_INDEX_LABELS = (
    names.POD_GROUP_INDEX_LABEL,
    "leaderworkerset.sigs.k8s.io/worker-index",
    "training.kubeflow.org/replica-index",
    names.COMPLETION_INDEX_LABEL,
    "apps.kubernetes.io/pod-index",
)
_SUBGROUP_LABELS = ("jobset.sigs.k8s.io/job-index", "jobset.sigs.k8s.io/replicatedjob-replicas")
# Labels that would keep pods from sharing a PodClass, and the field of Pod that holds each value.
PER_POD_LABELS = {
    **dict.fromkeys(names.JOB_NAME_LABELS, "job_name"),
    **dict.fromkeys(names.JOB_UID_LABELS, "claim"),
    **dict.fromkeys(_INDEX_LABELS, "index"),
    "statefulset.kubernetes.io/pod-name": "name",
}
_shared = interner(16384)


class PodClass(msgspec.Struct, frozen=True, gc=False, eq=False):
    """What many pods have in common. It is compared by identity, which makes it a cheap key."""

    amounts: Amounts
    labels: tuple[tuple[str, str], ...]
    per_pod_keys: tuple[str, ...]
    """The keys of its labels that are among PER_POD_LABELS."""
    terminating: bool
    """Such a pod takes room, but counts for no spread."""


class TopologyPod(msgspec.Struct, frozen=True, gc=False):
    """What is kept of a pod that topology-aware scheduling releases to a domain."""

    uid: str
    gated: bool
    node_selector: tuple[tuple[str, str], ...]
    subgroup: tuple[int, int] = (0, 1)
    """Which of how many Jobs it belongs to. Each Job of a JobSet counts its pods from 0."""


class Pod(Record, frozen=True, gc=False, kw_only=True):
    """A Pod. It has no UID or resourceVersion, so versions alike for placement are equal."""

    node: str = ""
    refused: bool = False
    """The scheduler has looked at it, and left it unbound."""
    pod_class: PodClass
    claim: str = ""
    """Leads to its Workload: its controller's UID, or else what `pod_set_claim` gives."""
    job_name: str = ""
    index: str = ""
    topology: TopologyPod | None = None


def pod_set_claim(namespace: str, workload: str, pod_set: str) -> str:
    return f"{namespace}/{workload}/{pod_set}"


def parse_pod(document: Document) -> Pod:
    metadata, spec, status = document["metadata"], document["spec"], document.get("status") or {}
    namespace, labels = intern(metadata["namespace"]), metadata.get("labels") or {}
    owner = controller_of(document)
    claim, job_name = _origin(
        namespace,
        (metadata.get("annotations") or {}).get(names.WORKLOAD_ANNOTATION, ""),
        labels.get(names.POD_SET_LABEL, MAIN_POD_SET),
        owner,
    )
    index = next(filter(None, map(labels.get, _INDEX_LABELS)), "")
    fields: Document = {"name": metadata["name"], "claim": claim, "job_name": job_name}
    fields["index"] = _shared(index)
    shared, per_pod = [], []
    for key, value in sorted(labels.items()):
        if key in PER_POD_LABELS and fields[PER_POD_LABELS[key]] == value:
            per_pod.append(key)
        else:
            shared.append((key, value))
    node = _shared(spec.get("nodeName") or "")
    deleting = bool(metadata.get("deletionTimestamp"))
    return Pod(
        **fields,
        namespace=namespace,
        deleting=deleting,
        node=node,
        refused=not node and any(map(_is_refusal, status.get("conditions") or ())),
        pod_class=_pod_class(_amounts(spec, status), tuple(shared), tuple(per_pod), deleting),
        topology=_topology(metadata, spec),
    )


def _topology(metadata: Document, spec: Document) -> TopologyPod | None:
    gated = {"name": topology.GATE} in (spec.get("schedulingGates") or ())
    if not gated and topology.ANNOTATIONS.isdisjoint(metadata.get("annotations") or ()):
        return None
    selector = _shared(tuple(sorted((spec.get("nodeSelector") or {}).items())))
    which, of = ((metadata.get("labels") or {}).get(key, "") for key in _SUBGROUP_LABELS)
    is_numbered = which.isdecimal() and of.isdecimal() and int(which) < int(of)
    subgroup = _shared((int(which), int(of)) if is_numbered else (0, 1))
    return TopologyPod("" if spec.get("nodeName") else metadata["uid"], gated, selector, subgroup)


def _is_refusal(condition: Document) -> bool:
    return (condition["type"], condition["status"]) == ("PodScheduled", "False")


@lru_cache(maxsize=1024)
def _origin(namespace: str, workload: str, pod_set: str, owner: Owner | None) -> tuple[str, str]:
    """A pod's claim and job name. Cached, so that the pods of one owner share the strings."""
    name, uid, own = "", owner.uid if owner else "", ""
    if owner and owner.framework == names.BATCH_FRAMEWORK:
        name, own = owner.name, DEFAULT_ADAPTER.workload_name(owner.name, uid)
    if workload and (workload, pod_set) != (own, MAIN_POD_SET):
        return pod_set_claim(namespace, workload, pod_set), name
    return uid, name


@lru_cache(maxsize=8192)
def _pod_class(
    amounts: Amounts, labels: tuple[tuple[str, str], ...], keys: tuple[str, ...], terminating: bool
) -> PodClass:
    pairs = tuple((_shared(key), _shared(value)) for key, value in labels)
    return PodClass(amounts, pairs, tuple(map(_shared, keys)), terminating)


def _amounts(spec: Document, status: Document) -> Amounts:
    def costly(containers: list[Document] | None) -> list[Document]:
        return [{k: c.get(k) for k in ("resources", "restartPolicy")} for c in containers or ()]

    asked = {
        "containers": costly(spec.get("containers")),
        "initContainers": costly(spec.get("initContainers")),
        "resources": spec.get("resources"),
        "overhead": spec.get("overhead"),
    }
    held = [c.get("resources") for c in status.get("containerStatuses") or ()]
    return _parse_amounts(msgspec.json.encode((asked, held)))


@lru_cache(maxsize=4096)
def _parse_amounts(encoded: bytes) -> Amounts:
    asked, held = msgspec.json.decode(encoded)
    # While a pod is being resized in place, it takes the larger of the two sizes.
    running = {"containers": [{"resources": resources} for resources in held]}
    nanos = largest(*(declared_requests(parse_shape(spec).demand) for spec in (asked, running)))
    return node_amounts(nanos)


def node_amounts(nanos: Requests) -> Amounts:
    """What a pod with these requests takes of a node."""
    amounts = {resource: to_amount(resource, n) for resource, n in nanos.items() if n}
    return tuple(sorted((amounts | {PODS: 1}).items()))
