"""Routes an authorized request to its resource's handler, and presents the result."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import NamedTuple

from aiohttp import web

from apiservice.api import GroupVersion, Resource, Subresource
from apiservice.auth.access import ResourceAccess
from apiservice.auth.user import User
from apiservice.fields import FieldRequirement, FieldSelector
from apiservice.http.body import expected_size, read_object
from apiservice.http.flow_control import FlowControl
from apiservice.http.limits import Limits, Seats
from apiservice.http.negotiation import JSON, YAML, Format, View, negotiate
from apiservice.http.responses import respond
from apiservice.http.slices import encode, rebuild, split
from apiservice.http.yaml_codec import to_yaml
from apiservice.query import Query
from apiservice.request import Document, Event, Handler, Request
from apiservice.status import StatusError, method_not_allowed, no_such_path
from apiservice.views import Presenter, name_of
from apiservice.watch import Watches, invalid_option

_NO_SEAT = contextlib.nullcontext()


class Endpoint(NamedTuple):
    api_version: str
    resource: Resource
    subresource: Subresource | None = None


class Resources:
    def __init__(self, apis: Sequence[GroupVersion], limits: Limits, watches: Watches) -> None:
        self._limits = limits
        self._watches = watches
        self._large = Seats(limits.large_responses, "large responses in flight")
        self._bodies = Seats(limits.bodies_size, "request bodies in flight")
        self._flow_control = FlowControl(limits)
        self._endpoints: dict[tuple[str, str, str, str], Endpoint] = {}
        for api in apis:
            for resource in api.resources:
                key = (api.group, api.version, resource.name)
                if resource.verbs:
                    self._endpoints[*key, ""] = Endpoint(api.api_version, resource)
                for sub in resource.subresources:
                    self._endpoints[*key, sub.name] = Endpoint(api.api_version, resource, sub)

    def find(self, access: ResourceAccess) -> Endpoint | None:
        key = (access.group, access.version, access.resource, access.subresource)
        if (endpoint := self._endpoints.get(key)) is None:
            return None
        if endpoint.resource.namespaced:
            return endpoint if access.namespace or access.verb in ("list", "watch") else None
        # Otherwise rights in one namespace would open a cluster-scoped resource.
        return None if access.namespace else endpoint

    def serve(
        self, http: web.BaseRequest, access: ResourceAccess, user: User, query: Query
    ) -> Awaitable[web.StreamResponse]:
        answer = self._answer(http, access, user, query)
        # Watches take their own turns.
        return answer if access.verb == "watch" else self._flow_control.run(user.name, answer)

    async def call(self, access: ResourceAccess, user: User, query: Query, body: Document) -> bytes:
        """A handler's answer as JSON, for a caller in this process."""
        endpoint, request = self._direct_request(access, user, query)
        if (handler := _handler(endpoint, access)) is None:
            raise method_not_allowed(access.verb)
        request.body = body
        _check_body(request, endpoint.resource)
        return await encode(await handler(request))

    def events(self, access: ResourceAccess, user: User, query: Query) -> AsyncIterator[Event]:
        """The same for a watch."""
        endpoint, request = self._direct_request(access, user, query)
        if access.verb != "watch" or endpoint.subresource or not endpoint.resource.watch:
            raise method_not_allowed("watch")
        return endpoint.resource.watch(request)

    def _direct_request(
        self, access: ResourceAccess, user: User, query: Query
    ) -> tuple[Endpoint, Request]:
        if (endpoint := self.find(access)) is None:
            raise no_such_path()
        request = Request(user, query, endpoint.api_version, access.namespace, access.name)
        if access.verb in ("list", "watch"):
            request.field_selector = _field_selector(request, endpoint.resource)
        return endpoint, request

    async def _answer(
        self, http: web.BaseRequest, access: ResourceAccess, user: User, query: Query
    ) -> web.StreamResponse:
        if (endpoint := self.find(access)) is None:
            raise no_such_path()
        resource, verb = endpoint.resource, access.verb
        request = Request(user, query, endpoint.api_version, access.namespace, access.name)
        accept = http.headers.get("Accept", "")
        if verb == "watch" and resource.watch and not access.subresource and http.method == "GET":
            request.field_selector = _field_selector(request, resource)
            view = negotiate(accept, _views(endpoint, verb), (JSON,)).view
            return await self._watches.serve(http, request, resource, view)

        if (handler := _handler(endpoint, access)) is None:
            raise method_not_allowed(verb)
        wanted = negotiate(accept, _views(endpoint, verb))
        if verb == "list":
            if "sendInitialEvents" in query:
                raise invalid_option("sendInitialEvents", "is for watches only")
            request.field_selector = _field_selector(request, resource)
        elif verb == "create":
            with self._bodies.take(user.name, expected_size(http, self._limits.body_size)):
                request.body = await read_object(http, self._limits.body_size, allow_yaml=True)
            _check_body(request, resource)
        body = await encode(await handler(request))

        is_large = len(body) > self._limits.large_response_size
        with self._large.take(user.name) if is_large else _NO_SEAT:
            body = await _present(body, request, resource, wanted, is_list=verb == "list")
            status = 201 if verb == "create" else 200
            return await respond(http, body, wanted.media_type, self._limits.write_timeout, status)


