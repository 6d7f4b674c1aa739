"""A whole replica leads a wide cluster, and is read over HTTPS. kube-apiserver is a stand-in.

The stand-in and the reader share the replica's event loop, so their work counts against it. Each
cluster gets a process of its own, since the garbage collector is tuned as in the server.
"""

import asyncio
import contextlib
import gzip
import io
import itertools
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

import orjson
import uvloop

from tests.bench.report import progress, table
from tests.bench.stall_meter import StallMeter, Stalls
from tests.support import objects, wide
from tests.support.memory_cluster import MemoryCluster, serving
from tests.support.product import KUEUE_API, OUR_API
from tests.support.wide import Wide
from visibility.model import kinds, names
from visibility.model.times import format_time
from visibility.server import collector

CLUSTERS = {
    "200 in 1": Wide(200),
    "200 in 10": Wide(200, cohorts=10),
    "2,000 in 1": Wide(2000),
    "2,000 in 100": Wide(2000, cohorts=100),
}
FAIR_IN_RACKS = {
    "2,000 in 1, fair sharing and topology": Wide(2000, fair_in_racks=True),
    "2,000 in 100, fair sharing and topology": Wide(2000, cohorts=100, fair_in_racks=True),
}
ADMISSION_TARGET, SCRAPE_TARGET = 1, 0.5
_STALL = (50, " ms", 0)
FINISHES_PER_SECOND = 20
_PER_SCRAPE = 30 * FINISHES_PER_SECOND
_PROBES, _PATIENCE = 8, 30
_SPARE_TAINT = {"key": "spare", "effect": "NoSchedule"}
_WITHOUT_QUOTAS = "a scrape without per-flavor gauges"
_RECONFIGURING = "a change of the settings"
_SETTINGS = kinds.CONFIG_MAP.path(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)
_FINISHING = f"{FINISHES_PER_SECOND} finishes a second"
_START_UP = "start-up and taking the lead"


@dataclass
class Figures:
    admission: float = 0.0
    """The longest wait of a Workload that fits, in seconds."""
    stalls: dict[str, Stalls] = field(default_factory=dict)
    scrapes: dict[str, float] = field(default_factory=dict)
    """CPU seconds."""


class Driver:
    """Acts on the cluster as its users would."""

    def __init__(self, cluster, replica, session):
        self.cluster, self.store, self._session = cluster, replica.cache.store, session

    async def read(self, path, expected, body=None):
        """Returns the CPU seconds that the request took, but for unpacking the answer."""
        began, method = time.process_time(), "POST" if body else "GET"
        async with self._session.request(method, path, json=body, auto_decompress=False) as answer:
            content = await answer.read()
        spent = time.process_time() - began
        if "Content-Encoding" in answer.headers:
            content = await asyncio.to_thread(_start_of, content)
        assert answer.ok, content
        assert expected.encode() in content, content[:2000]
        return spent

    async def watch(self, query, seconds, meanwhile):
        path = f"{OUR_API}/queuepositions?watch=1&timeoutSeconds={seconds}&{query}"
        async with self._session.get(path) as answer:
            assert b'"ADDED"' in await answer.content.readline()
            meanwhile()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    async for _ in answer.content.iter_any():
                        pass

    def finish(self, namespace, name):
        stored = orjson.loads(self.cluster.stored[kinds.WORKLOAD.plural][namespace, name])
        ended = {
            "type": "Finished",
            "status": "True",
            "lastTransitionTime": format_time(time.time()),
        }
        status = {"conditions": [*stored["status"]["conditions"], ended]}
        self.cluster.edit(kinds.WORKLOAD.path(namespace, name), {"status": status})

    async def admit(self, document):
        """Submits a Workload. Returns the seconds until it is admitted, or until we gave up."""
        began, metadata = time.monotonic(), document["metadata"]
        self.cluster.add(document)
        while (waited := time.monotonic() - began) < _PATIENCE:
            workload = self.store.workloads.find((metadata["namespace"], metadata["name"]))
            if workload and workload.admitted:
                break
            await asyncio.sleep(0.005)
        return waited

    async def admit_beside_finishes(self, running, probe):
        """The longest wait of several probes, while those in `running` finish one by one."""

        async def finish_steadily():
            began = time.monotonic()
            for count, key in enumerate(running):
                await asyncio.sleep(began + count / FINISHES_PER_SECOND - time.monotonic())
                self.finish(*key)

        finishing, longest = asyncio.create_task(finish_steadily()), 0.0
        for number in range(_PROBES):
            await asyncio.sleep(0.5)
            if finishing.done():
                # Only after probes so slow that the target is missed anyway.
                finishing.result()
                break
            longest = max(longest, await self.admit(probe(f"fits-{number}")))
        finishing.cancel()
        return longest

    async def rest(self):
        """Waits for 200 rounds of the loop with next to no work, which load cannot fake."""
        async with asyncio.timeout(600):
            while True:
                began = time.thread_time()
                for _ in range(200):
                    await asyncio.sleep(0.001)
                if self.cluster.is_quiet and time.thread_time() - began < 0.06:
                    return


