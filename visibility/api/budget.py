"""Runs background work in slices, within a share of one core."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from visibility.model.steps import Steps

T = TypeVar("T")

_SLICE_SECONDS = 0.001
# Resting work looks this often whether it has become urgent.
_LONGEST_REST = 0.05
# The parts of the burst that are kept for work that is urgent, and for work that cannot pause.
_FOR_URGENT, _FOR_AT_ONCE = 0.5, 0.2


class Budget:
    """A CPU allowance. In any t seconds its work takes at most `burst + share * t` and a slice.

    Work that can wait leaves some of the burst to work that cannot.
    """

    def __init__(self, share: float, burst: float) -> None:
        self._share = share
        self._burst = burst
        self._credit, self._counted_at = burst, time.monotonic()
        self._turn, self._urgent_turn = asyncio.Lock(), asyncio.Lock()
        self.spent = 0.0
        """CPU seconds."""
        self.longest_slice = 0.0

    @property
    def credit(self) -> float:
        """The CPU seconds that urgent work could spend without a rest."""
        return self._balance() - _FOR_AT_ONCE * self._burst

    async def run(
        self, steps: Steps[T], is_urgent: Callable[[], bool] = lambda: True
    ) -> tuple[T, float]:
        """Returns the result and its CPU seconds. Several callers take turns, slice by slice."""
        cost = 0.0
        while True:
            await self._rest(is_urgent)
            began, ends = time.thread_time(), time.perf_counter() + _SLICE_SECONDS
            try:
                next(steps)
                while time.perf_counter() < ends:
                    next(steps)
            except StopIteration as done:
                return done.value, cost + time.thread_time() - began
            finally:
                cost += self._charge(time.thread_time() - began)

    def at_once(self, work: Callable[[], None]) -> None:
        """Does about a slice of work now, or not at all if nothing is left."""
        if self._balance() > 0:
            began = time.thread_time()
            try:
                work()
            finally:
                self._charge(time.thread_time() - began)

    async def _rest(self, is_urgent: Callable[[], bool]) -> None:
        while True:
            if is_urgent():
                async with self._urgent_turn:
                    await asyncio.sleep(max(0, -self.credit / self._share))
                    return
            async with self._turn:
                lacking = _FOR_URGENT * self._burst - self.credit
                await asyncio.sleep(max(0, min(lacking / self._share, _LONGEST_REST)))
                if self.credit >= _FOR_URGENT * self._burst:
                    return

    def _balance(self) -> float:
        now = time.monotonic()
        self._credit = min(self._burst, self._credit + (now - self._counted_at) * self._share)
        self._counted_at = now
        return self._credit

    def _charge(self, seconds: float) -> float:
        self._credit -= seconds
        self.spent += seconds
        self.longest_slice = max(self.longest_slice, seconds)
        return seconds
