"""The batch/v1 Job record."""

import hashlib
import re
from sys import intern
from typing import NamedTuple

from visibility.model import names
from visibility.model.core.pod_rules import NO_RULES, PodRules, parse_rules
from visibility.model.core.shape import PodShape, parse_shape
from visibility.model.core.sizes import Size, parse_minimums
from visibility.model.document import Document
from visibility.model.kueue.catalog import MULTIKUEUE
from visibility.model.kueue.workload import PodSet
from visibility.model.kueue.workload_codec import parse_stamp
from visibility.model.meta import Key, Record, record_fields
from visibility.model.selectors import is_subdomain
from visibility.model.times import parse_time

POD_SET = "main"
_MAX_INT32 = 2**31 - 1
# A stamp older than its Job by more seconds than this did not come from the webhook.
_STAMP_SLACK = 60
# The Job's end is certain, and it only waits for its pods to stop.
_DECIDED = ("FailureTarget", "SuccessCriteriaMet")
_TOPOLOGY_ANNOTATION = re.compile(r"kueue\.x-k8s\.io/podset-.*topology")


class JobResult(NamedTuple):
    succeeded: bool
    message: str


class Job(Record, frozen=True, gc=False, kw_only=True):
    labels: dict[str, str] = {}
    created: int = 0
    submitted_at: int | None = None
    covered_by: str = ""
    """The UID of an owner whose own Workload pays for this Job. Only the webhook sets it."""
    sent_to: str = ""
    """The queue that its namespace's label gave it. Only the webhook sets it."""
    fence: str = ""
    gates: str = ""
    min_count: int | None = None
    min_requests: str = ""
    """As written; `minimums` is what it says."""
    minimums: tuple[Size, ...] = ()
    equal_completions: bool = False
    max_execution_seconds: int | None = None
    active_deadline_seconds: int | None = None

    suspended: bool = False
    parallelism: int = 1
    completions: int | None = None
    shape: PodShape = PodShape()
    rules: PodRules = NO_RULES
    pod_priority_class: str = ""
    started: bool = False
    """Its template carries what admission added, which must be taken out when it stops."""

    has_start_time: bool = False
    live_pods: int = 0
    """Active and terminating."""
    ready_pods: int = 0
    """Ready, or `completed`."""
    completed: int = 0
    """Completions that need no further pod: succeeded ones, and indexes that failed for good."""
    replaces_pods: bool = True
    """False once the Job controller will create no more pods, though some may still run."""
    outcome: JobResult | None = None

    @property
    def queue_name(self) -> str:
        return self.labels.get(names.QUEUE_LABEL, "")

    @property
    def priority_class(self) -> str:
        return self.labels.get(names.PRIORITY_CLASS_LABEL, "")

    @property
    def labelled(self) -> bool:
        return names.QUEUE_LABEL in self.labels

    @property
    def stamped(self) -> bool:
        """It has been taken into our care."""
        return self.submitted_at is not None

    @property
    def count(self) -> int:
        if self.completions is None:
            return self.parallelism
        return min(self.parallelism, self.completions)

    @property
    def pod_set(self) -> PodSet:
        return PodSet(POD_SET, self.shape, self.count, self.min_count)

    @property
    def workload_key(self) -> Key:
        return (self.namespace, workload_name(self.name, self.uid))


def workload_name(job_name: str, job_uid: str) -> str:
    """The name that Kueue would give it."""
    text = "\n".join(("Job", "batch", job_name, job_uid))
    digest = hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
    return f"job-{job_name}"[:247] + f"-{digest[:5]}"


