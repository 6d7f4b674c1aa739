"""A queue of keys to reconcile: each is there at most once, and is retried until it succeeds."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

from visibility.kube.errors import ApiError, ClusterError
from visibility.pacing import Pacer

log = logging.getLogger(__name__)

K = TypeVar("K", bound=tuple[str, ...])
"""A namespace and a name. The kind comes first where one queue holds several."""

_FIRST_RETRY = 0.1
_LAST_RETRY = 30.0
_LAST_POLL = 2.0


class NotYetError(Exception):
    """What the reconciler waits for has no watch, so it must look again."""


class WorkQueue(Generic[K]):
    def __init__(self, name: str, reconcile: Callable[[K], Awaitable[None]], workers: int) -> None:
        self._name = name
        self._reconcile = reconcile
        self._workers = workers
        self._ready: asyncio.Queue[K] = asyncio.Queue()
        self._dirty: set[K] = set()
        self._busy: set[K] = set()
        self._failures: dict[K, int] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._batches: asyncio.Queue[list[K]] = asyncio.Queue()
        # The workers share one slice of time. With one each, they would add up to a stall.
        self._pacer = Pacer()

    def add(self, key: K) -> None:
        if key not in self._dirty:
            self._dirty.add(key)
            if key not in self._busy:
                self._ready.put_nowait(key)

    def add_all(self, keys: Iterable[K]) -> None:
        """Adds many keys, in slices that do not hold up the event loop."""
        self._batches.put_nowait(list(keys))

    def add_after(self, key: K, delay: float) -> None:
        """Adds a key later. The earliest time counts, and reconciling the key cancels it."""
        if math.isinf(delay):
            return
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + delay:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(max(delay, 0.01), self.add, key)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._unpack())
                for _ in range(self._workers):
                    tasks.create_task(self._work())
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _unpack(self) -> None:
        pacer = Pacer()
        while True:
            for key in await self._batches.get():
                self.add(key)
                await pacer.yield_if_due()

    async def _work(self) -> None:
        while True:
            key = await self._ready.get()
            self._dirty.discard(key)
            self._busy.add(key)
            self._cancel_timer(key)
            await self._attempt(key)
            self._busy.discard(key)
            if key in self._dirty:
                self._ready.put_nowait(key)
            await self._pacer.yield_if_due()

    def _cancel_timer(self, key: K) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    async def _attempt(self, key: K) -> None:
        longest = _LAST_RETRY
        try:
            await self._reconcile(key)
        except NotYetError:
            longest = _LAST_POLL
        except ClusterError as error:
            routine = isinstance(error, ApiError) and error.outdated
            level = logging.DEBUG if routine else logging.WARNING
            fields = self._describe(key) | {"error": error}
            log.log(level, "%(kind)s %(object)s will be retried: %(error)s", fields)
        # One object must never stop the others, whatever is wrong with it or with us.
        except Exception:
            log.exception("%(kind)s %(object)s will be retried", self._describe(key))
        else:
            self._failures.pop(key, None)
            return
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        self.add_after(key, min(_FIRST_RETRY * 2 ** min(failures - 1, 16), longest))

    def _describe(self, key: K) -> dict[str, object]:
        return {"kind": key[0] if key[2:] else self._name, "object": "/".join(key[-2:]).strip("/")}
