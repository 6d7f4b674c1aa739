"""What is kept from one cycle to the next never differs from what a fresh look would find."""

import random

import pytest

from tests.scheduler.clusters import RandomCluster
from tests.support.depth import share
from tests.support.world import verdict_on
from visibility.insight.insight import Insight
from visibility.model.steps import run_to_end
from visibility.scheduler.heads.conditions import is_within
from visibility.scheduler.heads.wait_list import WaitList
from visibility.scheduler.scheduler import Scheduler


# In 149, a blocked head of two pod sets becomes entitled to quota while it waits.
@pytest.mark.parametrize("seed", sorted({*share(range(200), one_in=20), 149}))
@pytest.mark.parametrize("fair_sharing", [False, True], ids=["classical", "fair"])
def test_nothing_is_left_waiting_whatever_happens_in_the_pauses(seed, fair_sharing):
    """`settle` also fails where preemption goes on for ever."""
    rng = random.Random(seed)
    cluster = RandomCluster(rng, fair_sharing=fair_sharing)
    world, insight = cluster.world, Insight(cluster.world.cache)
    for _ in range(50):
        cluster.event()
        for _ in range(rng.randrange(8)):
            step_with_events(cluster, rng)
        world.settle()
        fresh = world.fresh_cache()
        assert quota_figures(fresh.snapshot) == quota_figures(world.snapshot)
        if rng.random() < 0.3:
            assert reasons(insight) == reasons(Insight(fresh))
        scheduler = Scheduler(fresh.snapshot)
        while not scheduler.idle:
            assert scheduler.run_step(world.now).changes == []


def step_with_events(cluster, rng):
    world, steps = cluster.world, cluster.world.scheduler.step(cluster.world.now)
    try:
        while True:
            next(steps)
            if rng.random() < 0.15:
                cluster.event()
    except StopIteration as done:
        changes = done.value.changes
    for old, new in changes:
        if new.reservation and not old.reservation and new.admission.cluster_queue:
            node = world.snapshot.quota.queues[new.admission.cluster_queue]
            assert all(node.balance(fr) >= 0 for fr, amount in new.usage.items() if amount)
            local = world.store.local_queues[new.local_queue]
            assert (local.cluster_queue, local.stopped) == (node.name, False)
        assert world.store.workloads[old.key] is old
        world.write(old, new)
    world.save_penalties()


def quota_figures(snapshot):
    def figures(node):
        amounts = (node.capacity, node.guaranteed, node.usage)
        keys = [(fr, evicted) for fr in node.usage for evicted in (False, True)]
        children = () if node.is_queue else keys
        borrowers = {
            (k, first, c.name)
            for k in children
            for first, c in snapshot.borrowers.children(node, k)
        }
        nonzero = [{fr: n for fr, n in each.items() if n} for each in amounts]
        return nonzero, node.parent and node.parent.name, node.height, node.cyclic, borrowers

    nodes = [*snapshot.quota.queues.values(), *snapshot.quota.cohorts.values()]
    return {node.name: figures(node) for node in nodes}


def reasons(insight):
    def why(workload):
        found = run_to_end(insight.evaluations.ask(lambda: insight.why(workload)))
        # A new replica has not seen those that passed it and are gone.
        return [cause for cause in found.causes if cause.reason != "Starved"], found[1]

    waiting = [w for w in insight.store.workloads.values() if w.admissible]
    return {workload.key: why(workload) for workload in waiting}


@pytest.mark.parametrize("seed", share(range(12), one_in=4))
def test_the_index_of_borrowers_finds_the_victims_that_a_visit_to_every_queue_would(
    seed, monkeypatch
):
    cluster = RandomCluster(random.Random(seed), queues=40)
    world = cluster.world
    # Half the queues borrow all they can, and then the others come for their quota.
    everyone, cluster.names = cluster.names, cluster.names[:20]
    for _ in range(400):
        cluster.submit()
    world.settle()
    cluster.names = everyone[20:]
    for _ in range(150):
        cluster.submit()

    def verdicts():
        waiting = (w for w in world.store.workloads.values() if w.admissible)
        queues = ((w, world.store.cluster_queue_of(w.local_queue)) for w in waiting)
        return [(queue, verdict_on(world.snapshot, queue, w)) for w, queue in queues]

    def every_borrower(cohort, key):
        borrowing = (child for child in cohort.children if child.borrowed(key[0]))
        return (((-(2**63),), child) for child in borrowing)

    indexed = verdicts()
    monkeypatch.setattr(world.snapshot.borrowers, "children", every_borrower)
    compared = 0
    for (queue, ours), (_, visited) in zip(indexed, verdicts(), strict=True):
        assert ours.viable == visited.viable
        # Where several resources are short, a wide cohort may take its candidates in another order.
        free = world.snapshot.quota.queues[queue.name].free
        if visited.victims and sum(n > free(fr) for fr, n in visited.usage.items()) == 1:
            assert ours.victims == visited.victims
            compared += 1
    assert compared > 1


def test_a_wait_list_finds_what_a_scan_would():
    rng, wait_list, entries = random.Random(0), WaitList(), {}
    for number in range(6000):
        if entries and rng.random() < (0.3 if number < 3000 else 0.7):
            wait_list.remove(key := rng.choice(list(entries)))
            del entries[key]
        else:
            entries[key := (rng.random(),)] = (rng.randrange(100), rng.randrange(100))
            wait_list.add(key, entries[key], "value")
        room, after = (rng.randrange(30), rng.randrange(30)), rng.choice([None, (rng.random(),)])
        fitting = (k for k in entries if (not after or k > after) and is_within(entries[k], room))
        found = wait_list.first(room, after)
        assert (found and found[0]) == min(fitting, default=None)
    assert [key for key, _ in wait_list] == sorted(entries)
