"""A Pod's document as it is gated, ungated and let go of, and the edits that it may not have."""

from collections.abc import Iterator

from visibility.jobframework.documents import ADDED_LABELS, add_admission
from visibility.jobframework.job import Job, prebuilt_of
from visibility.jobframework.paths import at
from visibility.jobframework.pods.queued_pod import GATES, QueuedPod, gates_in, group_of, role_hash
from visibility.jobframework.validation import gates_of, grows
from visibility.model import names
from visibility.model.document import Document
from visibility.model.kueue import topology
from visibility.model.kueue.catalog import Flavor
from visibility.model.kueue.workload import PodSetAssignment, Workload
from visibility.model.selectors import is_label_value

_MEMBERSHIP = (
    names.FAST_ADMISSION_ANNOTATION,
    names.POD_GROUP_LABEL,
    names.POD_GROUP_SIZE_ANNOTATION,
    names.SERVING_ANNOTATION,
)
_MARKS = (
    names.PARENT_ANNOTATION,
    names.PREBUILT_ANNOTATION,
    names.SUBMITTER_ANNOTATION,
    names.SUBMITTED_AT_ANNOTATION,
)
_FIXED = {
    "label": (names.MANAGED_LABEL, names.POD_GROUP_LABEL, *ADDED_LABELS),
    "annotation": (
        *_MEMBERSHIP,
        *_MARKS,
        names.ROLE_ANNOTATION,
        names.SUSPENDING_PARENT_ANNOTATION,
        names.WORKLOAD_ANNOTATION,
    ),
}


def gated(document: Document, queue: str, stamp: str, membership: dict[str, str]) -> Document:
    """A new pod, held until it is admitted. `membership` is for one that has a parent."""
    metadata, spec = document["metadata"], document["spec"]
    labels = _without(metadata.get("labels"), *ADDED_LABELS) | {names.MANAGED_LABEL: "true"}
    annotations = _without(metadata.get("annotations"), *_MARKS, names.WORKLOAD_ANNOTATION)
    annotations |= membership | {names.SUBMITTED_AT_ANNOTATION: stamp}
    if queue:
        labels[names.QUEUE_LABEL] = queue
    if membership and is_label_value(membership[names.POD_GROUP_LABEL]):
        labels[names.POD_GROUP_LABEL] = annotations.pop(names.POD_GROUP_LABEL)
    if prebuilt := prebuilt_of(metadata):
        annotations[names.PREBUILT_ANNOTATION] = prebuilt
    if index := labels.get(annotations.get(names.POD_GROUP_INDEX_ANNOTATION, "")):
        labels[names.POD_GROUP_INDEX_LABEL] = index
    # We are called again after another webhook has changed the pod, and may have to amend its role.
    if not membership and not (prebuilt and names.ROLE_ANNOTATION in annotations):
        annotations[names.ROLE_ANNOTATION] = role_hash(spec)
    marked = metadata | {"labels": labels, "annotations": annotations}
    if group_of(marked) and not membership:
        others = _other_finalizers(metadata)
        marked["finalizers"] = [*others, names.POD_FINALIZER]
    gates = [{"name": name} for name in dict.fromkeys((*gates_in(document), *GATES))]
    return document | {"metadata": marked, "spec": spec | {"schedulingGates": gates}}


def ungated(
    document: Document, job: Job, workload: Workload, given: PodSetAssignment, flavors: list[Flavor]
) -> Document:
    """The pod as it may run. Raises ConflictingValuesError."""
    metadata = {key: dict(at(document, ("metadata", key))) for key in ("labels", "annotations")}
    pod = {"metadata": metadata, "spec": dict(document["spec"])}
    add_admission(pod, job, workload, given, flavors)
    kept = [topology.GATE] if given.topology else []
    gates = [name for name in gates_in(document) if name not in GATES or name in kept]
    return document | {
        "metadata": document["metadata"] | pod["metadata"],
        "spec": pod["spec"] | {"schedulingGates": [{"name": name} for name in gates]},
    }


def released(document: Document) -> Document:
    """The merge patch that makes it an ordinary pod, which may run."""
    metadata = document["metadata"]
    gates = [{"name": name} for name in gates_in(document) if name not in GATES]
    return {
        "metadata": {
            "labels": dict.fromkeys((names.MANAGED_LABEL, names.POD_JOB_UID_LABEL)),
            "annotations": dict.fromkeys((*_MARKS, names.ROLE_ANNOTATION)),
            "finalizers": _other_finalizers(metadata),
        },
        "spec": {"schedulingGates": gates},
    }


def detached() -> Document:
    """The merge patch that takes a pod out of its parent's group."""
    metadata = {"labels": {names.POD_GROUP_LABEL: None}, "annotations": dict.fromkeys(_MEMBERSHIP)}
    return {"metadata": metadata}


def is_held(pod: QueuedPod) -> bool:
    return bool(pod.role) and pod.labels.get(names.MANAGED_LABEL) == "true"


def takes_new_place(old: QueuedPod, new: QueuedPod) -> bool:
    return is_held(old) and old.is_gated and not old.group and old.queue_name != new.queue_name


def edit_refusals(
    old: QueuedPod, new: QueuedPod, stored: Document, sent: Document
) -> Iterator[str]:
    """Why anybody but us may not make this edit."""
    if not is_held(old):
        if is_held(new) or (new.labelled and not old.labelled):
            yield "a Pod can be queued only as it is created, since it cannot be gated later"
        return
    if {*GATES} & {*gates_in(stored)} - {*gates_in(sent)}:
        where = f"LocalQueue {old.queue_name}" if old.labelled else "a queue"
        yield f"spec.schedulingGates: this Pod waits in {where}, and is ungated when it is admitted"
    moves = takes_new_place(old, new) and new.labelled
    for part, keys in _FIXED.items():
        before, after = (at(each, ("metadata", f"{part}s")) for each in (stored, sent))
        for key in keys:
            if before.get(key) != after.get(key) and not (
                moves and key == names.SUBMITTED_AT_ANNOTATION
            ):
                yield f"{part} {key} cannot be edited"
    if old.queue_name != new.queue_name and not moves:
        yield f"label {names.QUEUE_LABEL} can change only on a gated Pod that is in no group"
    if old.max_execution_seconds != new.max_execution_seconds and not old.is_gated:
        yield f"label {names.MAX_EXECUTION_TIME_LABEL} can change only while the Pod is gated"
    if old.priority_class and not new.priority_class:
        yield f"label {names.PRIORITY_CLASS_LABEL} can be changed, but not removed"
    if not gates_of(new) <= gates_of(old):
        yield f"annotation {names.GATES_ANNOTATION}: gates can only be removed"
    if new.is_retriable and not old.is_retriable:
        yield f"annotation {names.RETRIABLE_ANNOTATION} cannot be taken back"
    if grows(old, new):
        yield "the requests of a queued Pod cannot be raised"
    if new.problem and new.problem != old.problem:
        yield new.problem


def _without(values: dict[str, str] | None, *keys: str) -> dict[str, str]:
    return {key: value for key, value in (values or {}).items() if key not in keys}


def _other_finalizers(metadata: Document) -> list[str]:
    return [name for name in metadata.get("finalizers") or () if name != names.POD_FINALIZER]
