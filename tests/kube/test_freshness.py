"""The check of freshness, for answers that a real kube-apiserver cannot be made to give in time."""

import asyncio
import contextlib
import math

import pytest

from tests.apiservice.toy import until
from visibility.cache.table import Table
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers import freshness
from visibility.kube.informers.reflector import Reflector
from visibility.kube.informers.watch import EventType, WatchEvent
from visibility.model.kueue.catalog import parse_namespace


def event(type_, version):
    return {"type": type_, "object": {"metadata": {"resourceVersion": str(version)}}}


class LargeKind:
    """Its list has more than one page. A short watch gives `replay`, and stays `open_for`."""

    def __init__(self, revision, replay=(), open_for=0.0):
        self._revision, self._replay, self._open_for = revision, replay, open_for

    @contextlib.asynccontextmanager
    async def dedicated(self):
        yield self

    async def request(self, method, path, **options):
        return {"metadata": {"resourceVersion": str(self._revision), "continue": "more"}}

    async def stream(self, path, params, timeout, on_open):
        on_open()
        for each in self._replay:
            yield each
        await asyncio.sleep(self._open_for)


@pytest.fixture
async def reflector(monkeypatch):
    """It is at version 10, and has never been fresh. Put news in `inbox`."""
    monkeypatch.setattr(freshness, "LAG_SECONDS", 0.1)
    inbox = asyncio.Queue()

    async def follow(position):
        yield WatchEvent(EventType.LISTED, {}, "10", -math.inf)
        while True:
            yield await inbox.get()

    reflector = Reflector(Table(), parse_namespace, follow)
    reflector.inbox, task = inbox, asyncio.create_task(reflector.run())
    await reflector.synced.wait()
    yield reflector
    task.cancel()
    await asyncio.wait([task])


async def check(reflector, cluster):
    target = freshness.Target("/things", {})
    await freshness.FreshnessCheck(cluster, reflector, lambda: target, lambda: 0).check(target, 1)


@pytest.mark.parametrize(
    ("cluster", "is_fresh"),
    [
        pytest.param(LargeKind(10), True, id="nothing was written"),
        pytest.param(LargeKind(20, [event("BOOKMARK", 15)]), True, id="only other kinds were"),
        pytest.param(LargeKind(20, open_for=0.15), True, id="the same, with no bookmark"),
        pytest.param(LargeKind(20), False, id="answered as its time was up"),
        pytest.param(
            LargeKind(20, [event("DELETED", 11), event("BOOKMARK", 20)]), False, id="one is missing"
        ),
    ],
)
async def test_what_a_second_watch_proves(reflector, cluster, is_fresh):
    with contextlib.nullcontext() if is_fresh else pytest.raises(ClusterError):
        await check(reflector, cluster)
    assert (reflector.as_of > -math.inf) is is_fresh


async def test_a_late_watch_is_as_fresh_as_the_last_read_that_it_has_passed(reflector):
    for version, as_of in ((20, 1.0), (30, 2.0), (40, 3.0)):
        reflector.expect(version, as_of)
    reflector.inbox.put_nowait(WatchEvent(EventType.BOOKMARK, {}, "39"))
    await until(lambda: reflector.version == 39)
    assert reflector.as_of == 2.0


async def test_after_a_restore_of_etcd_a_higher_position_proves_nothing(reflector):
    with pytest.raises(ApiError) as raised:
        await check(reflector, LargeKind(9))
    assert (raised.value.code, reflector.as_of) == (410, -math.inf)