def _start_of(compressed):
    with gzip.GzipFile(fileobj=io.BytesIO(compressed)) as body:
        return body.read(1 << 18)


@contextlib.asynccontextmanager
async def _leading(cluster, settings=""):
    """Yields a Driver once the replica leads, and has written what a new leader writes."""

    def prepare(replica):
        cluster.edit(_SETTINGS, {"data": {names.SETTINGS_KEY: settings}})
        collector.tune(replica.cache.store)

    async with serving(cluster, prepare) as served:
        driver = Driver(cluster, *served)
        while not all(queue.conditions for queue in driver.store.local_queues.values()):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        await driver.rest()
        yield driver


def _with_spare_flavor(documents):
    """cq0 gets free quota in one more flavor, whose taint keeps all but the probes out."""
    yield objects.flavor("spare", nodeLabels={"pool": "spare"}, nodeTaints=[_SPARE_TAINT])
    (group,) = objects.resource_groups({"spare": {"cpu": 100, "memory": "1Ti"}})
    for document in documents:
        if (document["kind"], document["metadata"]["name"]) == ("ClusterQueue", "cq0"):
            document["spec"]["resourceGroups"][0]["flavors"] += group["flavors"]
        yield document


def _fits_in_spare_flavor(name):
    """The last in its ClusterQueue."""
    document = wide.workload(name, "team0", 1, "1Gi", -1, time.time(), "spare")
    document["spec"]["podSets"][0]["template"]["spec"]["tolerations"] = [_SPARE_TAINT]
    return document


