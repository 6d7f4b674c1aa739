"""Is memory flat after 200,000 Workloads have come and gone?

A whole replica leads, admits, and is read and watched over HTTPS. kube-apiserver is a stand-in.
Names, labels, shapes, namespaces, queues, users and selectors never recur, so that whatever is
keyed by one of them must forget it.
"""

import asyncio
import contextlib
import gc
import os
import re
import sys
import time
from collections import Counter

import orjson
import uvloop

from tests.bench.census import census
from tests.bench.report import Targets, table
from tests.bench.usage import resident_bytes
from tests.support import objects
from tests.support.memory_cluster import MemoryCluster, serving
from tests.support.product import KUEUE_API, OUR_API
from visibility.model import kinds, names
from visibility.model.times import format_micros, format_time

TOTAL, WAVE, CHECKPOINTS = 200_000, 2500, 8
TARGET = 8
"""Bytes for each Workload, which is less than one leaked reference apiece would take."""

_SETTINGS = """
admissionFairSharing: {usageHalfLifeTime: 1m, usageSamplingInterval: 1s}
placement: {enabled: true}
"""
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"


class Churn:
    def __init__(self, cluster, replica, session):
        self._cluster, self.replica, self._session = cluster, replica, session
        self._waves = 0
        self.seen = Counter()

    async def wave(self, size):
        """A few are Jobs. Some run to their end, some are preempted, most are deleted waiting."""
        self._waves += 1
        team, cluster = f"team{self._waves}", self._cluster
        self._open(team)
        await self._until(lambda: (team, "lq") in self.replica.cache.store.local_queues)
        watching = asyncio.create_task(self.watch(f"namespaces/{team}/", f"sweep={team}-1"))
        for number in range(size):
            self._submit(team, number)
        await self._until(lambda: len(self.replica.cache.store.workloads) == size)
        await self._until(lambda: len(self.replica.cache.snapshot.reservations.holders) >= 8)
        self._finish_bare_workloads()
        cluster.add(objects.workload(f"urgent{self._waves}", 4, namespace=team, priority=9))
        await self._until(lambda: self._finish_jobs(team))
        await self._read(team)

        for kind in (kinds.JOB, kinds.WORKLOAD, kinds.POD):
            for key in list(cluster.stored[kind.plural]):
                cluster.remove(kind.path(*key))
        await self._until(self._sweep)
        for kind in (kinds.LOCAL_QUEUE, kinds.CONCURRENCY_LIMIT):
            for key in [key for key in cluster.stored[kind.plural] if key[0] == team]:
                cluster.remove(kind.path(*key))
        for kind in (kinds.CLUSTER_QUEUE, kinds.NAMESPACE, kinds.NODE):
            cluster.remove(kind.path(name=team))
        await self._until(lambda: cluster.is_quiet and not self.replica.cache.store.cluster_queues)
        watching.cancel()
        await asyncio.wait([watching])

    async def watch(self, scope="", selector="app=batch"):
        path, query = f"{OUR_API}/{scope}queuepositions", {"watch": 1, "labelSelector": selector}
        while True:
            async with self._session.get(path, params=query) as response:
                assert response.status == 200
                async for chunk in response.content.iter_any():
                    self.seen["watch events"] += chunk.count(b"\n")

    def _open(self, team):
        quotas = {"default": {"cpu": 12, "memory": "1Ti"}}
        queue = objects.cluster_queue(
            team,
            quotas=quotas,
            cohortName=team,
            preemption={"withinClusterQueue": "LowerPriority"},
            admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"},
        )
        room, ready = {"cpu": "64", "memory": "1Ti", "pods": "110"}, {"type": "Ready"}
        metadata = {"name": team, "labels": {"pool": team}}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {}}
        self._cluster.add(
            objects.namespace(team),
            queue,
            objects.local_queue("lq", team, team),
            objects.limit("few", 3, team, perLabel="sweep"),
            node | {"status": {"allocatable": room, "conditions": [ready | {"status": "True"}]}},
        )

    def _submit(self, team, number):
        name, sweep = f"{team}-{number}", f"{team}-{number // 20}"
        memory = f"{self._waves * 1000 + number // 20}Ki"
        template = objects.pod_template(
            requests={"cpu": "1", "memory": memory}, nodeSelector={"pool": team}
        )
        stamp = {names.SUBMITTED_AT_ANNOTATION: format_micros(time.time_ns() // 1000)}
        fields = {"namespace": team, "template": template, "annotations": stamp}
        labels = {"sweep": sweep, "id": name}
        if number % (10 if number < 100 else 100):
            queue = "lq" if number % 250 > 1 else f"missing-{name}"
            self._cluster.add(objects.workload(name, queue=queue, labels=labels, **fields))
        else:
            labels |= {"app": "batch"}
            self._cluster.add(objects.job(name, labels=labels, suspend=True, **fields))

    def _finish_jobs(self, team):
        """Plays the Job controller. Returns whether any Job was running."""
        cluster, cache = self._cluster, self.replica.cache
        running = [job for job in cache.store.jobs.values() if not job.suspended]
        for job in running:
            spec = objects.pod_template(nodeName=team)["spec"]
            metadata = {"name": job.name, "namespace": team}
            cluster.add({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
            cluster.edit(kinds.JOB.path(*job.key), {"status": {"conditions": [_true("Complete")]}})
            self.seen["Jobs that ran"] += 1
        if not running:
            self._finish_bare_workloads()
        return bool(running)

    def _finish_bare_workloads(self):
        for key, stored in list(self._cluster.stored["workloads"].items()):
            if b'"admission":{' in stored and not re.search(b"Finished|ownerReferences", stored):
                conditions = [*orjson.loads(stored)["status"]["conditions"], _true("Finished")]
                self._cluster.edit(
                    kinds.WORKLOAD.path(*key), {"status": {"conditions": conditions}}
                )
                self.seen["Workloads that ran"] += 1

    def _sweep(self):
        """Plays the garbage collector, for Workloads that were created as their Job went."""
        for key, stored in list(self._cluster.stored["workloads"].items()):
            if b'"deletionTimestamp"' not in stored:
                self._cluster.remove(kinds.WORKLOAD.path(*key))
        return not self.replica.cache.store.workloads and self._cluster.is_quiet

    async def _read(self, team):
        local, job = f"namespaces/{team}/localqueues/lq", f"{team}-10"
        paths = [
            f"{KUEUE_API}/clusterqueues/{team}/pendingworkloads",
            f"{OUR_API}/{local}/pendingworkloads?detail=true&limit=100",
            f"{OUR_API}/{local}/pendingworkloads?labelSelector=sweep%3D{team}-1",
            f"{OUR_API}/{local}/admittedworkloads",
            f"{OUR_API}/namespaces/{team}/concurrencylimits/few/pendingworkloads",
            f"{OUR_API}/namespaces/{team}/queuepositions?limit=100",
            f"{OUR_API}/namespaces/{team}/queuepositions?fieldSelector=owner.name%3D{job}",
            f"{OUR_API}/clusterqueuesummaries",
            f"{OUR_API}/localqueuesummaries",
            "/metrics",
        ]
        headers = {"X-Remote-User": team, "Accept": f"{_TABLE},application/json;{team}"}
        new = objects.job("new", f"{self._waves}m", namespace=team)
        review = {"namespace": team, "userInfo": {"username": team}, "object": new}
        stray = objects.job("stray", queue=None, namespace=f"no-{team}")
        posts = {
            f"{OUR_API}/namespaces/{team}/queuepreviews": {"spec": {"job": new}},
            names.MUTATE_JOBS_PATH: {"request": review},
            names.VALIDATE_JOBS_PATH: {"request": review | {"object": stray}},
        }
        for path in [*paths, *posts]:
            method, body = ("POST", posts[path]) if path in posts else ("GET", None)
            async with self._session.request(method, path, json=body, headers=headers) as response:
                assert response.ok, await response.text()
                self.seen["answers with an estimate"] += b"p50StartTime" in await response.read()
                self.seen["reads"] += 1

    async def _until(self, condition):
        async with asyncio.timeout(120):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    async def at_rest(self):
        """What the replica holds once that has stopped shrinking, as its queues of work run dry."""
        least = None
        while True:
            await asyncio.sleep(1.1)
            counts = census(self.replica)
            if least and counts.total() >= least.total():
                return least & counts
            least = counts


def _true(type_):
    return {"type": type_, "status": "True", "lastTransitionTime": format_time(time.time())}


@contextlib.asynccontextmanager
async def churning():
    cluster = MemoryCluster()
    cluster.add(objects.flavor())
    async with serving(cluster) as (replica, session):
        settings = kinds.CONFIG_MAP.path(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)
        cluster.edit(settings, {"data": {names.SETTINGS_KEY: _SETTINGS}})
        churn = Churn(cluster, replica, session)
        watching = asyncio.create_task(churn.watch())
        try:
            yield churn
            assert not watching.done(), watching.exception()
        finally:
            watching.cancel()


async def measure(total):
    rows = []
    async with churning() as churn:
        for checkpoint in range(1, CHECKPOINTS + 1):
            for _ in range(total // WAVE // CHECKPOINTS):
                await churn.wave(WAVE)
            held = await churn.at_rest()
            gc.collect()
            gone = total // CHECKPOINTS * checkpoint
            rows.append((gone, resident_bytes(os.getpid()), sys.getallocatedblocks(), held))
            print(f"{gone:,} Workloads gone, {rows[-1][1] / 1e6:.1f} MB", file=sys.stderr)
    return rows, churn.seen


def main(total=TOTAL):
    rows, seen = uvloop.run(measure(total))
    table(
        ("Workloads gone", "resident", "Python objects", "held outside capped caches"),
        *((f"{n:,}", f"{b / 1e6:.1f} MB", f"{o:,}", f"{h.total():,}") for n, b, o, h in rows),
    )
    print(f"\nMeanwhile: {', '.join(f'{count:,} {what}' for what, count in seen.items())}.")
    # The first half is left to the capped caches, which are filling up.
    (half, before, _, held_before), (whole, after, _, held_after) = (
        rows[len(rows) // 2 - 1],
        rows[-1],
    )
    for holder, count in (held_after - held_before).most_common(5):
        print(f"{holder} has grown by {count:,}")
    targets = Targets()
    each = (after - before) / (whole - half)
    targets.at_most(
        f"growth for each of the last {whole - half:,} Workloads", each, TARGET, " B", 1
    )
    return targets.report()
