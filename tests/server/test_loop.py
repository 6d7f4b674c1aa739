"""A TLS connection that is given up while it is being made, at each turn of the event loop."""

import asyncio
import contextlib
import select
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
import uvloop

from visibility.server.loop import Loop

TURNS = 6


def serve(context, connection):
    """Returns once the client has hung up."""
    connection.settimeout(30)
    with (
        contextlib.suppress(ssl.SSLError, ConnectionError),
        context.wrap_socket(connection, server_side=True) as tls,
    ):
        tls.recv(1)


async def errors_of_giving_up(turns):
    loop, errors = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda _, context: errors.append(context["message"]))
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority = trustme.CA()
    authority.issue_cert("localhost").configure_cert(serving)
    authority.configure_trust(trusting)
    ours, theirs = socket.socketpair()

    async def give_up():
        for _ in range(turns):
            await asyncio.sleep(0)
        dial.cancel()

    async def be_busy():
        """The server's answer arrives within the turn, as it does on a loaded machine."""
        for _ in range(TURNS):
            if ours.fileno() >= 0:
                select.select([ours], [], [], 0.05)
            await asyncio.sleep(0)

    with ThreadPoolExecutor(1) as pool:
        served = loop.run_in_executor(pool, serve, serving, theirs)
        options = {"sock": ours, "ssl": trusting, "server_hostname": "localhost"}
        giving_up = loop.create_task(give_up())
        dial = loop.create_task(loop.create_connection(asyncio.Protocol, **options))
        made, *_ = await asyncio.gather(dial, giving_up, be_busy(), return_exceptions=True)
        if not dial.cancelled():
            made[0].abort()
        await served
    return errors


@pytest.mark.parametrize("turns", range(1, TURNS))
def test_it_is_closed_and_nothing_is_logged(turns):
    assert uvloop.run(errors_of_giving_up(turns), loop_factory=Loop) == []
