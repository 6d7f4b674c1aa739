"""Lists and watches one kind, as one stream of events.

A watch brings changes at once, but its silence shows nothing. freshness.py finds what it missed.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import AsyncGenerator, Callable
from enum import Enum, auto
from typing import NamedTuple

from visibility.kube.client import Client, Params
from visibility.kube.errors import ApiError, ClusterError, UnreachableError
from visibility.model.document import Document

log = logging.getLogger(__name__)

WATCH_SECONDS = (600, 1200)
OVERRUN_SECONDS = 4.0
BACKOFF_SECONDS = (0.2, 5.0)
_SHORTEST_WATCH = 1.0


class EventType(Enum):
    LISTING = auto()
    """A complete list follows. It starts over if another LISTING comes before LISTED."""
    LISTED = auto()
    """What the list did not hold is gone."""
    PUT = auto()
    DELETED = auto()
    BOOKMARK = auto()
    """Only the resourceVersion has moved."""


_EVENT_TYPES = {"BOOKMARK": EventType.BOOKMARK, "DELETED": EventType.DELETED}


class WatchEvent(NamedTuple):
    type: EventType
    document: Document
    version: str = ""
    """The resourceVersion up to which every change has been sent; empty during a list."""
    as_of: float = 0.0
    """With LISTED: when the list was asked for, on the monotonic clock."""


def only(name: str) -> Params:
    """The parameters that narrow a list or watch to one object."""
    return {"fieldSelector": f"metadata.name={name}"}


async def follow(
    client: Client, path: str, params: Params | None = None, version: str = "", cached: bool = False
) -> AsyncGenerator[WatchEvent]:
    """Lists, unless given a resourceVersion, and then watches. Failures are logged and retried.

    It ends when that version has expired or the path is not served. The caller then starts over.
    A `cached` list comes from kube-apiserver's memory: in one piece, and perhaps a little behind.
    """
    params, delay = params or {}, 0.0
    while True:
        if version:
            source = watch(client, path, params, version, random.randint(*WATCH_SECONDS))
        else:
            source = _list(client, path, {**params, "resourceVersion": "0"} if cached else params)
        began, first_version = time.monotonic(), version
        try:
            async with contextlib.aclosing(source):
                async for event in source:
                    if version := event.version:
                        delay = 0.0
                    yield event
            if version == first_version and time.monotonic() - began < _SHORTEST_WATCH:
                raise UnreachableError("the watch ended early, without an event")
        except ClusterError as error:
            fields = {"path": path, "error": error}
            is_over = needs_relist(error)
            if is_over and version:
                log.info("listing %(path)s again: %(error)s", fields)
            else:
                # One failure is routine, as when kube-apiserver restarts; a run of them is not.
                level = logging.WARNING if delay >= 1 else logging.INFO
                log.log(level, "cannot follow %(path)s: %(error)s", fields)
            delay = min(max(delay * 2, BACKOFF_SECONDS[0]), BACKOFF_SECONDS[1])
            if is_over and not version:
                delay = BACKOFF_SECONDS[1] / 4
            await asyncio.sleep(delay * random.uniform(0.7, 1.0))
            if is_over:
                return


async def on_change(client: Client, path: str, name: str, notify: Callable[[], None]) -> None:
    """Calls `notify` whenever the named object may have changed, for ever.

    Nothing checks this watch, so the caller also reads the object from time to time.
    """
    while True:
        async with contextlib.aclosing(follow(client, path, only(name))) as stream:
            async for event in stream:
                if event.type in (EventType.PUT, EventType.DELETED, EventType.LISTED):
                    notify()


def needs_relist(error: ClusterError) -> bool:
    return isinstance(error, ApiError) and (
        error.code in (404, 410) or (error.code == 504 and "resource version" in str(error).lower())
    )


async def _list(client: Client, path: str, params: Params) -> AsyncGenerator[WatchEvent]:
    yield WatchEvent(EventType.LISTING, {})
    version, started = "", time.monotonic()
    async for page in client.pages(path, params):
        version = page["metadata"]["resourceVersion"]
        # Each is let go as it is used. Freeing a whole page takes as long as decoding it.
        items = page["items"]
        items.reverse()
        while items:
            yield WatchEvent(EventType.PUT, items.pop())
    yield WatchEvent(EventType.LISTED, {}, version, started)


async def watch(
    client: Client,
    path: str,
    params: Params,
    version: str,
    seconds: int,
    on_open: Callable[[], None] = lambda: None,
) -> AsyncGenerator[WatchEvent]:
    """One watch request. Raises ClusterError unless the server ends it cleanly."""
    query = {
        **params,
        "watch": "true",
        "allowWatchBookmarks": "true",
        "resourceVersion": version,
        "timeoutSeconds": seconds,
    }
    stream = client.stream(path, query, seconds + OVERRUN_SECONDS, on_open)
    async with contextlib.aclosing(stream) as events:
        async for event in events:
            kind, document = event.get("type", ""), event.get("object") or {}
            if kind == "ERROR":
                raise ApiError(
                    document.get("code", 500),
                    document.get("reason", ""),
                    document.get("message", "the watch failed"),
                )
            version = document["metadata"]["resourceVersion"]
            yield WatchEvent(_EVENT_TYPES.get(kind, EventType.PUT), document, version)
