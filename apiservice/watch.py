"""Streaming a handler's events to one client."""

import asyncio
import random
from collections.abc import AsyncGenerator, AsyncIterator

import orjson
from aiohttp import web

from apiservice.api import Resource
from apiservice.http.flow_control import FlowControl
from apiservice.http.limits import Limits
from apiservice.http.negotiation import JSON, View
from apiservice.http.outbox import Outbox
from apiservice.http.responses import UNCACHED, deliver
from apiservice.logs import log
from apiservice.request import INITIAL_EVENTS_END, Document, Event, Request, Result, decoded
from apiservice.status import StatusError, internal_error
from apiservice.views import Presenter, name_of

_EVENTS_PER_TURN = 64


class Framer:
    """Turns events into the lines that one client asked for."""

    def __init__(self, request: Request, resource: Resource, view: View) -> None:
        self._name = request.name
        self._type = {"kind": resource.kind, "apiVersion": request.api_version}
        self._bookmarks = request.query.flag("allowWatchBookmarks")
        self._marks_end = request.query.flag("sendInitialEvents")
        self._verbatim = view is View.OBJECT and not request.name
        self._presenter = Presenter(view, resource.columns, request.query)
        self._columns_sent = False

    def frame(self, event: Event) -> bytes | None:
        if event.type == "BOOKMARK":
            return self._bookmark(decoded(event.object))
        if self._verbatim:
            return _line(event.type, event.object)
        item = decoded(event.object)
        # The user may be authorized for this name only, so a handler's slip must not show more.
        if self._name and name_of(item) != self._name:
            return None
        item = self._presenter.one(item, with_columns=not self._columns_sent)
        self._columns_sent = True
        return _line(event.type, item)

    def _bookmark(self, item: Document) -> bytes | None:
        metadata = item["metadata"]
        if not (self._marks_end and INITIAL_EVENTS_END in metadata.get("annotations", ())):
            if not self._bookmarks:
                return None
            metadata = {"resourceVersion": metadata["resourceVersion"]}
        return _line("BOOKMARK", self._presenter.bookmark({**self._type, "metadata": metadata}))


class Watches:
    """The open watches of a server."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._pumps: set[asyncio.Task[None]] = set()
        self._flow_control = FlowControl()
        self._ended = False

    def end_all(self) -> None:
        self._ended = True
        for pump in self._pumps:
            pump.cancel()

    async def serve(
        self, http: web.BaseRequest, request: Request, resource: Resource, view: View
    ) -> web.StreamResponse:
        assert resource.watch is not None
        if self._ended:
            raise StatusError.unavailable("the server is shutting down")
        _check_initial_events(request, resource)
        duration = self._duration(request)
        framer = Framer(request, resource, view)
        response = web.StreamResponse(headers={"Content-Type": JSON, **UNCACHED})
        events, begun, outbox = resource.watch(request), asyncio.Event(), Outbox()

        async def pump_by_turns() -> None:
            await self._flow_control.run(request.user.name, _pump(events, framer, outbox, begun))

        async def write(lines: bytes) -> None:
            await deliver(response.write(lines), self._limits.write_timeout)

        tasks = [pump := asyncio.create_task(pump_by_turns())]
        pump.add_done_callback(lambda _: begun.set())
        self._pumps.add(pump)
        try:
            # The handler runs up to its first wait, so that it can refuse with an HTTP status.
            await begun.wait()
            if not pump.done():
                await response.prepare(http)
                tasks.append(asyncio.create_task(outbox.send(write)))
                await asyncio.wait(tasks, timeout=duration, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._pumps.discard(pump)
            for task in tasks:
                task.cancel()
            outcome, *of_writing = await asyncio.gather(*tasks, return_exceptions=True)
        if of_writing and isinstance(of_writing[0], Exception):
            raise of_writing[0]
        last_lines = outbox.take()
        if isinstance(outcome, Exception):
            if not (response.prepared or last_lines):
                raise outcome
            last_lines += _error_line(outcome, resource)
        await response.prepare(http)
        await deliver(response.write_eof(last_lines), self._limits.write_timeout)
        return response

    def _duration(self, request: Request) -> float:
        # The spread keeps clients that connected together from returning together.
        usual = self._limits.watch_timeout
        asked = request.query.int64("timeoutSeconds")
        return min(asked, 2 * usual) if asked > 0 else usual * random.uniform(1, 2)


async def _pump(
    events: AsyncIterator[Event], framer: Framer, outbox: Outbox, begun: asyncio.Event
) -> None:
    begun.set()
    count = 0
    try:
        async for event in events:
            if line := framer.frame(event):
                await outbox.put(line)
            count += 1
            if count % _EVENTS_PER_TURN == 0:
                await asyncio.sleep(0)
    finally:
        if isinstance(events, AsyncGenerator):
            await events.aclose()


def _check_initial_events(request: Request, resource: Resource) -> None:
    """Refuses sendInitialEvents that cannot be met. An informer then lists, and does not hang."""
    query = request.query
    if query.flag("sendInitialEvents") and not resource.marks_initial_events_end:
        raise invalid_option("sendInitialEvents", f"is not supported for {resource.name}")
    if "sendInitialEvents" in query and query.get("resourceVersionMatch") != "NotOlderThan":
        raise invalid_option("resourceVersionMatch", "must be NotOlderThan with sendInitialEvents")


def invalid_option(option: str, problem: str) -> StatusError:
    return StatusError.invalid("meta.k8s.io", "ListOptions", option, problem)


def _error_line(error: Exception, resource: Resource) -> bytes:
    if not isinstance(error, StatusError):
        log.error("A watch of %s failed", resource.name, exc_info=error)
        error = internal_error()
    return _line("ERROR", error.to_status())


def _line(event_type: str, item: Result) -> bytes:
    # In JSON a raw line break can only be white space, and here it would end the event.
    encoded = item.replace(b"\n", b"") if isinstance(item, bytes) else orjson.dumps(item)
    return b'{"type":"%b","object":%b}\n' % (event_type.encode(), encoded)