def parse_job(document: Document) -> Job:
    metadata, spec = document["metadata"], document.get("spec") or {}
    status, template = document.get("status") or {}, spec.get("template") or {}
    annotations = metadata.get("annotations") or {}
    labels = {intern(key): value for key, value in (metadata.get("labels") or {}).items()}
    pod_annotations = (template.get("metadata") or {}).get("annotations") or {}
    # A Job that is still being created may have only generateName.
    fields = record_fields({"metadata": {"name": "", **metadata}})
    shape = parse_shape(template.get("spec"))
    created, stamp = parse_time(metadata.get("creationTimestamp")), parse_stamp(annotations)
    completed = status.get("succeeded", 0) + _count_indexes(status.get("failedIndexes") or "")
    min_requests = None if shape.problem else annotations.get(names.MIN_REQUESTS_ANNOTATION)
    minimums = parse_minimums(min_requests, template.get("spec") or {})
    uncounted = (status.get("uncountedTerminatedPods") or {}).get("succeeded") or ()
    return Job(
        **fields,
        problem=shape.problem or minimums.problem or _problem(labels, annotations, spec),
        unsupported=_unsupported(labels, annotations, pod_annotations, spec),
        labels=labels,
        created=created,
        submitted_at=stamp if stamp and stamp >= (created - _STAMP_SLACK) * 1_000_000 else None,
        covered_by=annotations.get(names.COVERED_BY_ANNOTATION, ""),
        sent_to=annotations.get(names.SENT_TO_ANNOTATION, ""),
        fence=annotations.get(names.FENCE_ANNOTATION, ""),
        gates=annotations.get(names.GATES_ANNOTATION, ""),
        min_count=_positive(annotations.get(names.MIN_PARALLELISM_ANNOTATION)),
        min_requests=intern(min_requests or ""),
        minimums=minimums.sizes,
        equal_completions=annotations.get(names.EQUAL_COMPLETIONS_ANNOTATION) == "true",
        max_execution_seconds=_positive(labels.get(names.MAX_EXECUTION_TIME_LABEL)),
        active_deadline_seconds=spec.get("activeDeadlineSeconds"),
        suspended=bool(spec.get("suspend")),
        parallelism=spec.get("parallelism", 1),
        completions=spec.get("completions"),
        shape=shape,
        rules=parse_rules(template, fields["name"] or "unnamed"),
        pod_priority_class=(template.get("spec") or {}).get("priorityClassName", ""),
        started=(
            pod_annotations.get(names.WORKLOAD_ANNOTATION)
            == workload_name(fields["name"], fields["uid"])
        ),
        has_start_time=bool(status.get("startTime")),
        live_pods=status.get("active", 0) + (status.get("terminating") or 0),
        ready_pods=(status.get("ready") or 0) + completed + len(uncounted),
        completed=completed,
        replaces_pods=_replaces_pods(spec, status, status.get("succeeded", 0) + len(uncounted)),
        outcome=_outcome(status),
    )


def _positive(text: str | None) -> int | None:
    if text and re.fullmatch("[0-9]{1,10}", text) and 0 < int(text) <= _MAX_INT32:
        return int(text)
    return None


def _problem(labels: dict[str, str], annotations: dict[str, str], spec: Document) -> str:
    for label in (names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL):
        if label in labels and not is_subdomain(labels[label]):
            return f"label {label}: {labels[label]!r} is not a lower-case DNS name"
    for kind, values, key in (
        ("label", labels, names.MAX_EXECUTION_TIME_LABEL),
        ("annotation", annotations, names.MIN_PARALLELISM_ANNOTATION),
    ):
        if key in values and _positive(values[key]) is None:
            return f"{kind} {key}: {values[key][:80]!r} is not a positive 32-bit integer"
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


def _unsupported(
    labels: dict[str, str],
    annotations: dict[str, str],
    pod_annotations: dict[str, str],
    spec: Document,
) -> tuple[str, ...]:
    asked = {
        "topology-aware scheduling": any(map(_TOPOLOGY_ANNOTATION.match, pod_annotations)),
        "elastic Jobs": annotations.get("kueue.x-k8s.io/elastic-job") == "true",
        "MultiKueue": spec.get("managedBy") == MULTIKUEUE,
        "prebuilt Workloads": "kueue.x-k8s.io/prebuilt-workload-name" in labels | annotations,
    }
    return tuple(feature for feature, wanted in asked.items() if wanted)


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
