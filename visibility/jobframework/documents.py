"""Builds API objects: a job's Workload, and the job as it is once started or restored."""

import itertools
from collections.abc import Iterable, Sequence

import msgspec

from visibility.jobframework.containers import at_full_size, at_size
from visibility.jobframework.job import Job
from visibility.jobframework.job_workload import WORKLOAD_PRIORITY_CLASS, copied_labels
from visibility.jobframework.paths import at
from visibility.model import kinds, names
from visibility.model.core.sizes import Size
from visibility.model.document import Document
from visibility.model.kueue import topology
from visibility.model.kueue.catalog import Flavor
from visibility.model.kueue.workload import PodSetAssignment, PriorityClassRef, Workload
from visibility.model.meta import Owner
from visibility.model.times import format_micros

_ADMISSION_LABELS = (names.POD_SET_LABEL, names.LOCAL_QUEUE_LABEL, names.CLUSTER_QUEUE_LABEL)
ADDED_LABELS = (*_ADMISSION_LABELS, names.POD_JOB_UID_LABEL)
_SCHEDULING_FIELDS = ("nodeSelector", "tolerations", "schedulingGates")


class ConflictingValuesError(ValueError):
    """Flavors or admission checks give a label, annotation or node selector two values."""


def priority_fields(priority: int, reference: PriorityClassRef | None) -> Document:
    if reference is None:
        return {"priority": priority}
    own = reference.kind == WORKLOAD_PRIORITY_CLASS
    group = names.KUEUE_GROUP if own else "scheduling.k8s.io"
    return {"priority": priority, "priorityClassRef": {"group": group, **reference._asdict()}}


def requested_fields(job: Job, templates: list[Document]) -> Document:
    """All of a Workload that a reservation freezes, as a merge patch."""
    pod_sets = []
    for each, template in zip(job.pod_sets, templates, strict=True):
        given = at(template, ("metadata", "labels"))
        labels = {k: v for k, v in given.items() if k not in job.generated_labels}
        # A Go client drops empty maps, and its update would then seem to change the pod sets.
        metadata = at(template, ("metadata",)) | {"labels": labels}
        template = template | {"metadata": {k: v for k, v in metadata.items() if v != {}}}
        pod_sets.append({"name": each.name, "count": each.count, "template": template})
        if smallest := each.min_count_below(each.count):
            pod_sets[-1]["minCount"] = smallest
        if each.topology:
            ranks = {"podIndexLabel": job.index_label} if job.index_label else {}
            pod_sets[-1]["topologyRequest"] = topology.render_request(each.topology) | ranks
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
            "podSets": pod_sets,
        },
    }


def owner_references(job: Job) -> list[Document]:
    def reference(owner: Owner) -> Document:
        type_ = {"apiVersion": owner.api_version, "kind": owner.kind}
        return type_ | {"name": owner.name, "uid": owner.uid}

    if controller := job.workload_owner:
        # Blocking takes a right to the owner's finalizers, which we have only for Jobs.
        blocks = controller.framework == names.BATCH_FRAMEWORK
        return [reference(controller) | {"controller": True, "blockOwnerDeletion": blocks}]
    return [reference(owner) for each in job.objects if (owner := each.workload_owner)]


def claim(job: Job, finalizers: Iterable[str] = ()) -> Document:
    """The metadata that makes a Workload this job's, and ours to keep."""
    is_default = job.kind.framework == names.BATCH_FRAMEWORK
    annotations = {
        names.FRAMEWORK_ANNOTATION: "" if is_default else job.kind.framework,
        names.SUBMITTER_ANNOTATION: job.known_submitter,
        names.HOLD_ANNOTATION: "true" if job.held else "",
    }
    return {
        "labels": {names.JOB_UID_LABEL: job.uid},
        "annotations": {key: value for key, value in annotations.items() if value},
        "ownerReferences": owner_references(job),
        "finalizers": list(dict.fromkeys((*finalizers, names.IN_USE_FINALIZER))),
    }


def deadline_annotation(job: Job) -> Document:
    return {names.DEADLINE_ANNOTATION: job.enforced_deadline and str(job.enforced_deadline)}


def hold_annotations(workload: Workload, held: bool, now: float) -> Document:
    """The patch that holds or releases a Workload. One that waits takes a new place on release."""
    if held or workload.admitted:
        return {names.HOLD_ANNOTATION: "true" if held else None}
    stamp = format_micros(int(now * 1e6))
    return {names.HOLD_ANNOTATION: None, names.RELEASED_AT_ANNOTATION: stamp}


def new_workload(job: Job, templates: list[Document], priority: Document) -> Document:
    requested, ours = requested_fields(job, templates), claim(job)
    annotations = requested["metadata"]["annotations"] | {names.GATES_ANNOTATION: job.gates}
    annotations |= deadline_annotation(job)
    metadata = {
        "namespace": job.namespace,
        "name": job.workload_key[1],
        "labels": copied_labels(job.labels) | ours["labels"],
        "annotations": {k: v for k, v in annotations.items() if v} | ours["annotations"],
    }
    return {
        "apiVersion": kinds.WORKLOAD.api_version,
        "kind": kinds.WORKLOAD.name,
        "metadata": ours | metadata,
        "spec": {k: v for k, v in requested["spec"].items() if v is not None} | priority,
    }


