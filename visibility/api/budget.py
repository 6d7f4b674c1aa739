"""Runs background work in slices, within a share of one core."""

import asyncio
import time
from typing import TypeVar

from visibility.model.steps import Steps

T = TypeVar("T")

_SLICE_SECONDS = 0.001


class Budget:
    """A CPU allowance. In any t seconds its work takes at most `burst + share * t` and a slice."""

    def __init__(self, share: float, burst: float) -> None:
        self._share = share
        self._burst = burst
        self._credit, self._counted_at = burst, time.monotonic()
        self._turn = asyncio.Lock()
        self.spent = 0.0
        """CPU seconds."""
        self.longest_slice = 0.0

    @property
    def credit(self) -> float:
        """The CPU seconds that could be spent without a rest."""
        now = time.monotonic()
        self._credit = min(self._burst, self._credit + (now - self._counted_at) * self._share)
        self._counted_at = now
        return self._credit

    async def run(self, steps: Steps[T]) -> tuple[T, float]:
        """Returns the result and its CPU seconds. Several callers take turns, slice by slice."""
        cost = 0.0
        while True:
            async with self._turn:
                await asyncio.sleep(max(0, -self.credit / self._share))
                began, ends = time.thread_time(), time.perf_counter() + _SLICE_SECONDS
                try:
                    next(steps)
                    while time.perf_counter() < ends:
                        next(steps)
                except StopIteration as done:
                    return done.value, cost + time.thread_time() - began
                finally:
                    cost += self._charge(time.thread_time() - began)

    def _charge(self, seconds: float) -> float:
        self._credit -= seconds
        self.spent += seconds
        self.longest_slice = max(self.longest_slice, seconds)
        return seconds
