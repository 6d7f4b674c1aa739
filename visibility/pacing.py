"""Keeps long stretches of work from holding the event loop."""

import asyncio
import time
from typing import TypeVar

from visibility.model.steps import Steps

T = TypeVar("T")

_SLICE_SECONDS = 0.002


class Pacer:
    """Gives the event loop a turn after each slice of time. Tasks may share one slice."""

    def __init__(self) -> None:
        self._slice_ends, self._is_over = time.monotonic() + _SLICE_SECONDS, False

    async def yield_if_due(self) -> None:
        if time.monotonic() >= self._slice_ends:
            if not self._is_over:
                self._is_over = True
                asyncio.get_running_loop().call_soon(self._begin_slice)
            await asyncio.sleep(0)

    async def run(self, steps: Steps[T]) -> T:
        """Does work that can be paused, and returns its result."""
        try:
            while True:
                next(steps)
                await self.yield_if_due()
        except StopIteration as done:
            result: T = done.value
            return result

    def _begin_slice(self) -> None:
        self._slice_ends, self._is_over = time.monotonic() + _SLICE_SECONDS, False
