"""The record of a Pod that we gate. Only pods with Kueue's `managed` label are watched for it."""

import hashlib
from sys import intern
from typing import NamedTuple, Self

import orjson

from visibility.jobframework.job import Job, JobPodSet, JobResult, not_positive
from visibility.jobframework.paths import Path
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kueue import topology
from visibility.model.kueue.workload import MAIN_POD_SET
from visibility.model.meta import Key, positive
from visibility.model.selectors import is_label_value, is_subdomain
from visibility.model.times import parse_time

GATES = (names.ADMISSION_GATE, topology.GATE)
"""Gates can be added only at creation, so a pod gets both before its flavor is known."""

_ROLE_FIELDS = (
    "affinity",
    "nodeSelector",
    "overhead",
    "priority",
    "resourceClaims",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
)
_GO_ESCAPES = str.maketrans({char: f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"})


class Parent(NamedTuple):
    """The StatefulSet or LeaderWorkerSet that a group of pods follows, and which of its groups."""

    framework: str
    name: str
    uid: str
    replica: str = ""

    def __str__(self) -> str:
        return ",".join(self)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        parts = text.split(",")
        return cls(*parts) if len(parts) == len(cls._fields) and is_subdomain(parts[1]) else None


class QueuedPod(Job, frozen=True, gc=False, kw_only=True):
    """A Pod as a job of one pod. It is `suspended` while it has the admission gate."""

    kind = kinds.POD
    suspend_path = ()
    index_label = names.POD_GROUP_INDEX_LABEL

    group: str = ""
    total: int = 1
    role: str = ""
    """Empty unless our webhook or Kueue's has gated it."""
    parent: Parent | None = None
    """A pod keeps this when it leaves its group to be queued by itself."""
    suspended_by: str = ""
    is_fast: bool = False
    """Its group is queued at full size as soon as one member exists."""
    is_serving: bool = False
    is_retriable: bool = True
    is_ready: bool = False
    gone_at: int | None = None
    """When a pod that is being deleted has had its grace period."""

    @classmethod
    def template_paths(cls, document: Document) -> list[Path]:
        return [()]

    @classmethod
    def templates(cls, document: Document) -> list[Document]:
        metadata, spec = document["metadata"], dict(document.get("spec") or {})
        if others := [g for g in spec.pop("schedulingGates", None) or () if g["name"] not in GATES]:
            spec["schedulingGates"] = others
        annotations = metadata.get("annotations") or {}
        asked = topology.ANNOTATIONS | {topology.GROUP_ANNOTATION}
        kept = {
            "labels": metadata.get("labels") or {},
            "annotations": {key: value for key, value in annotations.items() if key in asked},
        }
        return [{"metadata": kept, "spec": spec}]

    @classmethod
    def is_suspended(cls, document: Document) -> bool:
        return names.ADMISSION_GATE in gates_in(document)

    @classmethod
    def parse(cls, document: Document) -> Self:
        metadata, status = document["metadata"], document.get("status") or {}
        spec, annotations = document.get("spec") or {}, metadata.get("annotations") or {}
        group, phase = group_of(metadata), status.get("phase")
        deleted_at = parse_time(metadata.get("deletionTimestamp"))
        ended = JobResult(phase == "Succeeded", status.get("message", ""))
        conditions = ((each["type"], each["status"]) for each in status.get("conditions") or ())
        return cls.build(
            document,
            [JobPodSet(MAIN_POD_SET, 1)],
            _problem(group, metadata),
            group=intern(group),
            total=positive(annotations.get(names.POD_GROUP_SIZE_ANNOTATION)) or 1,
            role=intern(annotations.get(names.ROLE_ANNOTATION, "")),
            parent=Parent.parse(annotations.get(names.PARENT_ANNOTATION, "")),
            suspended_by=intern(annotations.get(names.SUSPENDING_PARENT_ANNOTATION, "")),
            is_fast=annotations.get(names.FAST_ADMISSION_ANNOTATION) == "true",
            is_serving=annotations.get(names.SERVING_ANNOTATION) == "true",
            is_retriable=annotations.get(names.RETRIABLE_ANNOTATION) != "false",
            is_ready=("Ready", "True") in conditions,
            # Nothing runs for a pod that has no node.
            gone_at=(deleted_at if spec.get("nodeName") else 0) if deleted_at else None,
            active_deadline_seconds=spec.get("activeDeadlineSeconds"),
            outcome=ended if phase in ("Succeeded", "Failed") else None,
        )

    @property
    def workload_key(self) -> Key:
        return (self.namespace, self.group) if self.group else super().workload_key

    @property
    def frameworks(self) -> tuple[str, ...]:
        return (names.POD_FRAMEWORK, *filter(None, [self.suspended_by]))

    @property
    def pod_set_name(self) -> str:
        """The pod set whose place it has taken, once its gate is gone."""
        return self.labels.get(names.POD_SET_LABEL) or (self.role if self.group else MAIN_POD_SET)

    @property
    def is_gated(self) -> bool:
        return self.suspended and not (self.deleting or self.outcome)

    def is_running(self, now: float) -> bool:
        """Whether it may use a node. A pod on a dead node would otherwise hold quota for ever."""
        is_gone = self.gone_at is not None and now >= self.gone_at
        return not (self.suspended or self.outcome or is_gone)


def gates_in(document: Document) -> list[str]:
    return [gate["name"] for gate in (document.get("spec") or {}).get("schedulingGates") or ()]


def group_of(metadata: Document) -> str:
    """Kueue takes an annotation in place of the label, for a name that is too long for one."""
    given = (metadata.get("labels") or {}) | (metadata.get("annotations") or {})
    return str(given.get(names.POD_GROUP_LABEL, ""))


def role_hash(spec: Document) -> str:
    """The name that Kueue gives the pod set of such pods. `spec` is in kube-apiserver's order."""

    def shapes(containers: list[Document] | None) -> list[Document] | None:
        return [
            {"ports": c.get("ports"), "resources": {"requests": _requests(c)}}
            for c in containers or ()
        ] or None

    shape = {key: spec.get(key) for key in _ROLE_FIELDS}
    shape |= {key: shapes(spec.get(key)) for key in ("containers", "initContainers")}
    if "resources" in spec:
        shape["resources"] = _requests(spec)
    text = orjson.dumps({"spec": dict(sorted(shape.items()))}).decode().translate(_GO_ESCAPES)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _requests(holder: Document) -> object:
    return (holder.get("resources") or {}).get("requests")


def _problem(group: str, metadata: Document) -> str:
    annotations, size = metadata.get("annotations") or {}, names.POD_GROUP_SIZE_ANNOTATION
    if bool(group) != (size in annotations):
        return f"label {names.POD_GROUP_LABEL} and annotation {size} need each other"
    if group and not is_subdomain(group):
        return f"label {names.POD_GROUP_LABEL}: {group[:80]!r} is not a lower-case DNS name"
    role = annotations.get(names.ROLE_ANNOTATION, MAIN_POD_SET)
    if not (is_subdomain(role) and is_label_value(role)) or "." in role:
        return f"annotation {names.ROLE_ANNOTATION}: {role[:80]!r} is not a DNS label"
    return not_positive("annotation", annotations, size)
