"""Deployments, StatefulSets and LeaderWorkerSets, which are queued by gating their pods.

Each pod of a Deployment has a Workload. A StatefulSet has one for all its pods, and a
LeaderWorkerSet one for each leader with its workers.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from visibility.jobframework.job import Job
from visibility.jobframework.paths import at
from visibility.jobframework.pods.group import PodGroup
from visibility.jobframework.pods.queued_pod import Parent
from visibility.model import names
from visibility.model.document import Document

STATEFUL_SET, LEADER_WORKER_SET = "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset"
SET_NAME_LABEL = "leaderworkerset.sigs.k8s.io/name"

_REPLICA_LABEL = "leaderworkerset.sigs.k8s.io/group-index"
_LEADER_ANNOTATION = "leaderworkerset.sigs.k8s.io/leader-name"
_PASSED_ON = (names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL)
_MOST_REPLICAS = 10_000


def with_marked_templates(parent: Job, document: Document) -> Document:
    """The parent's document with templates whose pods the webhook will gate."""
    labels = {key: parent.labels[key] for key in _PASSED_ON if key in parent.labels}
    labels[names.MANAGED_LABEL] = "true"
    annotations = {names.SUSPENDING_PARENT_ANNOTATION: parent.kind.framework}
    templates = []
    for template in parent.templates(document):
        metadata = at(template, ("metadata",))
        marks = {
            "labels": at(metadata, ("labels",)) | labels,
            "annotations": at(metadata, ("annotations",)) | annotations,
        }
        templates.append(template | {"metadata": metadata | marks})
    return parent.with_templates(document, templates)


def marked_by(parent: Job, document: Document) -> str:
    """The framework that has marked all of a parent's templates; empty if none has."""
    found = {
        at(template, ("metadata", "labels")).get(names.MANAGED_LABEL) == "true"
        and at(template, ("metadata", "annotations")).get(names.SUSPENDING_PARENT_ANNOTATION)
        for template in parent.templates(document)
    }
    return str(found.pop() or "") if len(found) == 1 else ""


def parent_refusals(old: Job, new: Job, stored: Document) -> Iterator[str]:
    """Why an edit of a parent whose templates we have marked is refused."""
    kind, has_groups = new.kind.name, new.kind.framework in (STATEFUL_SET, LEADER_WORKER_SET)
    if old.labelled and not new.labelled:
        yield f"label {names.QUEUE_LABEL} cannot be removed; delete the {kind} instead"
    elif (
        old.queue_name != new.queue_name and has_groups and at(stored, ("status", "readyReplicas"))
    ):
        yield f"label {names.QUEUE_LABEL} can change only while no pod of the {kind} is ready"


def membership(parent: Job, pod: Document) -> dict[str, str]:
    """The annotations that make a new pod a member of its parent's group, if it can be told."""
    labels, annotations = (at(pod, ("metadata", key)) for key in ("labels", "annotations"))
    replica = labels.get(_REPLICA_LABEL) if parent.kind.framework == LEADER_WORKER_SET else ""
    if replica is None or parent.problem:
        return {}
    group = Parent(parent.kind.framework, parent.name, parent.uid, replica)
    return {
        names.PARENT_ANNOTATION: str(group),
        names.POD_GROUP_LABEL: parent.workload_name(parent.name, parent.uid, replica),
        names.POD_GROUP_SIZE_ANNOTATION: str(max(1, sum(each.count for each in parent.pod_sets))),
        names.ROLE_ANNOTATION: parent.pod_sets[-1 if _LEADER_ANNOTATION in annotations else 0].name,
        names.FAST_ADMISSION_ANNOTATION: "true",
        names.SERVING_ANNOTATION: "true",
    }


def wanted_pods(
    parent: Job, document: Document, name: str, group: PodGroup | None, detached: Mapping[str, int]
) -> dict[str, int]:
    """How many pods of each pod set the group of this name needs quota for."""
    present = (
        Counter(pod.role for pod in group.members if pod.is_gated) if group else Counter[str]()
    )
    if parent.kind.framework == LEADER_WORKER_SET and group is None:
        replicas = range(min(document["spec"].get("replicas", 1), _MOST_REPLICAS))
        if all(parent.workload_name(parent.name, parent.uid, str(i)) != name for i in replicas):
            return {}
    return {
        each.name: max(each.count - detached.get(each.name, 0), present[each.name])
        for each in parent.pod_sets
    }


def sized_by(group: PodGroup, parent: Job, wanted: Mapping[str, int]) -> PodGroup:
    """The group with its parent's queue and pod sets. A real pod tells more than its template."""
    real = {pod.role: pod.pod_sets[0] for pod in reversed(group.members) if pod.is_gated}
    pod_sets = tuple(
        replace(real.get(each.name, each), name=each.name, count=wanted[each.name])
        for each in parent.pod_sets
    )
    labels = group.labels | {key: parent.labels[key] for key in _PASSED_ON if key in parent.labels}
    return replace(group, pod_sets=pod_sets, labels=labels)
