"""Seeded random clusters and Jobs for fair sharing and topology. Many can share a control plane."""

import itertools
import random

from tests.support import objects
from visibility.model.kueue import topology
from visibility.sandbox import Node

PRIORITIES = {"low": 0, "mid": 100, "high": 1000}
_HOST = "kubernetes.io/hostname"
_BLOCK, _RACK = "example.com/block", "example.com/rack"


class Scenario:
    """One in two has a Topology, one in three nested cohorts, and one in five two resources."""

    def __init__(self, number, seed=0):
        self.name, self._rng = f"s{number}", random.Random(f"{seed}/{number}")
        self._has_topology, self._is_nested = number % 2 == 0, number % 3 == 0
        self._resources = ("cpu", "memory") if number % 5 == 4 else ("cpu",)
        self._flavors = [f"{self.name}-{each}" for each in "xy"[: 1 + (number % 4 == 1)]]
        self.queues = [f"{self.name}-{each}" for each in "abcd"[: self._rng.choice([3, 4])]]
        self._count = itertools.count()

    def objects(self):
        rng, name = self._rng, self.name
        placed = {"topologyName": name} if self._has_topology else {}
        if placed:
            yield objects.topology(name, (_BLOCK, _RACK, _HOST))
            for rack, node in itertools.product(range(4), range(rng.choice([2, 3]))):
                labels = {_BLOCK: f"b{rack // 2}", _RACK: f"r{rack}"}
                cpu = str(rng.choice([2, 3, 4]))
                yield Node(
                    f"{name}-r{rack}n{node}", pool=self._flavors[0], cpu=cpu, labels=labels
                ).manifest()
        yield from (objects.flavor(f, nodeLabels={"pool": f}, **placed) for f in self._flavors)
        yield objects.cohort(name, self._quotas(0, 6))
        cohorts = [f"{name}-{side}" for side in ("left", "right")] if self._is_nested else []
        yield from (objects.cohort(c, parentName=name, **self._weight()) for c in cohorts)
        for queue in self.queues:
            preemption = {
                "withinClusterQueue": rng.choice(["Never", "LowerPriority"]),
                "reclaimWithinCohort": rng.choice(["Any", "Any", "LowerPriority", "Never"]),
            }
            yield objects.namespace(queue)
            yield objects.cluster_queue(
                queue,
                quotas=self._quotas(0, 10 if placed else 5),
                cohortName=rng.choice([*cohorts, name]),
                preemption=preemption,
                queueingStrategy=rng.choice(["StrictFIFO", *["BestEffortFIFO"] * 5]),
                **self._weight(),
            )
            yield objects.local_queue("main", queue, queue)

    def job(self):
        rng = self._rng
        count = rng.choice([1, 1, 2, 3, 4] if self._has_topology else [1, 1, 1, 2])
        requests = {resource: str(rng.choice([1, 1, 2, 3])) for resource in self._resources}
        template = objects.pod_template(requests=requests, annotations=self._request(count))
        where = {"namespace": rng.choice(self.queues), "queue": "main"}
        counts = {"parallelism": count, "completions": count, "suspend": True}
        priority = rng.choice(list(PRIORITIES))
        return objects.job(
            f"job{next(self._count)}", priority=priority, template=template, **where, **counts
        )

    def to_finish(self, running):
        """One of these Jobs in every fourth step or so, and otherwise None."""
        return self._rng.choice(running) if running and self._rng.random() < 0.25 else None

    def _request(self, count):
        rng = self._rng
        level = rng.choice([_BLOCK, _RACK, _RACK, _HOST])
        asked = [{topology.REQUIRED_ANNOTATION: level}] * 2
        asked += [
            {topology.PREFERRED_ANNOTATION: level},
            {topology.UNCONSTRAINED_ANNOTATION: "true"},
            {},
        ]
        if count % 2 == 0:
            slices = {
                topology.SLICE_LEVEL_ANNOTATION: rng.choice([_RACK, _HOST]),
                topology.SLICE_SIZE_ANNOTATION: "2",
            }
            asked += [slices, slices | {topology.REQUIRED_ANNOTATION: _BLOCK}]
        return rng.choice(asked) if self._has_topology else {}

    def _quotas(self, least, most):
        return {
            f: {r: self._rng.randint(least, most) for r in self._resources} for f in self._flavors
        }

    def _weight(self):
        return {"fairSharing": {"weight": self._rng.choice(["0", "500m", "1", "1", "1", "2", "3"])}}
