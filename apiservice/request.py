"""What a handler is given, and what it gives back."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import orjson

from apiservice.auth.user import User
from apiservice.fields import EVERYTHING, FieldSelector
from apiservice.query import Query

Document = dict[str, Any]
Result = Document | bytes
"""A whole object with its `kind` and `apiVersion`, or the same already encoded as JSON."""

INITIAL_EVENTS_END = "k8s.io/initial-events-end"


def decoded(result: Result) -> Document:
    document: Document = orjson.loads(result) if isinstance(result, bytes) else result
    return document


@dataclass(slots=True)
class Request:
    """An authorized request."""

    user: User
    query: Query
    api_version: str = ""
    namespace: str = ""
    """Empty for a cluster-scoped resource, and across namespaces."""
    name: str = ""
    """On list and watch, set if the field selector pins `metadata.name`."""
    field_selector: FieldSelector = EVERYTHING
    body: Document = field(default_factory=dict)

    @property
    def label_selector(self) -> str:
        return self.query.get("labelSelector")

    @property
    def resource_version(self) -> str:
        return self.query.get("resourceVersion")

    @property
    def wants_initial_events(self) -> bool:
        """Whether a watch must open with an ADDED event for each existing object."""
        return self.query.flag("sendInitialEvents", default=self.resource_version in ("", "0"))


class Event(NamedTuple):
    """One change in a watch. Bookmarks are dropped for a client that did not ask for them."""

    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
    object: Result

    @classmethod
    def bookmark(cls, resource_version: str) -> Self:
        return cls("BOOKMARK", {"metadata": {"resourceVersion": resource_version}})

    @classmethod
    def initial_events_end(cls, resource_version: str) -> Self:
        """Follows the last initial ADDED event, or stands alone if there was none."""
        annotations = {INITIAL_EVENTS_END: "true"}
        metadata = {"resourceVersion": resource_version, "annotations": annotations}
        return cls("BOOKMARK", {"metadata": metadata})


Handler = Callable[[Request], Awaitable[Result]]
WatchHandler = Callable[[Request], AsyncIterator[Event]]
