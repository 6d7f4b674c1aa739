"""A Job as a user saves it, with the defaults that kube-apiserver would add."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from apiservice import StatusError
from visibility.model import names
from visibility.model.document import Document
from visibility.model.job import Job, parse_job
from visibility.model.selectors import is_label_value

KIND = "QueuePreview"

_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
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


class _JobSpec(_Part):
    template: _Template
    parallelism: _Count | None = None
    completions: _Count | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] | None = None
    active_deadline_seconds: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    suspend: bool | None = None
    managed_by: str | None = None


class _Job(_Part):
    spec: _JobSpec
    api_version: Literal["batch/v1"] | None = None
    kind: Literal["Job"] | None = None
    metadata: _Metadata | None = None


class _Spec(_Part):
    job: _Job


class _Preview(_Part):
    spec: _Spec


def submitted_job(body: Document, namespace: str) -> Job:
    """Raises a 422 for what kube-apiserver would not take as a Job."""
    try:
        given = msgspec.convert(body, _Preview).spec.job
    except msgspec.ValidationError as error:
        problem, _, path = str(error).rpartition(" - at `$.")
        field = path.rstrip("`") if problem else "spec"
        raise _invalid(field, problem or str(error)) from None
    metadata, spec = given.metadata or _Metadata(), given.spec
    if metadata.namespace not in (None, "", namespace):
        raise _invalid("spec.job.metadata.namespace", f"must be {namespace!r} to match the path")
    if len(msgspec.json.encode(spec.template.spec)) > _MOST_POD_BYTES:
        problem = f"its resources and scheduling rules take more than {_MOST_POD_BYTES} bytes"
        raise _invalid("spec.job.spec.template.spec", problem)
    labels = metadata.labels or (spec.template.metadata or _Metadata()).labels or {}
    for key, value in labels.items():
        if not is_label_value(value):
            raise _invalid("spec.job.metadata.labels", f"{key[:80]!r} has an invalid value")
    if spec.parallelism is None and spec.completions is None:
        spec.completions = 1
    annotations = {k: v for k, v in (metadata.annotations or {}).items() if k not in _MARKS}
    name = metadata.name or metadata.generate_name or ""
    stored = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    job = parse_job({"metadata": stored, "spec": msgspec.to_builtins(spec)})
    if job.shape.problem:
        raise _invalid("spec.job.spec.template.spec", job.shape.problem)
    return job


def _invalid(field: str, problem: str) -> StatusError:
    return StatusError.invalid(names.GROUP, KIND, field[:300], problem[:300])
