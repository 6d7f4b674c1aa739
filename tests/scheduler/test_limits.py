"""Concurrency limits in the pure core."""

import random
from collections import Counter

import pytest

from tests.support import objects
from tests.support.depth import share
from tests.support.objects import job, limit
from tests.support.world import World, name_of
from visibility.cache.limits import MOST_PER_NAMESPACE
from visibility.insight.insight import Insight
from visibility.insight.preview import preview
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.model.kueue.workload import Admission


def batch(name, queue=None, namespace="ns", cpu=1, **labels):
    return job(name, cpu, queue=queue, namespace=namespace, labels={"app": "batch", **labels})


def relabel(world, name, **labels):
    world.patch("Workload", "/".join(world[name].key), {"metadata": {"labels": labels}})
    world.settle()


def test_jobs_need_no_queue_and_take_turns_in_order():
    world = World(limit(max_running=2))
    world.submit(*(batch(name) for name in "dcba"))
    assert world.admitted() == ["c", "d"]
    waiting = world["b"].condition("QuotaReserved")
    assert (waiting.reason, "ConcurrencyLimit few" in waiting.message) == (
        "WaitingForConcurrencyLimit",
        True,
    )
    world.finish("d")
    assert world.admitted() == ["b", "c"]


def test_each_value_has_its_own_allowance_and_jobs_without_one_share_another():
    world = World(limit(perLabel="customer"))
    world.submit(
        *(batch(f"{c}{n}", customer=c) for c in "xy" for n in "12"), batch("n1"), batch("n2")
    )
    assert world.admitted() == ["n1", "x1", "y1"]


def test_a_job_held_by_a_limit_does_not_block_a_strict_queue_and_needs_quota_too():
    world = World.with_queue(2, queueingStrategy="StrictFIFO")
    world.create(limit())
    world.submit(batch("first", "lq"), batch("held", "lq"), job("other", 2), job("small"))
    world.finish("first")
    assert world.admitted() == ["held"]
    world.finish("held")
    world.submit(batch("last", "lq"))
    assert (world.admitted(), world.pending()) == (["other"], ["small", "last"])


def test_a_held_job_lets_the_rest_of_a_strict_queue_pass():
    world = World.with_queue(9, queueingStrategy="StrictFIFO")
    world.create(limit())
    world.submit(batch("first", "lq"), batch("held", "lq"), job("other"))
    assert (world.admitted(), world.pending()) == (["first", "other"], ["held"])


def test_a_held_job_preempts_nobody():
    world = World.with_queue(2, preemption={"withinClusterQueue": "LowerPriority"})
    world.create(limit(), objects.priority_class("high", 9))
    world.submit(
        batch("first", "lq"),
        job("bystander"),
        job("urgent", priority="high", labels={"app": "batch"}),
    )
    assert world.admitted() == ["bystander", "first"]


def test_adding_or_lowering_a_limit_evicts_nothing_and_what_runs_counts():
    world = World.with_queue(9)
    world.submit(batch("a", "lq"), batch("b", "lq"), batch("c", "lq"))
    world.create(limit(max_running=2))
    world.submit(batch("d", "lq"))
    world.finish("a")
    assert world.admitted() == ["b", "c"]
    world.finish("b")
    assert world.admitted() == ["c", "d"]
    world.patch("ConcurrencyLimit", "few", {"spec": {"maxRunning": 0}})
    world.submit(batch("e", "lq"))
    assert world.admitted() == ["c", "d"]
    world.delete("ConcurrencyLimit", "few")
    world.settle()
    assert world.admitted() == ["c", "d", "e"]


@pytest.mark.parametrize("change", [{"app": None}, {"customer": "y"}])
def test_relabelling_a_running_job_frees_no_slot_even_after_a_restart(change):
    world = World(limit(perLabel="customer"))
    world.submit(batch("a", customer="x"), batch("b", customer="x"))
    relabel(world, "a", **change)
    world.restart()
    world.settle()
    assert world.admitted() == ["a"]


def test_relabelling_a_running_job_takes_no_further_slot():
    world = World(limit(perLabel="customer"))
    world.submit(batch("a", customer="x"))
    relabel(world, "a", customer="y")
    world.submit(batch("b", customer="y"))
    assert (world.admitted(), len(world["a"].admission.slots)) == (["a", "b"], 1)


def test_a_new_limit_binds_a_long_queue_at_once_although_it_is_regrouped_in_steps():
    world = World.with_queue(1000, stopPolicy="Hold")
    for index in range(200):
        world.now += 1
        world.queue_job(batch(f"j{index:03}", "lq"))
    world.create(objects.priority_class("high", 1))
    world.queue_job(job("last", priority="high", labels={"app": "batch"}))
    world.create(limit(max_running=2))
    world.patch("ClusterQueue", "cq", {"spec": {"stopPolicy": "None"}})
    assert world["last"].key in world.snapshot.limits.old_rules

    changes = []
    while not world.scheduler.idle:
        changes += world.scheduler.run_step(world.now).changes
    assert [name_of(new) for _, new in changes] == ["last", "j000"]


