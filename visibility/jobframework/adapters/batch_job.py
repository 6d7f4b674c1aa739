"""The adapter for batch/v1 Jobs, which have one pod set."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from visibility.jobframework.job import Job, JobPodSet, JobResult, not_positive
from visibility.jobframework.paths import Path, at
from visibility.model import kinds, names
from visibility.model.core.resizing import GATE_IS_OFF, is_immutable, may_be_resized
from visibility.model.document import Document
from visibility.model.kueue.workload import MAIN_POD_SET
from visibility.model.meta import positive

# The Job's end is certain, and it only waits for its pods to stop.
_DECIDED = ("FailureTarget", "SuccessCriteriaMet")
_MINIMUM = f"annotation {names.MIN_PARALLELISM_ANNOTATION}"
_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class _ReviewedSpec(Struct, rename="camel"):
    parallelism: int = 1
    completions: int | None = None
    active_deadline_seconds: int | None = None
    template: Document | None = None


class _SubmittedSpec(Struct, rename="camel", omit_defaults=True):
    template: Document
    parallelism: _Count | None = None
    completions: _Count | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] | None = None
    active_deadline_seconds: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    suspend: bool | None = None
    managed_by: str | None = None


class _Manifest(Struct, rename="camel"):
    spec: _SubmittedSpec
    api_version: Literal["batch/v1"] | None = None
    kind: Literal["Job"] | None = None


class BatchJob(Job, frozen=True, gc=False, kw_only=True):
    kind = kinds.JOB
    reviewed_spec = _ReviewedSpec
    manifest = _Manifest
    count_field = "spec.parallelism"
    resizable = True
    name_labels = names.JOB_NAME_LABELS
    uid_labels = names.JOB_UID_LABELS
    index_label = names.COMPLETION_INDEX_LABEL
    generated_labels = ("job-name", *names.JOB_UID_LABELS)

    parallelism: int = 1
    has_start_time: bool = False

    @classmethod
    def template_paths(cls, document: Document) -> list[Path]:
        return [("spec", "template")]

    @classmethod
    def parse(cls, document: Document) -> Self:
        spec, status = document.get("spec") or {}, document.get("status") or {}
        annotations = document["metadata"].get("annotations") or {}
        parallelism, completions = spec.get("parallelism", 1), spec.get("completions")
        succeeded, failed = status.get("succeeded", 0), status.get("failedIndexes")
        completed = succeeded + (_count_indexes(failed) if failed else 0)
        uncounted = len((status.get("uncountedTerminatedPods") or {}).get("succeeded") or ())
        pod_set = JobPodSet(
            MAIN_POD_SET,
            count=parallelism if completions is None else min(parallelism, completions),
            min_count=positive(annotations.get(names.MIN_PARALLELISM_ANNOTATION)),
            completions=completions,
            completed=completed,
            ready=(status.get("ready") or 0) + completed + uncounted,
            live=status.get("active", 0) + (status.get("terminating") or 0),
        )
        return cls.build(
            document,
            [pod_set],
            _problem(annotations, spec),
            parallelism=parallelism,
            scalable=annotations.get(names.EQUAL_COMPLETIONS_ANNOTATION) != "true",
            active_deadline_seconds=spec.get("activeDeadlineSeconds"),
            enforced_deadline=_enforced_deadline(spec),
            has_start_time=bool(status.get("startTime")),
            replaces_pods=_replaces_pods(spec, status, succeeded + uncounted),
            outcome=_outcome(status),
        )

    @classmethod
    def with_defaults(cls, manifest: Document) -> Document:
        metadata, spec = manifest["metadata"], manifest["spec"]
        labels = metadata.get("labels") or at(spec, ("template", "metadata", "labels"))
        counts = {} if "parallelism" in spec else {"completions": 1}
        return {"metadata": metadata | {"labels": labels}, "spec": counts | spec}

    def refusals(self, old: Self | None) -> Iterator[str]:
        new, before = self.pod_sets[0], old.pod_sets[0] if old else None
        resized = before is None or (before.min_count, before.count) != (new.min_count, new.count)
        if resized and new.min_count is not None and new.min_count >= new.count:
            yield (
                f"{_MINIMUM} must be less than the number of pods that run at once, "
                f"{new.count}; lower or remove it"
            )

    def frozen_changes(self, old: Self) -> dict[str, object]:
        minimum = old.pod_sets[0].min_count
        return {
            f"{_MINIMUM} can change": minimum != self.pod_sets[0].min_count,
            "spec.parallelism of a Job with a minimum can change": (
                minimum and old.parallelism != self.parallelism
            ),
        }

    def status_to_clear(self) -> Document:
        # Kubernetes lets a template's scheduling fields change only in a Job without a start time.
        return {"startTime": None} if self.has_start_time else {}

    def with_count(self, document: Document, pod_set: str, count: int) -> Document:
        counts = {"parallelism": count} | ({} if self.scalable else {"completions": count})
        return document | {"spec": document["spec"] | counts}

    def with_stored_count(self, document: Document, pod_set: str, stored: Document) -> Document:
        counts = {k: v for k, v in stored["spec"].items() if k in ("parallelism", "completions")}
        return document | {"spec": document["spec"] | counts}

    def resize_refusal(self, document: Document, code: int, message: str) -> str:
        if not is_immutable(code, message):
            return super().resize_refusal(document, code, message)
        return GATE_IS_OFF if may_be_resized(document) else ""


def _problem(annotations: dict[str, str], spec: Document) -> str:
    if problem := not_positive("annotation", annotations, names.MIN_PARALLELISM_ANNOTATION):
        return problem
    equal = annotations.get(names.EQUAL_COMPLETIONS_ANNOTATION, "false")
    if equal not in ("true", "false"):
        return f"annotation {names.EQUAL_COMPLETIONS_ANNOTATION} must be true or false"
    indexed = spec.get("completionMode") == "Indexed"
    if equal == "true" and not (indexed and spec.get("completions") == spec.get("parallelism", 1)):
        return (
            f"annotation {names.EQUAL_COMPLETIONS_ANNOTATION} needs an Indexed Job "
            "whose completions equal its parallelism"
        )
    return ""


def _count_indexes(intervals: str) -> int:
    """The size of a set such as `1,3-5`."""
    found = re.findall("([0-9]{1,10})(?:-([0-9]{1,10}))?", intervals)
    return sum(int(last or first) - int(first) + 1 for first, last in found)


def _replaces_pods(spec: Document, status: Document, succeeded: int) -> bool:
    # In a work queue, the first success means that the work has run out.
    if spec.get("completions") is None and succeeded:
        return False
    conditions = status.get("conditions") or ()
    return not any(c["type"] in _DECIDED and c["status"] == "True" for c in conditions)


def _outcome(status: Document) -> JobResult | None:
    for condition in status.get("conditions") or ():
        if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
            return JobResult(condition["type"] == "Complete", condition.get("message", ""))
    return None


def _enforced_deadline(spec: Document) -> int | None:
    is_built_in = spec.get("managedBy") in (None, "kubernetes.io/job-controller")
    return positive(str(spec.get("activeDeadlineSeconds"))) if is_built_in else None
