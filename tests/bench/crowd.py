"""Many clients at once, on an event loop in a thread."""

import asyncio
import threading

import aiohttp
import orjson
import uvloop

from tests.support.cluster import MERGE_PATCH, client_tls

POLL_SECONDS = 1


class Crowd:
    def __init__(self, url, kubeconfig):
        self._url, self._tls = url, client_tls(kubeconfig)
        self._running = []
        self.answers = self.bytes = self.lines = 0

    def __enter__(self):
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._session = self._submit(self._connect()).result()
        return self

    def __exit__(self, *exception):
        ended = [future for future in self._running if not future.cancel()]
        self._submit(self._close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        for future in ended:
            future.result()

    def poll(self, path, clients):
        self._running += [self._submit(self._poll(path, n / clients)) for n in range(clients)]

    def watch(self, path, clients):
        self._running += [self._submit(self._watch(path)) for _ in range(clients)]

    def patch_all(self, patches, writers):
        """Sends each (path, merge patch), and returns when all are stored."""
        remaining = iter(patches)
        for future in [self._submit(self._patch(remaining)) for _ in range(writers)]:
            future.result()

    def _submit(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def _connect(self):
        connector = aiohttp.TCPConnector(ssl=self._tls, limit=0)
        return aiohttp.ClientSession(self._url, connector=connector, raise_for_status=True)

    async def _close(self):
        await self._session.close()
        await asyncio.sleep(0.1)

    async def _poll(self, path, phase):
        due = self._loop.time() + phase * POLL_SECONDS
        while True:
            await asyncio.sleep(due - self._loop.time())
            async with self._session.get(path) as response:
                assert b'"items":[' in await response.read()
            self.answers += 1
            due = max(due + POLL_SECONDS, self._loop.time())

    async def _watch(self, path):
        async with self._session.get(path, timeout=aiohttp.ClientTimeout()) as response:
            async for chunk in response.content.iter_any():
                assert b'"type":"ERROR"' not in chunk
                self.bytes += len(chunk)
                self.lines += chunk.count(b"\n")
        raise AssertionError("a watch has ended")

    async def _patch(self, patches):
        headers = {"Content-Type": MERGE_PATCH}
        for path, patch in patches:
            async with self._session.patch(path, data=orjson.dumps(patch), headers=headers) as done:
                await done.read()
