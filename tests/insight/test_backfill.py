"""What waiting Workloads are told of reservations, of being passed, and of never starting."""

import pytest

from tests.estimates.office import Office
from tests.insight.served import Served
from tests.support import objects
from tests.support.backfill import STOP, limited, promise, world_with
from tests.support.world import World
from visibility.insight.positions import overtaking
from visibility.model import names
from visibility.model.estimate_text import in_words
from visibility.model.times import format_time, parse_time


@pytest.fixture
def served():
    world = world_with(10)
    world.submit(limited("running", 6, 3600), limited("large", 8))
    return Served(world)


async def test_a_promise_needs_no_history_and_every_replica_gives_it(served):
    world = served.world
    latest = format_time(promise(world, "large"))
    for replica in (served, Served(world, world.fresh_cache())):
        item = await replica.position("large")
        assert item["estimate"] == {"latestStartTime": latest, "basis": "NotEnoughHistory"}
        assert item["backfill"]["reservedFrom"] == latest
    assert in_words(item["estimate"], world.now) == "within 1h10m at the latest"


async def test_no_estimate_is_later_than_the_promise():
    office = Office(world_with(10)).teach(10, 90, 20_000)
    office.add(limited("running", 6, 1000), limited("large", 8))
    office.forecast("large")
    assert office.read("large").p90 > promise(office.world, "large")
    estimate = (await office.served.position("large"))["estimate"]
    assert estimate["p50StartTime"] <= estimate["p90StartTime"] <= estimate["latestStartTime"]


def test_without_limits_it_reserves_by_learned_run_times():
    office = Office(world_with(10)).teach(7000, 7000, 7000)
    office.add(limited("running", 6), limited("large", 8))
    assert office.world["large"].backfill.start == int(office.world.now) + 7000
    assert promise(office.world, "large") is None


async def test_one_that_is_held_back_is_told_the_limit_that_would_start_it(served):
    world = served.world
    world.submit(objects.job("small", 3))
    item = await served.position("small")
    assert (item["reason"], item["blockers"][0]["until"]) == (
        "ReservedForAnother",
        format_time(promise(world, "large")),
    )
    assert "large" not in str(item)
    (limit,) = (
        s["maximumExecutionTimeSeconds"]
        for s in item["suggestions"]
        if s["type"] == "ShorterTimeLimit"
    )
    assert limit == 3000
    world.patch(
        "Job", "small", {"metadata": {"labels": {names.MAX_EXECUTION_TIME_LABEL: str(limit)}}}
    )
    world.settle()
    assert world["small"].admitted


async def test_a_preview_follows_the_clock(served):
    job = objects.job("small", 3, activeDeadlineSeconds=3000)
    assert (await served.preview(job))["wouldStart"]
    served.world.now = promise(served.world, "large") - 3000 - STOP + 1
    answer = await served.preview(job)
    assert (answer["wouldStart"], answer["reason"]) == (False, "ReservedForAnother")


async def test_a_promise_that_has_moved_names_the_cause(served):
    served.world.submit(limited("urgent", 4, 9000, priority=1))
    item = await served.position("large")
    assert item["backfill"]["promiseMovedBy"] == "HigherPriority"
    assert "a Workload of higher priority came first" in item["backfill"]["message"]
    assert parse_time(item["estimate"]["latestStartTime"]) == served.world.now + 9000 + STOP


def stream(world, count, prefix="small"):
    """Each small Workload ends just after the next has started, and is deleted."""
    for n in range(count):
        world.submit(limited(f"{prefix}{n + 1}", 2))
        world.wait(10)
        world.delete(
            "Workload", next(name for name in world.admitted() if name != f"{prefix}{n + 1}")
        )


async def test_one_that_is_starved_is_told_so_and_not_any_moment_now():
    office = Office(cpu=16).teach(11, 11, 11)
    world = office.world
    world.submit(limited("small0", 2), limited("large", 16))
    stream(world, 39)
    office.forecast("large")
    item = await office.served.position("large")
    assert (item["passedBy"], item["reason"]) == (39, "WaitingForQuota")
    assert item["message"].endswith(
        "39 later Workloads have passed it, and nothing is reserved for it."
    )
    assert office.wait_in(item) > 400

    world.wait(1000)
    item = await office.served.position("large")
    assert (item["passedBy"], "passed it" in item["message"]) == (39, False)


async def test_the_count_is_of_later_ones_only_and_its_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(overtaking, "MOST_KEPT", 200)
    world = World.with_queue(16)
    served = Served(world)
    world.submit(limited("small0", 2), limited("large", 16))
    stream(world, 100)
    world.submit(limited("second", 16))
    stream(world, 70, "more")
    counts = [(await served.position(name))["passedBy"] for name in ("large", "second")]
    assert counts == [170, 70]
    stream(world, 300, "last")
    assert 200 <= (await served.position("large"))["passedBy"] <= 264


@pytest.mark.parametrize("queue", ["lq", None])
async def test_there_is_no_time_under_a_limit_of_zero(queue):
    office = Office().teach(60, 60, 60)
    office.world.create(objects.limit(max_running=0))
    office.add(objects.job("it", queue=queue, labels={"app": "batch"}))
    item = await office.served.position("it")
    assert (item["estimate"], item["needsChange"]) == ({"basis": "NeverFits"}, True)
    assert item["message"] == "ConcurrencyLimit few has maxRunning: 0, and must be raised first."


def node(name, cpu):
    status = {"allocatable": {"cpu": str(cpu), "pods": "99"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}


async def test_there_is_no_time_and_no_reservation_for_a_pod_that_is_larger_than_any_node():
    world = world_with(20)
    world.configure("placement: {enabled: true}")
    world.create(node("a", 8), node("b", 6))
    office = Office(world).teach(60, 60, 60)
    office.add(limited("running", 7, 100, count=2), limited("huge", 9), limited("large", 8))
    item = await office.served.position("huge")
    assert (item["estimate"], item["needsChange"]) == ({"basis": "NeverFits"}, True)
    assert (
        "one pod needs 9 cpu, and the largest node that it could use has 8"
        in item["message"].lower()
    )
    assert (promise(world, "huge"), bool(promise(world, "large"))) == (None, True)

    world.create(node("c", 9))
    assert "needsChange" not in await office.served.position("huge")