def _events(driver, shape):
    """What the stalls are measured during. All happens in the last pairs of ClusterQueues."""
    cluster, lender = driver.cluster, shape.cluster_queues - 2
    team, queue, flavor = f"team{lender}", f"cq{lender}", shape.owned(lender)[0]

    async def submission():
        cluster.add(wide.workload("new", team, 7, "3Gi", 0, time.time()))

    async def preemption():
        evicted = []
        unsubscribe = driver.store.workloads.subscribe(
            lambda old, new: evicted.append(new and new.evicted)
        )
        urgent = wide.workload("urgent", team, wide.RUNNING_CPU, "1Gi", 1000, time.time(), flavor)
        assert await driver.admit(urgent) < _PATIENCE
        unsubscribe()
        assert any(evicted)

    async def finish():
        driver.finish(f"team{lender - 1}", "running-0")

    async def cluster_queue_edit():
        path = kinds.CLUSTER_QUEUE.path(name=queue)
        spec = orjson.loads(cluster.stored[kinds.CLUSTER_QUEUE.plural]["", queue])["spec"]
        spec["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] += 1
        cluster.edit(path, {"spec": spec, "metadata": {"generation": 2}})

    async def local_queue():
        cluster.add(objects.local_queue("other", queue, team))
        await driver.rest()
        cluster.remove(kinds.LOCAL_QUEUE.path(team, "other"))

    def read(path, expected, body=None):
        return lambda: driver.read(path, expected, body)

    def watch(query, holder):
        return lambda: driver.watch(query, 2, lambda: driver.finish(f"team{lender - 1}", holder))

    ours, local = f"{OUR_API}/namespaces/{team}", "localqueues/lq"
    whole = f"clusterqueues/{queue}"
    template = objects.pod_template(requests={"cpu": "2", "memory": "1Gi"})
    preview = {"spec": {"job": objects.job("new", namespace=team, template=template)}}
    return {
        "a submission": submission,
        "a preemption": preemption,
        "a finish": finish,
        "a position": read(f"{ours}/queuepositions/waiting-5", "positionInClusterQueue"),
        "a preview": read(f"{ours}/queuepreviews", "positionInClusterQueue", preview),
        "a ClusterQueue edit": cluster_queue_edit,
        "a LocalQueue created and deleted": local_queue,
        "Kueue's `pendingworkloads`": read(f"{KUEUE_API}/{whole}/pendingworkloads", "waiting-"),
        "`pendingworkloads` in detail": read(
            f"{OUR_API}/{whole}/pendingworkloads?detail=true", "reason"
        ),
        "a LocalQueue's `pendingworkloads`": read(f"{ours}/{local}/pendingworkloads", "waiting-"),
        "`admittedworkloads`": read(f"{OUR_API}/{whole}/admittedworkloads", "running-"),
        "`queuepositions` of a namespace": read(f"{ours}/queuepositions", "waiting-"),
        "500 `queuepositions` of all": read(f"{OUR_API}/queuepositions?limit=500", "waiting-"),
        "`queuepositions` of a ClusterQueue": read(
            f"{OUR_API}/queuepositions?fieldSelector=clusterQueueName%3D{queue}", "waiting-"
        ),
        "one summary": read(f"{OUR_API}/clusterqueuesummaries/{queue}", "head"),
        "all `clusterqueuesummaries`": read(f"{OUR_API}/clusterqueuesummaries", "head"),
        "500 `localqueuesummaries`": read(f"{OUR_API}/localqueuesummaries?limit=500", "head"),
        "a watch of a ClusterQueue": watch(
            f"fieldSelector=clusterQueueName%3D{queue}", "running-1"
        ),
        "a watch of all": watch("", "running-2"),
    }


async def _scrape_after_changes(driver, shape, rounds):
    """The CPU seconds of a scrape: the median of one for each round.

    Before each, as many Workloads leave the order as would in 30 s, and a finish in every cohort
    outdates all reasons.
    """
    cohort_size, spent = shape.cluster_queues // shape.cohorts, []
    for index in rounds:
        for number in range(0, shape.local_queues, max(1, shape.local_queues // _PER_SCRAPE)):
            driver.cluster.remove(kinds.WORKLOAD.path(f"team{number}", f"waiting-{index}"))
            await asyncio.sleep(0)
        for borrower in range(1, shape.cluster_queues, cohort_size):
            driver.finish(f"team{borrower + 2 * (index // 3)}", f"running-{9 + index % 3}")
            await asyncio.sleep(0)
        # The leader puts off some statuses by a second, and their CPU is not the scrape's.
        await driver.rest()
        await asyncio.sleep(1)
        await driver.rest()
        spent.append(await driver.read("/metrics", "# TYPE "))
    return statistics.median(spent)


async def _switch_off_quota_gauges(driver, shape):
    text = f"{shape.settings}metrics: {{enableClusterQueueResources: false}}"
    driver.cluster.edit(_SETTINGS, {"data": {names.SETTINGS_KEY: text}})
    await driver.rest()
    assert not driver.store.settings.metrics.enable_cluster_queue_resources
    await driver.read("/metrics", "# TYPE ")


async def _measure_wide(shape):
    cluster, figures = MemoryCluster(), Figures()
    for document in _with_spare_flavor(shape.documents()):
        cluster.add(document)
    with contextlib.closing(StallMeter()) as meter:
        async with _leading(cluster, shape.settings) as driver:

            async def during(name, work):
                result = await work
                await driver.rest()
                figures.stalls[name] = meter.take()
                return result

            await during(_START_UP, asyncio.sleep(0))
            for name, event in _events(driver, shape).items():
                await during(name, event())
            # Those of the probes' cohort.
            queues = range(shape.cluster_queues // shape.cohorts)
            running = ((f"team{q}", f"running-{n}") for n, q in itertools.product(range(8), queues))
            admitting = driver.admit_beside_finishes(running, _fits_in_spare_flavor)
            if shape.fair_in_racks:
                # The preemptions that follow so many finishes go on for many minutes.
                figures.admission, figures.stalls[_FINISHING] = await admitting, meter.take()
                return figures
            figures.admission = await during(_FINISHING, admitting)

            async def scrape(name, work):
                figures.scrapes[name] = await during(name, work)

            await scrape("the first scrape", driver.read("/metrics", "# TYPE "))
            await scrape("a scrape", _scrape_after_changes(driver, shape, range(3)))
            await during(_RECONFIGURING, _switch_off_quota_gauges(driver, shape))
            await scrape(_WITHOUT_QUOTAS, _scrape_after_changes(driver, shape, range(3, 6)))
    return figures


async def _measure_crowded(local_queues):
    """Each LocalQueue of one ClusterQueue holds a Workload that needs nearly the whole cohort."""
    cluster, holders, flavor = MemoryCluster(), 1000, wide.FLAVORS[0]
    cpus = holders * wide.RUNNING_CPU
    cluster.add(objects.flavor(flavor), objects.namespace("busy"))
    for name, cpu in (("crowded", _PROBES), ("busy", cpus)):
        quotas = {flavor: {"cpu": cpu, "memory": "1Pi"}}
        cluster.add(objects.cluster_queue(name, quotas=quotas, cohortName="all"))
    cluster.add(objects.local_queue("lq", "busy", "busy"))
    running = [("busy", f"running-{n}") for n in range(holders)]
    cluster.add(*(wide.holder(name, "busy", "busy", flavor, wide.START) for _, name in running))
    for n in range(local_queues):
        team = f"team{n}"
        cluster.add(objects.namespace(team), objects.local_queue("lq", "crowded", team))
        cluster.add(wide.workload("waiting", team, cpus, f"{n + 1}Mi", 0, wide.START + n))
    async with _leading(cluster) as driver:
        return await driver.admit_beside_finishes(
            running, lambda name: wide.workload(name, team, 1, "1Mi", 0, time.time())
        )


def _run(work, argument):
    return uvloop.run(work(argument))


def _in_own_process(work, argument):
    progress(f"a replica: {argument}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, work, argument).result()


def measure(targets):
    for clusters in (CLUSTERS, FAIR_IN_RACKS):
        compare(targets, clusters)
    waited = _in_own_process(_measure_crowded, 1000)
    title = f"behind 1,000 LocalQueues: admitted beside {_FINISHING}"
    targets.at_most(title, waited, ADMISSION_TARGET, " s")


def compare(targets, clusters):
    measured = {title: _in_own_process(_measure_wide, shape) for title, shape in clusters.items()}
    every = list(measured.values())
    table(
        ("ClusterQueues in cohorts", *measured),
        ("until admitted, the longest", *(f"{each.admission:.2f} s" for each in every)),
        *(
            (f"CPU for {which}", *(f"{each.scrapes[which]:.2f} s" for each in every))
            for which in every[0].scrapes
        ),
        *(
            (f"stall during {name}", *(f"{each.stalls[name].held:.0f} ms" for each in every))
            for name in every[0].stalls
        ),
        (
            "the longest garbage collection",
            *(f"{max(s.collecting for s in each.stalls.values()):.0f} ms" for each in every),
        ),
    )
    for label, figures in measured.items():
        title = f"{label}: admitted beside {_FINISHING}"
        targets.at_most(title, figures.admission, ADMISSION_TARGET, " s")
        held = {name: stalls.held for name, stalls in figures.stalls.items() if name != _START_UP}
        if figures.scrapes:
            stall = held.pop(_RECONFIGURING)
            targets.at_most(f"{label}: stall in {_RECONFIGURING}", stall, *_STALL)
            spent = figures.scrapes[_WITHOUT_QUOTAS]
            targets.at_most(f"{label}: CPU for {_WITHOUT_QUOTAS}", spent, SCRAPE_TARGET, " s")
        targets.at_most(f"{label}: the longest other stall", max(held.values()), *_STALL)
