"""Flow control for public routes, where a request waits for room until its deadline.

Their usual caller is kube-apiserver, which calls a webhook for all its users from one address. A
429 would fail some user's write, and only because others wrote at the same time.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable, Coroutine
from typing import Any

from aiohttp import web

from apiservice.http.body import expected_size
from apiservice.http.flow_control import FlowControl
from apiservice.http.heads import size_of_head
from apiservice.http.limits import MIB, Limits, QueuedSeats, Seats

# What a waiting request is taken to hold besides its headers. The server stops reading a body that
# nobody has asked for yet.
_CONNECTION_SIZE = 32 << 10
_MOST_BUFFERED = MIB
_WHOLE_SECONDS = re.compile(r"([1-9][0-9]?)s")


class PublicRequests:
    """Shares the public routes between client addresses, as the others are between users."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._waiting = Seats(limits.waiting_size, "requests waiting")
        self._seats = QueuedSeats(limits.requests, "requests in flight")
        self._bodies = QueuedSeats(limits.bodies_size, "request bodies in flight")
        self._flow_control = FlowControl()

    async def serve(
        self, http: web.BaseRequest, answer: Callable[[], Coroutine[Any, Any, web.StreamResponse]]
    ) -> web.StreamResponse:
        """Awaits `answer()` once there is room, or raises TimeoutError at the deadline."""
        client, size = http.remote or "", expected_size(http, self._limits.route_body_size)
        held = _CONNECTION_SIZE + size_of_head(http) + min(size, _MOST_BUFFERED)
        async with asyncio.timeout(self._timeout(http)):
            with contextlib.ExitStack() as seats:
                with self._waiting.take(client, held):
                    seats.enter_context(await self._seats.wait_for(client))
                    seats.enter_context(await self._bodies.wait_for(client, size))
                return await self._flow_control.run(client, answer())

    def _timeout(self, http: web.BaseRequest) -> float:
        """kube-apiserver says how long it will wait for a webhook, as in `?timeout=10s`."""
        asked = _WHOLE_SECONDS.fullmatch(http.query.get("timeout", ""))
        longest = self._limits.request_timeout
        return min(int(asked[1]), longest) if asked else longest
