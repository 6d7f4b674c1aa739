"""A connection may carry any amount of requests, but not pile up what belongs to none."""

import asyncio
import contextlib

import pytest

from apiservice.http.limits import MIB
from tests.apiservice.toy import until

HEADER = b"X: %b\r\n" % (b"a" * 8000)
POST = b"POST /hook HTTP/1.1\r\nHost: x\r\n"
SMALL = POST + b"Content-Length: 2\r\n\r\n{}"


@pytest.fixture
async def connection(running, pki):
    reader, writer = await asyncio.open_connection(
        "127.0.0.1", running.port, ssl=pki.client_context()
    )
    yield reader, writer
    writer.transport.abort()


async def test_large_requests_can_follow_each_other_without_a_pause(connection):
    reader, writer = connection
    body = b"{}".ljust(2 * MIB)
    sized = POST + HEADER * 30 + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
    chunked = POST + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    writer.write((sized + chunked + SMALL) * 8)
    for _ in range(24):
        assert (await reader.readuntil(b"{}")).startswith(b"HTTP/1.1 200")


async def test_an_endless_head_behind_a_request_under_way_ends_the_connection(connection, toy):
    reader, writer = connection
    toy.gate.clear()
    writer.write(SMALL)
    await until(lambda: toy.requests)
    writer.write(POST + HEADER * 250)
    with contextlib.suppress(ConnectionError):
        assert await asyncio.wait_for(reader.read(), 20) == b""
