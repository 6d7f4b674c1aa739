"""Reads the job in a preview as a user saves it, with the defaults of kube-apiserver."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from apiservice import StatusError
from visibility.jobframework.job import Job
from visibility.jobframework.paths import at, dotted, with_value
from visibility.jobframework.registry import adapter_for
from visibility.model import names
from visibility.model.document import Document
from visibility.model.selectors import is_label_value

KIND = "QueuePreview"

_Name = Annotated[str, Meta(max_length=253)]
# Far beyond any real pod; it bounds the work that one request can cause.
_MOST_POD_BYTES = 64 << 10
# The webhook overwrites these.
_MARKS = (names.SUBMITTED_AT_ANNOTATION, names.COVERED_BY_ANNOTATION)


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
    scheduling_gates: Any = None
    scheduler_name: Any = None
    node_name: Any = None
    host_network: Any = None
    volumes: Any = None


class _Template(_Part):
    spec: _Pod
    metadata: _Metadata | None = None


class _Spec(_Part):
    job: Document


class _Preview(_Part):
    spec: _Spec


def submitted_job(body: Document, namespace: str) -> Job:
    """Reads the job in a QueuePreview. Raises a 422 for what kube-apiserver would not take."""
    given = _checked(body, _Preview, "")["spec"]["job"]
    adapter = adapter_for(given)
    manifest = _checked(given, adapter.manifest, "spec.job")
    metadata = _checked(given.get("metadata"), _Metadata | None, "spec.job.metadata") or {}
    if metadata.get("namespace") not in (None, "", namespace):
        raise _invalid("spec.job.metadata.namespace", f"must be {namespace!r} to match the path")
    paths = adapter.template_paths(manifest)
    for path in paths:
        template = _checked(at(manifest, path), _Template, f"spec.job.{dotted(path)}")
        if len(msgspec.json.encode(template["spec"])) > _MOST_POD_BYTES:
            problem = f"its resources and scheduling rules take more than {_MOST_POD_BYTES} bytes"
            raise _invalid(f"spec.job.{dotted(path)}.spec", problem)
        manifest = with_value(manifest, path, template)
    metadata = {
        "name": metadata.get("name") or metadata.get("generateName", ""),
        "namespace": namespace,
        "labels": metadata.get("labels"),
        "annotations": {
            k: v for k, v in metadata.get("annotations", {}).items() if k not in _MARKS
        },
    }
    job = adapter.parse(adapter.with_defaults({"metadata": metadata, "spec": manifest["spec"]}))
    for key, value in job.labels.items():
        if not is_label_value(value):
            raise _invalid("spec.job.metadata.labels", f"{key[:80]!r} has an invalid value")
    for path, pod_set in zip(paths, job.pod_sets, strict=True):
        if pod_set.shape.problem:
            raise _invalid(f"spec.job.{dotted(path)}.spec", pod_set.shape.problem)
    return job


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
