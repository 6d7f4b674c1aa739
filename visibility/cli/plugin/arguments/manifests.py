"""Finds the jobs, of any kind, that some documents would submit."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from visibility.errors import VisibilityError
from visibility.model.document import Document
from visibility.model.kinds import framework_of
from visibility.model.names import GROUP, KUEUE_GROUP, POD_GROUP_LABEL, QUEUE_LABEL

MAX_BODY = 3 << 20
"""The most that kube-apiserver takes."""

_KINDS = {"job": "Job", "cronjob": "CronJob"}
_BUILT_IN = ("pod", "deployment", "statefulset")
_GIVEN_METADATA = ("name", "generateName", "namespace", "labels", "annotations")
_GENERATED_LABELS = {
    f"{prefix}{name}"
    for prefix in ("", "batch.kubernetes.io/")
    for name in ("controller-uid", "job-name")
}


class Submission(NamedTuple):
    source: str
    name: str
    """What to call it: a Job's name, or KIND/NAME."""
    job: Document
    warnings: list[str]

    @property
    def objects(self) -> list[Document]:
        """What would be created. The Pods of a group are previewed together."""
        return self.job["items"] if self.job["kind"] == "PodList" else [self.job]

    def failure(self, cause: object) -> VisibilityError:
        return VisibilityError(f"{self.source}: {self.name}: {cause}")


def objects_in(source: str, documents: list[Any]) -> Iterator[Document]:
    """The Kubernetes objects in some documents, with the items of each list in its place."""
    for number, document in enumerate(documents, 1):
        for item in _opened(document):
            if not (isinstance(item, dict) and isinstance(item.get("kind"), str)):
                which = f"document {number}" if len(documents) > 1 else "it"
                raise VisibilityError(
                    f"{source}: {which} is not a Kubernetes object: it has no kind"
                )
            if (right := _KINDS.get(item["kind"].strip(" .").lower())) not in (None, item["kind"]):
                raise VisibilityError(f'{source}: kind "{item["kind"]}" must be spelled {right}')
            yield item


def is_job(document: Document) -> bool:
    """Whether it is a Job or CronJob of batch/v1. Volcano has a kind of the same name."""
    group = str(document.get("apiVersion", "batch")).partition("/")[0]
    return document["kind"] in _KINDS.values() and group in ("batch", "v1")


def may_be_queued(document: Document) -> bool:
    """Whether to ask about it. Only the server knows which custom kinds are declared."""
    group = str(document.get("apiVersion", "")).rpartition("/")[0]
    is_custom = "." in group and not group.endswith((".k8s.io", KUEUE_GROUP, GROUP))
    is_known = framework_of(str(document.get("apiVersion")), document["kind"]) in _BUILT_IN
    return (is_custom or is_known) and isinstance(document.get("spec"), dict)


def other_submissions(documents: list[tuple[str, Document]]) -> Iterator[Submission]:
    """Takes objects that are not Jobs, each with its file."""
    groups: dict[tuple[str, str], Submission] = {}
    for source, document in documents:
        try:
            job = json.loads(bounded_json(document))
            metadata, labels = _mapping(job, "metadata"), _mapping(job, "metadata", "labels")
        except (ValueError, TypeError, RecursionError) as error:
            raise VisibilityError(f"{source}: {error}") from None
        if job.pop("status", None) is not None or "uid" in metadata:
            job["spec"].pop("nodeName", None)
            metadata = {key: metadata.get(key) for key in _GIVEN_METADATA}
        job["metadata"] = {key: value for key, value in metadata.items() if value is not None}
        name = metadata.get("name") or metadata.get("generateName") or "(unnamed)"
        if job["kind"] != "Pod" or POD_GROUP_LABEL not in labels:
            yield Submission(source, f"{job['kind'].lower()}/{name}", job, [])
            continue
        namespace, name = metadata.get("namespace"), str(labels[POD_GROUP_LABEL])
        pods = {"apiVersion": "v1", "kind": "PodList", "metadata": {"namespace": namespace}}
        empty = Submission(source, f"workload/{name}", pods | {"items": []}, [])
        groups.setdefault((str(namespace), name), empty).objects.append(job)
    yield from groups.values()


def submission(source: str, document: Document) -> Submission:
    try:
        job = json.loads(bounded_json(document))
        metadata = _mapping(job, "metadata")
        name = str(metadata.get("name") or metadata.get("generateName") or "(unnamed)")
        misplaced = [_mapping(job, "metadata", "annotations")]
        if job["kind"] == "CronJob":
            misplaced.append(_mapping(job, "metadata", "labels"))
            name, job = f"cronjob/{name}", _next_run(job)
        if not _mapping(job, "spec", "template"):
            raise ValueError(f"{name} has no pod template")
        misplaced.append(_mapping(job, "spec", "template", "metadata", "labels"))
        _as_new(job)
    except (ValueError, TypeError, RecursionError) as error:
        raise VisibilityError(f"{source}: {error}") from None
    warnings = []
    if QUEUE_LABEL not in job["metadata"].get("labels", ()) and any(
        QUEUE_LABEL in keys for keys in misplaced
    ):
        right = "spec.jobTemplate.metadata" if document["kind"] == "CronJob" else "metadata"
        warnings.append(f"{QUEUE_LABEL} has no effect where it is; it belongs in {right}.labels")
    return Submission(source, name, job, warnings)


def _opened(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if not (isinstance(document, dict) and str(document.get("kind")).endswith("List")):
        return [document]
    # The items of a JobList, as the API sends it, do not repeat their type.
    kind = document["kind"].removesuffix("List")
    implied = {"apiVersion": document.get("apiVersion"), "kind": kind} if kind else {}
    items = document.get("items") or []
    if not isinstance(items, list):
        return [None]
    return [implied | item if isinstance(item, dict) else item for item in items]


def bounded_json(document: Document) -> str:
    """The document as JSON. It stops early, since a few YAML aliases can stand for gigabytes."""
    parts, size = [], 0
    for part in json.JSONEncoder(separators=(",", ":")).iterencode(document):
        parts.append(part)
        if (size := size + len(part)) > MAX_BODY:
            raise ValueError(f"a {document['kind']} may be at most {MAX_BODY >> 20} MiB")
    return "".join(parts)


def _next_run(cron_job: Document) -> Document:
    metadata = _mapping(cron_job, "spec", "jobTemplate", "metadata")
    own = _mapping(cron_job, "metadata")
    metadata = {key: metadata.get(key) for key in ("labels", "annotations")}
    metadata |= {"generateName": f"{own.get('name', 'job')}-", "namespace": own.get("namespace")}
    spec = _mapping(cron_job, "spec", "jobTemplate", "spec")
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def _as_new(job: Document) -> None:
    """Drops what the cluster added, if this is the output of `kubectl get`."""
    metadata = _mapping(job, "metadata")
    _mapping(job, "metadata", "labels")
    if "uid" in metadata or "status" in job:
        job.pop("status", None)
        if not job["spec"].get("manualSelector"):
            job["spec"].pop("selector", None)
            for holder in (job, job["spec"]["template"]):
                for label in _GENERATED_LABELS:
                    _mapping(holder, "metadata", "labels").pop(label, None)
        metadata = {key: metadata.get(key) for key in _GIVEN_METADATA}
    job["metadata"] = {key: value for key, value in metadata.items() if value is not None}


def _mapping(document: Document, *keys: str) -> Document:
    for depth, key in enumerate(keys, 1):
        document = {} if document.get(key) is None else document[key]
        if not isinstance(document, dict):
            raise ValueError(f"{'.'.join(keys[:depth])} must be a mapping")
    return document
