"""Joins the lines of a busy watch into fewer writes.

Each write costs this server, the aggregator and the client a system call and a wake-up. A line on a
quiet watch still goes out at once.
"""

import asyncio
from collections.abc import Awaitable, Callable

_PAUSE_SECONDS = 0.05
_FULL_BYTES = 64 << 10


class Outbox:
    def __init__(self) -> None:
        self._lines = bytearray()
        self._filled, self._full, self._taken = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def put(self, line: bytes) -> None:
        """Adds a line, and waits while full, so nothing piles up for a client that is slow."""
        self._lines += line
        self._filled.set()
        if len(self._lines) >= _FULL_BYTES:
            self._full.set()
            self._taken.clear()
            await self._taken.wait()

    def take(self) -> bytes:
        lines, self._lines = bytes(self._lines), bytearray()
        self._filled.clear()
        self._full.clear()
        self._taken.set()
        return lines

    async def send(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        """Writes the lines as they come, until it is cancelled or a write fails."""
        loop = asyncio.get_running_loop()
        while True:
            await self._filled.wait()
            await write(self.take())
            pause = loop.call_later(_PAUSE_SECONDS, self._full.set)
            await self._full.wait()
            pause.cancel()
