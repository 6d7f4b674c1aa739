"""Watches, through a client that keeps a cache as an informer does."""

import asyncio
import random
import time
from dataclasses import replace

import pytest

from apiservice import StatusError
from tests.api.informer import QUICK, Informer
from tests.insight.served import Served, request
from tests.support.objects import workload
from tests.support.world import World
from visibility.api.watch import resume
from visibility.api.watch.stream import Watches
from visibility.insight.positions import journal, scans


def queue_of(length, **spec):
    world = World.with_queue(**spec)
    world.create(*(workload(f"w{n:03}", priority=-n) for n in range(length)))
    world.settle()
    return world, Served(world)


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr(resume, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(resume, "_LAG_SECONDS", 0.05)


@pytest.mark.parametrize("few", [2, 128])
@pytest.mark.parametrize(
    "query", [{}, {"labelSelector": "kept=yes"}, {"fieldSelector": "phase=Waiting"}], ids=str
)
@pytest.mark.parametrize("seed", range(3))
async def test_a_client_converges_through_paging_reconnects_and_replicas(
    seed, query, few, monkeypatch
):
    monkeypatch.setattr(scans, "_FEW", few)
    monkeypatch.setattr(scans, "_HEAD", 3)
    rng, world = random.Random(seed), World.with_queue(3)
    monkeypatch.setattr(time, "time", lambda: world.now)
    other = world.fresh_cache()
    world.store.workloads.subscribe(
        lambda old, new: (
            other.store.workloads.put(new) if new else other.store.workloads.remove(old.key)
        )
    )
    replicas = [Served(world), Served(world, other)]

    def stir():
        for _ in range(rng.randrange(1, 5)):
            name, labels = f"w{rng.randrange(20)}", {"kept": rng.choice(["yes", "no"])}
            if ("ns", name) not in world.store.workloads or rng.random() < 0.2:
                world.submit(workload(name, rng.choice([1, 2]), labels=labels))
            elif rng.random() < 0.5:
                world.patch("Workload", name, {"metadata": {"labels": labels}})
            else:
                rng.choice([world.finish, lambda name: world.delete("Workload", name)])(name)
        world.settle()

    informer = Informer(**query)
    for turn in range(12):
        if turn % 4 == 0:
            await informer.list(rng.choice(replicas), rng.choice([0, 2]), stir)
        stir()
        served = rng.choice(replicas)
        async with informer.watching(served):
            for _ in range(3):
                await asyncio.sleep(0)
                stir()
            if turn % 3:
                await informer.converge(served)
    assert {"ADDED", "MODIFIED", "DELETED"} <= {type_ for type_, _ in informer.told()}


async def test_a_watch_from_a_list_repeats_nothing_even_on_a_new_replica():
    world, served = queue_of(3)
    informer = Informer()
    await informer.list(served)
    async with informer.watching(
        Served(world, world.fresh_cache()), replace(QUICK, bookmark_seconds=0)
    ):
        await informer.until(lambda: len(informer.events) > 2)
    assert set(informer.told()) == {("BOOKMARK", None)}


async def test_every_phase_is_sent_however_short():
    world, served = queue_of(0)
    informer = Informer()
    async with informer.watching(served):
        await informer.until(lambda: informer.events)
        world.submit(workload("brief"))
        world.finish("brief")
        await informer.until(lambda: ("DELETED", "brief") in informer.told())
    phases = [(type_, item.get("phase")) for type_, _, item in informer.events[1:]]
    assert phases == [("ADDED", "Waiting"), ("MODIFIED", "Admitted"), ("DELETED", "Admitted")]


async def test_moves_are_rationed_head_first_and_reasons_are_not():
    policy = replace(QUICK, head_events=3, tail_events=2, tail_events_at_rest=2, bookmark_seconds=0)
    world, served = queue_of(140)
    informer = Informer()

    def rounds():
        """The names sent between one bookmark and the next."""
        names = " ".join(name or "|" for _, name in informer.told())
        return [sent.split() for sent in names.split("|") if sent.strip()]

    async with informer.watching(served, policy):
        await informer.converge(served)
        # A sweep that is still under way would go on from where it is.
        await informer.until(lambda: informer.told()[-3:] == [("BOOKMARK", None)] * 3)
        informer.events.clear()
        world.delete("Workload", "w001")
        await informer.converge(served)
        moves = [[name for name in sent if name != "w001"] for sent in rounds()]
        assert max(map(len, moves)) == 5
        assert next(filter(None, moves))[:3] == ["w002", "w003", "w004"]

        informer.events.clear()
        world.patch("ClusterQueue", "cq", {"spec": {"stopPolicy": "Hold"}})
        await informer.converge(served)
        assert max(map(len, rounds())) > 100
        assert informer.cache["w139"]["reason"] == "Suspended"


@pytest.mark.parametrize("version", ["12345", "abc.def", "1." * 4000])
async def test_a_version_that_cannot_be_resumed_gets_410(version):
    _, served = queue_of(2)
    with pytest.raises(StatusError) as refusal:
        await anext(Watches(served.source).watch(request("ns", resourceVersion=version)))
    assert refusal.value.code == 410


async def test_beyond_the_journal_only_a_watch_of_one_name_goes_on(monkeypatch):
    monkeypatch.setattr(journal, "_LENGTH", 2)
    world, served = queue_of(6)
    everything, one = Informer(), Informer(fieldSelector="metadata.name=w001")
    for informer in (everything, one):
        await informer.list(served)
    for n in range(1, 5):
        world.delete("Workload", f"w{n:03}")
    async with one.watching(served):
        await one.until(lambda: one.told() == [("DELETED", "w001")])
    async with everything.watching(served):
        with pytest.raises(StatusError, match="list again"):
            await everything.until(lambda: False)


async def test_a_replica_that_lags_behind_the_list_waits_to_catch_up(monkeypatch):
    monkeypatch.setattr(resume, "_LAG_SECONDS", 60)
    world, served = queue_of(2)
    lagging, informer = Served(world, world.fresh_cache()), Informer()
    world.submit(workload("late"))
    await informer.list(served)
    async with informer.watching(lagging, replace(QUICK, bookmark_seconds=0)):
        await asyncio.sleep(0.03)
        lagging.cache.store.workloads.put(world["late"])
        await informer.until(lambda: informer.events)
    assert informer.told()[0] == ("BOOKMARK", None)


async def test_a_client_that_does_not_read_is_ended_and_nothing_is_left_of_it():
    world, served = queue_of(1)
    events = Watches(served.source, replace(QUICK, most_queued=5)).watch(request("ns"))
    await anext(events)
    world.create(*(workload(f"more-{n}") for n in range(6)))
    with pytest.raises(StatusError, match="too slowly"):
        await anext(events)
    assert (await served.source.insight()).position_index.listeners == []


async def test_a_watch_ends_when_the_cache_goes_stale():
    _, served = queue_of(1)
    informer = Informer()
    async with informer.watching(served):
        await informer.converge(served)
        served.fresh = False
        with pytest.raises(StatusError, match="not caught up"):
            await informer.until(lambda: False)


async def test_a_watch_by_cluster_queue_starts_over_when_a_local_queue_goes():
    world, served = queue_of(2)
    informer = Informer(fieldSelector="clusterQueueName=cq")
    async with informer.watching(served):
        await informer.converge(served)
        world.delete("LocalQueue", "lq")
        with pytest.raises(StatusError, match="list again"):
            await informer.until(lambda: False)
