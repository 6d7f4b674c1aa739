"""The operations of a group version, as both OpenAPI versions describe them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from apiservice.api import GroupVersion, Parameter, Resource
from apiservice.discovery.schemas import Schemas
from apiservice.request import Document

_LIST_OPTIONS = (
    Parameter("labelSelector", "Only objects whose labels match."),
    Parameter("limit", "The most objects to return in one page.", "integer"),
    Parameter("continue", "The `metadata.continue` of the previous page."),
    Parameter("resourceVersion", "The version that a watch resumes after."),
)
_WATCH_OPTIONS = (
    Parameter("watch", "Stream changes, one JSON event a line, instead of listing.", "boolean"),
    Parameter("timeoutSeconds", "End the watch after this long.", "integer"),
    Parameter("allowWatchBookmarks", "Allow BOOKMARK events.", "boolean"),
)
_INITIAL_EVENTS_OPTIONS = (
    Parameter("sendInitialEvents", "Open the watch with all objects, then a bookmark.", "boolean"),
    Parameter("resourceVersionMatch", "Must be NotOlderThan with sendInitialEvents."),
)


@dataclass(frozen=True)
class Operation:
    path: str
    action: str
    """`get`, `list` or `post`."""
    id: str
    description: str
    kind: str
    schema: Document
    parameters: Sequence[Parameter] = ()


def operations(api: GroupVersion, resource: Resource, schemas: Schemas) -> Iterator[Operation]:
    root, kind = f"/apis/{api.api_version}", resource.kind
    scope = "/namespaces/{namespace}" if resource.namespaced else ""
    collection = f"{root}{scope}/{resource.name}"
    single = collection + "/{name}"
    # Identifiers use the resource's name, because several resources may share a kind.
    noun = _camel(api.api_version) + ("Namespaced" if scope else "") + _camel(resource.name)

    for sub in resource.subresources:
        yield Operation(
            f"{single}/{sub.name}",
            "get",
            f"read{noun}{_camel(sub.name)}",
            sub.description or f"Read the {sub.name} of one of the {resource.name}.",
            sub.kind,
            schemas.kind(sub.kind, sub.model),
            sub.parameters,
        )
    if resource.model is None or not resource.verbs:
        return
    schema = schemas.kind(kind, resource.model)
    if resource.get:
        yield Operation(single, "get", f"read{noun}", f"Read one {kind}.", kind, schema)
    if resource.create:
        yield Operation(collection, "post", f"create{noun}", f"Create one {kind}.", kind, schema)
    if resource.list:
        page, options = schemas.list_of(kind, resource.list_fields), _list_options(resource)
        summary = f"List {'or watch ' if resource.watch else ''}{kind} objects"
        yield Operation(collection, "list", f"list{noun}", f"{summary}.", kind, page, options)
        if resource.namespaced:
            name = f"list{_camel(api.api_version)}{_camel(resource.name)}ForAllNamespaces"
            summary += " in all namespaces."
            yield Operation(f"{root}/{resource.name}", "list", name, summary, kind, page, options)


def _list_options(resource: Resource) -> list[Parameter]:
    fields = ", ".join(["metadata.name", "metadata.namespace", *resource.selectable_fields])
    options = [
        Parameter("fieldSelector", f"Only objects whose fields match. The fields are {fields}."),
        *_LIST_OPTIONS,
        *(_WATCH_OPTIONS if resource.watch else ()),
        *(_INITIAL_EVENTS_OPTIONS if resource.marks_initial_events_end else ()),
        *resource.parameters,
    ]
    return list({option.name: option for option in options}.values())


def _camel(name: str) -> str:
    return "".join(word.capitalize() for word in re.split(r"[-./]", name))
