"""Calls an API's handlers without a server."""

import contextlib
from collections.abc import AsyncGenerator, Mapping, Sequence

from apiservice.api import GroupVersion
from apiservice.auth.access import PathAccess, access_of
from apiservice.auth.user import User
from apiservice.discovery.documents import legacy_discovery
from apiservice.http.limits import Limits
from apiservice.query import Query
from apiservice.request import Document, decoded
from apiservice.resources import Resources
from apiservice.status import no_such_path
from apiservice.watch import Watches


class InProcess:
    """Routes as a Server does, and authorizes nothing. A call that fails raises StatusError."""

    def __init__(self, apis: Sequence[GroupVersion], user: User) -> None:
        self._user = user
        self._discovery = legacy_discovery(apis)
        self._resources = Resources(apis, Limits(), Watches(Limits()))

    async def call(
        self, method: str, path: str, params: Mapping[str, str], body: Document | None = None
    ) -> Document:
        access = access_of(method, path, query := Query(params))
        if not isinstance(access, PathAccess):
            return decoded(await self._resources.call(access, self._user, query, body or {}))
        if method != "GET" or path not in self._discovery:
            raise no_such_path()
        return self._discovery[path]

    async def watch(
        self, path: str, params: Mapping[str, str]
    ) -> AsyncGenerator[tuple[str, Document]]:
        """The type and the object of each event, bookmarks included."""
        access = access_of("GET", path, query := Query({**params, "watch": "true"}))
        if isinstance(access, PathAccess):
            raise no_such_path()
        async with contextlib.AsyncExitStack() as stack:
            events = self._resources.events(access, self._user, query)
            if isinstance(events, AsyncGenerator):
                stack.push_async_callback(events.aclose)
            async for event in events:
                yield event.type, decoded(event.object)
