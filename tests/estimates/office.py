"""A World with an API that gives estimates, and a history to give them from."""

import itertools

from tests.insight.served import Served
from tests.support import objects
from tests.support.world import World
from visibility.model.steps import run_to_end
from visibility.model.times import parse_time


class Office:
    def __init__(self, world=None, cpu=1, **spec):
        self.world = world or World.with_queue(cpu, **spec)
        self._serials = itertools.count()
        self.served = Served(self.world)
        self.estimator = self.served.source.estimator
        run_to_end(self.estimator.learn_from_finished())

    def teach(self, *durations, name="past", make=objects.workload, **fields):
        """Runs one Workload after another, and deletes them. There must be room."""
        for seconds in durations:
            document = make(f"{name}-{next(self._serials)}", **fields)
            key = "/".join((document["metadata"]["namespace"], document["metadata"]["name"]))
            self.world.submit(document)
            assert self.world[key].admitted
            self.world.wait(seconds)
            self.world.finish(key)
            self.world.delete("Workload", "/".join(self.world[key].key))
        return self

    def add(self, *documents):
        """In this order, within the present second."""
        for document in documents:
            self.world.now += 1e-4
            if document["kind"] == "Job":
                self.world.queue_job(document)
            else:
                self.world.create(
                    objects.merged(document, {"metadata": {"uid": f"{next(self._serials):09d}"}})
                )
            if len(documents) < 20:
                self.world.settle()
        self.world.settle()

    def forecast(self, name):
        workload = self.world[name]
        run_to_end(self.estimator.forecast(self.estimator.trees.of(workload), self.world.now))

    def read(self, name):
        workload = self.world[name]
        why = self.served.source.unchecked_insight.why(workload)
        tree = self.estimator.trees.of(workload)
        return self.estimator.without_time(workload, why) or self.estimator.estimate(tree, workload)

    def waits(self, *names):
        """For each, the median wait from a new forecast, or else the basis."""
        self.forecast(names[0])
        estimates = map(self.read, names)
        return [e.basis if e.p50 is None else e.p50 - self.world.now for e in estimates]

    def wait_in(self, item):
        """The same from an answer of the API."""
        estimate = item["estimate"]
        if "p50StartTime" not in estimate:
            return estimate["basis"]
        return parse_time(estimate["p50StartTime"]) - self.world.now
