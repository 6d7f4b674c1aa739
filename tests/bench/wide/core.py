"""CPU for each kind of event on a wide cluster, in the pure core, at full size and at a tenth.

An event's time runs from the moment that its record is stored until the scheduler is at rest, with
every update stored and every victim stopped. Parsing and writing cost the same at any size, and
would only flatter the ratio, so they are left out.
"""

import gc
import itertools
import random
import statistics
import time

from tests.bench.report import Targets, progress, table
from tests.support import wide
from tests.support.wide import Wide
from tests.support.world import table_of
from visibility.cache.cache import Cache
from visibility.insight.insight import Insight
from visibility.model.kueue.workload_codec import parse_workload
from visibility.model.steps import run_to_end
from visibility.simulation.simulation import Simulation
from visibility.workload import transitions

EVENTS = 40
ROUNDS = 5
LAYOUTS = {
    "one cohort": (Wide(2000), Wide(200)),
    "100 cohorts": (Wide(2000, cohorts=100), Wide(200, cohorts=10)),
    "100 cohorts with one parent": (Wide(2000, 100, nested=True), Wide(200, 10, nested=True)),
}


class Subject:
    """Each kind of event is a method that gets it ready, and returns the part to be timed."""

    def __init__(self, cluster):
        self._cluster, self._random = cluster, random.Random(0)
        self._names = (f"new-{n}" for n in itertools.count())
        self._cache = Cache()
        self._workloads = self._cache.store.workloads
        self._insight = Insight(self._cache)
        self._simulation = Simulation(self._cache.snapshot, began=wide.START + 2 * 86400)
        for document in cluster.documents():
            parse, records = table_of(self._cache, document["kind"])
            records.put(parse(document))
        began = time.process_time()
        assert self._settle() == [], "the cluster should be at rest"
        self.first_pass = time.process_time() - began
        self._waiting = [key for key, w in self._workloads.items() if w.admissible]
        # A replica's first questions have it go through the tree once, as the leader just has.
        for queue in self._cache.store.cluster_queues.values():
            while self._ask(lambda q=queue: self._insight.evaluations.of(q).contested):
                pass

    def finish(self):
        key = self._random.choice(list(self._cache.snapshot.reservations.holders))
        finished = transitions.finish(self._workloads[key], "Succeeded", "", wide.START)
        return lambda: self._store(finished)

    def submission(self):
        """Of a new shape that accepts any flavor, and has to wait."""
        new = self._new(self._any_queue(), 8, f"{self._random.randrange(2**14, 2**15)}Mi", 0)
        return lambda: self._store(new)

    def preemption(self):
        """By turns within a ClusterQueue, and to reclaim what it has lent."""
        reclaims, snapshot = self._random.random() < 0.5, self._cache.snapshot
        while True:
            queue = self._any_queue()
            new = self._new(queue, wide.RUNNING_CPU, wide.RUNNING_MEMORY, 0 if reclaims else 1000)
            cluster_queue = snapshot.store.cluster_queue_of(new.local_queue)
            evaluation = self._insight.evaluations.of(cluster_queue)
            if evaluation.shared_verdict(cluster_queue, new).verdict.victims:
                break

        def preempt():
            updates = self._store(new)
            assert any(update.new.evicted for update in updates)

        return preempt

    def position(self):
        """Straight after a finish in the same cohort, so that no verdict is at hand."""
        while not (workload := self._workloads[self._random.choice(self._waiting)]).admissible:
            pass
        queue = self._cache.store.cluster_queue_of(workload.local_queue)
        holders = self._cache.snapshot.reservations.of_cluster_queue(queue.name).holders
        done = self._workloads[self._random.choice(list(holders))]
        self._store(transitions.finish(done, "Succeeded", "", wide.START))

        def ask():
            current = self._workloads[workload.key]
            assert not self._ask(lambda: self._insight.position(current, wide.START)).approximate

        return ask

    def _ask(self, question):
        return run_to_end(self._insight.evaluations.ask(question))

    def _any_queue(self):
        return self._random.randrange(self._cluster.cluster_queues)

    def _new(self, queue, cpu, memory, priority):
        name, created = next(self._names), wide.START + 2 * 86400
        return parse_workload(wide.workload(name, f"team{queue}", cpu, memory, priority, created))

    def _store(self, workload):
        self._workloads.put(workload)
        return self._settle()

    def _settle(self):
        return list(filter(None, self._simulation.settle()))


def milliseconds(prepare):
    spent = 0.0
    for _ in range(EVENTS):
        event = prepare()
        began = time.process_time()
        event()
        spent += time.process_time() - began
    return 1000 * spent / EVENTS


def measure(targets, layouts=LAYOUTS):
    kinds = (Subject.finish, Subject.submission, Subject.preemption, Subject.position)
    rows = []
    for layout, clusters in layouts.items():
        progress(f"the core, {layout}")
        subjects = [Subject(cluster) for cluster in clusters]
        gc.collect()
        gc.disable()
        times = {(kind, subject): [] for kind in kinds for subject in subjects}
        for _, (kind, subject) in itertools.product(range(ROUNDS), times):
            times[kind, subject].append(milliseconds(getattr(subject, kind.__name__)))
        gc.enable()
        cells = []
        for kind in kinds:
            full, tenth = (statistics.mean(times[kind, subject]) for subject in subjects)
            cells.append(f"{full:.2f} ({tenth:.2f})")
            targets.at_most(f"one {kind.__name__}, {layout}: full size ÷ a tenth", full / tenth, 3)
        rows.append(
            (layout, *cells, "{:,.0f} ({:,.0f})".format(*(1000 * s.first_pass for s in subjects)))
        )
    table(("CPU in ms, full size (a tenth)", *(k.__name__ for k in kinds), "first pass"), *rows)


if __name__ == "__main__":
    measure(targets := Targets())
    targets.report()
