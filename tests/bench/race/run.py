"""One system through one scenario, on a control plane of its own."""

import asyncio
import time
from collections import Counter
from typing import NamedTuple

import uvloop
from prometheus_client.parser import text_string_to_metric_families

from tests.bench.race.driver import Driver
from tests.bench.race.ledger import Ledger
from tests.bench.report import progress
from tests.bench.usage import cpu_seconds, peak_resident_bytes
from tests.support.cluster import Api
from visibility.kube.client import connect
from visibility.sandbox import Sandbox

WRITTEN = ("workloads", "clusterqueues", "localqueues", "events", "leases")
_WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE")


class Result(NamedTuple):
    ledger: Ledger
    wall_seconds: float
    submitting_seconds: float
    cpu_seconds: float
    """Of the system's whole life, so with its start and the creation of the queues."""
    peak_bytes: int
    writes: Counter[str]
    """The system's, during the race, by resource."""
    apiserver_cpu_seconds: float
    driver_cpu_seconds: float


def run(system, scenario):
    with Sandbox(controller_manager=False, scheduler=False, kubelet=False, nodes=()) as sandbox:
        process = system.start(sandbox)
        return uvloop.run(_while_alive(process, _measure(sandbox, process, scenario)))


async def _while_alive(process, work):
    task = asyncio.create_task(work)
    while not task.done():
        assert process.exit_code is None, f"{process.name} has ended:\n{process.output()[-3000:]}"
        await asyncio.wait([task], timeout=1)
    return task.result()


async def _measure(sandbox, process, scenario):
    async with connect(str(sandbox.kubeconfig)) as client:
        driver = Driver(client, scenario)
        await driver.create_queues()
        progress(f"the queues are active; racing process {process.pid}")
        driver.writes.clear()
        before, driver_before = _apiserver_counters(sandbox), time.process_time()
        await driver.race()
    used = cpu_seconds(process.pid), peak_resident_bytes(process.pid)
    driver_cpu = time.process_time() - driver_before
    counted = _apiserver_counters(sandbox) - before
    apiserver_cpu = counted.pop("cpu")
    times = driver.wall_seconds, driver.submitting_seconds
    return Result(driver.ledger, *times, *used, counted - driver.writes, apiserver_cpu, driver_cpu)


def _apiserver_counters(sandbox):
    """The writes that kube-apiserver has answered, by resource, and under "cpu" its CPU seconds."""
    with Api.from_kubeconfig(sandbox.kubeconfig) as api:
        lines = api.request("GET", "/metrics", headers={"Accept": "text/plain"}).text.splitlines()
    wanted = ("apiserver_request_total", "process_cpu_seconds_total")
    text = "\n".join(line for line in lines if line.startswith(wanted))
    counters = Counter()
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            if not sample.labels:
                counters["cpu"] = sample.value
            elif sample.labels["verb"] in _WRITES:
                counters[sample.labels["resource"]] += int(sample.value)
    return counters
