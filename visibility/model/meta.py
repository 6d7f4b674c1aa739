"""What every record knows of its object, and status conditions."""

import re
from sys import intern
from typing import Any

import msgspec

from visibility.model.document import Document
from visibility.model.interning import interner
from visibility.model.kinds import framework_of
from visibility.model.times import format_time, parse_time

Key = tuple[str, str]
"""Namespace and name; the namespace is empty at cluster scope."""

_texts = interner(4096)
_finalizers = interner(64)
_conditions = interner(1024)


class Record(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    """The base of every record. Records hold no cycles, so the garbage collector skips them."""

    namespace: str = ""
    name: str
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    deleting: bool = False
    finalizers: tuple[str, ...] = ()
    problem: str = ""
    """Why the object cannot be used. It is reported on the object and affects no other."""
    unsupported: tuple[str, ...] = ()
    """Features that it asks for and that are not implemented."""

    @property
    def key(self) -> Key:
        return (self.namespace, self.name)


def record_fields(document: Document) -> dict[str, Any]:
    metadata = document["metadata"]
    return {
        "namespace": _texts(metadata.get("namespace", "")),
        "name": metadata["name"],
        "uid": metadata.get("uid", ""),
        "resource_version": metadata.get("resourceVersion", ""),
        "generation": metadata.get("generation", 0),
        "deleting": bool(metadata.get("deletionTimestamp")),
        "finalizers": _finalizers(tuple(metadata.get("finalizers") or ())),
    }


def labels_of(metadata: Document) -> dict[str, str]:
    return {_texts(key): _texts(value) for key, value in (metadata.get("labels") or {}).items()}


def key_of(document: Document) -> Key:
    metadata = document["metadata"]
    return (metadata.get("namespace", ""), metadata["name"])


class Owner(msgspec.Struct, frozen=True, gc=False):
    kind: str
    name: str
    uid: str
    api_version: str = "batch/v1"

    @property
    def framework(self) -> str:
        return framework_of(self.api_version, self.kind)


def controller_of(document: Document) -> Owner | None:
    for reference in document["metadata"].get("ownerReferences") or ():
        if reference.get("controller"):
            kind, version = intern(reference["kind"]), intern(reference.get("apiVersion", ""))
            return Owner(kind, reference["name"], reference["uid"], version)
    return None


class Condition(msgspec.Struct, frozen=True, gc=False):
    type: str
    status: str
    reason: str
    message: str
    since: int
    generation: int = 0

    @property
    def true(self) -> bool:
        return self.status == "True"


Conditions = tuple[Condition, ...]


def parse_conditions(status: Document) -> Conditions:
    conditions = tuple(
        Condition(
            intern(condition["type"]),
            intern(condition["status"]),
            intern(condition.get("reason", "")),
            _texts(condition.get("message", "")),
            parse_time(condition.get("lastTransitionTime")),
            condition.get("observedGeneration", 0),
        )
        for condition in status.get("conditions") or ()
    )
    return _conditions(conditions)


def render_conditions(conditions: Conditions) -> list[Document]:
    return [
        {
            "type": condition.type,
            "status": condition.status,
            "reason": condition.reason,
            "message": condition.message,
            "lastTransitionTime": format_time(condition.since),
            "observedGeneration": condition.generation,
        }
        for condition in conditions
    ]


def find_condition(conditions: Conditions, type_: str) -> Condition | None:
    for condition in conditions:
        if condition.type == type_:
            return condition
    return None


def set_condition(conditions: Conditions, new: Condition) -> Conditions:
    """Adds or replaces a condition. Its time moves only when its status does."""
    old = find_condition(conditions, new.type)
    if old is None:
        return (*conditions, new)
    if old.status == new.status:
        new = msgspec.structs.replace(new, since=old.since)
    return tuple(new if condition is old else condition for condition in conditions)


def drop_condition(conditions: Conditions, type_: str) -> Conditions:
    return tuple(condition for condition in conditions if condition.type != type_)


def positive(text: str | None) -> int | None:
    """The positive 32-bit integer that a label or annotation holds, if it holds one."""
    if text and re.fullmatch("[0-9]{1,10}", text) and 0 < int(text) < 2**31:
        return int(text)
    return None
