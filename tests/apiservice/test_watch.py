import asyncio
import dataclasses
import json

import pytest

from apiservice import Event, GroupVersion, StatusError
from tests.apiservice.toy import METADATA, ROOT, TABLE, WIDGETS, until, widget

WATCH = f"{WIDGETS}?watch=true"
STREAMED_LIST = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan"


async def events_of(response):
    assert response.status == 200
    return [json.loads(line) async for line in response.content]


def replace_watch(toy, handler):
    widgets = dataclasses.replace(toy.apis[0].resources[0], watch=handler)
    toy.apis = [GroupVersion("example.com", "v1", [widgets])]


async def test_headers_and_each_event_arrive_without_waiting_for_more(alice, toy):
    response = await alice.get(WATCH)
    assert response.headers["Transfer-Encoding"] == "chunked"
    for item in (widget("one"), json.dumps(widget("one"), indent=2).encode()):
        toy.emit(Event("ADDED", item))
        line = await response.content.readline()
        assert json.loads(line) == {"type": "ADDED", "object": widget("one")}


@pytest.mark.parametrize(
    ("options", "annotated"),
    [("", []), ("allowWatchBookmarks=true", [False, False]), (STREAMED_LIST, [True])],
)
async def test_bookmarks_go_to_those_who_ask(alice, toy, options, annotated):
    toy.emit(Event.initial_events_end("1"), Event.bookmark("2"), None)
    marks = [event["object"] for event in await events_of(await alice.get(f"{WATCH}&{options}"))]
    assert ["annotations" in mark["metadata"] for mark in marks] == annotated
    assert all((mark["kind"], mark["apiVersion"]) == ("Widget", "example.com/v1") for mark in marks)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("", True),
        ("resourceVersion=0", True),
        ("resourceVersion=5", False),
        (f"resourceVersion=5&{STREAMED_LIST}", True),
        ("sendInitialEvents=false&resourceVersionMatch=NotOlderThan", False),
    ],
)
async def test_wants_initial_events(alice, toy, options, wanted):
    await alice.get(f"{WATCH}&{options}")
    assert toy.requests[0].wants_initial_events is wanted


@pytest.mark.parametrize(
    ("path", "accept", "code"),
    [
        (f"{ROOT}/gadgets?watch=1&{STREAMED_LIST}", "*/*", 422),
        (f"{WATCH}&sendInitialEvents=true", "*/*", 422),
        (f"{WATCH}&timeoutSeconds=soon", "*/*", 400),
        (WATCH, "application/yaml", 406),
    ],
)
async def test_refused_options(alice, path, accept, code):
    assert (await alice.get(path, headers={"Accept": accept})).status == code


@pytest.mark.parametrize(
    "path", [f"{WATCH}&fieldSelector=metadata.name=two", f"{ROOT}/watch/namespaces/a/widgets/two"]
)
async def test_a_watch_authorized_by_name_shows_only_that_name(alice, toy, path):
    toy.emit(Event("ADDED", widget("one")), Event("DELETED", widget("two")), None)
    assert await events_of(await alice.get(path)) == [{"type": "DELETED", "object": widget("two")}]
    assert toy.requests[0].field_selector.exact("metadata.name") == "two"


async def test_tables_define_their_columns_once(alice, toy):
    toy.emit(Event("ADDED", widget("one")), Event("MODIFIED", widget("one", 5)), None)
    events = await events_of(await alice.get(WATCH, headers={"Accept": TABLE}))
    assert [len(event["object"]["columnDefinitions"]) for event in events] == [3, 0]
    assert events[1]["object"]["rows"][0]["cells"] == ["one", 5, 10]


async def test_metadata_only(alice, toy):
    toy.emit(Event("ADDED", widget("one")), Event.initial_events_end("1"), None)
    response = await alice.get(f"{WATCH}&{STREAMED_LIST}", headers={"Accept": METADATA})
    kinds = [event["object"]["kind"] for event in await events_of(response)]
    assert kinds == ["PartialObjectMetadata"] * 2


async def test_a_refusal_before_the_first_event_is_an_http_status(alice, toy):
    toy.emit(StatusError.expired("too old"))
    assert (await alice.get(WATCH)).status == 410


@pytest.mark.parametrize(
    ("error", "code"),
    [(StatusError.expired("too old"), 410), (KeyError(), 500), (ConnectionResetError(), 500)],
)
async def test_a_later_failure_is_an_error_event(alice, toy, error, code):
    toy.emit(Event("ADDED", widget("one")), error)
    _, last = await events_of(await alice.get(WATCH))
    assert (last["type"], last["object"]["code"]) == ("ERROR", code)


@pytest.mark.parametrize(("options", "usual"), [("timeoutSeconds=1", 1800), ("", 0.01)])
async def test_a_watch_ends_cleanly_when_its_time_is_up(start, toy, options, usual):
    alice = (await start(watch_timeout=usual)).proxy()
    assert await events_of(await alice.get(f"{WATCH}&{options}")) == []
    assert toy.open_watches == 0


async def test_watch_seats_are_shared_and_given_back(start, toy):
    running = await start(watches=2)
    alice = running.proxy()
    first = await alice.get(WATCH)
    assert (await alice.get(WATCH)).status == 429
    assert (await alice.get(WIDGETS)).status == 200
    first.close()
    await until(lambda: any(served.code == 499 for served in running.served))
    assert toy.open_watches == 0
    responses = [await client.get(WATCH) for client in (alice, running.proxy("bob"))]
    assert [response.status for response in responses] == [200, 200]


async def test_a_client_that_does_not_read_is_dropped(start, toy, pki, caplog):
    closed = asyncio.Event()

    async def flood(request):
        try:
            while True:
                yield Event("MODIFIED", {"text": "x" * 100_000})
        finally:
            closed.set()

    replace_watch(toy, flood)
    running = await start(write_timeout=0.05)
    _, writer = await asyncio.open_connection("127.0.0.1", running.port, ssl=pki.client_context())
    writer.write(f"GET {WATCH} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    await until(lambda: closed.is_set() and running.served)
    writer.transport.abort()
    assert [served.code for served in running.served] == [499]
    assert not caplog.records


async def test_shutdown_ends_watches_cleanly(start, toy):
    running = await start(shutdown_timeout=3600)
    response = await running.proxy().get(WATCH)
    await running.server.stop()
    assert await events_of(response) == []
    assert toy.open_watches == 0
