"""A loopback proxy in front of kube-apiserver that injects the faults a real one will not."""

import asyncio
import contextlib
import ssl
import threading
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
    its sender has gone by then; "lose" to pass it on and drop the answer; or a request handler.
    `muted` is a function of a Call too: while it is true, that watch delivers nothing.
    """

    def __init__(self, sandbox, kubeconfig):
        self._sandbox = sandbox
        self._original = kubeconfig
        self.fault = self.muted = lambda call: None
        self.held = []
        self.late_answers = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        config = yaml.safe_load(self._original.read_text())
        config["clusters"][0]["cluster"] = {
            "server": f"http://127.0.0.1:{self._run(self._start())}"
        }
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

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        tls = ssl.create_default_context(cafile=self._sandbox.ca)
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls, limit=0))
        self._released = asyncio.Event()
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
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
        fault = self.fault(call)
        if isinstance(fault, int):
            return web.json_response({"message": "an injected fault"}, status=fault)
        if callable(fault):
            return await fault(request)
        if fault == "hold":
            self.held.append(call)
            await self._released.wait()
        headers = {
            k: request.headers[k]
            for k in ("Authorization", "Accept", "Content-Type")
            if k in request.headers
        }
        answer = web.StreamResponse()
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            async with self._session.request(
                call.method, self._sandbox.url + request.raw_path, data=call.body, headers=headers
            ) as upstream:
                if fault == "hold":
                    self.late_answers.append(upstream.status)
                if fault != "lose":
                    answer.set_status(upstream.status)
                    await answer.prepare(request)
                    async for chunk in upstream.content.iter_any():
                        await self._go_quiet_if_muted(call)
                        await answer.write(chunk)
                    await self._go_quiet_if_muted(call)
                    return answer
        if request.transport:
            request.transport.abort()
        return answer

    async def _go_quiet_if_muted(self, call):
        if "watch" in call.query and self.muted(call):
            await asyncio.Event().wait()


def reserves_quota(call):
    return call.path.endswith("/status") and b'"admission":{' in call.body
