"""The steps of every request: authenticate, take a seat, authorize, answer."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from apiservice.api import Route
from apiservice.auth.access import Access, PathAccess, ResourceAccess, access_of
from apiservice.auth.authentication import Authenticator
from apiservice.auth.authorization import Authorizer
from apiservice.auth.user import ANONYMOUS, User
from apiservice.discovery.catalog import Catalog
from apiservice.http.body import expected_size, read_object
from apiservice.http.limits import Limits, Seats
from apiservice.http.public import PublicRequests
from apiservice.http.responses import ClientGoneError, failure, respond
from apiservice.http.slices import encode
from apiservice.logs import log
from apiservice.query import Query
from apiservice.request import Request
from apiservice.resources import Resources
from apiservice.status import StatusError, internal_error, method_not_allowed, no_such_path

HEALTH_PATHS = ("/healthz", "/livez", "/readyz")
_CLIENT_GONE = 499
_KNOWN_VERBS = frozenset({"get", "head", "post", "list", "watch", "create"})


@dataclass(frozen=True, slots=True)
class Served:
    """A finished request, for metrics. A client cannot make up values for these fields."""

    verb: str
    endpoint: str
    """`resource[/subresource]`, or a path outside the API. Empty if nothing is served there."""
    code: int
    """499 if the client left first."""
    seconds: float


@dataclass(kw_only=True)
class Pipeline:
    authenticator: Authenticator
    authorizer: Authorizer
    catalog: Catalog
    resources: Resources
    routes: Mapping[str, Route]
    limits: Limits
    ready: Callable[[], bool]
    on_served: Callable[[Served], None] | None

    def __post_init__(self) -> None:
        self._request_seats = Seats(self.limits.requests, "requests in flight")
        self._public = PublicRequests(self.limits)
        self._route_bodies = Seats(self.limits.bodies_size, "request bodies in flight")
        self._watch_seats = Seats(self.limits.watches, "watches")

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        started = time.monotonic()
        access: Access | None = None
        code = _CLIENT_GONE
        try:
            try:
                if not http.raw_path.isascii():
                    raise StatusError.bad_request("the URL must be percent-encoded")
                query = Query(http.query)
                access = access_of(http.method, http.path, query)
                response = await self._answer(http, access, query)
            except Exception as error:
                if (explained := _explain(http, error)) is None:
                    return web.Response(status=_CLIENT_GONE)
                response = explained
            code = response.status
            return response
        finally:
            if self.on_served:
                self.on_served(Served(*self._labels(access), code, time.monotonic() - started))

    async def _answer(
        self, http: web.BaseRequest, access: Access, query: Query
    ) -> web.StreamResponse:
        route = None
        if isinstance(access, PathAccess):
            if access.path in HEALTH_PATHS:
                return self._health(access.path)
            route = self.routes.get(access.path)
            if route and route.public:
                _check_method(http, route)
                answer = partial(self._serve_route, http, route, ANONYMOUS, query)
                return await self._public.serve(http, answer)

        if (connection := http.get_extra_info("ssl_object")) is None:
            raise ClientGoneError
        user = await self.authenticator.authenticate(connection, http.headers)
        if isinstance(access, PathAccess) and access.path in self.catalog:
            # No seat: failed discovery stalls namespace deletion in the whole cluster.
            await self.authorizer.require(user, access)
            return await self.catalog.serve(http)
        if isinstance(access, ResourceAccess) and access.verb == "watch":
            with self._watch_seats.take(user.name):
                await self.authorizer.require(user, access)
                return await self.resources.serve(http, access, user, query)

        with self._request_seats.take(user.name):
            async with asyncio.timeout(self.limits.request_timeout):
                await self.authorizer.require(user, access)
                if isinstance(access, ResourceAccess):
                    return await self.resources.serve(http, access, user, query)
                if route is None:
                    raise no_such_path()
                _check_method(http, route)
                size = expected_size(http, self.limits.route_body_size)
                with self._route_bodies.take(user.name, size):
                    return await self._serve_route(http, route, user, query)

    async def _serve_route(
        self, http: web.BaseRequest, route: Route, user: User, query: Query
    ) -> web.StreamResponse:
        request = Request(user, query)
        if route.method == "POST":
            request.body = await read_object(http, self.limits.route_body_size, allow_yaml=False)
        body = await encode(await route.handler(request))
        return await respond(http, body, route.content_type, self.limits.write_timeout)

    def _health(self, path: str) -> web.Response:
        if path == "/readyz" and not self.ready():
            return web.Response(status=503, text="not ready")
        return web.Response(text="ok")

    def _labels(self, access: Access | None) -> tuple[str, str]:
        endpoint = ""
        if isinstance(access, ResourceAccess) and self.resources.find(access):
            endpoint = f"{access.resource}/{access.subresource}".removesuffix("/")
        elif isinstance(access, PathAccess) and (
            access.path in HEALTH_PATHS or access.path in self.routes or access.path in self.catalog
        ):
            endpoint = access.path
        return access.verb if access and access.verb in _KNOWN_VERBS else "other", endpoint


def _check_method(http: web.BaseRequest, route: Route) -> None:
    if route.method != ("GET" if http.method == "HEAD" else http.method):
        raise method_not_allowed(http.method)


def _explain(http: web.BaseRequest, error: Exception) -> web.Response | None:
    """The answer to a failed request, or None after dropping a client that cannot be told."""
    transport = http.transport
    unreachable = transport is None or transport.is_closing() or http.writer.output_size > 0
    if isinstance(error, TimeoutError):
        error = StatusError(504, "the request took too long")
    if not isinstance(error, StatusError):
        if not (unreachable and isinstance(error, ConnectionError)):
            log.error("%s %r failed", http.method, http.path, exc_info=error)
        error = internal_error()
    if not unreachable:
        return failure(error)
    if transport is not None:
        # Closing would wait for the unread part of the answer to be taken.
        transport.abort()
    return None
