"""Whatever happens to nodes, pods and Jobs, in whatever order."""

import random
from collections import Counter

import pytest

from tests.support import objects, on_nodes
from tests.support.depth import share
from tests.support.on_nodes import HOSTNAME, job, node, node_pool, pod, pods_of, spread
from tests.support.world import verdict_on
from visibility.insight.insight import Insight
from visibility.model.vocabulary import Waiting
from visibility.scheduler.placement.assume import assume_due

NODES = ("a1", "a2", "b1", "c1")


class Play:
    def __init__(self, rng):
        self.rng = rng
        preempts = {"preemption": {"withinClusterQueue": "LowerPriority"}}
        high = objects.priority_class("high", 10)
        self.world = on_nodes.cluster(
            high, *map(node, NODES[:2]), required=True, cpu=12, **preempts
        )
        self.world.slow_pods = True

    def names(self, kind):
        return [name for its_kind, _, name in self.world.documents if its_kind == kind]

    def submit(self, name):
        rng = self.rng
        spreads = rng.sample([spread(), spread(HOSTNAME, 2)], rng.randint(0, 2))
        self.world.queue_job(
            job(name, rng.randint(1, 5), *spreads, priority=rng.choice([None, "high"]))
        )

    def change_node(self, _):
        taints = self.rng.choice([[], [], [on_nodes.DEDICATED]])
        self.world.create(node(self.rng.choice(NODES), self.rng.randint(1, 6), taints=taints))

    def add_pool(self, _):
        self.world.create(node_pool(zones=["zone-c"], limits={"cpu": self.rng.randint(0, 4)}))

    def squat(self, name):
        self.world.create(pod(name, self.rng.choice(NODES), labels=on_nodes.APP))

    def delete(self, _):
        kind = self.rng.choice(["Node", "NodePool", "Pod", "Pod"])
        if found := self.names(kind):
            self.world.delete(kind, self.rng.choice(found))

    def bind(self, _):
        if admitted := self.world.admitted():
            name = self.rng.choice(admitted)
            nodes = self.rng.choices([*NODES, None], k=self.world[name].pod_sets[0].count)
            self.world.create(*pods_of(self.world, name, *nodes))

    def finish(self, _):
        if admitted := self.world.admitted():
            self.world.complete(self.rng.choice(admitted))

    def step(self, number):
        actions = [self.submit] * 3 + [self.change_node, self.squat, self.delete, self.bind] * 2
        self.rng.choice([*actions, self.finish, self.add_pool])(f"n{number}")
        self.world.wait(1)
        for _ in range(10):
            if not (victims := [name for name in self.running() if self.world[name].evicted]):
                return
            for pod_name in self.names("Pod"):
                if pod_name.partition("-")[0] in victims:
                    self.world.delete("Pod", pod_name)
            self.world.stop_pods(*victims)
            self.world.settle()
        raise AssertionError("it preempts for ever")

    def running(self):
        return [name for name in self.names("Job") if self.world[name].reservation]


def recounted(cache):
    """The cpu that is free on each node, from the records alone."""
    free = Counter({n.name: n.allocatable["cpu"] for n in cache.node_cache.nodes.values()})
    for bound in cache.node_cache.pods.applied_in("ns"):
        free[bound.node] -= dict(bound.pod_class.amounts)["cpu"]
    booked = Counter()
    for plans in cache.snapshot.assumed_pods.plans.values():
        for plan in plans:
            booked.update({name: 1000 * pods for name, pods in plan.placement.nodes.items()})
    assert all(amount <= free[name] for name, amount in booked.items())
    return [free[n.name] - booked[n.name] for n in cache.node_cache.columns.nodes]


@pytest.mark.parametrize("seed", [*share(range(600), one_in=40), 13158])
def test_the_books_add_up_and_nothing_that_fits_is_left_waiting(seed):
    play = Play(random.Random(seed))
    cache = play.world.cache
    insight, queue = Insight(cache), cache.store.cluster_queues.named("cq")
    for number in range(25):
        play.step(number)
        assert assume_due(cache.snapshot, cache.snapshot.assumed_pods).free.get(
            "cpu", []
        ) == recounted(cache)
        for workload in cache.store.workloads.values():
            position = insight.position(workload, 0) if not workload.finished else None
            if workload.admissible:
                verdict = verdict_on(cache.snapshot, queue, workload)
                assert position.why.reason == verdict.reason
                assert verdict.reason in (Waiting.FOR_QUOTA, Waiting.FOR_NODES)
