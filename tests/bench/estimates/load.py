"""What estimates cost at 100,000 pending, while Jobs come and go and somebody keeps asking."""

import argparse
import asyncio
import gc
import itertools
import random
import statistics
import sys
import time

from msgspec.structs import replace

from tests.bench.estimates.__main__ import count
from tests.support import objects
from tests.support.world import World
from visibility.api.source import Source
from visibility.model.kueue.workload_codec import parse_workload
from visibility.model.steps import run_to_end
from visibility.simulation.simulation import Simulation
from visibility.workload import transitions

TARGET = 0.1
_TICK = 0.05
_PREEMPTING = {
    "cohortName": "all",
    "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
}
# ClusterQueues, LocalQueues in each, shapes, and the ClusterQueues' spec.
LAYOUTS = {
    "one ClusterQueue, 4 shapes": (1, 10, 4, {}),
    "one ClusterQueue, 5,000 shapes": (1, 10, 5000, {"queueingStrategy": "StrictFIFO"}),
    "a cohort of 10 that preempt": (10, 4, 4, _PREEMPTING),
    "100 separate ClusterQueues": (100, 1, 4, {}),
}


class Cluster:
    """The admission loop and the API's side of estimates, in one event loop as in the server."""

    def __init__(self, pending, cluster_queues, local_queues, shapes, spec):
        self._random, self._serials = random.Random(0), itertools.count()
        self._world = World(objects.namespace("ns"), objects.flavor())
        self._cache, self._lq_backlogs = self._world.cache, []
        for queue in (f"cq-{n}" for n in range(cluster_queues)):
            lq_backlogs = [f"{queue}-{n}" for n in range(local_queues)]
            self._world.create(objects.cluster_queue(queue, 1000 // cluster_queues, **spec))
            self._world.create(
                *(objects.local_queue(lq_backlog, queue) for lq_backlog in lq_backlogs)
            )
            self._lq_backlogs += lq_backlogs
        cpus = (f"{1000 + 3000 * n // shapes}m" for n in range(shapes))
        self._templates = [
            parse_workload(objects.workload("", cpu, count=1 + n % 2)) for n, cpu in enumerate(cpus)
        ]
        self._simulation = Simulation(self._cache.snapshot)
        self.source = Source(self._cache, lambda: True)
        self._keys = [self._submit() for _ in range(pending)]
        self._admit()
        while (
            len(self._cache.store.workloads) - len(self._cache.snapshot.reservations.holders)
            < pending
        ):
            self._keys.append(self._submit())
        for _ in range(4):
            for holder in list(self._cache.snapshot.reservations.holders.values()):
                self._finish(holder.workload, self._random.randint(60, 3600))
            self._admit()

    def churn(self):
        holder = next(iter(self._cache.snapshot.reservations.holders.values()))
        self._finish(holder.workload, self._random.randint(60, 3600))
        self._admit()

    async def ask(self):
        """Returns some waiting Workload's estimate, and the CPU seconds that reading it took."""
        insight = await self.source.insight()
        while not (
            (w := self._cache.store.workloads.find(self._random.choice(self._keys))) and w.is_queued
        ):
            pass
        why, began = insight.why(w), time.thread_time()
        estimate = self.source.forecaster.at_once(w, why, set())
        return estimate, time.thread_time() - began

    def _submit(self):
        name = f"job-{next(self._serials):07d}"
        fields = {"queue_name": self._random.choice(self._lq_backlogs), "created": int(time.time())}
        workload = replace(self._random.choice(self._templates), name=name, uid=name, **fields)
        self._cache.store.workloads.put(workload)
        return workload.key

    def _finish(self, workload, seconds):
        ended = workload.when("QuotaReserved").since + seconds
        self._cache.store.workloads.put(transitions.finish(workload, "Succeeded", "", ended))
        self._cache.store.workloads.remove(workload.key)
        self._keys.append(self._submit())

    def _admit(self):
        self._simulation.clock.now = time.time()
        run_to_end(self._simulation.settle())


async def measure(cluster, seconds):
    await cluster.source.insight()
    # A full collection costs what the whole heap does, whichever slice happens to set it off.
    gc.collect()
    gc.freeze()
    budget, trees = cluster.source.forecaster.budget, cluster.source.estimator.trees
    began, version, first, reads, timed = time.monotonic(), trees.version, None, [], 0
    while time.monotonic() - began < seconds:
        cluster.churn()
        estimate, cost = await cluster.ask()
        reads.append(cost)
        timed += estimate.p50 is not None
        if first is None and estimate.p50:
            first = time.monotonic() - began
        await asyncio.sleep(_TICK)
    share = budget.spent / (time.monotonic() - began)
    gc.unfreeze()
    cells = (
        f"{share:.1%}",
        f"{budget.longest_slice * 1e3:.1f} ms",
        f"{trees.version - version}",
        "never" if first is None else f"{first:.1f} s",
        f"{timed / len(reads):.0%}",
        f"{statistics.median(reads) * 1e6:.0f} µs",
    )
    return cells, share <= TARGET and first is not None


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.estimates.load", description=__doc__)
    parser.add_argument("--pending", type=count, default=100_000)
    parser.add_argument("--seconds", type=count, default=30, help="for each layout (30)")
    options, met = parser.parse_args(), True
    print(
        f"| {options.pending:,} pending in | share of a core | longest slice | forecasts "
        "| first time after | answers with a time | CPU per answer |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for title, layout in LAYOUTS.items():
        cells, good = asyncio.run(measure(Cluster(options.pending, *layout), options.seconds))
        print(f"| {' | '.join((title, *cells))} |", flush=True)
        met &= good
    if not met:
        sys.exit("missed: estimates within a tenth of a core")


if __name__ == "__main__":
    main()
