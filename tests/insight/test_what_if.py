"""A what-if says what applying the change then does, and stores nothing."""

import random
from functools import partial

import pytest

from apiservice import StatusError
from tests.estimates.office import Office
from tests.insight.served import Served, request
from tests.scheduler.clusters import RandomCluster
from tests.support import objects
from tests.support.backfill import ON, limited
from tests.support.depth import share
from tests.support.objects import merged
from tests.support.world import World
from visibility.api.resources import what_ifs
from visibility.model.names import Mode


async def what_if(served, *documents):
    asked = request()
    asked.body = {"spec": {"objects": list(documents)}}
    return (await served.call(served.resources["queuewhatifs"].create, asked))["status"]


def keys(listed):
    return {(each["namespace"], each["name"]) for each in listed}


def changes_of(cluster, rng):
    world = cluster.world
    queues = [
        merged(cluster._queue(n), rng.choice([ON, {}, {}])) for n in rng.sample(cluster.names, 2)
    ]
    stop = {"spec": {"stopPolicy": rng.choice(["Hold", "HoldAndDrain", "None"])}}
    local = merged(world.documents["LocalQueue", rng.choice(cluster.names), "p"], stop)
    held = merged(cluster._queue(queues[0]["metadata"]["name"]), stop)
    cohort = cluster._cohort(rng.choice(cluster._declared), moves=rng.random() < 0.3)
    return rng.choice([queues, queues[:1], [cohort], [queues[0], cohort], [local], [held]])


def note_eviction(evicted, old, new):
    if old.reservation and new.evicted:
        evicted.add(new.key)


async def compare(seed):
    """Returns how many Workloads the change has started or stopped."""
    rng = random.Random(seed)
    cluster = RandomCluster(rng, fair_sharing=seed % 3 == 0)
    world, moved = cluster.world, 0
    world.slow_pods, served = False, Served(world)
    for _ in range(4):
        for _ in range(25):
            cluster.event()
        world.settle()
        changes, stored = changes_of(cluster, rng), dict(world.documents)
        status = await what_if(served, *changes)
        assert (world.documents, world.scheduler.idle) == (stored, True)

        held, evicted = set(world.snapshot.reservations.holders), set()
        leave = world.store.workloads.subscribe(partial(note_eviction, evicted))
        world.create(*changes)
        world.settle()
        leave()
        started = world.snapshot.reservations.holders.keys() - held
        if any("Backfill" in doubt for doubt in status.get("approximateReasons", ())):
            continue
        assert (keys(status["wouldStart"]), keys(status["wouldBePreempted"])) == (
            started,
            evicted & held,
        )
        for each in status["clusterQueues"]:
            assert each["after"]["pending"] == len(world.pending(each["name"]))
        moved += len(started) + len(evicted)
    return moved


@pytest.mark.parametrize("seed", share(range(400), 50))
async def test_it_agrees_with_applying_the_change(seed):
    await compare(seed)


async def test_the_random_changes_do_start_and_stop_workloads():
    assert sum([await compare(seed) for seed in (8, 33)]) >= 10


async def test_it_tells_how_the_expected_wait_moves():
    office = Office(cpu=1).teach(600, 600, 600)
    office.add(*(limited(f"w{n:02}", 1) for n in range(12)))
    status = await what_if(office.served, objects.cluster_queue(cpu=3))
    assert [each["name"] for each in status["wouldStart"]] == ["w01", "w02"]
    (queue,) = status["clusterQueues"]
    assert (queue["before"]["pending"], queue["after"]["pending"]) == (11, 9)
    waits = [queue[when]["expectedWaitSeconds"] for when in ("before", "after")]
    assert waits == pytest.approx([3600, 1200], rel=0.05)


@pytest.mark.parametrize("mode", Mode)
async def test_it_names_those_that_a_reclaim_would_preempt_in_both_modes(mode):
    queues = [objects.cluster_queue(name, 2, cohortName="all") for name in ("cq", "lender")]
    locals_ = [objects.local_queue(), objects.local_queue("theirs", "lender")]
    world = World(objects.flavor(), objects.namespace("ns"), *queues, *locals_, mode=mode)
    world.submit(limited("first", 2), limited("borrower", 2), limited("owner", 2, queue="theirs"))
    reclaiming = merged(queues[1], {"spec": {"preemption": {"reclaimWithinCohort": "Any"}}})
    status = await what_if(Served(world), reclaiming)
    assert keys(status["wouldStart"]) == {("ns", "owner")}
    assert [(w["name"], w["reason"]) for w in status["wouldBePreempted"]] == [
        ("borrower", "InCohortReclamation")
    ]


_QUEUE = objects.cluster_queue()
_REFUSED = {
    "did you mean `cohortName`": [merged(_QUEUE, {"spec": {"cohort": "x"}})],
    "'FIFO'": [merged(_QUEUE, {"spec": {"queueingStrategy": "FIFO"}})],
    "nominalQuota of cpu": [objects.cluster_queue(cpu="ten")],
    "needs a cohortName": [objects.cluster_queue(cpu={"nominalQuota": 1, "borrowingLimit": 1})],
    "given twice": [_QUEUE, _QUEUE],
    "clusterQueue cannot be changed": [objects.local_queue(cluster_queue="other")],
    "its kind must be": [objects.workload("w")],
    "without a name": [_QUEUE | {"metadata": 3}],
    "length >= 1": [],
}


@pytest.mark.parametrize("cause", _REFUSED)
async def test_what_the_cluster_would_not_take_is_refused(cause):
    with pytest.raises(StatusError, match=cause) as refusal:
        await what_if(Served(World.with_queue()), *_REFUSED[cause])
    assert refusal.value.code == 422


async def test_it_warns_of_what_may_not_be_meant():
    world = World.with_queue()
    world.patch("ClusterQueue", "cq", ON)
    typo = merged(objects.cluster_queue("qc", flavor="gone"), {"spec": {"namespaceSelector": None}})
    warnings = " ".join((await what_if(Served(world), _QUEUE, typo))["warnings"])
    for words in (
        "lose queue-visibility.dev/backfill",
        "no such ResourceFlavor",
        "no namespaceSelector",
        "would be created",
    ):
        assert words in warnings


async def test_it_gives_up_rather_than_answer_in_part(monkeypatch):
    monkeypatch.setattr(what_ifs, "_PATIENCE", 0)
    with pytest.raises(StatusError, match="could not be worked out"):
        await what_if(Served(World.with_queue()), _QUEUE)
