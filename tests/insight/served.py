"""The API's handlers over a World, without HTTP."""

from unittest import mock

import orjson

from apiservice import FieldSelector, Query, Request, User
from visibility.api.groups import groups
from visibility.api.source import Source


class Served:
    """One replica. Given a cache, it is another than the one that the World schedules on."""

    def __init__(self, world, cache=None, is_admin=None):
        self.world = world
        self.fresh = True
        self.cache = cache or world.cache
        self.source = Source(self.cache, lambda: self.fresh, is_admin=is_admin)
        self.resources = {r.name: r for r in groups(self.source)[0].resources}

    async def call(self, handler, request):
        with mock.patch("time.time", lambda: self.world.now):
            return orjson.loads(await handler(request))

    async def get(self, resource, namespace, name):
        return await self.call(self.resources[resource].get, request(namespace, name))

    async def list(self, resource="queuepositions", namespace="ns", **query):
        return await self.call(self.resources[resource].list, request(namespace, **query))

    async def members(self, subresource, namespace, name, **query):
        resource = self.resources["localqueues" if namespace else "clusterqueues"]
        [handler] = [sub.get for sub in resource.subresources if sub.name == subresource]
        return await self.call(handler, request(namespace, name, **query))

    async def position(self, name):
        """By `name` or `namespace/name`: a Workload's own, or its Job's."""
        key = tuple(name.split("/")) if "/" in name else ("ns", name)
        job = self.world.store.jobs.get(("batch/job", *key))
        return await self.get("queuepositions", *(job.workload_key if job else key))

    async def preview(self, job, namespace=None, **query):
        asked = request(namespace or job["metadata"]["namespace"], **query)
        asked.body = {"spec": {"job": job}}
        return (await self.call(self.resources["queuepreviews"].create, asked))["status"]


def request(namespace="", name="", **query):
    values = {key.rstrip("_"): str(value) for key, value in query.items()}
    fields = FieldSelector.parse(values.get("fieldSelector", ""))
    return Request(
        User("someone"), Query(values), "queue-visibility.dev/v1", namespace, name, fields
    )


def names(page):
    return [item["metadata"]["name"] for item in page["items"]]