def _handler(endpoint: Endpoint, access: ResourceAccess) -> Handler | None:
    match access.verb:
        case "get":
            return (endpoint.subresource or endpoint.resource).get
        case "list":
            return endpoint.resource.list
        case "create" if not access.name:
            return endpoint.resource.create
    return None


def _views(endpoint: Endpoint, verb: str) -> tuple[View, ...]:
    if endpoint.subresource:
        return (View.OBJECT,)
    views = (View.OBJECT, View.METADATA_LIST if verb == "list" else View.METADATA)
    return (*views, View.TABLE) if endpoint.resource.columns else views


def _field_selector(request: Request, resource: Resource) -> FieldSelector:
    selector = FieldSelector.parse(request.query.get("fieldSelector"))
    known = ("metadata.name", "metadata.namespace", *resource.selectable_fields)
    for requirement in selector.requirements:
        if requirement.field not in known:
            raise StatusError.bad_request(
                f"fieldSelector: {resource.name} cannot be selected by {requirement.field!r}, "
                f"only by {', '.join(known)}"
            )
    named = FieldRequirement("metadata.name", request.name)
    if request.name and named not in selector.requirements:
        return FieldSelector((named, *selector.requirements))
    return selector


def _check_body(request: Request, resource: Resource) -> None:
    body = request.body
    metadata = {} if body.get("metadata") is None else body["metadata"]
    if not isinstance(metadata, dict):
        raise StatusError.bad_request("metadata must be an object")
    for field, given, expected in (
        ("apiVersion", body.get("apiVersion"), request.api_version),
        ("kind", body.get("kind"), resource.kind),
        ("metadata.namespace", metadata.get("namespace"), request.namespace),
    ):
        if given and expected and given != expected:
            raise StatusError.bad_request(f"{field} must be {expected!r} to match the path")


async def _present(
    body: bytes, request: Request, resource: Resource, wanted: Format, *, is_list: bool
) -> bytes:
    if is_list and (name := request.name):
        # The user may be authorized for this name only, so a handler's slip must not show more.
        envelope, items = split(body, "items")
        body = await rebuild(envelope, "items", items, lambda i: i if name_of(i) == name else None)
    if wanted.view is not View.OBJECT:
        presenter = Presenter(wanted.view, resource.columns, request.query)
        body = await presenter.convert(body, is_list=is_list)
    if wanted.media_type == YAML:
        body = await to_yaml(body, "rows" if wanted.view is View.TABLE else "items")
    return body
