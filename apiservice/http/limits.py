"""How much the server takes on, and how that is shared between users."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass

from apiservice.status import StatusError

MIB = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What the server takes on, in bytes and seconds. One user gets at most half of each count."""

    requests: int = 400
    """Requests in flight. Public routes have as many again, shared by client address."""
    running_per_user: int = 8
    """Of a user's requests, this many share the user's time. The others are queued."""
    queue_time: float = 2
    """A request is queued for as long as handlers take to do this much work."""
    long_requests: int = 16
    """Long requests in flight, which bounds the memory that half-built lists hold."""
    long_request_time: float = 0.25
    watches: int = 1000
    large_responses: int = 16
    """Responses being converted or sent, which bounds the memory that slow readers hold."""
    large_response_size: int = 4 * MIB
    body_size: int = 3 * MIB
    route_body_size: int = 7 * MIB
    """The body of a request to a Route. An AdmissionReview holds two objects."""
    bodies_size: int = 64 * MIB
    """The size of all bodies that are being received. Public routes have as much again."""
    waiting_size: int = 128 * MIB
    """The size of all requests to public routes that wait for a seat, or for room for a body."""
    head_size: int = 256 << 10
    """The size of the request line and all headers together."""
    headers: int = 1024
    """How many headers there may be. The proxy sends one for each group of the user."""
    line_size: int = 8190
    """The size of the request line, so also of any selector, and of each header."""
    request_timeout: float = 60
    watch_timeout: float = 1800
    """Unless the client asks for less, a watch ends after one to two times this."""
    write_timeout: float = 10
    """A client that takes nothing for this long is disconnected."""
    shutdown_timeout: float = 5


class Seats:
    """Shares a capacity out: a user gets another seat only while holding fewer than are free.

    So one user can take half, the next half of the rest, and users who keep asking settle at
    equal shares with one more share left over for newcomers.
    """

    def __init__(self, total: int, what: str) -> None:
        self._free = total
        self._held: dict[str, int] = {}
        self._what = what

    def has_room(self, holder: str, count: int) -> bool:
        return self._held.get(holder, 0) + count <= self._free

    def take(self, holder: str, count: int = 1) -> "Seat":
        if not self.has_room(holder, count):
            raise StatusError.too_many_requests(f"too many {self._what}; try again later")
        self._held[holder] = self._held.get(holder, 0) + count
        self._free -= count
        return Seat(self, holder, count)

    def release(self, holder: str, count: int = 1) -> None:
        self._free += count
        if held := self._held.pop(holder) - count:
            self._held[holder] = held


class QueuedSeats(Seats):
    """Seats that can be waited for. Each holder is served in order, whoever holds least first."""

    def __init__(self, total: int, what: str) -> None:
        super().__init__(total, what)
        self._total = total
        self._queues: dict[str, OrderedDict[asyncio.Future[Seat], int]] = {}

    async def wait_for(self, holder: str, count: int = 1) -> "Seat":
        """Waits for seats that can ever fit. The caller bounds how many wait, and how long."""
        if count > self._total or (holder not in self._queues and self.has_room(holder, count)):
            return self.take(holder, count)
        granted: asyncio.Future[Seat] = asyncio.get_running_loop().create_future()
        queue = self._queues.setdefault(holder, OrderedDict())
        queue[granted] = count
        try:
            return await granted
        except asyncio.CancelledError:
            if granted.cancelled():
                queue.pop(granted, None)
                self._grant(holder)
            else:
                self.release(holder, count)
            raise

    def release(self, holder: str, count: int = 1) -> None:
        super().release(holder, count)
        for waiting in sorted(self._queues, key=lambda name: self._held.get(name, 0)):
            self._grant(waiting)

    def _grant(self, holder: str) -> None:
        while queue := self._queues.get(holder):
            granted, count = next(iter(queue.items()))
            if not granted.cancelled():
                if not self.has_room(holder, count):
                    return
                granted.set_result(self.take(holder, count))
            del queue[granted]
        self._queues.pop(holder, None)


@dataclass(slots=True)
class Seat:
    """Seats that were taken, and are given back at the end of a `with` block."""

    seats: Seats
    holder: str
    count: int

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        self.seats.release(self.holder, self.count)
