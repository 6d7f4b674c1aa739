"""Requests to public routes wait for room, in bounded numbers and until their deadline."""

import asyncio
import io

import pytest

from apiservice import StatusError
from apiservice.http.limits import MIB, QueuedSeats
from tests.apiservice.toy import STOCK, until

JSON = {"Content-Type": "application/json"}


def post(client, size=2, path="/hook"):
    async def status():
        async with client.post(path, data=io.BytesIO(b"{}".ljust(size)), headers=JSON) as response:
            await response.read()
            return response.status

    return asyncio.ensure_future(status())


@pytest.mark.parametrize(
    ("limits", "size"),
    [({"requests": 4}, 2), ({"bodies_size": 8 * MIB}, 2 * MIB)],
    ids=["seats", "bodies"],
)
async def test_a_burst_waits_for_room_and_spares_readers(start, toy, limits, size):
    running = await start(**limits)
    toy.gate.clear()
    client = running.client()
    calls = [post(client, size) for _ in range(12)]
    await until(lambda: len(toy.requests) >= 2)
    read = asyncio.ensure_future(running.proxy().get(STOCK))
    await until(lambda: toy.requests[-1].user.name == "alice")
    assert (await asyncio.wait(calls, timeout=0.2))[0] == set()
    assert len(toy.requests) == 3

    toy.gate.set()
    assert await asyncio.gather(*calls) == [200] * 12
    assert (await read).status == 200


async def test_work_done_for_others_is_no_reason_to_refuse(start):
    client = (await start(queue_time=0, long_request_time=0, long_requests=0)).client()
    assert await asyncio.gather(*(post(client, MIB) for _ in range(20))) == [200] * 20


@pytest.mark.parametrize(
    ("limits", "path"), [({}, "/hook?timeout=1s"), ({"request_timeout": 0.1}, "/hook?timeout=30s")]
)
async def test_waiting_ends_at_the_deadline_and_leaves_nothing_behind(start, toy, limits, path):
    client = (await start(requests=1, **limits)).client()
    toy.gate.clear()
    async with asyncio.timeout(20):
        assert await asyncio.gather(*(post(client, path=path) for _ in range(3))) == [504] * 3
    toy.gate.set()
    assert await post(client) == 200


async def test_only_so_many_may_wait(start, toy):
    client = (await start(requests=1, waiting_size=5 * MIB)).client()
    toy.gate.clear()
    first = post(client)
    await until(lambda: toy.requests)
    calls = [post(client, 2 * MIB) for _ in range(3)]
    [refused], waiting = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
    assert refused.result() == 429
    toy.gate.set()
    assert await asyncio.gather(first, *waiting) == [200] * 3


async def waiting_for(seats, *requests):
    tasks = [asyncio.ensure_future(seats.wait_for(*request)) for request in requests]
    await asyncio.sleep(0)
    return tasks


async def done(tasks):
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    return [task.done() for task in tasks]


async def test_a_client_waits_in_order_and_keeps_no_other_out():
    seats = QueuedSeats(10, "things")
    tasks = await waiting_for(seats, ("a", 3), ("a", 5), ("a", 1), ("b", 1))
    assert await done(tasks) == [True, False, False, True]
    tasks[1].cancel()
    assert await done(tasks) == [True] * 4
    with pytest.raises(StatusError, match="too many things"):
        await seats.wait_for("c", 11)


@pytest.mark.parametrize("cancel_first", [True, False])
async def test_a_seat_that_comes_as_its_request_ends_is_passed_on(cancel_first):
    seats = QueuedSeats(1, "things")
    _, leaving, last = await waiting_for(seats, ("a",), ("a",), ("a",))
    for step in (leaving.cancel, lambda: seats.release("a"))[:: 1 if cancel_first else -1]:
        step()
    assert await done([leaving, last]) == [True, True]
    with last.result():
        assert not seats.has_room("b", 1)
    assert seats.has_room("a", 1)
