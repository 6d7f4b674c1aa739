"""Shares the time of the event loop between users.

Handlers mostly compute, so a count of requests in flight says little about load: ten slow ones
hold the loop for longer than a thousand quick ones. So a handler is timed from one `await` to the
next. Once handlers have had a few milliseconds, the loop goes round before any more of them run,
which keeps health, discovery and the rest of the process going. Those that have to wait do so in
one queue for each user, and the user who has had the least time is served first.
"""

import asyncio
import math
import types
from collections import deque
from collections.abc import Coroutine, Generator
from dataclasses import dataclass, field
from operator import attrgetter
from time import perf_counter
from typing import Any, TypeVar

from apiservice.http.limits import Limits, Seat, Seats
from apiservice.status import StatusError

T = TypeVar("T")

_ROUND_SECONDS = 0.002
_CALLED_PER_ROUND = 32
# A longer step more likely shows that the process was paused, which is no user's doing.
_LONGEST_STEP = 0.25


@dataclass(eq=False, slots=True)
class _Waiter:
    expires: float
    called: asyncio.Future[None]


@dataclass(slots=True)
class _UserQueue:
    used: float
    running: dict[_Waiter, None] = field(default_factory=dict)
    """The requests under way, which take their steps by turns."""
    new: deque[_Waiter] = field(default_factory=deque)


class FlowControl:
    """Runs work by turns. With `limits`, work that cannot start soon gets 429; else it waits."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._at_once = limits.running_per_user if limits else math.inf
        self._queue_time = limits.queue_time if limits else math.inf
        self._long_after = limits.long_request_time if limits else math.inf
        self._long = Seats(limits.long_requests if limits else 0, "long requests in flight")
        self._queues: dict[str, _UserQueue] = {}
        self._worked = 0.0
        """All time spent in handlers. Waits are measured in it, so only load can cause a 429."""
        self._round_ends = _ROUND_SECONDS
        self._round_is_due = False
        self._least_used = 0.0

    @types.coroutine
    def run(self, user: str, work: Coroutine[Any, Any, T]) -> Generator[Any, None, T]:
        """Awaits `work`, a step at a time. With no backlog, that adds no wait."""
        seat: Seat | None = None
        error: BaseException | None = None
        cost = 0.0
        try:
            if self._queues or self._round_is_due:
                yield from self._wait(user, is_new=True)
            while True:
                began = perf_counter()
                try:
                    awaited = work.send(None) if error is None else work.throw(error)
                except StopIteration as done:
                    result: T = done.value
                    return result
                finally:
                    error = None
                    cost += self._charge(user, perf_counter() - began)
                try:
                    if cost > self._long_after and seat is None:
                        seat = self._long.take(user)
                    # None is `sleep(0)`. Waiting for a turn does as well, and keeps its place.
                    if awaited is not None or not (self._queues or self._round_is_due):
                        yield awaited
                    if self._queues or self._round_is_due:
                        yield from self._wait(user, is_new=False)
                except (Exception, asyncio.CancelledError) as interruption:
                    error = interruption
        finally:
            work.close()
            if seat:
                self._long.release(user)

    def _charge(self, user: str, seconds: float) -> float:
        seconds = min(seconds, _LONGEST_STEP)
        self._worked += seconds
        if queue := self._queues.get(user):
            queue.used += seconds
        if self._worked >= self._round_ends:
            self._schedule_round()
        return seconds

    def _wait(self, user: str, *, is_new: bool) -> Generator[Any, None, None]:
        if (queue := self._queues.get(user)) is None:
            queue = self._queues[user] = _UserQueue(self._least_used)
        loop = asyncio.get_running_loop()
        waiter = _Waiter(self._worked + self._queue_time, loop.create_future())
        if is_new:
            queue.new.append(waiter)
        else:
            queue.running[waiter] = None
        self._schedule_round()
        try:
            yield from waiter.called
            # More are called than may fit into the round, since nobody knows what they will cost.
            while self._worked >= self._round_ends:
                waiter.called = loop.create_future()
                yield from waiter.called
        finally:
            queue.running.pop(waiter, None)

    def _schedule_round(self) -> None:
        if not self._round_is_due:
            self._round_is_due = True
            asyncio.get_running_loop().call_soon(self._begin_round)

    def _begin_round(self) -> None:
        self._round_is_due = False
        self._round_ends = self._worked + _ROUND_SECONDS
        for queue in self._queues.values():
            self._dispatch(queue)
        waiting = sorted((x for x in self._queues.values() if x.running), key=attrgetter("used"))
        if not waiting:
            self._queues.clear()
            return
        least = self._least_used = waiting[0].used
        # A debt outlasts its request, or asking one thing at a time would be a way round it.
        self._queues = {u: x for u, x in self._queues.items() if x.running or x.used > least}
        due = [t for x in waiting if x.used <= least + _ROUND_SECONDS for t in x.running]
        for waiter in due[:_CALLED_PER_ROUND]:
            if not waiter.called.done():
                waiter.called.set_result(None)
        self._schedule_round()

    def _dispatch(self, queue: _UserQueue) -> None:
        while queue.new:
            waiter = queue.new[0]
            if waiter.called.cancelled():
                pass
            elif self._worked > waiter.expires:
                refusal = "the server is overloaded, and you have had your share; try again later"
                waiter.called.set_exception(StatusError.too_many_requests(refusal))
            elif len(queue.running) < self._at_once:
                queue.running[waiter] = None
            else:
                return
            queue.new.popleft()
