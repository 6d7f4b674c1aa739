import contextlib

import aiohttp
import pytest

from apiservice import Limits, ReviewPolicy, Server
from tests.apiservice.toy import Kube, Pki, Toy, key_pair


@pytest.fixture(scope="session")
def pki():
    return Pki()


@pytest.fixture
def toy():
    return Toy()


@pytest.fixture
def kube():
    return Kube()


class Running:
    def __init__(self, server, port, pki, stack, served):
        self.server, self.port, self.served = server, port, served
        self._pki, self._stack = pki, stack

    def client(self, certificate=None, headers=None, serving_ca=None):
        context = self._pki.client_context(certificate, serving_ca)
        session = aiohttp.ClientSession(
            f"https://127.0.0.1:{self.port}",
            connector=aiohttp.TCPConnector(ssl=context),
            headers=headers,
        )
        self._stack.push_async_callback(session.close)
        return session

    def proxy(self, user="alice"):
        return self.client(self._pki.proxy, {"X-Remote-User": user})


@pytest.fixture
async def start(pki, toy, kube):
    async with contextlib.AsyncExitStack() as stack:

        async def start(config_map=None, reviews=None, **limits):
            served = []
            server = Server(
                toy.apis,
                post=kube.post,
                title="Toy",
                version="1",
                routes=toy.routes,
                ready=lambda: toy.ready,
                on_served=served.append,
                limits=Limits(**{"shutdown_timeout": 0.2, **limits}),
                reviews=reviews or ReviewPolicy(first_retry_delay=0),
            )
            server.set_certificate(*key_pair(pki.serving))
            server.set_authentication(pki.config_map() if config_map is None else config_map)
            stack.push_async_callback(server.stop)
            return Running(server, await server.start("127.0.0.1", 0), pki, stack, served)

        yield start


@pytest.fixture
async def running(start):
    return await start()


@pytest.fixture
async def alice(running):
    return running.proxy()
