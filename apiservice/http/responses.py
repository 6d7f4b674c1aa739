"""Putting answers on the wire."""

import asyncio
import gzip
from collections.abc import Awaitable, Mapping

import orjson
from aiohttp import web

from apiservice.http.negotiation import JSON, accepts_gzip
from apiservice.status import StatusError

UNCACHED = {"Cache-Control": "no-cache, private"}

_GZIP_ABOVE = 128 << 10
_GZIP_IN_THREAD_ABOVE = 512 << 10
_WRITE_SIZE = 256 << 10


class ClientGoneError(ConnectionError):
    """The client hung up or does not read. A handler's own ConnectionError is not this."""


def failure(error: StatusError) -> web.Response:
    headers = {"Content-Type": JSON, **UNCACHED}
    if retry_after := error.details.get("retryAfterSeconds"):
        headers["Retry-After"] = str(retry_after)
    response = web.Response(
        status=error.code, body=orjson.dumps(error.to_status()), headers=headers
    )
    if error.code == 401:
        # A proxy whose certificate is no longer good must shake hands again with its new one.
        response.force_close()
    return response


async def respond(
    http: web.BaseRequest,
    body: bytes,
    content_type: str,
    write_timeout: float,
    status: int = 200,
    headers: Mapping[str, str] = UNCACHED,
) -> web.StreamResponse:
    """Sends a body. A long one is written before this returns, so limits cover slow readers."""
    headers = {"Content-Type": content_type, **headers}
    if len(body) <= _GZIP_ABOVE or http.method == "HEAD":
        return web.Response(status=status, body=body, headers=headers)

    response = web.StreamResponse(status=status, headers=headers)
    response.headers.add("Vary", "Accept-Encoding")
    if accepts_gzip(http.headers.get("Accept-Encoding", "")):
        response.headers["Content-Encoding"] = "gzip"
        if len(body) > _GZIP_IN_THREAD_ABOVE:
            body = await asyncio.to_thread(gzip.compress, body, 1, mtime=0)
        else:
            body = gzip.compress(body, 1, mtime=0)
    response.content_length = len(body)
    await response.prepare(http)
    for start in range(0, len(body), _WRITE_SIZE):
        await deliver(response.write(memoryview(body)[start : start + _WRITE_SIZE]), write_timeout)
        await asyncio.sleep(0)
    await deliver(response.write_eof(), write_timeout)
    return response


async def deliver(write: Awaitable[None], timeout: float) -> None:
    try:
        async with asyncio.timeout(timeout):
            await write
    except (TimeoutError, ConnectionError) as error:
        raise ClientGoneError from error
