"""A client that lists and watches QueuePositions, and keeps a cache as an informer does."""

import asyncio
import contextlib

import orjson

from tests.insight.served import request
from tests.support import objects
from visibility.api.watch.stream import Watches, WatchPolicy

QUICK = WatchPolicy(round_seconds=0.002, cpu_share=1000)


class Informer:
    def __init__(self, **query):
        self.query = query
        self.cache, self.events, self.version = {}, [], ""

    async def list(self, served, limit=0, between_pages=lambda: None):
        self.cache, token = {}, ""
        while True:
            page = await served.list(limit=limit, continue_=token, **self.query)
            self.cache |= {item["metadata"]["name"]: item for item in page["items"]}
            self.version = page["metadata"]["resourceVersion"]
            if not (token := page["metadata"].get("continue")):
                return
            between_pages()

    @contextlib.asynccontextmanager
    async def watching(self, served, policy=QUICK):
        asked = request("ns", resourceVersion=self.version, **self.query)
        self.task = asyncio.create_task(self._follow(Watches(served.source, policy).watch(asked)))
        try:
            await asyncio.sleep(0)
            yield
        finally:
            self.task.cancel()
            await asyncio.wait([self.task])

    async def _follow(self, events):
        async with contextlib.aclosing(events):
            async for type_, item in events:
                item = item if type_ == "BOOKMARK" else orjson.loads(item)
                self.version = item["metadata"]["resourceVersion"]
                self.events.append((type_, item["metadata"].get("name"), item))
                if type_ == "DELETED":
                    self.cache.pop(item["metadata"]["name"], None)
                elif type_ != "BOOKMARK":
                    self.cache[item["metadata"]["name"]] = item

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                if self.task.done():
                    self.task.result()
                await asyncio.sleep(0.002)

    async def converge(self, served):
        # Listed again and again, since a new forecast may still be on its way.
        async with asyncio.timeout(60):
            while contents((await served.list(**self.query))["items"]) != contents(
                self.cache.values()
            ):
                if self.task.done():
                    self.task.result()
                await asyncio.sleep(0.005)

    def told(self):
        return [(type_, name) for type_, name, _ in self.events]


def contents(items):
    unversioned = {"metadata": {"resourceVersion": None}}
    return {item["metadata"]["name"]: objects.merged(item, unversioned) for item in items}
