"""Watching `queuepositions`.

Changes of stored objects are queued, and all are sent. The rest, chiefly positions, is found by
scans that compare the present with what the client was sent, within a budget.
"""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from apiservice import Event, Request, StatusError
from visibility.api.lists.selection import Selection
from visibility.api.lists.versions import Version, too_old
from visibility.api.render import Rendered
from visibility.api.source import Source
from visibility.api.watch.renderings import Renderings
from visibility.api.watch.resume import resume
from visibility.api.watch.sent import SentObjects
from visibility.insight.estimates.cohorts import CohortForecast
from visibility.insight.insight import Insight
from visibility.insight.positions.index import index_key_of
from visibility.insight.positions.scans import Scan, Scans
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.pacing import Pacer


@dataclass(frozen=True)
class WatchPolicy:
    round_seconds: float = 0.5
    head_events: int = 25
    tail_events: int = 25
    tail_events_at_rest: int = 500
    cpu_share: float = 0.15
    """The part of one core for the scans of all watches together."""
    bookmark_seconds: float = 30.0
    most_queued: int = 20_000


class _QueuedEvent(NamedTuple):
    old: Workload | None
    new: Workload | None
    mark: int


class _Pass:
    """A scan that is spread over rounds, and begins again if anything changed since it began."""

    def __init__(self, begin: Callable[[], Scan]) -> None:
        self._begin = begin
        self._began_at = -1
        self.keys: Scan | None = None

    def begin_if_due(self, version: int) -> None:
        if self.keys is None and self._began_at != version:
            self.keys, self._began_at = self._begin(), version


class Watches:
    def __init__(self, source: Source, policy: WatchPolicy | None = None) -> None:
        self.source = source
        self.policy = policy or WatchPolicy()
        self.scanning: set[_Pass] = set()
        self.renderings = Renderings(source)

    async def watch(self, request: Request) -> AsyncIterator[Event]:
        watch = _Watch(self, await self.source.insight(), request)
        with watch.subscribed():
            async for event in watch.events():
                yield event


