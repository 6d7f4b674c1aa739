"""Admission goes on while the watch lags, and the Lease still covers every reservation."""

import asyncio

import orjson

from tests.apiservice.toy import until
from tests.support import objects
from tests.support.memory_cluster import MemoryCluster, serving
from visibility.model import kinds

WORKLOADS = 400


class LaggingCluster(MemoryCluster):
    """Holds back the events of Workloads, and checks each reservation against the Lease."""

    def __init__(self):
        super().__init__()
        self.delivering = asyncio.Event()
        self.delivering.set()
        self.reserved_at, self.uncovered, self.longest_note = {}, set(), 0

    async def stream(self, path, params, timeout, on_open):
        async for event in super().stream(path, params, timeout, on_open):
            if path == kinds.WORKLOAD.path():
                await self.delivering.wait()
            yield event

    def _store(self, plural, key, document):
        stored = super()._store(plural, key, document)
        if plural == kinds.WORKLOAD.plural and stored.get("status", {}).get("admission"):
            self.reserved_at.setdefault(key, self._version)
        if self.reserved_at:
            (lease,) = map(orjson.loads, self.stored[kinds.LEASE.plural].values())
            (note,) = map(orjson.loads, lease["metadata"]["annotations"].values())
            listed = {(namespace, name) for namespace, name, _ in note["writing"]}
            unseen = {key for key, version in self.reserved_at.items() if version > note["seen"]}
            self.uncovered |= unseen - listed
            self.longest_note = max(self.longest_note, len(listed))
        return stored


async def test_more_are_admitted_than_may_be_in_flight():
    cluster = LaggingCluster()
    cluster.add(objects.namespace("ns"), objects.flavor(), objects.local_queue())
    cluster.add(objects.cluster_queue(cpu=WORKLOADS - 1, stopPolicy="Hold"))
    cluster.add(*(objects.workload(f"w{n}") for n in range(WORKLOADS)))
    async with serving(cluster) as (replica, _):
        workloads = replica.cache.store.workloads
        await until(lambda: all(w.waiting_reason for w in workloads.values()) and cluster.is_quiet)
        cluster.delivering.clear()
        cluster.edit(kinds.CLUSTER_QUEUE.path(name="cq"), {"spec": {"stopPolicy": "None"}})
        await until(lambda: len(cluster.reserved_at) >= WORKLOADS - 1)
        cluster.delivering.set()
        await until(lambda: not replica.cache.snapshot.assumed)
    assert len(cluster.reserved_at) == WORKLOADS - 1
    assert cluster.uncovered == set()
    assert cluster.longest_note <= 128
