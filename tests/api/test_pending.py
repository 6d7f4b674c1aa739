"""Paging, straight at the handlers."""

import random

import orjson
import pytest

from apiservice import Query, Request, StatusError, User
from tests.support import objects
from tests.support.world import World
from visibility.api.lists import listing
from visibility.api.resources import pending
from visibility.api.source import Source
from visibility.cache.queues import columns

FAIR = {
    "settings": "admissionFairSharing: {usageHalfLifeTime: 1h}",
    "admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"},
}


async def get(world, namespace="", name="cq", fresh=True, **query):
    query = Query({key.rstrip("_"): str(value) for key, value in query.items()})
    request = Request(User("someone"), query, "queue-visibility.dev/v1", namespace, name)
    return orjson.loads(await pending.get_pending(Source(world.cache, lambda: fresh), request))


def names(page):
    return [item["metadata"]["name"] for item in page["items"]]


@pytest.mark.parametrize("selector", ["", "kept"])
@pytest.mark.parametrize("queue", [("", "cq"), ("ns", "lq")])
@pytest.mark.parametrize("spec", [{}, FAIR], ids=["plain", "fair sharing"])
@pytest.mark.parametrize("seed", range(5))
async def test_continue_neither_skips_nor_repeats_while_the_queue_moves(
    seed, spec, queue, selector, monkeypatch
):
    monkeypatch.setattr(listing, "_SCAN_SLICE", 4)
    monkeypatch.setattr(columns, "_LONGEST_WALK", seed)
    monkeypatch.setattr(pending, "_RENDER_SLICE", 2)
    rng, world = random.Random(seed), World.with_queue(0, **spec)
    world.create(objects.local_queue("side"))

    def add(name, **fields):
        local, priority = rng.choice(["lq", "side"]), rng.randrange(4)
        world.create(objects.workload(name, queue=local, priority=priority, **fields))
        return name

    def sample(scale):
        """Usage changes all the time, without changing which LocalQueue goes first."""
        world.set_consumed("lq", {"cpu": 2 * scale})
        world.set_consumed("side", {"cpu": scale})

    sample(100)
    kept = {add(f"kept{index}", labels={"kept": ""}) for index in range(40)}
    passing = [add(f"passing{index}") for index in range(40)]
    expected = [name for name in names(await get(world, *queue)) if name in kept]

    seen, token = [], ""
    for step in range(200):
        page = await get(world, *queue, limit=3, continue_=token, labelSelector=selector)
        seen += names(page)
        if not (token := page["metadata"].get("continue")):
            break
        # Often it is the very Workload that the token points at that goes.
        leaving = seen[-1] if seen[-1] in passing else rng.choice(passing)
        passing.remove(leaving)
        world.delete("Workload", leaving)
        passing.append(add(f"new{step}"))
        sample(rng.randint(1, 1000))
    assert [name for name in seen if name in kept] == expected
    assert len(seen) == len(set(seen))


async def test_local_queues_of_one_name_in_two_namespaces_are_apart():
    world = World.with_queue(0)
    world.create(objects.local_queue(namespace="other"))
    world.submit(objects.workload("ours"), objects.workload("theirs", namespace="other"))
    assert [item["positionInLocalQueue"] for item in (await get(world))["items"]] == [0, 0]
    page = await get(world, "other", "lq")
    assert (names(page), page["total"], page["items"][0]["positionInClusterQueue"]) == (
        ["theirs"],
        1,
        1,
    )


async def test_limit_defaults_to_1000_and_offset_counts_matches():
    world = World.with_queue(0)
    world.create(
        *(objects.workload(f"w{n}", priority=-n, labels={"n": str(n % 2)}) for n in range(1003))
    )
    first = await get(world)
    assert (len(first["items"]), first["total"]) == (1000, 1003)
    assert names(await get(world, offset=7, **first["metadata"])) == ["w1000", "w1001", "w1002"]
    assert names(await get(world, labelSelector="n=1", offset=2, limit=2)) == ["w5", "w7"]


@pytest.mark.parametrize(
    "query",
    [{"continue_": "!"}, {"continue_": "é"}, {"continue_": "kQE"}, {"labelSelector": "a b"}],
)
async def test_bad_input_gets_400(query):
    with pytest.raises(StatusError) as refused:
        await get(World.with_queue(), **query)
    assert refused.value.code == 400


async def test_a_token_of_another_queue_gets_400():
    world = World.with_queue(0)
    world.create(objects.workload("a"), objects.workload("b"))
    with pytest.raises(StatusError, match="another queue"):
        await get(world, "ns", "lq", **(await get(world, limit=1))["metadata"])


async def test_an_unknown_queue_gets_503_rather_than_404_until_the_cache_is_fresh():
    with pytest.raises(StatusError) as refused:
        await get(World(), fresh=False)
    assert refused.value.code == 503
