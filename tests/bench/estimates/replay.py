"""Feeds a trace to the admission loop and the estimator, on a virtual clock."""

import heapq
import math
from collections import deque
from typing import NamedTuple

from msgspec.structs import replace

from tests.estimates.office import finished
from tests.support import objects
from tests.support.world import World
from visibility.insight.estimates.estimator import Estimator
from visibility.insight.insight import Insight
from visibility.model.kueue.workload_codec import parse_workload
from visibility.model.meta import Owner
from visibility.workload import transitions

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

    def __init__(self, strategy, cpus, use_shortcut=True):
        queue = objects.cluster_queue(cpu=cpus, queueingStrategy=strategy)
        self._world = World(objects.namespace("ns"), objects.flavor(), queue)
        self._cache, self._cpus = self._world.cache, cpus
        self._insight = Insight(self._cache)
        self.estimator = Estimator(self._insight, use_shortcut)
        self._epoch = self._now = int(self._world.now)
        self._templates = {}
        self._seconds = {}
        self._ends = []
        self._admissions = deque(maxlen=_RATE_WINDOW)
        self._said = {}
        self.outcomes = []

    def run(self, entries, on_progress=lambda count: None):
        for number, entry in enumerate(entries):
            self._run_until(self._epoch + entry.submitted)
            workload = self._workload(number, entry)
            # A Job is stopped at its limit, and holds its quota for at least a second.
            self._seconds[workload.key] = max(1, min(entry.seconds, entry.limit or math.inf))
            self._cache.workloads.put(workload)
            self._admit()
            if workload.key in self._seconds:
                self._said[workload.key] = (*self._ask(workload), entry.cpus / self._cpus)
            on_progress(number + 1)
        self._run_until(math.inf)
        return self.outcomes

    def _ask(self, workload):
        estimator, now = self.estimator, self._now
        estimate = estimator.without_time(workload, self._insight.why(workload)) or finished(
            estimator.single(estimator.trees.of(workload), workload, now)
        )
        waits = (None, None) if estimate.p50 is None else (estimate.p50 - now, estimate.p90 - now)
        naive = None
        if self._admissions:
            place = self._cache.order.place(workload)[1] + 1
            naive = place * (now - self._admissions[0]) / len(self._admissions)
        return *waits, naive

    def _run_until(self, moment):
        while self._ends and self._ends[0][0] <= moment:
            self._now = self._ends[0][0]
            while self._ends and self._ends[0][0] == self._now:
                workloads, key = self._cache.workloads, heapq.heappop(self._ends)[1]
                workloads.put(transitions.finish(workloads[key], "Succeeded", "", self._now))
                workloads.remove(key)
            self._admit()
        self._now = moment

    def _admit(self):
        while not self._world.scheduler.idle:
            for _, new in self._world.scheduler.run_step(self._now).changes:
                self._cache.workloads.put(new)
                heapq.heappush(self._ends, (self._now + self._seconds.pop(new.key), new.key))
                self._admissions.append(self._now)
                if said := self._said.pop(new.key, None):
                    self.outcomes.append(Outcome(int(new.uid), self._now - new.created, *said))

    def _workload(self, number, entry):
        queue = f"user-{entry.user}" if entry.user >= 0 else "unknown"
        if ("ns", queue) not in self._cache.local_queues:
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
