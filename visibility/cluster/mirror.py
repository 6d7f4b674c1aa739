"""Keeps a table equal to what the cluster stores of one kind."""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncGenerator, Callable
from typing import Generic

from visibility.cluster.pacing import Pacer
from visibility.cluster.watch import News, Signal
from visibility.model.document import Document
from visibility.model.meta import Key, key_of
from visibility.snapshot.table import R, Table

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 5.0


class Mirror(Generic[R]):
    def __init__(
        self,
        table: Table[R],
        parse: Callable[[Document], R],
        follow: Callable[[], AsyncGenerator[News]],
    ) -> None:
        self._table = table
        self._parse = parse
        self._follow = follow
        self._relist = asyncio.Event()
        self._unlisted: set[Key] = set()
        self._position = 0
        self.synced = asyncio.Event()
        self.as_of = -math.inf
        """When the table was last known to be complete, on the monotonic clock."""
        self.newest = 0
        """The highest resourceVersion of any object or deletion seen."""

    async def run(self) -> None:
        while True:
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(self._consume())
                await self._relist.wait()
                following.cancel()
            self._relist.clear()
            self.synced.clear()

    async def catch_up(self, version: int) -> None:
        """Returns once the table holds every change up to this resourceVersion."""
        for _ in range(int(_CATCH_UP_SECONDS / 0.05)):
            if self._position >= version:
                return
            await asyncio.sleep(0.05)
        # The watch is stuck, or etcd was restored and counts from lower down. A list is current.
        self._relist.set()
        while self._relist.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await self.synced.wait()

    async def _consume(self) -> None:
        pacer = Pacer()
        async with contextlib.aclosing(self._follow()) as stream:
            async for news in stream:
                if news.signal is Signal.LISTING:
                    self._unlisted, self.newest = self._table.copy_keys(), 0
                elif news.signal is Signal.LISTED:
                    while self._unlisted:
                        self._table.remove(self._unlisted.pop())
                        await pacer.breathe()
                    self.synced.set()
                elif news.signal is not Signal.CURRENT:
                    self._apply(news)
                if news.position:
                    self._position, self.as_of = int(news.position), news.as_of
                await pacer.breathe()

    def _apply(self, news: News) -> None:
        key, version = key_of(news.document), news.document["metadata"]["resourceVersion"]
        self.newest = max(self.newest, int(version))
        self._unlisted.discard(key)
        if news.signal is Signal.DELETED:
            self._table.remove(key)
            return
        known = self._table.find(key)
        if known is not None and known.resource_version == version:
            return
        try:
            record = self._parse(news.document)
        # Parsers report what they can foresee on the record. The rest must not stop other objects.
        except Exception as error:
            fields = {"object": "/".join(key).strip("/"), "error": repr(error)}
            log.error("cannot read %(object)s, so its last good version stays: %(error)s", fields)
        else:
            self._table.put(record)
