"""List and watch, against a stand-in that makes the faults a real kube-apiserver will not."""

import asyncio
import contextlib
import functools

import orjson
import pytest
import yaml
from aiohttp import web

from visibility.cache.table import Table
from visibility.kube.client import connect
from visibility.kube.informers import reflector, watch
from visibility.model.kueue.catalog import parse_namespace


def item(name, version, uid=None):
    return {"metadata": {"name": name, "resourceVersion": str(version), "uid": uid or name}}


def page(version, *items, token=""):
    return {"metadata": {"resourceVersion": str(version), "continue": token}, "items": items}


def event(type_, document):
    return orjson.dumps({"type": type_, "object": document}) + b"\n"


GONE = event("ERROR", {"code": 410, "reason": "Expired", "message": "too old"})
HANG = object()


@pytest.fixture
def play(aiohttp_server, tmp_path, monkeypatch):
    """Each request gets the next answer: a page, a status, or the chunks of a watch."""
    monkeypatch.setattr(watch, "BACKOFF_SECONDS", (0.001, 0.001))

    @contextlib.asynccontextmanager
    async def play(*answers, parse=parse_namespace):
        script, asked, done = list(answers), [], asyncio.Event()

        async def handle(request):
            query = request.query
            asked.append(
                f"watch {query['resourceVersion']}"
                if "watch" in query
                else f"list {query.get('continue', '')}".strip()
            )
            if not script:
                done.set()
            answer = script.pop(0) if script else [HANG]
            if isinstance(answer, dict):
                return web.json_response(answer)
            if isinstance(answer, int):
                return web.json_response({"message": "no"}, status=answer)
            response = web.StreamResponse()
            await response.prepare(request)
            for chunk in answer:
                await (asyncio.Event().wait() if chunk is HANG else response.write(chunk))
            return response

        app = web.Application()
        app.router.add_get("/things", handle)
        server = await aiohttp_server(app)
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": str(server.make_url(""))}}],
            "users": [],
        }
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        async with connect(str(tmp_path / "config")) as client:
            table, changes = Table(), []
            table.subscribe(
                lambda old, new: changes.append(f"+{new.uid}" if new else f"-{old.uid}")
            )
            subject = reflector.Reflector(
                table, parse, functools.partial(watch.follow, client, "/things", None)
            )
            task = asyncio.create_task(subject.run())
            await done.wait()
            yield subject, changes, asked, script
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    return play


async def test_it_pages_then_watches_from_the_list_and_resumes_after_a_bookmark(play):
    added = event("ADDED", item("c", 11))
    async with play(
        page(10, item("a", 1), token="next"),
        page(10, item("b", 2)),
        [added[:20], added[20:], event("DELETED", item("a", 12)), event("BOOKMARK", item("", 20))],
    ) as (subject, changes, asked, _):
        assert asked == ["list", "list next", "watch 10", "watch 20"]
        assert (changes, subject.newest) == (["+a", "+b", "+c", "-a"], 12)


@pytest.mark.parametrize("expiry", [410, [GONE]], ids=["as a status", "as an event"])
async def test_after_410_it_lists_again_and_makes_up_for_what_it_missed(play, expiry):
    async with play(
        page(10, item("same", 1), item("deleted", 2), item("reborn", 3)),
        expiry,
        page(30, item("same", 1), item("reborn", 25, uid="reborn-2")),
    ) as (_, changes, asked, _):
        assert asked == ["list", "watch 10", "list", "watch 30"]
        assert changes[3:] == ["-reborn", "+reborn-2", "-deleted"]


async def test_a_list_that_breaks_off_deletes_nothing_and_starts_over(play):
    async with play(
        page(10, item("a", 1), item("b", 2)), 410, page(20, item("a", 1), token="next"), 410
    ) as (_, changes, asked, _):
        assert (asked[2:], changes) == (["list", "list next", "list"], ["+a", "+b"])


async def test_half_a_first_list_is_not_a_sync(play):
    async with play(page(10, item("a", 1), token="next")) as (subject, _, _, _):
        assert (subject.synced.is_set(), subject.as_of) == (False, float("-inf"))


@pytest.mark.parametrize(
    "fault",
    [500, [], [b'{"type": "ADD'], [b"<html>\n"], [HANG]],
    ids=["error", "empty", "truncated", "garbled", "dead"],
)
async def test_a_broken_watch_is_resumed_and_proves_nothing(play, fault, monkeypatch):
    monkeypatch.setattr(watch, "OVERRUN_SECONDS", -4.7)
    monkeypatch.setattr(watch, "WATCH_SECONDS", (5, 5))
    listed_at = []

    def parse(document):
        listed_at.append(watch.time.monotonic())
        return parse_namespace(document)

    async with play(page(10, item("a", 1)), fault, parse=parse) as (subject, changes, asked, _):
        assert (asked, changes) == (["list", "watch 10", "watch 10"], ["+a"])
        assert subject.as_of < listed_at[0]


async def test_a_watch_that_sends_a_bookmark_and_ends_on_time_proves_nothing(play, monkeypatch):
    monkeypatch.setattr(watch, "WATCH_SECONDS", (1, 1))
    listed_at = []

    def parse(document):
        listed_at.append(watch.time.monotonic())
        return parse_namespace(document)

    bookmark = [event("BOOKMARK", item("", 10))]
    async with play(page(10, item("a", 1)), bookmark, parse=parse) as (subject, _, _, _):
        assert subject.as_of < listed_at[0]


async def test_an_object_that_cannot_be_read_affects_no_other(play):
    def parse(document):
        if document["metadata"]["name"] == "bad":
            raise TypeError
        return parse_namespace(document)

    async with play(page(10, item("bad", 1), item("good", 2)), parse=parse) as (it, changes, _, _):
        assert (changes, it.count) == (["+good"], 2)


async def test_catching_up_falls_back_on_a_list_when_the_watch_stays_behind(play, monkeypatch):
    monkeypatch.setattr(reflector, "_CATCH_UP_SECONDS", 0.1)
    async with play(page(10)) as (subject, changes, _, script):
        await subject.catch_up(10)
        assert changes == []
        script.append(page(12, item("late", 11)))
        await subject.catch_up(11)
        assert changes == ["+late"]
