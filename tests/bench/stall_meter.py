"""Measures, from inside a process, for how long its event loop is held."""

import asyncio
import gc
import os
import time
from typing import NamedTuple

_TICK = 0.001


class Stalls(NamedTuple):
    """The longest of each, in milliseconds."""

    held: float = 0.0
    """One round of the loop, less garbage collection and waiting for a core."""
    collecting: float = 0.0
    """The garbage collections in one round."""


class StallMeter:
    """A timer that is due in every round of the running loop. It needs Linux."""

    def __init__(self):
        self._loop = asyncio.get_running_loop()
        self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._collected = self._collection_began = 0.0
        self._longest, self._last = Stalls(), self._clocks()
        gc.callbacks.append(self._collecting)
        self._timer = self._loop.call_later(_TICK, self._tick)

    def take(self):
        """The longest stalls since the last call."""
        self._note()
        longest, self._longest = self._longest, Stalls()
        return longest

    def close(self):
        self._timer.cancel()
        gc.callbacks.remove(self._collecting)
        os.close(self._schedstat)

    def _clocks(self):
        while True:
            runnable, now = self._runnable(), time.perf_counter()
            # Losing the core between the two readings would count as a stall.
            if runnable == self._runnable():
                return now - runnable - self._collected, self._collected

    def _runnable(self):
        return int(os.pread(self._schedstat, 100, 0).split()[1]) / 1e9

    def _collecting(self, phase, info):
        if phase == "start":
            self._collection_began = time.thread_time()
        else:
            self._collected += time.thread_time() - self._collection_began

    def _tick(self):
        self._note()
        self._timer = self._loop.call_later(_TICK, self._tick)

    def _note(self):
        before, self._last = self._last, self._clocks()
        passed = ((now - then) * 1000 for now, then in zip(self._last, before, strict=True))
        self._longest = Stalls(*map(max, self._longest, passed))
