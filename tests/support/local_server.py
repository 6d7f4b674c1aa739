"""The real API and webhook over a World, served with TLS on loopback, with no cluster behind."""

import asyncio
import contextlib
import ssl
import threading

from apiservice import Limits, Server
from tests.apiservice.toy import Kube, Pki, issue, key_pair
from tests.support.cluster import Api
from tests.support.records import recording
from visibility.api.groups import TITLE, groups
from visibility.api.source import Source
from visibility.controllers.webhook.handler import JobWebhook
from visibility.controllers.webhook.lookups import Lookups
from visibility.server.routes import webhook_routes


class LocalServer:
    """Leave the World alone while it runs: it is read from another thread."""

    def __init__(self, world, **limits):
        self._world, self._limits = world, Limits(**limits)
        self.pki = Pki()
        self.certificate = issue(self.pki.client_ca, "alice")

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = self._run(self._start())
        self.url = f"https://127.0.0.1:{self.port}"
        self.tls: ssl.SSLContext = self.pki.client_context(self.certificate)
        self.api = Api(self.url, self.tls)
        return self

    def __exit__(self, *exception):
        self.api.close()
        self._run(self._server.stop())
        self._run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def call(self, function):
        """Runs it on the server's thread, which is the only one that may change the World."""

        async def call():
            function()

        self._run(call())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        async def trusted(user_info, access):
            return True

        async def find(path):
            return None

        cache = self._world.cache
        webhook = JobWebhook(cache.snapshot, "server", Lookups(cache.snapshot, trusted, find))
        source, self._stack = Source(cache, lambda: True), contextlib.AsyncExitStack()
        await self._stack.enter_async_context(recording(source))
        self._server = Server(
            groups(source),
            post=Kube().post,
            title=TITLE,
            version="0",
            routes=webhook_routes(webhook, lambda: True),
            limits=self._limits,
        )
        self._server.set_certificate(*key_pair(self.pki.serving))
        self._server.set_authentication(self.pki.config_map())
        return await self._server.start("127.0.0.1", 0)
