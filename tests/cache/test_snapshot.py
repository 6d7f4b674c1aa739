"""A copy and its original go their own ways, and a verdict changes neither."""

import random

from tests.insight.clusters import random_job, random_world
from tests.support import objects, on_nodes
from tests.support.world import World, verdict_on
from visibility.cache.quota.tree import QuotaNode
from visibility.model.steps import run_to_end
from visibility.simulation.simulation import Simulation


def test_a_copy_outlasts_changes_to_the_original_and_makes_none():
    world = World.with_queue()
    world.submit(objects.workload("a"), objects.workload("b"))
    twin, waiting = world.snapshot.copy(world.snapshot.quota.queues["cq"]), world["b"]
    simulation = Simulation(twin)
    simulation.clock.end_at(world["a"], 5)
    simulation.enqueue([waiting])
    world.delete("LocalQueue", "lq")
    world.delete("ResourceFlavor", "default")

    run_to_end(simulation.play())
    assert list(twin.reservations.holders) == [waiting.key]
    assert list(world.snapshot.reservations.holders) == [("ns", "a")]
    assert (len(twin.store.flavors), len(world.store.flavors)) == (1, 0)


def test_only_a_change_that_answers_depend_on_moves_the_revision():
    world = World.with_queue()
    before = world.store.revision
    world.patch("ClusterQueue", "cq", {"status": {"pendingWorkloads": 1}})
    world.patch("Namespace", "ns", {"metadata": {"annotations": {"a": "b"}}})
    assert world.store.revision == before
    world.patch("Namespace", "ns", {"metadata": {"labels": {"a": "b"}}})
    assert world.store.revision == world.store.namespaces.revision > before


def test_a_verdict_charges_no_quota_even_for_a_moment(monkeypatch):
    found_victims, charge = False, QuotaNode.charge
    for seed in range(8):
        rng = random.Random(seed)
        world = random_world(rng)
        world.slow_pods = True
        world.submit(*(random_job(rng, n) for n in range(25)))
        tree, charged = world.snapshot.quota, []
        with monkeypatch.context() as patch:
            patch.setattr(QuotaNode, "charge", lambda *a, c=charged: c.append(a[0]) or charge(*a))
            for workload in world.store.workloads.values():
                if workload.admissible and (
                    q := world.store.cluster_queue_of(workload.local_queue)
                ):
                    found_victims |= bool(verdict_on(world.snapshot, q, workload).victims)
        touched = {n for node in charged for n in (node, *node.ancestors())}
        assert touched.isdisjoint([*tree.queues.values(), *tree.cohorts.values()])
    assert found_victims


def test_nodes_are_let_go_of_when_placement_is_switched_off():
    cache = on_nodes.cluster(on_nodes.node("a")).cache
    known = cache.snapshot.assumed_pods.columns
    cache.forget_nodes()
    assert cache.snapshot.assumed_pods.columns is cache.node_cache.columns is not known
