"""Estimates through the API's handlers, with forecasts made in the background."""

import asyncio
import time
from dataclasses import replace

import orjson
import pytest

from tests.api.informer import QUICK, Informer
from tests.estimates.office import Office
from tests.insight.served import Served
from tests.support import objects
from tests.support.objects import job, workload
from visibility.api import budget, forecaster
from visibility.api.render import tables
from visibility.cache.cache import Cache
from visibility.cli.plugin.printing import position as standing
from visibility.cli.plugin.printing import report
from visibility.cli.plugin.printing.terminal import text_of
from visibility.insight.estimates.learning import stored
from visibility.model.estimate_text import in_words
from visibility.model.names import Mode
from visibility.model.times import format_time


@pytest.fixture
def o(monkeypatch):
    """`a` runs, and `b` and `c` wait. Each takes ten minutes."""
    office = Office().teach(600, 600, 600)
    monkeypatch.setattr(time, "time", lambda: office.world.now)
    # However slow the machine, a read waits for the forecast.
    for name, value in (("_PATIENCE", 60), ("_PREVIEW_PATIENCE", 60), ("_LULL", 0)):
        monkeypatch.setattr(forecaster, name, value)
    office.served.source.forecaster.budget = budget.Budget(1, 60)
    office.add(*map(workload, "abc"))
    return office


def near(seconds):
    return pytest.approx(seconds, rel=0.03, abs=2)


async def test_every_route_gives_the_same_estimate(o):
    position = await o.served.position("c")
    assert o.wait_in(position) == near(1200)
    assert set(position["estimate"]) == {"p50StartTime", "p90StartTime", "basis"}
    running, _, listed = (await o.served.list())["items"]
    detailed = (await o.served.members("pendingworkloads", "ns", "lq", detail="true"))["items"][1]
    plain = (await o.served.members("pendingworkloads", "ns", "lq"))["items"][1]
    assert listed["estimate"] == detailed["estimate"] == position["estimate"]
    assert detailed["since"] == position["since"]
    assert "estimate" not in running | plain


async def test_a_preview_takes_its_place_and_disturbs_nobody(o):
    o.world.create(objects.priority_class("high", 9))
    o.world.wait(1)
    assert o.wait_in(await o.served.preview(job("new"))) == near(1800)
    assert o.wait_in(await o.served.preview(job("new", priority="high"))) == near(600)
    assert o.wait_in(await o.served.preview(job("new", 2))) == "NeverFits"
    assert o.wait_in(await o.served.position("c")) == near(1200)


async def test_observe_mode_gives_the_same(o):
    observed = Cache(Mode.OBSERVE)
    for document in o.world.documents.values():
        o.world._feed(observed, document)
    served = Served(o.world, observed)
    list(served.source.estimator.restore(stored.decode(stored.encode(o.estimator.history))))
    assert (await served.position("c"))["estimate"] == (await o.served.position("c"))["estimate"]


async def test_nothing_is_simulated_unless_something_changed_and_somebody_asks(o):
    spending = o.served.source.forecaster.budget
    await o.served.members("pendingworkloads", "ns", "lq")
    await asyncio.sleep(0.01)
    assert spending.spent == 0

    await o.served.position("c")
    await asyncio.gather(*o.served.source.forecaster._tasks)
    spent = spending.spent
    o.world.create(objects.cluster_queue("other"), objects.local_queue("side", "other"))
    await o.served.position("c")
    await asyncio.gather(*o.served.source.forecaster._tasks)
    assert spending.spent > spent

    spent = spending.spent
    o.world.wait(60)
    o.add(workload("elsewhere", queue="side"))
    await o.served.list()
    o.world.delete("Workload", "b")
    await asyncio.sleep(0.01)
    assert spending.spent == spent
    assert o.wait_in(await o.served.position("c")) == near(540)


async def test_a_forecast_is_given_up_once_its_queue_is_gone(o):
    source = o.served.source
    await source.insight()
    steps = source.forecaster._forecast(source.estimator.trees.of(o.world["c"]))
    next(steps)
    o.world.delete("ClusterQueue", "cq")
    assert list(steps) == []


