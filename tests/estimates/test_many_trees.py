"""More cohort trees than the budget can keep up with: who goes first, and what the rest hear."""

import asyncio
import time

import pytest

from tests.estimates.office import Office
from tests.support import objects
from tests.support.objects import job, workload
from tests.support.world import World
from visibility.api import forecaster
from visibility.api.budget import Budget
from visibility.insight.estimates import scenario
from visibility.insight.estimates.learning import scoring

QUEUES = [f"q{n}" for n in range(10)]


def budget_with(part):
    """A budget that never grows, with this part of its burst left."""
    budget = Budget(1e-9, 1000)
    budget._charge(1000 * (1 - part))
    return budget


@pytest.fixture
async def serve(monkeypatch):
    served = []

    def serve(office, part):
        monkeypatch.setattr(time, "time", lambda: office.world.now)
        served.append(office.served.source.forecaster)
        served[-1].budget = budget_with(part)
        return office

    yield serve
    for task in (task for each in served for task in each._tasks):
        task.cancel()


def ask(office, name):
    source, waiting = office.served.source, office.world[name]
    return source.forecaster.at_once(waiting, source.unchecked_insight.why(waiting), set())


def wait_of(office, name):
    estimate = ask(office, name)
    return estimate.basis if estimate.p50 is None else estimate.p50 - office.world.now


async def soon(office, name, seconds):
    async with asyncio.timeout(60):
        while True:
            if wait_of(office, name) == pytest.approx(seconds, rel=0.03):
                return
            await asyncio.sleep(0.001)


def separate_queues(**spec):
    world = World(objects.namespace("ns"), objects.flavor())
    for name in QUEUES:
        world.create(objects.cluster_queue(name, **spec), objects.local_queue(name, name))
    office = Office(world)
    for name in QUEUES:
        office.teach(600, 600, 600, queue=name)
    office.add(*(workload(f"{name}-{n}", queue=name) for n in range(3) for name in QUEUES))
    return office


async def test_who_has_no_answer_does_not_wait_for_those_who_have(serve):
    # Enough for urgent work, and nothing for the rest.
    o = serve(separate_queues(), 0.5)
    for name in QUEUES:
        await soon(o, f"{name}-2", 1200)
    o.add(workload("new", queue=QUEUES[-1], priority=9))
    assert wait_of(o, "new") == "Computing"
    await soon(o, "new", 600)


async def test_a_refresh_that_is_put_off_gets_its_turn_in_the_end(serve, monkeypatch):
    o = serve(separate_queues(), 0.5)
    await soon(o, "q0-2", 1200)
    o.world.delete("Workload", "q0-1")
    for _ in range(20):
        assert wait_of(o, "q0-2") == pytest.approx(1200, rel=0.03)
        await asyncio.sleep(0.001)
    monkeypatch.setattr(forecaster, "_OVERDUE", 0)
    await soon(o, "q0-2", 600)


def long_queue(**spec):
    office = Office(cpu=4, **spec).teach(600, 600, 600)
    office.add(*(workload(f"w-{n}") for n in range(100)))
    return office


async def test_far_back_there_is_a_rough_time_at_once_with_a_wider_bound(serve):
    o = serve(long_queue(), 0.1)
    rough = ask(o, "w-84")
    assert (rough.basis, rough.p50 - o.world.now) == ("Extrapolated", pytest.approx(12600, 0.06))
    assert wait_of(o, "w-6") == "Computing"
    assert o.world["w-84"].uid not in o.estimator._issued
    o.forecast("w-84")
    simulated = ask(o, "w-84")
    assert simulated.basis == "Simulated"
    assert rough.p90 > simulated.p90 + scoring.SLACK


async def test_a_rough_time_too_comes_out_of_the_budget(serve):
    assert wait_of(serve(long_queue(), -0.01), "w-84") == "Computing"


@pytest.mark.parametrize(("strategy", "timed"), [("BestEffortFIFO", False), ("StrictFIFO", True)])
async def test_one_that_may_pass_all_ahead_gets_no_rough_time(serve, strategy, timed):
    o = Office(cpu=4, queueingStrategy=strategy).teach(600, 600, 600)
    o.add(*(workload(f"large-{n}", 4) for n in range(50)), workload("small"))
    assert (ask(serve(o, 0.1), "small").p50 is not None) == timed


async def test_one_that_a_limit_holds_too_gets_no_rough_time(serve):
    o = long_queue()
    o.world.create(objects.limit())
    o.world.wait(1)
    o.add(job("limited", labels={"app": "batch"}), job("free"))
    assert (ask(serve(o, 0.1), "limited").basis, ask(o, "free").basis) == (
        "Computing",
        "Extrapolated",
    )


def test_a_cohort_too_wide_to_play_still_waits_for_what_runs_and_has_a_wide_bound(monkeypatch):
    o = separate_queues(cohortName="all")
    o.forecast("q3-1")
    played = o.read("q3-1")
    monkeypatch.setattr(scenario, "_MOST_GROUPS", len(QUEUES) - 1)
    assert o.waits("q3-1", "q3-2") == pytest.approx([600, 1200], rel=0.03)
    assert (played.basis, o.read("q3-1").basis) == ("Simulated", "Extrapolated")
    assert o.read("q3-1").p90 > played.p90 + 300