class _Watch:
    def __init__(self, watches: Watches, insight: Insight, request: Request) -> None:
        self._source, self._policy = watches.source, watches.policy
        self._scanning, self._renderings = watches.scanning, watches.renderings
        self._insight, self._request = insight, request
        self._journal = insight.position_index.journal
        self._selection = Selection(insight, request)
        self._sent = SentObjects()
        self._scans = scans = Scans(insight, self._selection.local_queues, self._sent)
        self._passes = [_Pass(scans.reasons), _Pass(scans.head), _Pass(scans.tail)]
        self._queued = deque[_QueuedEvent]()
        self._woken = asyncio.Event()
        self._failure: StatusError | None = None
        self._mark, self._exact = self._present_mark(), False
        self._pacer = Pacer()
        self._trees: set[CohortForecast] = set()

    @contextlib.contextmanager
    def subscribed(self) -> Iterator[None]:
        position_index = self._insight.position_index
        position_index.listeners.append(self._stored)
        position_index.on_rerouted.append(self._rerouted)
        try:
            yield
        finally:
            position_index.listeners.remove(self._stored)
            position_index.on_rerouted.remove(self._rerouted)
            self._scanning.difference_update(self._passes)

    async def events(self) -> AsyncIterator[Event]:
        async for event in self._opening():
            yield event
        self._exact = True
        bookmark_at, version = time.monotonic() + self._policy.bookmark_seconds, -1
        while True:
            round_ends = time.monotonic() + self._policy.round_seconds
            self._source.read()
            self._source.forecaster.follow(self._trees)
            at_rest, version = version == self._version, self._version
            tail = self._policy.tail_events_at_rest if at_rest else self._policy.tail_events
            budgets = (0, self._policy.head_events, tail)
            for pass_, budget in zip(self._passes, budgets, strict=True):
                async for event in self._scan(pass_, budget):
                    yield event
            while True:
                async for event in self._drain():
                    yield event
                if not await self._wait(round_ends):
                    break
            if time.monotonic() >= bookmark_at and not self._queued:
                bookmark_at = time.monotonic() + self._policy.bookmark_seconds
                self._mark = self._present_mark()
                yield Event.bookmark(self._resource_version())

    async def _opening(self) -> AsyncIterator[Event]:
        """Brings the client up to the present, with no budget: any of it may be a new phase."""
        initial, given = self._request.wants_initial_events, self._request.resource_version
        if not initial and given in ("", "0"):
            await self._assume_sent()
            return
        if not initial:
            version = Version.parse(given)
            departed, current = await resume(self._source, self._selection, version, self._sent)
            self._mark = version.mark if departed else self._present_mark()
            self._queued = deque(_QueuedEvent(gone, None, self._mark) for gone in departed)
            if current:
                return
        for key in self._selection.candidates():
            await self._source.prepare(key)
            async for event in self._drain():
                yield event
            if (workload := self._selection.find(key)) and (change := self._event_for(workload)):
                yield change
            await self._source.yield_if_due(self._pacer)
        async for event in self._drain():
            yield event
        self._mark, self._exact = self._present_mark(), True
        if initial:
            yield Event.initial_events_end(self._resource_version())

    async def _assume_sent(self) -> None:
        for key in self._selection.candidates():
            await self._source.prepare(key)
            if workload := self._selection.find(key):
                self._event_for(workload)
            await self._source.yield_if_due(self._pacer)

    async def _scan(self, pass_: _Pass, budget: int) -> AsyncIterator[Event]:
        """Goes on with a pass. With a budget of 0 it sends only new reasons, never rationed."""
        forecasts = self._source.estimator.trees.version if budget else 0
        pass_.begin_if_due(self._version + forecasts)
        if pass_.keys is None:
            return
        self._scanning.add(pass_)
        left = self._policy.round_seconds * self._policy.cpu_share / len(self._scanning)
        allowed = budget or math.inf
        while left > 0 and allowed > 0:
            await self._source.yield_if_due(self._pacer)
            # What is queued is older than the present, so it must go first.
            async for event in self._drain():
                yield event
            started = time.perf_counter()
            try:
                key = next(pass_.keys)
            except StopIteration:
                pass_.keys = None
                self._scanning.discard(pass_)
                return
            change = None
            if key and self._changeable(key, bool(budget)):
                await self._source.prepare(key)
                async for event in self._drain():
                    yield event
            if key and (workload := self._changeable(key, bool(budget))):
                phase, reason = index_key_of(workload).phase, self._insight.why(workload).reason
                urgent = not self._sent.has_state(key, phase, reason)
                if (urgent or budget) and (change := self._event_for(workload)):
                    allowed -= not urgent
            left -= time.perf_counter() - started
            if change:
                yield change

    def _changeable(self, key: Key, in_figures: bool) -> Workload | None:
        """The Workload, if what is said of it can change without anything being stored on it."""
        workload = self._insight.position_index.find(key) if key in self._sent else None
        if workload and workload.reservation and not self._scans.is_unscheduled(key):
            return workload if in_figures else None
        return workload

    async def _drain(self) -> AsyncIterator[Event]:
        while self._queued and not self._failure:
            old, new, mark = self._queued.popleft()
            if self._exact:
                self._mark = mark
            if new and self._selection.has(new):
                if change := self._event_for(new, just_stored=True):
                    yield change
            elif (last := new or old) and last.key in self._sent:
                self._sent.discard(last.key)
                rendered = Rendered(self._insight.last_seen(old or last))
                yield Event("DELETED", rendered.at(self._resource_version()))
            await self._source.yield_if_due(self._pacer)
        if self._failure:
            raise self._failure

    def _event_for(self, workload: Workload, just_stored: bool = False) -> Event | None:
        render = self._renderings.just_stored if just_stored else self._renderings.render
        key, (position, rendered) = workload.key, render(self._insight, workload, self._trees)
        if self._sent.has_content(key, rendered.fingerprint):
            return None
        known = key in self._sent
        self._sent.put(key, rendered.fingerprint, position.phase, position.why.reason)
        self._scans.note_sent(workload, position.why.reason)
        return Event("MODIFIED" if known else "ADDED", rendered.at(self._resource_version()))

    async def _wait(self, until: float) -> bool:
        """Returns whether there is something to drain before that time."""
        self._woken.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(until - time.monotonic()):
                await self._woken.wait()
        return time.monotonic() < until

    def _stored(self, old: Workload | None, new: Workload | None) -> None:
        has = self._selection.has
        if not self._failure and ((new and has(new)) or (old and has(old))):
            self._queued.append(_QueuedEvent(old, new, self._present_mark()))
            self._woken.set()
            if len(self._queued) > self._policy.most_queued:
                self._fail(StatusError.expired("the client reads too slowly; list again"))

    def _rerouted(self, namespace: str) -> None:
        if self._selection.follows_routes and self._selection.namespace in ("", namespace):
            self._fail(too_old())

    def _fail(self, failure: StatusError) -> None:
        self._failure = failure
        self._queued.clear()
        self._woken.set()

    @property
    def _version(self) -> int:
        return self._insight.reader.revision

    def _present_mark(self) -> int:
        return self._journal.mark(self._selection.namespace)

    def _resource_version(self) -> str:
        return str(Version(self._mark, self._sent.content, self._exact))
