"""List and watch one kind, for ever, as one stream of news."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import AsyncGenerator
from enum import Enum, auto
from typing import NamedTuple

from visibility.cluster.client import Client, Params
from visibility.cluster.errors import ApiError, ClusterError, UnreachableError
from visibility.cluster.proof import Proof
from visibility.model.document import Document

log = logging.getLogger(__name__)

# HTTP/1.1 has no ping, and a dead connection looks just like a quiet cluster. So watches are
# short: one that the server ends on time proves that nothing was missed, one that overruns is dead.
# An event proves nothing of the kind: it may have been on its way for any length of time.
WATCH_SECONDS = (8, 11)
# After a failure or a long list, the next proof is needed sooner.
CATCH_UP_SECONDS = 3
OVERRUN_SECONDS = 4.0
BACKOFF_SECONDS = (0.2, 5.0)


class Signal(Enum):
    LISTING = auto()
    """A complete list follows. It starts over if another LISTING comes before LISTED."""
    LISTED = auto()
    """What the list did not hold is gone."""
    PUT = auto()
    DELETED = auto()
    CURRENT = auto()
    """Nothing happened, and nothing was missed."""


_SIGNALS = {"BOOKMARK": Signal.CURRENT, "DELETED": Signal.DELETED}


class News(NamedTuple):
    signal: Signal
    document: Document
    position: str = ""
    """The resourceVersion up to which everything has been told; empty during a list."""
    as_of: float = 0.0
    """With a position: everything before this time, on the monotonic clock, has been told."""


async def follow(client: Client, path: str, params: Params | None = None) -> AsyncGenerator[News]:
    """Never ends and never raises: failures are logged and retried."""
    params = params or {}
    position, as_of = "", 0.0
    delay = 0.0
    while True:
        if position:
            source = _watch(client, path, params, position, as_of)
        else:
            source = _list(client, path, params)
        try:
            async with contextlib.aclosing(source):
                async for news in source:
                    position, as_of = news.position, news.as_of
                    if position:
                        delay = 0.0
                    yield news
        except ClusterError as error:
            if _needs_relist(error):
                log.info("listing %(path)s again: %(error)s", {"path": path, "error": error})
                position = ""
            else:
                # One failure is routine, as when kube-apiserver restarts; a run of them is not.
                level = logging.WARNING if delay >= 1 else logging.INFO
                log.log(level, "cannot follow %(path)s: %(error)s", {"path": path, "error": error})
            delay = min(max(delay * 2, BACKOFF_SECONDS[0]), BACKOFF_SECONDS[1])
            await asyncio.sleep(delay * random.uniform(0.7, 1.0))


def _needs_relist(error: ClusterError) -> bool:
    return isinstance(error, ApiError) and (
        error.code == 410 or (error.code == 504 and "resource version" in str(error).lower())
    )


async def _list(client: Client, path: str, params: Params) -> AsyncGenerator[News]:
    yield News(Signal.LISTING, {})
    position, started = "", time.monotonic()
    async for page in client.pages(path, params):
        position = page["metadata"]["resourceVersion"]
        for item in page["items"]:
            yield News(Signal.PUT, item)
    yield News(Signal.LISTED, {}, position, started)


async def _watch(
    client: Client, path: str, params: Params, position: str, as_of: float
) -> AsyncGenerator[News]:
    is_behind = time.monotonic() - as_of > 2 * CATCH_UP_SECONDS
    seconds = CATCH_UP_SECONDS if is_behind else random.randint(*WATCH_SECONDS)
    query = {
        **params,
        "watch": "true",
        "allowWatchBookmarks": "true",
        "resourceVersion": position,
        "timeoutSeconds": seconds,
    }
    proof, first_position = Proof(seconds), position
    stream = client.stream(path, query, seconds + OVERRUN_SECONDS, proof.opened)
    async with contextlib.aclosing(stream) as events:
        async for event in events:
            kind, document = event.get("type", ""), event.get("object") or {}
            if kind == "ERROR":
                raise ApiError(
                    document.get("code", 500),
                    document.get("reason", ""),
                    document.get("message", "the watch failed"),
                )
            position = document["metadata"]["resourceVersion"]
            proof.received(is_bookmark=kind == "BOOKMARK")
            yield News(_SIGNALS.get(kind, Signal.PUT), document, position, as_of)
    if (proven := proof.at_end()) is not None:
        yield News(Signal.CURRENT, {}, position, proven)
    elif position == first_position:
        raise UnreachableError("the watch ended early, without an event")
