"""Sharing the event loop. Handlers here spend made-up time, so the machine's load plays no part."""

import asyncio
import itertools
from collections import Counter

import pytest

from apiservice import Event, Limits, StatusError
from apiservice.http import flow_control
from apiservice.http.flow_control import FlowControl
from tests.apiservice.toy import ROOT, STOCK, WIDGETS, until, widget


class Clock:
    def __init__(self):
        self.now = 0.0
        self.spent = Counter()

    async def work(self, user, seconds, steps=1):
        for step in range(steps):
            if step:
                await asyncio.sleep(0)
            self.now += seconds
            self.spent[user] += seconds
        return user


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(flow_control, "perf_counter", lambda: clock.now)
    return clock


async def ask(shared, clock, user, seconds, steps=1):
    try:
        return await shared.run(user, clock.work(user, seconds, steps))
    except StatusError as error:
        return error.code


async def test_without_a_backlog_a_handler_runs_at_once(clock):
    with pytest.raises(StopIteration, match="alice"):
        FlowControl(Limits()).run("alice", clock.work("alice", 0.0001)).send(None)


async def test_users_get_equal_time_however_they_ask(clock):
    shared = FlowControl(Limits())
    habits = {"many": (100, 0.001, 1), "heavy": (1, 0.05, 1), "long": (4, 0.002, 50)}

    async def keep_asking(user, seconds, steps):
        while clock.now < 6:
            await ask(shared, clock, user, seconds, steps)

    await asyncio.gather(
        *(keep_asking(user, *cost) for user, (count, *cost) in habits.items() for _ in range(count))
    )
    assert clock.spent == pytest.approx(dict.fromkeys(habits, 2), abs=0.4)


async def test_the_loop_goes_round_between_slow_handlers(clock):
    shared, seen = FlowControl(Limits()), [0.0]
    flood = asyncio.gather(*(ask(shared, clock, f"user{n % 5}", 0.01) for n in range(100)))
    while not flood.done():
        await asyncio.sleep(0)
        seen.append(clock.now)
    assert 429 not in flood.result()
    assert max(b - a for a, b in itertools.pairwise(seen)) <= 0.0201


async def test_only_the_user_with_the_backlog_is_refused(clock):
    shared = FlowControl(Limits())
    flood = asyncio.gather(*(ask(shared, clock, "greedy", 0.05) for _ in range(100)))
    while not flood.done():
        asked = clock.now
        assert await ask(shared, clock, "modest", 0.001) == "modest"
        assert clock.now - asked < 0.11
        await asyncio.sleep(0)
    served = flood.result().count("greedy")
    assert 30 <= served <= 50
    assert flood.result() == ["greedy"] * served + [429] * (100 - served)
    assert await ask(shared, clock, "greedy", 0.05) == "greedy"


async def test_a_long_request_does_not_hold_up_its_users_short_ones(clock):
    shared = FlowControl(Limits())
    long = asyncio.ensure_future(ask(shared, clock, "alice", 0.002, steps=5000))
    await until(lambda: clock.now > 0)
    asked = clock.now
    assert await ask(shared, clock, "alice", 0.001) == "alice"
    assert clock.now - asked < 0.01
    assert await long == "alice"


async def test_few_long_requests_are_under_way_at_once(clock):
    shared = FlowControl(Limits())
    answers = await asyncio.gather(*(ask(shared, clock, f"u{n}", 0.05, 20) for n in range(30)))
    assert answers.count(429) == 14
    assert await ask(shared, clock, "late", 0.05, 20) == "late"


async def test_a_pause_of_the_process_is_not_taken_for_overload(clock):
    shared = FlowControl(Limits())
    costs = [0.01, 0.01, 60, *[0.01] * 30]
    assert 429 not in await asyncio.gather(*(ask(shared, clock, "alice", s) for s in costs))


async def test_those_who_leave_are_cleaned_up_and_hold_nobody_up(clock):
    shared, cleaned = FlowControl(Limits()), []

    async def endless():
        try:
            await clock.work("alice", 0.002, steps=10**9)
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def request():
        await shared.run("alice", endless())

    tasks = [asyncio.ensure_future(request()) for _ in range(20)]
    while clock.now < 0.1:  # noqa: ASYNC110
        await asyncio.sleep(0)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)
    assert len(cleaned) == Limits().running_per_user
    assert await ask(shared, clock, "alice", 0.001) == "alice"
    await until(lambda: not shared._queues)


@pytest.fixture
def slow_toy(toy, clock):
    """Its handlers never wait, and each takes a quarter of a second."""
    usual = toy._answer

    async def answer(request, result):
        await clock.work(request.user.name, 0.25 if request.user.name == "greedy" else 0)
        return await usual(request, result)

    toy._answer = answer
    return toy


async def test_handlers_that_never_wait_still_give_429_and_spare_everyone_else(slow_toy, start):
    running = await start()
    greedy, modest = running.proxy("greedy"), running.proxy("modest")
    # Connected beforehand, so that the requests arrive together.
    await asyncio.gather(*(greedy.get("/readyz") for _ in range(60)))
    flood = [greedy.get(STOCK) for _ in range(60)]
    others = [modest.get(STOCK), modest.post("/hook", json={})]
    others += [greedy.get(path) for path in ("/apis", ROOT, "/openapi/v3", "/livez", "/readyz")]
    answers = await asyncio.gather(*flood, *others)

    assert [answer.status for answer in answers[60:]] == [200] * 7
    assert {answer.status for answer in answers[:60]} == {200, 429}
    refused = next(answer for answer in answers if answer.status == 429)
    assert refused.headers["Retry-After"] == "1"
    assert (await refused.json())["reason"] == "TooManyRequests"


async def test_a_watch_that_waits_for_its_turn_can_still_refuse_with_a_status(toy, clock, start):
    async def watch(request):
        if request.resource_version:
            raise StatusError.expired("too old")
        yield Event("ADDED", widget("one"))
        await clock.work("alice", 0.01, steps=10**9)

    object.__setattr__(toy.apis[0].resources[0], "watch", watch)
    alice = (await start()).proxy()
    busy = [await alice.get(f"{WIDGETS}?watch") for _ in range(20)]
    assert {response.status for response in busy} == {200}
    assert (await alice.get(f"{WIDGETS}?watch&resourceVersion=1")).status == 410
    assert (await alice.get(STOCK)).status == 200
