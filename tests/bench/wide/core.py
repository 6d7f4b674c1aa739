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
from dataclasses import replace

from tests.bench.report import progress, table
from tests.support import wide
from tests.support.wide import Crowded, Wide
from tests.support.world import see_nodes, table_of
from visibility.cache.cache import Cache
from visibility.insight.insight import Insight
from visibility.model.kueue.workload_codec import parse_workload
from visibility.model.settings import parse_settings
from visibility.model.steps import run_to_end
from visibility.scheduler.placement import assume
from visibility.simulation.simulation import Simulation
from visibility.workload import transitions

EVENTS = 40
ROUNDS = 5
KINDS = ("finish", "submission", "preemption", "position")
LAYOUTS = {
    "one cohort": (Wide(2000), Wide(200)),
    "100 cohorts": (Wide(2000, cohorts=100), Wide(200, cohorts=10)),
    "100 cohorts with one parent": (Wide(2000, 100, nested=True), Wide(200, 10, nested=True)),
}
# Each event leaves shares more uneven, and later ones set off ever longer chains of preemptions.
FAIR_EVENTS = 5
FAIR_IN_RACKS = {
    f"{title}, fair sharing and topology": tuple(replace(c, fair_in_racks=True) for c in clusters)
    for title, clusters in LAYOUTS.items()
    if not clusters[0].nested
}
# Here an event does cost more as shapes grow in number, so these have no target.
CROWDED = {
    "2,000 LocalQueues in one ClusterQueue": (Crowded(2000), Crowded(200)),
    "the same with admission fair sharing": (Crowded(2000, True), Crowded(200, True)),
}


class Subject:
    """Each kind of event is a method that gets it ready, and returns the part to be timed."""

    def __init__(self, cluster):
        self._cluster, self._random = cluster, random.Random(0)
        self._names = (f"new-{n}" for n in itertools.count())
        self._cache = Cache()
        self._cache.configure(parse_settings(cluster.settings)[0])
        self._workloads = self._cache.store.workloads
        self._insight = Insight(self._cache)
        self._simulation = Simulation(self._cache.snapshot, began=wide.START + 2 * 86400)
        for document in cluster.documents():
            parse, records = table_of(self._cache, document["kind"])
            records.put(parse(document))
        see_nodes(self._cache)
        began = time.process_time()
        run_to_end(assume.catch_up(self._cache.snapshot))
        assert self._settle() == [], "the cluster should be at rest"
        self.first_pass = time.process_time() - began
        self._waiting = [key for key, w in self._workloads.items() if w.admissible]
        # A replica's first questions have it go through each tree once, as the leader just has.
        for queue in self._cache.store.cluster_queues.values():
            while self._ask(lambda q=queue: self._insight.evaluations.of(q).contested):
                pass

    def finish(self):
        key = self._random.choice(list(self._cache.snapshot.reservations.holders))
        finished = transitions.finish(self._workloads[key], "Succeeded", "", wide.START)
        return lambda: self._store(finished)

    def submission(self):
        """Of a new shape that accepts any flavor, and has to wait."""
        new = self._new(8, f"{self._random.randrange(2**14, 2**15)}Mi", 0)
        return lambda: self._store(new)

    def preemption(self):
        """Within a ClusterQueue, or to reclaim what it has lent."""
        snapshot = self._cache.snapshot
        while True:
            priority = self._random.choice([0, 1000])
            new = self._new(wide.RUNNING_CPU, wide.RUNNING_MEMORY, priority)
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
            assert not self._ask(lambda: self._insight.position(current, wide.START)).doubts

        return ask

    def _ask(self, question):
        return run_to_end(self._insight.evaluations.ask(question))

    def _new(self, cpu, memory, priority):
        team = f"team{self._random.randrange(self._cluster.local_queues)}"
        name, created = next(self._names), wide.START + 2 * 86400
        return parse_workload(wide.workload(name, team, cpu, memory, priority, created))

    def _store(self, workload):
        self._workloads.put(workload)
        return self._settle()

    def _settle(self):
        return list(filter(None, self._simulation.settle()))


def milliseconds(prepare, events):
    spent = 0.0
    for _ in range(events):
        event = prepare()
        began = time.process_time()
        event()
        spent += time.process_time() - began
    return 1000 * spent / events


def compare(layout, clusters):
    """The milliseconds at each size, by kind of event. The sizes take turns."""
    progress(f"the core, {layout}")
    events = FAIR_EVENTS if layout in FAIR_IN_RACKS else EVENTS
    gc.disable()
    subjects = [Subject(cluster) for cluster in clusters]
    times = {(kind, subject): [] for kind in KINDS for subject in subjects}
    for _, (kind, subject) in itertools.product(range(ROUNDS), times):
        times[kind, subject].append(milliseconds(getattr(subject, kind), events))
    gc.enable()
    means = {kind: [statistics.mean(times[kind, s]) for s in subjects] for kind in KINDS}
    return means | {"first pass": [1000 * subject.first_pass for subject in subjects]}


def measure(targets):
    rows = []
    for layout, clusters in (LAYOUTS | FAIR_IN_RACKS | CROWDED).items():
        figures = compare(layout, clusters)
        gc.collect()
        rows.append((layout, *("{:,.1f} ({:,.1f})".format(*each) for each in figures.values())))
        for kind in () if layout in CROWDED else KINDS:
            full, tenth = figures[kind]
            targets.at_most(f"one {kind}, {layout}: full size ÷ a tenth", full / tenth, 3)
    table(("CPU in ms, full size (a tenth)", *figures), *rows)
