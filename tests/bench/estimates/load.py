"""What estimates cost at 100,000 pending, while Jobs come and go and somebody keeps asking."""

import argparse
import asyncio
import gc
import itertools
import math
import random
import statistics
import sys
import time
from typing import NamedTuple

from msgspec.structs import replace

from tests.bench.estimates.__main__ import count
from tests.bench.report import table
from tests.support import objects
from tests.support.world import World
from visibility.api.source import Source
from visibility.insight.estimates.learning.scoring import Score
from visibility.model.kueue.workload_codec import parse_workload
from visibility.model.steps import run_to_end
from visibility.simulation.simulation import Simulation
from visibility.workload import transitions

TARGET = 0.1
PENDING, SECONDS = 100_000, 30
_TICK = 0.05
_COMPARED_QUEUES, _COMPARED_EACH = 20, 50
_PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}}
# ClusterQueues, LocalQueues in each, shapes, the ClusterQueues' spec, and cohorts.
LAYOUTS = {
    "one ClusterQueue, 4 shapes": (1, 10, 4, {}),
    "one ClusterQueue, 5,000 shapes": (1, 10, 5000, {"queueingStrategy": "StrictFIFO"}),
    "a cohort of 10 that preempt": (10, 4, 4, _PREEMPTING, 1),
    "100 separate ClusterQueues": (100, 1, 4, {}),
    "100 in 10 cohorts that preempt": (100, 1, 4, _PREEMPTING, 10),
    "100 in one cohort that preempt": (100, 1, 4, _PREEMPTING, 1),
}
COLUMNS = (
    "share of a core",
    "longest slice",
    "first time after",
    "answers with a time",
    "CPU per answer",
    "last answers",
    "rough answers",
)


class Cluster:
    """The admission loop and the API's side of estimates, in one event loop as in the server."""

    def __init__(self, pending, cluster_queues, local_queues, shapes, spec, cohorts=0):
        self._random, self._serials = random.Random(0), itertools.count()
        self._world = World(objects.namespace("ns"), objects.flavor())
        self._cache, self._lq_backlogs = self._world.cache, []
        for number in range(cluster_queues):
            queue = f"cq-{number}"
            if cohorts:
                spec = spec | {"cohortName": f"cohort-{number % cohorts}"}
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

    def some_waiting(self):
        """Some Workloads of some ClusterQueues, evenly along each queue."""
        for order in itertools.islice(self._cache.order.queues.values(), _COMPARED_QUEUES):
            places = range(0, len(order), 1 + len(order) // _COMPARED_EACH)
            yield from (self._cache.order.find(order.ranks[place]) for place in places)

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


class Result(NamedTuple):
    share: float
    longest_slice: float
    first: float | None
    """Seconds until the first answer with a time."""
    timed: float
    read: float
    last: Score
    """The answers at the end, scored as if a fresh forecast's medians were the real waits."""
    rough: Score
    """The same for rough forecasts alone."""

    @property
    def cells(self):
        return (
            f"{self.share:.1%}",
            f"{self.longest_slice * 1e3:.0f} ms",
            "never" if self.first is None else f"{self.first:.1f} s",
            f"{self.timed:.0%}",
            f"{self.read * 1e6:.0f} µs",
            *map(_agreement, (self.last, self.rough)),
        )


def _agreement(score):
    count = score.scored
    return f"{score.within_2x / count:.0%}, {score.within_bound / count:.0%}" if count else "none"


async def measure(cluster, seconds):
    await cluster.source.insight()
    # A full collection costs what the whole heap does, whichever slice happens to set it off.
    gc.collect()
    gc.freeze()
    budget = cluster.source.forecaster.budget
    began, first, reads, timed = time.monotonic(), None, [], 0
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
    figures = (share, budget.longest_slice, first, timed / len(reads), statistics.median(reads))
    return Result(*figures, *against_fresh(cluster))


def against_fresh(cluster):
    """Scores the last answers, and rough ones. It is not paced, so it comes after the run."""
    estimator, now = cluster.source.estimator, time.time()
    said = []
    for workload in cluster.some_waiting():
        tree = estimator.trees.of(workload)
        if estimator.lacks_rough(tree, workload, now):
            estimator.make_rough(tree, workload, now)
        rough = estimator.rough_estimate(tree, workload, now)
        last = estimator.estimate(tree, workload)
        said.append((tree, workload, last if last.basis != "Computing" else rough, rough))
    for tree in {tree for tree, *_ in said}:
        run_to_end(estimator.forecast(tree, now))
    scores = Score(), Score()
    for tree, workload, *answers in said:
        fresh = estimator.estimate(tree, workload)
        for score, answer in zip(scores, answers, strict=True):
            if answer.p50:
                waited = fresh.p50 - now if fresh.p50 else math.inf
                score.add(waited, answer.p50 - now, answer.p90 - now)
    return scores


def heading(pending=PENDING):
    return f"{pending:,} pending in"


def run(title, pending=PENDING, seconds=SECONDS):
    return asyncio.run(measure(Cluster(pending, *LAYOUTS[title]), seconds))


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.estimates.load", description=__doc__)
    parser.add_argument("--pending", type=count, default=PENDING)
    parser.add_argument("--seconds", type=count, default=SECONDS, help="for each layout (30)")
    parser.add_argument("--only", default="", help="the layouts whose titles hold this text")
    options = parser.parse_args()
    results = {t: run(t, options.pending, options.seconds) for t in LAYOUTS if options.only in t}
    table((heading(options.pending), *COLUMNS), *((t, *r.cells) for t, r in results.items()))
    if any(result.share > TARGET or result.first is None for result in results.values()):
        sys.exit("missed: estimates within a tenth of a core")


if __name__ == "__main__":
    main()