def started(
    job: Job,
    document: Document,
    workload: Workload,
    originals: list[Document],
    flavors: list[Flavor],
) -> Document:
    """The job's document as it may run. `originals` are the Workload's stored pod sets.

    It is built on their templates, so nothing edited into the job since then survives.
    """
    templates = []
    pod_sets = zip(job.templates(document), job.pod_sets, workload.pod_sets, strict=True)
    for (template, current, asked), original in zip(pod_sets, originals, strict=True):
        given = workload.assignment(asked)
        templates.append(_original_template(job, template, original["template"]))
        add_admission(templates[-1], job, workload, given, flavors)
        if asked.min_count and given.count < min(current.count, workload.remaining(asked)):
            document = job.with_count(document, current.name, given.count)
    return job.with_suspend(job.with_templates(document, templates), False)


def add_admission(
    template: Document, job: Job, workload: Workload, given: PodSetAssignment, flavors: list[Flavor]
) -> None:
    """Writes into a template its size, its flavors, the checks' updates and our labels."""
    assert workload.admission is not None
    metadata, spec, name = template["metadata"], template["spec"], given.pod_set
    spec["containers"] = at_size(spec["containers"], given.sizes)
    updates = [u for c in workload.checks for u in c.pod_set_updates if u.get("name") == name]
    for flavor in flavors:
        if any(fr.flavor == flavor.name for fr, _ in given.usage):
            tolerations = list(msgspec.to_builtins(flavor.tolerations))
            updates.append({"nodeSelector": flavor.node_labels, "tolerations": tolerations})
    for change in updates:
        _merge(metadata, change, "labels")
        _merge(metadata, change, "annotations")
        _merge(spec, change, "nodeSelector")
        for toleration in change.get("tolerations") or ():
            if toleration not in spec.get("tolerations", ()):
                spec["tolerations"] = [*spec.get("tolerations", ()), toleration]
    if given.topology:
        spec["schedulingGates"] = [*_other_gates(spec), {"name": topology.GATE}]
        if topology.ANNOTATIONS.isdisjoint(metadata["annotations"]):
            # By this, its pods are told from others that take room on the nodes.
            metadata["annotations"][topology.UNCONSTRAINED_ANNOTATION] = "true"
    values = (name, workload.queue_name, workload.admission.cluster_queue)
    ours = zip(_ADMISSION_LABELS, values, strict=True)
    # A ClusterQueue's name may be too long for a label.
    metadata["labels"] |= {key: value for key, value in ours if len(value) < 64}
    if not job.uid_labels or metadata["labels"].get(job.uid_labels[0]) != job.uid:
        # Nothing else would tell its pods once it is deleted, as in a Job with manualSelector.
        metadata["labels"][names.POD_JOB_UID_LABEL] = job.uid
    metadata["annotations"][names.WORKLOAD_ANNOTATION] = workload.name


def restored(
    job: Job, document: Document, originals: Sequence[Document], sizes: Iterable[Size] = ()
) -> Document:
    """The job's document without what starting added. With no `originals`, only our marks go."""
    templates, by_name = [], {original.get("name"): original for original in originals}
    # A prebuilt Workload names its pod sets as it likes. Any other job may have lost or gained one.
    known = originals if job.prebuilt else [by_name.get(each.name) for each in job.pod_sets]
    padded = itertools.chain(known, itertools.repeat(None))
    for template, current, original in zip(
        job.templates(document), job.pod_sets, padded, strict=False
    ):
        template = _original_template(job, template, original["template"] if original else template)
        template["metadata"]["annotations"].pop(names.WORKLOAD_ANNOTATION, None)
        for label in ADDED_LABELS:
            template["metadata"]["labels"].pop(label, None)
        if not original and "schedulingGates" in template["spec"]:
            template["spec"]["schedulingGates"] = _other_gates(template["spec"])
        if original:
            spec, asked = template["spec"], original["template"]["spec"]
            spec["containers"] = at_full_size(spec["containers"], asked["containers"], sizes)
            if original.get("minCount") and current.count < original["count"]:
                document = job.with_count(document, current.name, original["count"])
        templates.append(template)
    return job.with_templates(document, templates)


def _original_template(job: Job, current: Document, original: Document) -> Document:
    """A copy of a template with the labels, annotations and scheduling fields of the original."""
    labels = at(current, ("metadata", "labels"))
    # A prebuilt Workload was not made from this template, and lacks its labels.
    metadata = (current if job.prebuilt else original).get("metadata") or {}
    spec = {k: v for k, v in current["spec"].items() if k not in _SCHEDULING_FIELDS}
    return {
        "metadata": at(current, ("metadata",))
        | {
            "labels": (metadata.get("labels") or {})
            | {key: labels[key] for key in job.generated_labels if key in labels},
            "annotations": dict(metadata.get("annotations") or {}),
        },
        "spec": spec | {k: v for k, v in original["spec"].items() if k in _SCHEDULING_FIELDS},
    }


def _other_gates(spec: Document) -> list[Document]:
    return [gate for gate in spec.get("schedulingGates") or () if gate["name"] != topology.GATE]


def _merge(target: Document, source: Document, field: str) -> None:
    for key, value in (source.get(field) or {}).items():
        existing = target.get(field) or {}
        if existing.get(key, value) != value:
            raise ConflictingValuesError(
                f"{field}: {key} cannot be both {existing[key]!r} and {value!r}"
            )
        target[field] = existing | {key: value}
