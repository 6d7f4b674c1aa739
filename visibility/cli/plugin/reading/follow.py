"""Keeps a set of QueuePositions current through ended watches, 410s and outages."""

import queue
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from visibility.cli.plugin.kube.client import path
from visibility.cli.plugin.kube.errors import ApiError, is_transient
from visibility.cli.plugin.reading.positions import RESOURCE, Positions
from visibility.cli.plugin.reading.routes import OURS
from visibility.cli.plugin.reading.targets import Scope, key_of
from visibility.model.document import Document

POLL_SECONDS = 2.0
_TICK = 0.5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 8.0
_BACKLOG = 1000

Key = tuple[str, str]
_Message = list[Document] | tuple[str, Document] | Exception
_Inbox = queue.Queue[_Message]


class Update(NamedTuple):
    items: dict[Key, Document]
    """All of them."""
    changed: list[Document]
    gone: list[Document]
    """As they last were. One may be in `changed` too, which came first."""
    trouble: str
    """Why `items` may be out of date."""


def follow(positions: Positions, scope: Scope) -> Iterator[Update]:
    """Yields the first list and each change, and also when nothing changed, for deadlines."""
    inbox = _Inbox(_BACKLOG)
    stop = threading.Event()
    reader = _Reader(positions.fork(), scope, inbox, stop)
    threading.Thread(target=reader.run, daemon=True).start()
    items: dict[Key, Document] = {}
    batch, trouble = [inbox.get()], ""
    try:
        while True:
            changed, gone = [], []
            for message in batch:
                if isinstance(message, Exception):
                    if not (is_transient(message) and reader.has_listed):
                        raise message
                    trouble = str(message)
                elif isinstance(message, list):
                    before, items, trouble = items, {key_of(item): item for item in message}, ""
                    changed += [item for key, item in items.items() if before.get(key) != item]
                    gone += [item for key, item in before.items() if key not in items]
                elif message[0] == "DELETED":
                    gone += filter(None, [items.pop(key_of(message[1]), None)])
                else:
                    items[key_of(message[1])] = message[1]
                    changed.append(message[1])
            yield Update(items, changed, [i for i in gone if key_of(i) not in items], trouble)
            batch = _drain(inbox)
    finally:
        stop.set()


def _drain(inbox: _Inbox) -> list[_Message]:
    try:
        return [inbox.get(timeout=_TICK), *(inbox.get() for _ in range(inbox.qsize()))]
    except queue.Empty:
        return []


class _Reader:
    """Lists and watches in a thread of its own, since reading a watch blocks."""

    def __init__(
        self, positions: Positions, scope: Scope, inbox: _Inbox, stop: threading.Event
    ) -> None:
        self._positions, self._scope, self._inbox, self._stop = positions, scope, inbox, stop
        self._version: str | None = None
        self._was_watching = False
        self.has_listed = False

    def run(self) -> None:
        pause = 0.0
        while not self._stop.wait(pause):
            began, at_least = time.monotonic(), 0.0
            try:
                if not self._read():
                    pause = POLL_SECONDS
                    continue
            except Exception as error:
                self._version = None
                # A list knows how to renew credentials, and fails for good if that does not help.
                starts_over = isinstance(error, ApiError) and error.code in (401, 410)
                if not (starts_over and self._was_watching):
                    self._inbox.put(error)
                    if not (is_transient(error) and self.has_listed):
                        return
                    at_least = error.retry_after if isinstance(error, ApiError) else 0
            lasted = time.monotonic() - began > _LONGEST_PAUSE
            pause = 0 if lasted else min(2 * pause or _FIRST_PAUSE, _LONGEST_PAUSE)
            pause = max(pause, at_least)

    def _read(self) -> bool:
        """Lists if need be, then watches until the server ends it. False if there is no watch."""
        self._was_watching = False
        if self._version is None:
            items, self._version = self._positions.select(self._scope)
            self.has_listed = True
            self._inbox.put(items)
            if self._version is None:
                return False
        self._was_watching = True
        route = path(OURS, self._scope.namespace, RESOURCE)
        for type_, item in self._positions.client.watch(route, self._scope.query, self._version):
            if self._stop.is_set():
                break
            self._version = item["metadata"].get("resourceVersion")
            if type_ != "BOOKMARK":
                self._inbox.put((type_, item))
        return True
