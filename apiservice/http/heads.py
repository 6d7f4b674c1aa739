"""Bounds a request's line and headers as a whole. aiohttp bounds only each, and their count.

A head is measured once it is parsed. Until then, a connection is only kept from piling up input.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import StreamReader, web

from apiservice.http.limits import MIB
from apiservice.http.responses import failure
from apiservice.status import StatusError

# The start of a body can arrive before its request is handled. aiohttp stops reading before this.
_READ_AHEAD = MIB
# For each request's bytes that are in neither head nor body, such as the lengths of chunks.
_FRAMING = 256


def size_of_head(http: web.BaseRequest) -> int:
    """The bytes of the request line and headers, with one space after each colon."""
    line = len(f"{http.method} {http.raw_path} HTTP/1.1\r\n")
    return line + sum(len(name) + len(value) + 4 for name, value in http.raw_headers) + 2


class BoundedServer(web.Server):
    def __init__(
        self,
        handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        *,
        head_size: int,
        **options: Any,
    ) -> None:
        """Serves connections with `options`. A handler is cancelled if its client leaves."""
        super().__init__(self._handle_if_small, handler_cancellation=True)
        self._answer, self._head_size, self._connection_options = handler, head_size, options

    def __call__(self) -> web.RequestHandler:
        return _BoundedConnection(self, self._head_size + _READ_AHEAD, **self._connection_options)

    async def _handle_if_small(self, http: web.BaseRequest) -> web.StreamResponse:
        size, limit = size_of_head(http), self._head_size
        assert isinstance(http.protocol, _BoundedConnection)
        http.protocol.begin_request(size, http.content if http.body_exists else None)
        if size <= limit:
            return await self._answer(http)
        refusal = StatusError.bad_request(f"the URL and headers are larger than {limit} bytes")
        response = failure(refusal)
        response.force_close()
        return response


class _BoundedConnection(web.RequestHandler):
    """A connection that is dropped once too many bytes arrive ahead of the current request."""

    def __init__(self, server: web.Server, most: int, **options: Any) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        self._most_ahead = most
        self._received = 0
        """The bytes since the end of the current request's head."""
        self._current_body: StreamReader | None = None

    def begin_request(self, head_size: int, body: StreamReader | None) -> None:
        self._received = max(0, self._ahead() - head_size - _FRAMING)
        self._current_body = body

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._received += len(data)
        if self._ahead() > self._most_ahead and self.transport:
            self.transport.abort()

    def _ahead(self) -> int:
        return self._received - (self._current_body.total_raw_bytes if self._current_body else 0)
