"""A loopback proxy in front of kube-apiserver that injects the faults a real one will not."""

import asyncio
import contextlib
import ssl
import threading
import weakref
from typing import NamedTuple

import aiohttp
import yaml
from aiohttp import web

from tests.support.cluster import unique


class Call(NamedTuple):
    method: str
    path: str
    query: dict
    body: bytes


class FaultyProxy:
    """Set `fault` to a function of a Call. It returns None to pass the call on, or:

    an HTTP status to answer with instead; "hold" to keep the call back until `release`, even if
    its sender has gone by then; "late" to do so but answer 500 at once, as when etcd times out;
    "lose" to pass it on and drop the answer; or a request handler.
    `muted` and `slowed` are functions of a Call too: while they are true, that watch delivers
    nothing, or one event a second.
    A connection leads to the kube-apiserver that `upstream` named when it was first used, as
    through a Service. `detour` is a function of a Call that may name another for just that call.
    With `tls`, it serves kube-apiserver's own certificate.
    """

    def __init__(self, sandbox, kubeconfig, tls=False):
        self._sandbox = sandbox
        self._original = kubeconfig
        self._serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if tls else None
        self.fault = self.muted = self.slowed = self.detour = lambda call: None
        self.upstream = sandbox.url
        self._upstreams = weakref.WeakKeyDictionary()
        self.watching = []
        """The open watches, each as its kube-apiserver's URL and its path."""
        self.expired = []
        """The watches that kube-apiserver has ended with 410."""
        self.held = []
        self.late_answers = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        config = yaml.safe_load(self._original.read_text())
        self.reload_certificates()
        address = f"127.0.0.1:{self._run(self._start())}"
        secure = {"server": f"https://{address}", "certificate-authority": str(self._sandbox.ca)}
        plain = {"server": f"http://{address}"}
        config["clusters"][0]["cluster"] = secure if self._serving else plain
        self.kubeconfig = self._sandbox.directory / unique("proxied")
        self.kubeconfig.write_text(yaml.safe_dump(config))
        return self

    def __exit__(self, *exception):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def release(self):
        self._loop.call_soon_threadsafe(self._released.set)

    def hold_again(self):
        """Undoes `release`."""
        self._loop.call_soon_threadsafe(self._released.clear)

    def reload_certificates(self):
        self._trusting = ssl.create_default_context(cafile=self._sandbox.ca)
        if self._serving:
            self._serving.load_cert_chain(self._sandbox.serving)

    def cut_connections(self):
        async def cut():
            for connection in self._runner.server.connections:
                if connection.transport:
                    connection.transport.abort()

        self._run(cut())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        connector = aiohttp.TCPConnector(ssl=self._trusting, limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        self._released = asyncio.Event()
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._serving).start()
        return self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._session.close()

    async def _handle(self, request):
        call = Call(request.method, request.path, dict(request.query), await request.read())
        pinned = self._upstreams.setdefault(request.transport or request.task, self.upstream)
        url = self.detour(call) or pinned
        fault = self.fault(call)
        if isinstance(fault, int):
            return web.json_response({"message": "an injected fault"}, status=fault)
        if callable(fault):
            return await fault(request)
        if fault == "late":
            refusal = web.json_response({"message": "etcdserver: request timed out"}, status=500)
            refusal.force_close()
            with contextlib.suppress(ConnectionError):
                await refusal.prepare(request)
                await refusal.write_eof()
        if fault in ("hold", "late"):
            self.held.append(call)
            await self._released.wait()
        headers = {
            k: request.headers[k]
            for k in ("Authorization", "Accept", "Content-Type")
            if k in request.headers
        }
        answer = web.StreamResponse()
        with (
            contextlib.suppress(aiohttp.ClientError, ConnectionError),
            contextlib.ExitStack() as end,
        ):
            async with self._session.request(
                call.method,
                url + request.raw_path,
                data=call.body,
                headers=headers,
                ssl=self._trusting,
            ) as upstream:
                if fault in ("hold", "late"):
                    self.late_answers.append(upstream.status)
                if fault not in ("lose", "late"):
                    answer.set_status(upstream.status)
                    await answer.prepare(request)
                    if "watch" in call.query and upstream.ok:
                        self.watching.append((url, call.path))
                        end.callback(self.watching.remove, (url, call.path))
                    async for chunk in upstream.content.iter_any():
                        await self._go_quiet_if_muted(call)
                        await self._pass_on(call, chunk, answer)
                    await self._go_quiet_if_muted(call)
                    return answer
        if request.transport:
            request.transport.abort()
        return answer

    async def _pass_on(self, call, chunk, answer):
        if "watch" not in call.query:
            await answer.write(chunk)
            return
        for line in chunk.splitlines(keepends=True) if self.slowed(call) else [chunk]:
            if self.slowed(call):
                await asyncio.sleep(1)
            await answer.write(line)
        if b'"reason":"Expired"' in chunk:
            self.expired.append(call)

    async def _go_quiet_if_muted(self, call):
        if "watch" in call.query and self.muted(call):
            await asyncio.Event().wait()


def reserves_quota(call):
    return call.path.endswith("/status") and b'"admission":{' in call.body
