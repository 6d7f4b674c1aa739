"""The Workload object for a Job object, and the patches that start and restore the Job."""

from collections.abc import Iterable

import msgspec

from visibility.controllers.jobs.containers import at_full_size, at_size
from visibility.jobframework.job_workload import (
    JOB_IDENTITY,
    WORKLOAD_PRIORITY_CLASS,
    copied_labels,
    min_count,
)
from visibility.kube.writes import difference
from visibility.model import kinds, names
from visibility.model.core.sizes import Size
from visibility.model.document import Document
from visibility.model.job import POD_SET, Job
from visibility.model.kueue.catalog import Flavor
from visibility.model.kueue.workload import PriorityClassRef, Workload
from visibility.model.times import format_micros

_ADMISSION_LABELS = (names.POD_SET_LABEL, names.LOCAL_QUEUE_LABEL, names.CLUSTER_QUEUE_LABEL)
_SCHEDULING_FIELDS = ("nodeSelector", "tolerations", "schedulingGates")


class ConflictingValuesError(ValueError):
    pass


def priority_fields(priority: int, reference: PriorityClassRef | None) -> Document:
    if reference is None:
        return {"priority": priority}
    own = reference.kind == WORKLOAD_PRIORITY_CLASS
    group = names.KUEUE_GROUP if own else "scheduling.k8s.io"
    return {"priority": priority, "priorityClassRef": {"group": group, **reference._asdict()}}


def requested_fields(job: Job, document: Document) -> Document:
    """All of a Workload that a reservation freezes, as a merge patch."""
    template = document["spec"]["template"]
    metadata = template.get("metadata") or {}
    labels = {k: v for k, v in (metadata.get("labels") or {}).items() if k not in JOB_IDENTITY}
    pod_set = {
        "name": POD_SET,
        "count": job.count,
        "template": template | {"metadata": metadata | {"labels": labels}},
    }
    if smallest := min_count(job, job.count):
        pod_set["minCount"] = smallest
    stamp = None if job.submitted_at is None else format_micros(job.submitted_at)
    annotations = {
        names.SUBMITTED_AT_ANNOTATION: stamp,
        names.MIN_REQUESTS_ANNOTATION: job.min_requests or None,
    }
    return {
        "metadata": {"annotations": annotations},
        "spec": {
            "queueName": job.queue_name or None,
            "maximumExecutionTimeSeconds": job.max_execution_seconds,
            "podSets": [pod_set],
        },
    }


def new_workload(job: Job, document: Document, priority: Document) -> Document:
    requested = requested_fields(job, document)
    annotations = requested["metadata"]["annotations"] | {names.GATES_ANNOTATION: job.gates}
    owner = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "name": job.name, "uid": job.uid}
    return {
        "apiVersion": kinds.WORKLOAD.api_version,
        "kind": kinds.WORKLOAD.name,
        "metadata": {
            "namespace": job.namespace,
            "name": job.workload_key[1],
            "labels": copied_labels(job.labels) | {names.JOB_UID_LABEL: job.uid},
            "annotations": {key: value for key, value in annotations.items() if value},
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
            "finalizers": [names.IN_USE_FINALIZER],
        },
        "spec": {k: v for k, v in requested["spec"].items() if v is not None} | priority,
    }


def start_patch(
    job: Job, document: Document, workload: Workload, original: Document, flavors: Iterable[Flavor]
) -> Document:
    """Built on the Workload's template, so nothing edited into the Job since then survives."""
    assert workload.admission is not None
    template = _restored(document, original)
    metadata, spec = template["metadata"], template["spec"]
    spec["containers"] = at_size(spec["containers"], workload.sizes)
    updates = [u for c in workload.checks for u in c.pod_set_updates if u.get("name") == POD_SET]
    for flavor in flavors:
        tolerations = list(msgspec.to_builtins(flavor.tolerations))
        updates.append({"nodeSelector": flavor.node_labels, "tolerations": tolerations})
    for change in updates:
        _merge(metadata, change, "labels")
        _merge(metadata, change, "annotations")
        _merge(spec, change, "nodeSelector")
        for toleration in change.get("tolerations") or ():
            if toleration not in spec.get("tolerations", ()):
                spec["tolerations"] = [*spec.get("tolerations", ()), toleration]
    values = (POD_SET, workload.queue_name, workload.admission.cluster_queue)
    # A ClusterQueue's name may be too long for a label.
    metadata["labels"] |= {
        k: v for k, v in zip(_ADMISSION_LABELS, values, strict=True) if len(v) < 64
    }
    if metadata["labels"].get(names.CONTROLLER_UID_LABEL) != job.uid:
        # With manualSelector, nothing else would tell its pods once the Job is deleted.
        metadata["labels"][names.POD_JOB_UID_LABEL] = job.uid
    metadata["annotations"][names.WORKLOAD_ANNOTATION] = workload.name

    patch = {"suspend": False, "template": difference(document["spec"]["template"], template)}
    (pod_set,) = workload.pod_sets
    granted = sum(assignment.count for assignment in workload.admission.assignments)
    if pod_set.min_count and granted < min(job.count, workload.remaining(pod_set)):
        patch |= _resized(job, granted)
    return {"spec": patch}


def restore_patch(
    job: Job, document: Document, original: Document | None, sizes: Iterable[Size] = ()
) -> Document:
    """Takes out what starting added. Without the Workload, only our own marks can be told."""
    current = document["spec"]["template"]
    template = _restored(document, original or {"template": current})
    template["metadata"]["annotations"].pop(names.WORKLOAD_ANNOTATION, None)
    for label in (*_ADMISSION_LABELS, names.POD_JOB_UID_LABEL):
        template["metadata"]["labels"].pop(label, None)
    if original:
        spec, asked = template["spec"], original["template"]["spec"]
        spec["containers"] = at_full_size(spec["containers"], asked["containers"], sizes)
    patch = {"template": difference(current, template)}
    if original and original.get("minCount") and job.count < original["count"]:
        patch |= _resized(job, original["count"])
    return {"spec": patch}


def _restored(document: Document, pod_set: Document) -> Document:
    current, original = document["spec"]["template"], pod_set["template"]
    labels = current["metadata"].get("labels") or {}
    metadata = original.get("metadata") or {}
    spec = {k: v for k, v in current["spec"].items() if k not in _SCHEDULING_FIELDS}
    return {
        "metadata": current["metadata"]
        | {
            "labels": (metadata.get("labels") or {})
            | {key: labels[key] for key in JOB_IDENTITY if key in labels},
            "annotations": dict(metadata.get("annotations") or {}),
        },
        "spec": spec | {k: v for k, v in original["spec"].items() if k in _SCHEDULING_FIELDS},
    }


def _merge(target: Document, source: Document, field: str) -> None:
    for key, value in (source.get(field) or {}).items():
        existing = target.get(field) or {}
        if existing.get(key, value) != value:
            raise ConflictingValuesError(
                f"{field}: {key} cannot be both {existing[key]!r} and {value!r}"
            )
        target[field] = existing | {key: value}


def _resized(job: Job, count: int) -> Document:
    return {"parallelism": count} | ({"completions": count} if job.equal_completions else {})
