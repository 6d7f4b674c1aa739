"""Keeps long stretches of work from holding the event loop."""

import asyncio
import time

_SLICE_SECONDS = 0.002


class Pacer:
    def __init__(self) -> None:
        self._slice_ends = time.monotonic() + _SLICE_SECONDS

    async def yield_if_due(self) -> None:
        """Lets waiting requests run, if this slice of time is used up."""
        if time.monotonic() >= self._slice_ends:
            await asyncio.sleep(0)
            self._slice_ends = time.monotonic() + _SLICE_SECONDS
