"""Runs a LocalReplica in a thread, for callers that have no event loop."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import gc
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, TypeVar

from visibility.kube.client import connect
from visibility.local.replica import LocalReplica
from visibility.model.document import Document

T = TypeVar("T")
_PROGRESS_SECONDS = 0.2


class Background:
    """Its calls raise StatusError as the handlers do, and may come from any thread."""

    def __init__(self, flags: Mapping[str, Any], on_progress: Callable[[int], None]) -> None:
        """Returns once it can answer. Until then `on_progress` gets the count of Workloads."""
        self._loop = asyncio.new_event_loop()
        self._replica: LocalReplica | None = None
        self._ready = concurrent.futures.Future[LocalReplica]()
        self._task = self._loop.create_task(self._run(flags))
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        # Nearly all that loading makes is kept, so collecting meanwhile only costs time.
        gc.disable()
        self._thread.start()
        atexit.register(self.close)
        while not concurrent.futures.wait([self._ready], _PROGRESS_SECONDS).done:
            on_progress(len(self._replica.cache.store.workloads) if self._replica else 0)
        gc.freeze()
        gc.enable()
        self._api = self._ready.result().api

    def call(
        self, method: str, path: str, params: Mapping[str, str], body: Document | None
    ) -> Document:
        return self._wait(self._api.call(method, path, params, body))

    def watch(self, path: str, params: Mapping[str, str]) -> Iterator[tuple[str, Document]]:
        events = self._api.watch(path, params)
        while event := self._wait(anext(events, None)):
            yield event

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(timeout=1)

    def _wait(self, work: Awaitable[T]) -> T:
        async def awaited() -> T:
            return await work

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop).result()

    def _run_loop(self) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
        # Forecasts and watches are tasks of their own.
        if others := asyncio.all_tasks(self._loop):
            for task in others:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(others))

    async def _run(self, flags: Mapping[str, Any]) -> None:
        try:
            async with connect(**flags) as client:
                self._replica = replica = await LocalReplica.prepare(client)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(replica.run(ready := asyncio.Event()))
                    await ready.wait()
                    self._ready.set_result(replica)
        except Exception as error:
            if self._ready.done():
                raise
            self._ready.set_exception(error)