async def test_time_alone_renews_a_read_and_sends_no_event(o):
    informer = Informer()
    await informer.list(o.served)
    async with informer.watching(o.served, replace(QUICK, bookmark_seconds=0)):

        async def rounds():
            informer.events.clear()
            await informer.until(lambda: len(informer.events) > 10)
            return set(informer.told()) - {("BOOKMARK", None)}

        await informer.converge(o.served)
        await rounds()
        o.world.now += 7200
        assert await rounds() == set()
        assert o.wait_in(await o.served.position("b")) > 3600
        assert await rounds() == set()

        o.world.finish("a")
        await informer.until(lambda: 0 < o.wait_in(informer.cache["c"]) < 3000)


async def test_a_failed_forecast_costs_only_the_estimate(o, monkeypatch, caplog):
    monkeypatch.setattr(type(o.estimator), "_blank", lambda *arguments: 1 / 0)
    position = await o.served.position("c")
    assert (position["positionInClusterQueue"], o.wait_in(position)) == (1, "Computing")
    assert "cannot forecast for ClusterQueue cq" in caplog.text
    assert o.wait_in(await o.served.preview(job("new"))) == "Computing"


async def test_the_stored_history_names_no_workload(o):
    assert b"past" not in orjson.dumps(stored.encode(o.estimator.history))


async def test_a_budget_holds_several_callers_to_one_share(monkeypatch):
    clock = {"wall": 0.0, "cpu": 0.0}

    class Time:
        monotonic = perf_counter = staticmethod(lambda: clock["wall"])
        thread_time = staticmethod(lambda: clock["cpu"])

    class Loop:
        Lock = asyncio.Lock

        @staticmethod
        async def sleep(seconds):
            clock["wall"] += seconds
            await asyncio.sleep(0)

    def work():
        for _ in range(5000):
            clock["wall"] += 0.0002
            clock["cpu"] += 0.0002
            yield
        return clock["wall"]

    monkeypatch.setattr(budget, "time", Time)
    monkeypatch.setattr(budget, "asyncio", Loop)
    shared = budget.Budget(0.1, 0.25)
    for ended, cost in await asyncio.gather(shared.run(work()), shared.run(work())):
        # Of the burst, 0.05 s is kept for work that cannot pause.
        assert (ended, cost) == (pytest.approx(18, rel=0.01), pytest.approx(1))
    assert shared.longest_slice < 0.0013


def estimate(p50, p90, now=1_800_000_000):
    times = {"p50StartTime": format_time(now + p50), "p90StartTime": format_time(now + p90)}
    return times | {"basis": "Simulated"}


@pytest.mark.parametrize(
    ("p50", "p90", "words"),
    [
        (1480, 3900, "in about 25m, likely within 1h10m"),
        (8, 41, "in about 8s, likely within 45s"),
        (100_000, 400_000, "in about 1d4h, likely within 5d"),
        (-5, 100, "any moment now, likely within 2m"),
        (0, 0, "any moment now"),
        (-500, -100, "later than expected"),
    ],
)
def test_wording(p50, p90, words):
    assert in_words(estimate(p50, p90), 1_800_000_000) == words


async def test_kubectl_get_and_the_plugin_say_the_same(o):
    item = await o.served.position("c")
    [column] = [column for column in tables.POSITIONS if column.name == "Starts"]
    assert column.cell(item) == "in about 20m, likely within 30m"
    assert column.cell({"estimate": {"basis": "Held"}}) == "<Held>"
    sentence = "".join(map(text_of, standing.headline(item)))
    assert sentence.endswith(". It should start in about 20m, likely within 30m.")


def test_the_plugin_reprints_only_for_a_real_shift(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0)
    assert report._differs(0, 600)
    assert report._differs(3600, 1800)
    assert not report._differs(3600, 3300)
    assert not report._differs(3600, 0)
