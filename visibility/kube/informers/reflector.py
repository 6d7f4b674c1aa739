"""Keeps a table equal to what the cluster stores of one kind."""

import asyncio
import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from typing import Generic

from visibility.cache.table import R, Table
from visibility.kube.informers.watch import EventType, WatchEvent
from visibility.model.document import Document
from visibility.model.meta import Key, key_of
from visibility.pacing import Pacer

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 5.0


class Reflector(Generic[R]):
    def __init__(
        self,
        table: Table[R],
        parse: Callable[[Document], R],
        follow: Callable[[str], AsyncGenerator[WatchEvent]],
    ) -> None:
        """`follow` takes the version to resume from, or "" to list. It may end to start over."""
        self.table = table
        self._parse = parse
        self._follow = follow
        self._restart = asyncio.Event()
        self._relist = self._rereads = False
        self._unlisted: set[Key] = set()
        self._unreadable: set[Key] = set()
        self._expected: deque[tuple[int, float]] = deque(maxlen=32)
        self.version = 0
        """The table holds every change up to this resourceVersion. 0 until a list is complete."""
        self.synced = asyncio.Event()
        self.as_of = -math.inf
        """When the table was last known to be complete, on the monotonic clock."""
        self.listed_at = -math.inf
        """When the last list was taken. Before then, an object may have come and gone unseen."""
        self.changed_at = -math.inf
        """When the watch last brought a change, on the same clock."""
        self.newest = 0
        """The highest resourceVersion of any object or deletion seen."""

    @property
    def count(self) -> int:
        """How many objects there are, with those that could never be read."""
        return len(self.table) + len(self._unreadable)

    async def run(self) -> None:
        while True:
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(self._consume())
                await self._restart.wait()
                following.cancel()
            if self._relist:
                self.version = 0
                self.synced.clear()
            self._relist = False
            self._restart.clear()

    def restart(self, relist: bool = False) -> None:
        """Drops the watch, and opens another."""
        self._relist |= relist
        self._restart.set()

    def read_again(self) -> None:
        """Lists and parses every object anew, since the parser has changed."""
        self._rereads = True
        self.restart(relist=True)

    def expect(self, version: int, as_of: float) -> None:
        """Notes that the table is complete as of this time, once it has reached this version."""
        self._expected.append((version, as_of))
        self._advance(self.version)

    async def catch_up(self, version: int) -> None:
        """Returns once the table holds every change up to this resourceVersion."""
        for _ in range(int(_CATCH_UP_SECONDS / 0.05)):
            if self.version >= version:
                return
            await asyncio.sleep(0.05)
        # The watch is stuck, or etcd was restored and counts from lower down. A list is current.
        self.restart(relist=True)
        while self._relist:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await self.synced.wait()

    async def _consume(self) -> None:
        pacer = Pacer()
        while True:
            async with contextlib.aclosing(self._follow(str(self.version or ""))) as stream:
                async for event in stream:
                    if event.type is EventType.LISTING:
                        self._unlisted, self.newest, self.version = self.table.copy_keys(), 0, 0
                        self._expected.clear()
                        self._unreadable.clear()
                    elif event.type is EventType.LISTED:
                        while self._unlisted:
                            self.table.remove(self._unlisted.pop())
                            await pacer.yield_if_due()
                        self.as_of = self.listed_at = event.as_of
                        self._rereads = self._rereads and self._relist
                        self.synced.set()
                    elif event.type is not EventType.BOOKMARK:
                        self._apply(event)
                    if event.version:
                        self._advance(int(event.version))
                    await pacer.yield_if_due()
            self.version = 0

    def _advance(self, version: int) -> None:
        self.version = version
        for reached in [each for each in self._expected if each[0] <= version]:
            self._expected.remove(reached)
            self.as_of = max(self.as_of, reached[1])

    def _apply(self, event: WatchEvent) -> None:
        key, version = key_of(event.document), event.document["metadata"]["resourceVersion"]
        self.newest = max(self.newest, int(version))
        self._unlisted.discard(key)
        self._unreadable.discard(key)
        if event.version:
            self.changed_at = time.monotonic()
        if event.type is EventType.DELETED:
            self.table.remove(key)
            return
        known = self.table.find(key)
        if known is not None and known.resource_version == version and not self._rereads:
            return
        try:
            record = self._parse(event.document)
        # Parsers report what they can foresee on the record. The rest must not stop other objects.
        except Exception as error:
            fields = {"object": "/".join(key).strip("/"), "error": repr(error)}
            log.error("cannot read %(object)s, so its last good version stays: %(error)s", fields)
            if known is None:
                self._unreadable.add(key)
        else:
            self.table.put(record)