def test_a_namespaced_limit_stays_at_home_and_a_cluster_limit_spans_its_namespaces():
    spaces = [objects.namespace(n, tier="free") for n in ("ns", "two")] + [
        objects.namespace("paid")
    ]
    world = World(
        *spaces,
        limit("own", 5, "paid"),
        limit("all", 1, None, namespaceSelector={"matchLabels": {"tier": "free"}}),
    )
    world.submit(batch("a"), batch("b", namespace="two"), batch("c"), batch("d", namespace="paid"))
    assert world.admitted() == ["a", "paid/d"]
    world.finish("a")
    assert world.admitted() == ["paid/d", "two/b"]


def test_a_limit_of_ones_own_is_no_way_round_having_to_name_a_queue():
    world = World(limit(), settings="manageJobsWithoutQueueName: true")
    world.submit(batch("a"))
    waiting = world["a"].condition("QuotaReserved")
    assert (world.admitted(), waiting.reason) == ([], "Misconfigured")
    assert "set the label kueue.x-k8s.io/queue-name" in waiting.message


def test_only_so_many_limits_of_one_namespace_count():
    world = World(
        *(limit(f"l{index:02}", 5) for index in range(MOST_PER_NAMESPACE)), limit("zero", 0)
    )
    world.submit(batch("a"))
    assert world.admitted() == ["a"]


def test_a_position_names_the_limit_with_its_figures():
    world = World(objects.namespace("ns"), limit(perLabel="customer"))
    insight = Insight(world.cache)
    world.submit(*(batch(name, customer="x") for name in "abc"), batch("d", customer="y"))
    position = insight.position(world["c"], world.now)
    assert [cause.message for cause in position.why.causes] == [
        "ConcurrencyLimit few lets no more Jobs with customer=x run at once (1 running, at most 1)"
    ]
    assert [place[1:5] for place in position.limits] == [(1, 1, 2, 1)]


@pytest.mark.parametrize("seed", share(range(30), one_in=3))
def test_limits_hold_and_leave_no_slot_unused_over_random_events(seed):
    rng, world = random.Random(seed), World.with_queue(6)
    world.create(objects.namespace("two"), objects.local_queue(namespace="two"))
    insight = Insight(world.cache)

    def limits():
        return [
            d for (kind, _, _), d in world.documents.items() if kind.endswith("ConcurrencyLimit")
        ]

    def shares(workload):
        """(limit, value) and maxRunning, from the raw objects."""
        kept = {
            slot.limit[1]: slot.value for slot in (workload.admission or Admission("", ())).slots
        }
        return {
            (
                name := d["metadata"]["name"],
                kept.get(name, workload.labels[d["spec"]["perLabel"]]),
            ): d["spec"]["maxRunning"]
            for d in limits()
            if d["metadata"].get("namespace", workload.namespace) == workload.namespace
        }

    def has_room(workload, running):
        taken = Counter(share for other in running for share in shares(other))
        quota = not workload.queue_name or sum(bool(other.queue_name) for other in running) < 6
        return quota and all(taken[share] < most for share, most in shares(workload).items())

    def check_cycle(outcome):
        running = [w for w in world.store.workloads.values() if w.reservation]
        for _, new in outcome.changes:
            assert has_room(new, running)
            running.append(new)

    for number in range(60):
        world.now += 1
        running = sorted(name_of(w) for w in world.store.workloads.values() if w.admitted)
        event, document = rng.random(), None
        if event < 0.15:
            name, namespace = rng.choice([("one", "ns"), ("two", "two"), ("all", None)])
            world.create(
                limit(name, rng.randrange(4), namespace, perLabel=rng.choice(["c", "app"]))
            )
        elif event < 0.4 and running:
            world.complete(rng.choice(running))
        else:
            namespace = rng.choice(["ns", "two"])
            document = batch(f"j{number}", rng.choice(["lq", None]), namespace, c=rng.choice("xy"))
            foretold = preview(insight, BatchJob.parse(document), world.now)
            if foretold.warnings:
                continue
            world.queue_job(document)
        world.settle(check_cycle)
        if document:
            assert foretold.would_start is world[f"{namespace}/j{number}"].admitted

        workloads = [w for w in world.store.workloads.values() if not w.finished]
        holders = [w for w in workloads if w.reservation]
        assert [name_of(w) for w in workloads if w.is_queued and has_room(w, holders)] == []
        fresh = world.fresh_cache().snapshot.limits
        assert (fresh.taken, fresh.waiting_for) == (
            world.snapshot.limits.taken,
            world.snapshot.limits.waiting_for,
        )


def test_a_strict_head_stops_blocking_when_another_queue_fills_its_limit():
    world = World.with_queue(2, queueingStrategy="StrictFIFO")
    world.create(limit())
    world.submit(job("running"), batch("big", "lq", cpu=2), job("small"))
    assert world.admitted() == ["running"]
    world.submit(batch("elsewhere"))
    assert world.admitted() == ["elsewhere", "running", "small"]
