"""Reads the job in a preview as a user saves it, with the defaults of kube-apiserver."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from apiservice import StatusError
from visibility.jobframework.job import Job
from visibility.jobframework.paths import dotted
from visibility.jobframework.pods.group import PodGroup
from visibility.jobframework.pods.queued_pod import QueuedPod, role_hash
from visibility.jobframework.registry import Registry
from visibility.model import names
from visibility.model.document import Document
from visibility.model.selectors import is_label_value
from visibility.model.vocabulary import NOT_A_JOB

KIND = "QueuePreview"

_Name = Annotated[str, Meta(max_length=253)]
# Far beyond any real pod; it bounds the work that one request can cause.
_MOST_POD_BYTES = 64 << 10
_MOST_PODS = 2000
# The webhook overwrites these.
_MARKS = (
    names.SUBMITTED_AT_ANNOTATION,
    names.SUBMITTER_ANNOTATION,
    names.COVERED_BY_ANNOTATION,
    names.PARENT_ANNOTATION,
)


class _Part(Struct, rename="camel", omit_defaults=True):
    pass


class _Metadata(_Part):
    name: _Name | None = None
    generate_name: _Name | None = None
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Container(_Part):
    name: _Name | None = None
    resources: dict[str, Any] | None = None
    restart_policy: str | None = None
    ports: Any = None


class _Gate(_Part):
    name: _Name


class _Pod(_Part):
    containers: Annotated[list[_Container], Meta(min_length=1)]
    init_containers: list[_Container] | None = None
    priority_class_name: _Name | None = None
    runtime_class_name: _Name | None = None
    resources: Any = None
    overhead: Any = None
    node_selector: Any = None
    affinity: Any = None
    tolerations: Any = None
    resource_claims: Any = None
    topology_spread_constraints: Any = None
    scheduling_gates: list[_Gate] | None = None
    scheduler_name: Any = None
    node_name: Any = None
    host_network: Any = None
    volumes: Any = None
    termination_grace_period_seconds: int | None = None


class _Template(_Part):
    spec: _Pod
    metadata: _Metadata | None = None


class _Spec(_Part):
    job: Document


class _Preview(_Part):
    spec: _Spec


class _PodList(_Part):
    items: Annotated[list[Document], Meta(min_length=1, max_length=_MOST_PODS)]


def submitted_job(body: Document, namespace: str, registry: Registry) -> Job:
    """Reads the job in a QueuePreview. Raises a 422 for what kube-apiserver would not take."""
    given = _checked(body, _Preview, "")["spec"]["job"]
    if given.get("kind") == "PodList":
        items = enumerate(_checked(given, _PodList, "spec.job")["items"])
        return _group(
            [_read(QueuedPod, pod, namespace, f"spec.job.items[{i}]") for i, pod in items]
        )
    if (adapter := registry.adapter_for(given)) is None:
        known = any(each.kind.name == given.get("kind") for each in registry.adapters.values())
        raise _invalid(f"spec.job.{'apiVersion' if known else 'kind'}", NOT_A_JOB)
    job = _read(adapter, given, namespace, "spec.job")
    return _group([job]) if adapter is QueuedPod else job


def _read(adapter: type[Job], given: Document, namespace: str, field: str) -> Job:
    spec = _checked(given, adapter.manifest, field)["spec"]
    metadata = _checked(given.get("metadata"), _Metadata | None, f"{field}.metadata") or {}
    if metadata.get("namespace") not in (None, "", namespace):
        raise _invalid(f"{field}.metadata.namespace", f"must be {namespace!r} to match the path")
    metadata = {
        "name": metadata.get("name") or metadata.get("generateName", ""),
        "namespace": namespace,
        "labels": metadata.get("labels") or {},
        "annotations": {
            k: v for k, v in metadata.get("annotations", {}).items() if k not in _MARKS
        },
    }
    manifest = {"metadata": metadata, "spec": spec}
    places = [dotted((field, *path)) for path in adapter.template_paths(manifest)]
    if adapter is QueuedPod:
        manifest["spec"] = _template({"spec": spec}, field)["spec"]
        metadata["annotations"][names.ROLE_ANNOTATION] = role_hash(manifest["spec"])
    else:
        templates = list(map(_template, adapter.templates(manifest), places))
        manifest = adapter.with_templates(manifest, templates)
    job = adapter.parse(adapter.with_defaults(manifest))
    if not job.pod_sets:
        raise _invalid(f"{field}.spec", job.problem)
    for key, value in job.labels.items():
        if not is_label_value(value):
            raise _invalid(f"{field}.metadata.labels", f"{key[:80]!r} has an invalid value")
    for place, pod_set in zip(places, job.pod_sets, strict=True):
        if pod_set.shape.problem:
            raise _invalid(f"{place}.spec", pod_set.shape.problem)
    return job


def _template(given: Document, field: str) -> Document:
    template: Document = _checked(given, _Template, field)
    if len(msgspec.json.encode(template["spec"])) > _MOST_POD_BYTES:
        problem = f"its resources and scheduling rules take more than {_MOST_POD_BYTES} bytes"
        raise _invalid(f"{field}.spec", problem)
    return template


def _group(pods: list[Job]) -> Job:
    """The group that these pods would make once they are gated."""
    members = [replace(pod, suspended=True) for pod in pods if isinstance(pod, QueuedPod)]
    if members[1:] and any(not pod.group or pod.group != members[0].group for pod in members):
        raise _invalid("spec.job.items", f"all must have the same {names.POD_GROUP_LABEL}")
    return replace(PodGroup.of(members), suspended=False)


def _checked(value: object, types: Any, field: str) -> Any:
    """The value with only the fields that `types` knows. `field` is its place in the body."""
    try:
        return msgspec.to_builtins(msgspec.convert(value, types))
    except msgspec.ValidationError as error:
        problem, _, path = str(error).rpartition(" - at `$.")
        where = f"{field}.{path.rstrip('`')}".lstrip(".") if problem else field or "spec"
        raise _invalid(where, problem or str(error)) from None


def _invalid(field: str, problem: str) -> StatusError:
    return StatusError.invalid(names.GROUP, KIND, field[:300], problem[:300])
