"""Keeps what admission wrote into a Job when the Job's own manifest is sent again.

A manifest says `suspend: true` of a Job that runs, and lacks the flavor's tolerations. GitOps tools
send it every few minutes. To obey it would stop the Job, and to refuse it would fail their sync.
"""

from collections.abc import Iterator

import orjson

from visibility.jobframework.job import Job
from visibility.jobframework.paths import at, dotted, with_value
from visibility.jobframework.validation import (
    JobUpdate,
    awaits_admission,
    changes_needing_suspension,
    gates_of,
)
from visibility.model import names
from visibility.model.core.sizes import shrunk
from visibility.model.document import Document
from visibility.model.kueue.workload import Workload

MARKS = (
    names.SUBMITTED_AT_ANNOTATION,
    names.SUBMITTER_ANNOTATION,
    names.COVERED_BY_ANNOTATION,
    names.SENT_TO_ANNOTATION,
    names.PREBUILT_ANNOTATION,
)
"""The annotations that only the webhook sets."""


def keep_our_values(
    edit: JobUpdate, stored: Document, sent: Document, workload: Workload | None
) -> tuple[Document, list[str]]:
    """The job that was sent, with our values in place of those that undo them, and warnings."""
    old = edit.old
    assert old is not None
    job = sent | {"metadata": dict(sent["metadata"]), "spec": sent.get("spec") or {}}
    if old.started:
        job = old.with_templates(
            job, map(_kept_template, old.templates(stored), old.templates(job))
        )
        if workload and workload.job_uid == old.uid:
            job = _kept_size(old, edit.new, workload, stored, job)
    if old.outcome:
        return job, []

    warnings = list(_keep_metadata(edit, old, stored["metadata"], job["metadata"]))
    if old.suspended != edit.new.suspended and not old.covered_by:
        new = old.parse(job)
        if (edit.new_managed_by or new.labelled) and (warning := _why_suspend_stays(old, new)):
            return old.with_suspend(job, old.suspended), [*warnings, warning]
    return job, warnings


def managed_fields_without_us(stored: Document) -> list[Document] | None:
    """The managedFields to store with our writes. Ours would conflict with a user's apply."""
    entries = stored["metadata"].get("managedFields") or []
    try:
        orjson.dumps([[entries]])
    except orjson.JSONEncodeError:
        # Any user can nest them too deeply to encode, and the Job must still start and stop.
        return None
    return [entry for entry in entries if entry.get("manager") != names.APP]


def _keep_metadata(
    edit: JobUpdate, old: Job, stored: Document, metadata: Document
) -> Iterator[str]:
    ours, annotations = stored.get("annotations") or {}, dict(metadata.get("annotations") or {})
    if not gates_of(edit.new) <= gates_of(old):
        yield f"annotation {names.GATES_ANNOTATION}: gates can only be removed, so none is added"
        annotations[names.GATES_ANNOTATION] = ",".join(sorted(gates_of(edit.new) & gates_of(old)))
        if not annotations[names.GATES_ANNOTATION]:
            del annotations[names.GATES_ANNOTATION]
    for key in (*MARKS, names.FENCE_ANNOTATION):
        if annotations.pop(key, ours.get(key)) != ours.get(key):
            yield f"annotation {key} cannot be edited, and stays as it was"
        if key in ours:
            annotations[key] = ours[key]
    if annotations != (metadata.get("annotations") or {}):
        metadata["annotations"] = annotations

    by_default = old.queue_name in (old.sent_to, names.DEFAULT_QUEUE)
    if old.labelled and by_default and not edit.new.labelled:
        metadata["labels"] = edit.new.labels | {names.QUEUE_LABEL: old.queue_name}


def _kept_template(stored: Document, sent: Document) -> Document:
    """Fills in what was left out. A value that was changed is for kube-apiserver to refuse."""
    template = dict(sent)
    for part, fields in (("metadata", ("labels", "annotations")), ("spec", ("nodeSelector",))):
        template[part] = dict(template.get(part) or {})
        for field in fields:
            if values := at(stored, (part, field)):
                template[part][field] = values | (template[part].get(field) or {})
    for field in ("tolerations", "schedulingGates"):
        items = stored["spec"].get(field)
        if items and all(item in items for item in template["spec"].get(field) or ()):
            template["spec"][field] = items
    return template


def _kept_size(old: Job, new: Job, workload: Workload, stored: Document, job: Document) -> Document:
    """Keeps a job that started smaller than it asked for so, while it asks for the same."""
    paths = old.template_paths(job)
    pod_sets = zip(workload.pod_sets, old.pod_sets, new.pod_sets, paths, strict=False)
    for asked, was, now, template in pod_sets:
        if was.min_count and was.count < now.count == asked.count:
            job = old.with_stored_count(job, was.name, stored)
        if workload.sizes and shrunk(now.shape, workload.sizes).demand == was.shape.demand:
            path = (*template, "spec", "containers")
            pairs = zip(at(job, path), at(stored, path), strict=True)
            kept = [sent | {"resources": c.get("resources", {})} for sent, c in pairs]
            job = with_value(job, path, kept)
    return job


def _why_suspend_stays(old: Job, new: Job) -> str:
    """The warning for an edit of the suspend field that is undone; empty if the edit stands."""
    field = dotted(old.suspend_path)
    if old.suspended:
        return f"{field} stays true: {awaits_admission(old)}"
    if changes_needing_suspension(old, new):
        return ""
    return (
        f"{field} stays false: this {old.kind.name} is admitted and runs on. "
        "To pause it, set spec.active to false on its Workload"
    )
