"""Keeps what admission wrote into a Job when the Job's own manifest is sent again.

A manifest says `suspend: true` of a Job that runs, and lacks the flavor's tolerations. GitOps tools
send it every few minutes. To obey it would stop the Job, and to refuse it would fail their sync.
"""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from visibility.jobframework.validation import (
    JobUpdate,
    awaits_admission,
    changes_needing_suspension,
    gates_of,
)
from visibility.model import names
from visibility.model.core.sizes import shrunk
from visibility.model.document import Document
from visibility.model.job import Job, parse_job
from visibility.model.kueue.workload import Workload

MARKS = (names.SUBMITTED_AT_ANNOTATION, names.COVERED_BY_ANNOTATION, names.SENT_TO_ANNOTATION)
"""The annotations that only the webhook sets."""


class Kept(NamedTuple):
    document: Document
    warnings: list[str]
    """For what the user may have meant."""


def keep_our_values(
    edit: JobUpdate, stored: Document, sent: Document, workload: Workload | None
) -> Kept:
    """The Job that was sent, with our values in place of those that would undo them."""
    old = edit.old
    assert old is not None
    job: Document = sent | {
        "metadata": dict(sent["metadata"]),
        "spec": dict(sent.get("spec") or {}),
    }
    if old.started:
        _keep_template(stored["spec"]["template"], job["spec"])
        if workload and workload.job_uid == old.uid:
            _keep_size(old, edit.new, workload, stored["spec"], job["spec"])
    if old.outcome:
        return Kept(job, [])

    warnings = list(_keep_metadata(edit, old, stored["metadata"], job["metadata"]))
    if old.suspended != edit.new.suspended and not old.covered_by:
        new = parse_job(job)
        if edit.new_claim or new.labelled:
            warnings += _keep_suspend(old, new, job["spec"])
    return Kept(job, warnings)


def managed_fields_without_us(stored: Document) -> list[Document] | None:
    """For a write of our own. A field that we owned would be a conflict for server-side apply."""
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


def _keep_template(stored: Document, spec: Document) -> None:
    """Fills in what was left out. A value that was changed is for kube-apiserver to refuse."""
    template = dict(spec.get("template") or {})
    for part, fields in (("metadata", ("labels", "annotations")), ("spec", ("nodeSelector",))):
        template[part] = dict(template.get(part) or {})
        for field in fields:
            if values := stored[part].get(field):
                template[part][field] = values | (template[part].get(field) or {})
    tolerations = stored["spec"].get("tolerations")
    if tolerations and all(t in tolerations for t in template["spec"].get("tolerations") or ()):
        template["spec"]["tolerations"] = tolerations
    spec["template"] = template


def _keep_size(old: Job, new: Job, workload: Workload, stored: Document, spec: Document) -> None:
    """A Job that started smaller than it asked for stays so while it asks for the same."""
    asked = workload.pod_sets[0]
    if old.min_count and old.count < new.count == asked.count:
        spec |= {key: stored[key] for key in ("parallelism", "completions") if key in stored}
    if workload.sizes and shrunk(new.shape, workload.sizes).demand == old.shape.demand:
        pod = spec["template"]["spec"]
        pairs = zip(pod["containers"], stored["template"]["spec"]["containers"], strict=True)
        pod["containers"] = [sent | {"resources": c.get("resources", {})} for sent, c in pairs]


def _keep_suspend(old: Job, new: Job, spec: Document) -> Iterator[str]:
    if old.suspended:
        spec["suspend"] = True
        yield f"spec.suspend stays true: {awaits_admission(old)}"
    elif not any(changes_needing_suspension(old, new)):
        spec["suspend"] = False
        yield (
            "spec.suspend stays false: this Job is admitted and runs on. "
            "To pause it, set spec.active to false on its Workload"
        )
