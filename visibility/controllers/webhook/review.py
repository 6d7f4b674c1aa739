"""The types that kube-apiserver guarantees in an AdmissionReview. Anyone else may call, too."""

from typing import Any

import msgspec
from msgspec import Struct

from visibility.jobframework.paths import at
from visibility.jobframework.registry import adapter_for
from visibility.model.document import Document


class _Part(Struct, rename="camel"):
    pass


class _Owner(_Part):
    kind: str = ""
    name: str = ""
    uid: str = ""


class _Metadata(_Part):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[_Owner] | None = None


class _Pod(_Part):
    priority_class_name: str = ""
    containers: list[dict[str, Any]] | None = None


class _Template(_Part):
    metadata: _Metadata | None = None
    spec: _Pod | None = None


class _Job(_Part):
    metadata: _Metadata
    spec: Document = {}


class _User(_Part):
    username: str
    uid: str = ""
    groups: list[str] | None = None
    extra: dict[str, list[str] | None] | None = None


class _Request(_Part):
    namespace: str
    user_info: _User
    object: _Job
    old_object: _Job | None = None


def check_types(request: Document) -> None:
    """Raises msgspec.ValidationError if a field that the webhook reads has another type."""
    msgspec.convert(request, _Request)
    adapter = adapter_for(request["object"])
    for job in filter(None, (request["object"], request.get("oldObject"))):
        msgspec.convert(job.get("spec") or {}, adapter.reviewed_spec)
        for path in adapter.template_paths(job):
            msgspec.convert(at(job, path), _Template)
