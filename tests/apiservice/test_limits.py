import asyncio
import contextlib
import io
from collections import Counter

import pytest

from apiservice import StatusError
from apiservice.http.limits import MIB, Seats
from tests.apiservice.toy import ROOT, STOCK, WIDGETS, until


def test_greedy_users_settle_at_equal_shares_and_leave_one_over():
    seats, held = Seats(40, "things"), Counter()

    def grab(user):
        with contextlib.suppress(StatusError):
            while True:
                seats.take(user)
                held[user] += 1

    grab("a")
    assert held["a"] == 20
    for user in "abc" * 20:
        if held[user]:
            seats.release(user)
            held[user] -= 1
        grab(user)
    assert held == {"a": 10, "b": 10, "c": 10}


async def test_overload_by_one_user_spares_others_discovery_health_and_webhooks(start, toy):
    running = await start(requests=4)
    alice, bob = running.proxy(), running.proxy("bob")
    toy.gate.clear()
    admitted = [asyncio.ensure_future(alice.get(STOCK)) for _ in range(2)]
    await until(lambda: len(toy.requests) == 2)

    refused = await alice.get(STOCK)
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    for path in ("/apis", ROOT, "/openapi/v3", "/readyz"):
        assert (await alice.get(path)).status == 200
    admitted += map(asyncio.ensure_future, [bob.get(STOCK), alice.post("/hook", json={})])
    await until(lambda: len(toy.requests) == 4)

    toy.gate.set()
    assert [response.status for response in await asyncio.gather(*admitted)] == [200] * 4
    assert (await alice.get(STOCK)).status == 200


@pytest.mark.parametrize("chunked", [None, True])
@pytest.mark.parametrize(
    ("path", "size", "code"),
    [
        (WIDGETS, 3 * MIB, 201),
        (WIDGETS, 3 * MIB + 1, 413),
        ("/hook", 7 * MIB, 200),
        ("/hook", 7 * MIB + 1, 413),
    ],
)
async def test_body_size(alice, path, size, code, chunked):
    response = await alice.post(
        path,
        data=io.BytesIO(b"{}".ljust(size)),
        chunked=chunked,
        headers={"Content-Type": "application/json"},
    )
    assert response.status == code


async def test_a_handler_that_hangs_gets_504(start, toy):
    toy.gate.clear()
    alice = (await start(request_timeout=0.02)).proxy()
    assert (await (await alice.get(STOCK)).json())["reason"] == "Timeout"


async def test_slow_readers_cannot_hold_many_large_responses(start, toy):
    toy.result = b'"%b"' % (b"x" * 32 * MIB)
    running = await start(large_responses=2)
    alice = running.proxy()
    unread = await alice.get(STOCK, headers={"Accept-Encoding": "identity"})
    assert (await alice.get(STOCK)).status == 429
    assert await unread.read() == toy.result


async def test_bodies_that_never_arrive_hold_a_bounded_amount_of_memory(start):
    alice, finish = (await start(bodies_size=4 * MIB)).proxy(), asyncio.Event()

    async def post():
        async def slowly():
            yield b"{}".ljust(MIB - 1)
            await finish.wait()
            yield b" "

        headers = {"Content-Type": "application/json", "Content-Length": str(MIB)}
        return (await alice.post(WIDGETS, data=slowly(), headers=headers)).status

    posts = [asyncio.ensure_future(post()) for _ in range(3)]
    [refused], waiting = await asyncio.wait(posts, return_when=asyncio.FIRST_COMPLETED)
    assert refused.result() == 429
    finish.set()
    assert max(await asyncio.gather(*waiting)) < 300
    assert await post() < 300


async def test_verdicts_on_very_long_questions_are_not_kept(alice, kube):
    for selector in ("a" * 10, "a" * 10, "b" * 4000, "b" * 4000):
        await alice.get(WIDGETS, params={"labelSelector": selector})
    assert len(kube.specs) == 3
