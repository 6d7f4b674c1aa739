import asyncio
import contextlib
import dataclasses
import select
import socket

import pytest

from apiservice import ConfigurationError, GroupVersion, ListenError, Resource, Route, Server
from tests.apiservice.toy import STOCK, key_pair, until


def server_of(apis, routes=(), post=None):
    return Server(apis, post=post, title="Toy", version="1", routes=routes)


async def test_a_taken_port_is_named(running):
    with pytest.raises(ListenError, match=f"port {running.port} .*already in use"):
        await server_of([]).start("127.0.0.1", running.port)


async def test_readiness_affects_only_readyz(alice, toy):
    toy.ready = False
    codes = [(await alice.get(path)).status for path in ("/readyz", "/livez", "/apis")]
    assert codes == [503, 200, 200]


async def test_a_route_has_its_own_content_type(alice):
    response = await alice.get("/metrics")
    assert (response.content_type, await response.text()) == ("text/plain", "up 1\n")


async def test_shutdown_lets_a_request_finish_and_frees_the_port(start, toy):
    running = await start(shutdown_timeout=3600)
    toy.gate.clear()
    request = asyncio.ensure_future(running.proxy().get(STOCK))
    await until(lambda: toy.requests)
    stopping = asyncio.create_task(running.server.stop())
    await asyncio.sleep(0.01)
    toy.gate.set()
    assert (await request).status == 200
    await stopping
    successor = server_of([])
    assert await successor.start("127.0.0.1", running.port) == running.port
    await successor.stop()


@pytest.mark.parametrize(
    ("declare", "problem"),
    [
        (lambda toy: server_of(toy.apis * 2), "declared twice"),
        (lambda toy: server_of([], [Route("/livez", toy.get)]), "declared twice"),
        (lambda toy: server_of([], [Route("/apis/x", toy.get)]), "outside /apis"),
        (lambda toy: GroupVersion("a/b", "v1", []), "DNS name"),
        (lambda toy: Resource(name="a", kind="A", namespaced=True, get=toy.get), "needs a model"),
        (lambda toy: dataclasses.replace(toy.apis[0].resources[0], list=None), "needs list"),
    ],
)
def test_mistaken_declarations(toy, declare, problem):
    with pytest.raises(ConfigurationError, match=problem):
        declare(toy)


def test_the_proxy_is_recognized_on_uvloop(toy, kube, pki):
    uvloop = pytest.importorskip("uvloop")

    async def ask():
        server = server_of(toy.apis, post=kube.post)
        port = await server.start("127.0.0.1", 0)
        server.set_certificate(*key_pair(pki.serving))
        server.set_authentication(pki.config_map())
        context = pki.client_context(pki.proxy)
        reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context)
        writer.write(
            f"GET {STOCK} HTTP/1.1\r\nHost: x\r\n".encode() + b"X-Remote-User: a\xff\r\n\r\n"
        )
        status_line = await reader.readline()
        writer.transport.abort()
        await server.stop()
        return status_line

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        assert runner.run(ask()) == b"HTTP/1.1 200 OK\r\n"
    assert toy.requests[0].user.name == "a\N{REPLACEMENT CHARACTER}"


def test_a_new_connection_does_not_wait_a_round_of_the_loop_for_each_one_before_it():
    uvloop = pytest.importorskip("uvloop")

    async def rounds_to_answer(count):
        server = server_of([])
        address = ("127.0.0.1", await server.start("127.0.0.1", 0))
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(socket.create_connection(address)) for _ in range(count)]
            clients[-1].sendall(b"This is not TLS, so the server hangs up.")
            answered, rounds = select.poll(), 0
            answered.register(clients[-1], select.POLLIN)
            while not answered.poll(1):
                rounds += 1
                await asyncio.sleep(0)
        await server.stop()
        return rounds

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        assert runner.run(rounds_to_answer(120)) < 60
