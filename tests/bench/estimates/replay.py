"""Feeds a trace to the admission loop and the estimator, on a virtual clock."""

import math
from collections import deque
from typing import NamedTuple

from msgspec.structs import replace

from tests.bench.estimates.known_run_times import KnowingEstimator
from tests.support import backfill, objects
from tests.support.world import World
from visibility.cache.snapshot import reserves
from visibility.insight.estimates.estimator import Estimator
from visibility.insight.insight import Insight
from visibility.model.kueue.workload_codec import parse_workload
from visibility.model.meta import Owner
from visibility.model.steps import run_to_end
from visibility.simulation.simulation import Simulation

BACKFILL = "backfill"
# The estimate to beat goes by this many of the latest admissions.
_RATE_WINDOW = 100


class Outcome(NamedTuple):
    """Of a Job that had to wait. All times are seconds from its submission."""

    number: int
    waited: float
    p50: float | None
    p90: float | None
    naive: float | None
    share: float


class Replay:
    """The estimator sees the cache alone, which has no run time until a Job has ended."""

    def __init__(self, strategy, cpus, use_shortcut=True, rough=False, knows_run_times=False):
        if strategy == BACKFILL:
            queue = objects.merged(objects.cluster_queue(cpu=cpus), backfill.ON)
        else:
            queue = objects.cluster_queue(cpu=cpus, queueingStrategy=strategy)
        self._world = World(objects.namespace("ns"), objects.flavor(), queue)
        self._cache, self._cpus = self._world.cache, cpus
        self._insight = Insight(self._cache)
        self._seconds = {}
        if knows_run_times:
            self.estimator = KnowingEstimator(self._insight, use_shortcut, self._seconds)
        else:
            self.estimator = Estimator(self._insight, use_shortcut)
        self._rough = rough
        self._epoch = self._now = int(self._world.now)
        self._templates = {}
        self._simulation = Simulation(self._world.snapshot)
        self._admissions = deque(maxlen=_RATE_WINDOW)
        self._said = {}
        self.outcomes = []

    def run(self, entries, on_progress=lambda count: None):
        for number, entry in enumerate(entries):
            self._run_until(self._epoch + entry.submitted)
            workload = self._workload(number, entry)
            # A Job is stopped at its limit, and holds its quota for at least a second.
            self._seconds[workload.key] = max(1, min(entry.seconds, entry.limit or math.inf))
            self._cache.store.workloads.put(workload)
            self._run_until(self._now)
            if not self._cache.store.workloads[workload.key].reservation:
                self._said[workload.key] = (*self._ask(workload), entry.cpus / self._cpus)
            on_progress(number + 1)
        self._run_until(math.inf)
        return self.outcomes

    def _ask(self, workload):
        estimate, now = self._estimate(workload), self._now
        waits = (None, None) if estimate.p50 is None else (estimate.p50 - now, estimate.p90 - now)
        naive = None
        if self._admissions:
            place = self._cache.order.place(workload)[1] + 1
            naive = place * (now - self._admissions[0]) / len(self._admissions)
        return *waits, naive

    def _estimate(self, workload):
        estimator, tree = self.estimator, self.estimator.trees.of(workload)
        workload = self._cache.store.workloads[workload.key]
        self._cache.snapshot.now = self._now
        why = self._insight.why(workload)
        if timeless := estimator.without_time(workload, why):
            return timeless
        if not self._rough:
            estimate = run_to_end(estimator.single(tree, workload, self._now))
            return estimator.bounded(estimate, workload, why)
        if estimator.lacks_rough(tree, workload, self._now):
            estimator.make_rough(tree, workload, self._now)
        return estimator.rough_estimate(tree, workload, self._now)

    def _run_until(self, moment):
        clock = self._simulation.clock
        for old, new in filter(None, self._simulation.play(moment, drains=True)):
            if not reserves(old, new):
                continue
            clock.end_at(new, clock.now + self._seconds[new.key])
            self._admissions.append(clock.now)
            if said := self._said.pop(new.key, None):
                self.outcomes.append(Outcome(int(new.uid), clock.now - new.created, *said))
        self._now = clock.now = moment

    def _workload(self, number, entry):
        queue = f"user-{entry.user}" if entry.user >= 0 else "unknown"
        if ("ns", queue) not in self._cache.store.local_queues:
            self._world.create(objects.local_queue(queue))
        if entry.cpus not in self._templates:
            self._templates[entry.cpus] = parse_workload(objects.workload("", count=entry.cpus))
        # In letters, since digits in a name are taken for a serial number.
        program = "".join(chr(ord("a") + int(digit)) for digit in str(max(0, entry.program)))
        name = f"{program}-{number:09d}"
        return replace(
            self._templates[entry.cpus],
            name=name,
            uid=f"{number:09d}",
            owner=Owner("Job", name, ""),
            created=self._now,
            queue_name=queue,
            max_execution_seconds=entry.limit,
        )
