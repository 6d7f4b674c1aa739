"""What a request asks to do, in the terms of Kubernetes authorization.

Routing reads the same record that was authorized, so the two cannot disagree about a path.
"""

import contextlib
from typing import NamedTuple

from apiservice.fields import EVERYTHING, FieldSelector
from apiservice.query import Query
from apiservice.status import StatusError, no_such_path

_VERBS = {
    "GET": "get",
    "HEAD": "get",
    "POST": "create",
    "PUT": "update",
    "PATCH": "patch",
    "DELETE": "delete",
}


class ResourceAccess(NamedTuple):
    verb: str
    group: str
    resource: str
    version: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    field_selector: FieldSelector = EVERYTHING
    label_selector: str = ""


class PathAccess(NamedTuple):
    verb: str
    path: str


Access = ResourceAccess | PathAccess


def access_of(method: str, path: str, query: Query) -> Access:
    parts = path.strip("/").split("/")
    if len(parts) < 4 or parts[0] != "apis":
        return PathAccess(method.lower(), path)
    if "" in parts:
        raise no_such_path()
    _, group, version, *rest = parts
    verb = _VERBS.get(method) or method.lower()
    if verb == "get" and rest[0] == "watch" and len(rest) > 1:
        verb, rest = "watch", rest[1:]
    namespace = ""
    if rest[0] == "namespaces" and len(rest) > 2:
        namespace, rest = rest[1], rest[2:]
    if len(rest) > 3:
        raise no_such_path()
    resource, name, subresource = (*rest, "", "")[:3]

    if not name and verb == "get":
        verb = "watch" if query.flag("watch") else "list"
    elif not name and verb == "delete":
        verb = "deletecollection"
    if verb not in ("list", "watch"):
        return ResourceAccess(verb, group, resource, version, subresource, namespace, name)

    fields = EVERYTHING
    # A malformed selector narrows nothing here; it gets its 400 once the caller is authorized.
    with contextlib.suppress(StatusError):
        fields = FieldSelector.parse(query.get("fieldSelector"))
    name = name or fields.exact("metadata.name") or ""
    labels = query.get("labelSelector")
    return ResourceAccess(
        verb, group, resource, version, subresource, namespace, name, fields, labels
    )
