"""Reads an AdmissionReview, and writes its answer. Anyone may call, not only kube-apiserver."""

import base64
import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import orjson
from msgspec import Struct

from visibility.jobframework.job import Job
from visibility.jobframework.registry import Registry
from visibility.model import names
from visibility.model.document import Document
from visibility.model.selectors import is_subdomain


class MalformedReviewError(ValueError):
    """The body is not what kube-apiserver sends."""


class UnknownKindError(LookupError):
    """No adapter is known for the kind of the reviewed object."""


@contextlib.contextmanager
def malformed() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise MalformedReviewError("the body is not an AdmissionReview of a Job") from error


class _Part(Struct, rename="camel"):
    pass


class _Owner(_Part):
    api_version: str = ""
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
    finalizers: list[str] | None = None


class _Gate(_Part):
    name: str


class _Pod(_Part):
    scheduling_gates: list[_Gate] | None = None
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


class Review(NamedTuple):
    request: Document
    old: Job | None
    """None on creation."""
    new: Job
    by_us: bool

    @classmethod
    def read(cls, request: Document, registry: Registry, own_username: str) -> "Review":
        """Raises MalformedReviewError or UnknownKindError."""
        with malformed():
            msgspec.convert(request, _Request)
            new, old = request["object"], request.get("oldObject")
            if (adapter := registry.adapter_for(new)) is None:
                raise UnknownKindError
            for document in filter(None, (new, old)):
                msgspec.convert(document.get("spec") or {}, adapter.reviewed_spec)
                for template in adapter.templates(document):
                    msgspec.convert(template, _Template)
            if not is_subdomain(new["metadata"].setdefault("namespace", request["namespace"])):
                # It becomes part of a path that is read with the server's own rights.
                raise ValueError
            # The field manager tells us from an admin whose kubeconfig the server also uses.
            manager = (request.get("options") or {}).get("fieldManager")
            by_us = (request["userInfo"]["username"], manager) == (own_username, names.APP)
            return cls(request, adapter.parse(old) if old else None, adapter.parse(new), by_us)

    @property
    def sent(self) -> Document:
        document: Document = self.request["object"]
        return document

    @property
    def stored(self) -> Document:
        return self.request.get("oldObject") or {}

    def changes_to(self, document: Document) -> Document:
        """What makes this of the object that was sent, by JSON pointer."""
        return {
            f"/{part}/{field.replace('~', '~0').replace('/', '~1')}": value
            for part in ("metadata", "spec")
            for field, value in document.get(part, {}).items()
            if value != self.sent.get(part, {}).get(field)
        }


def patched(request: Document, patch: Document, warnings: Iterable[str] = ()) -> Document:
    response: Document = {"allowed": True, "warnings": list(warnings)}
    if operations := [{"op": "add", "path": path, "value": v} for path, v in patch.items()]:
        encoded = base64.b64encode(orjson.dumps(operations)).decode()
        response |= {"patchType": "JSONPatch", "patch": encoded}
    return _answer(request, response)


def judged(request: Document, refusals: Iterable[str], unsupported: Iterable[str] = ()) -> Document:
    if message := "; ".join(refusals):
        status = {"code": 403, "reason": "Forbidden", "message": message}
        return _answer(request, {"allowed": False, "status": status})
    warnings = [f"not implemented, and without effect: {feature}" for feature in unsupported]
    return _answer(request, {"allowed": True, "warnings": warnings})


def _answer(request: Document, response: Document) -> Document:
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": request.get("uid"), **response},
    }
