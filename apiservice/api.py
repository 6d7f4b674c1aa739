"""Declarations of what is served. Routing, discovery and OpenAPI all derive from them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import msgspec

from apiservice.errors import ConfigurationError
from apiservice.request import Document, Handler, WatchHandler

Model = type[msgspec.Struct] | Mapping[str, Any]
"""A Struct or a self-contained JSON schema. It documents a kind; nothing is validated by it."""

_DNS_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?")


@dataclass(frozen=True)
class Parameter:
    """A query parameter, for the OpenAPI documents."""

    name: str
    description: str
    type: Literal["string", "integer", "boolean"] = "string"


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`, after Name. `cell` is given the object as a dict."""

    name: str
    cell: Callable[[Document], object]
    _: KW_ONLY
    type: Literal["string", "integer", "number", "boolean"] = "string"
    description: str = ""
    wide: bool = False


@dataclass(frozen=True, kw_only=True)
class Subresource:
    name: str
    kind: str
    model: Model
    get: Handler
    description: str = ""
    parameters: Sequence[Parameter] = ()


@dataclass(frozen=True, kw_only=True)
class Resource:
    """A resource, whose verbs are the handlers it is given. With none, it carries subresources."""

    name: str
    kind: str
    namespaced: bool
    model: Model | None = None
    get: Handler | None = None
    list: Handler | None = None
    watch: WatchHandler | None = None
    create: Handler | None = None
    subresources: Sequence[Subresource] = ()
    singular: str = ""
    short_names: Sequence[str] = ()
    columns: Sequence[Column] = ()
    selectable_fields: Sequence[str] = ()
    """Fields to select by, besides `metadata.name` and `.namespace`, which handlers must apply."""
    parameters: Sequence[Parameter] = ()
    """The query parameters of list and watch, besides the standard ones."""
    marks_initial_events_end: bool = False
    """Whether `watch` yields Event.initial_events_end. If not, sendInitialEvents is refused."""
    list_fields: Model | None = None
    """The fields that a list has besides `metadata` and `items`."""

    def __post_init__(self) -> None:
        _check_names(f"subresource of {self.name}", (sub.name for sub in self.subresources))
        if self.verbs and self.model is None:
            raise ConfigurationError(f"resource {self.name} has verbs, so it needs a model")
        if self.watch and not self.list:
            raise ConfigurationError(f"resource {self.name} has watch, so it needs list")

    @property
    def verbs(self) -> Sequence[str]:
        return [verb for verb in ("create", "get", "list", "watch") if getattr(self, verb)]

    @property
    def singular_name(self) -> str:
        return self.singular or self.kind.lower()


@dataclass(frozen=True)
class GroupVersion:
    """One version of an API group. The first that the server is given is the preferred one."""

    group: str
    version: str
    resources: Sequence[Resource]

    def __post_init__(self) -> None:
        _check_names("group", [self.group])
        _check_names("version", [self.version])
        _check_names(f"resource of {self.api_version}", (r.name for r in self.resources))

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    def kind(self, kind: str) -> dict[str, str]:
        return {"group": self.group, "version": self.version, "kind": kind}


@dataclass(frozen=True)
class Route:
    """A path outside the API. A POST's body is decoded; returned bytes are sent as they are."""

    path: str
    handler: Handler
    _: KW_ONLY
    method: Literal["GET", "POST"] = "GET"
    public: bool = False
    """Anyone who reaches the port may call it, and is seen as the anonymous user."""
    content_type: str = "application/json"


def check_unique(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ConfigurationError(f"{what} {name!r} is declared twice")


def _check_names(what: str, names: Iterable[str]) -> None:
    names = list(names)
    check_unique(what, names)
    for name in names:
        if not _DNS_NAME.fullmatch(name):
            raise ConfigurationError(f"{what}: {name!r} is not a lower-case DNS name")
