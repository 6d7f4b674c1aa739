"""Bounds a request's line and headers as a whole. aiohttp bounds only each, and their count."""

from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import BadHttpMessage
from aiohttp.streams import EMPTY_PAYLOAD, StreamReader


class BoundedServer(web.Server):
    def __init__(self, handler: Any, *, head_size: int, **options: Any) -> None:
        super().__init__(handler, **options)
        self._head_size = head_size

    def __call__(self) -> web.RequestHandler:
        connection = super().__call__()
        connection._parser = _BoundedParser(connection._parser, self._head_size)  # type: ignore[assignment]
        return connection


class _BoundedParser:
    """Counts the bytes from the end of one request's body to the end of the next one's head."""

    def __init__(self, parser: Any, limit: int) -> None:
        self._parser = parser
        self._limit = self._room = limit
        self._body: StreamReader = EMPTY_PAYLOAD

    def __getattr__(self, name: str) -> Any:
        # Kept, so that only the first use comes this way.
        setattr(self, name, method := getattr(self._parser, name))
        return method

    def feed_data(self, data: bytes) -> tuple[list[Any], bool, bytes]:
        rest = b""
        if self._body.is_eof():
            data, rest = data[: self._room], data[self._room :]
            self._room -= len(data)
        messages, upgraded, tail = self._parser.feed_data(data)
        if messages:
            self._room, self._body = self._limit, messages[-1][1]
        if not rest or upgraded:
            return messages, upgraded, tail + rest
        if not messages:
            raise BadHttpMessage(f"the URL and headers are larger than {self._limit} bytes")
        more, upgraded, tail = self.feed_data(rest)
        return [*messages, *more], upgraded, tail
