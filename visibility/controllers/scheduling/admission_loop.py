"""Runs admission cycles as things change, and stores their decisions in a pipeline."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterable

from cachetools import TTLCache
from msgspec.structs import replace

from visibility.cache.snapshot import reserves
from visibility.cache.table import either
from visibility.controllers.context import LeaderContext
from visibility.controllers.scheduling.expectations import Expectations
from visibility.controllers.scheduling.fence import Fence
from visibility.controllers.workloads.writes import store
from visibility.kube.client import TIMEOUT
from visibility.kube.errors import ApiError, ClusterError
from visibility.model import kinds
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.pacing import Pacer
from visibility.scheduler.scheduler import Scheduler
from visibility.scheduler.updates import WorkloadUpdate

log = logging.getLogger(__name__)

_WRITERS = 16
# Deciding stops at the upper mark and goes on at the lower, so that one write to the Lease
# covers many reservations.
_MOST_IN_FLIGHT = 128
_FEW_IN_FLIGHT = 48
# The watch of a busy kube-apiserver lags by seconds, so a write that has been answered makes room
# for the next. This many may await the watch before deciding does too.
_MOST_UNSEEN = 1024
_EXPLAINED_AT_ONCE = 500
_TRIES_IN_PLACE = 3
_LONGEST_PAUSE = 60.0


class AdmissionLoop:
    def __init__(
        self,
        leader: LeaderContext,
        fence: Fence,
        expectations: Expectations,
        is_fresh: Callable[[], bool],
        explain: Callable[[Iterable[Key]], None],
    ) -> None:
        self._leader = leader
        self._snapshot = leader.snapshot
        self._fence = fence
        self._is_fresh = is_fresh
        self._explain = explain
        self._scheduler = Scheduler(leader.snapshot, expectations.precede)
        self._wake = asyncio.Event()
        self._writers = asyncio.Semaphore(_WRITERS)
        self._failures: TTLCache[str, int] = TTLCache(10_000, 10 * _LONGEST_PAUSE)
        self._must_back_off: TTLCache[str, bool] = TTLCache(10_000, _LONGEST_PAUSE)
        self._backing_off: set[Key] = set()
        self._unseen: dict[Key, int] = {}
        """The resourceVersion of each write that has succeeded, and is still only assumed."""

    async def run(self) -> None:
        self._scheduler.on_due = self._wake.set
        self._leader.follow(self._leader.store.workloads, self._workload_changed)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_time())
                while True:
                    await self._wait_for_work()
                    changes = await self._decide()
                    if any(reserves(*change) for change in changes):
                        await self._fence.declare(
                            self._unstored_reservations(), self._unseen.values()
                        )
                    for change in changes:
                        tasks.create_task(self._store(change))
        finally:
            for key in list(self._snapshot.assumed):
                self._snapshot.retract(key)
            self._scheduler.close()
            while self._snapshot.unsaved_penalties:
                self._snapshot.reorder(self._snapshot.unsaved_penalties.popitem()[0])

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._scheduler.note_time(time.time())

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        self._unseen.pop(either(old, new).key, None)
        self._wake.set()

    @property
    def _in_flight(self) -> int:
        settled = len(self._backing_off) + min(len(self._unseen), _MOST_UNSEEN)
        return len(self._snapshot.assumed) - settled

    async def _wait_for_work(self) -> None:
        while self._scheduler.idle or self._in_flight > _FEW_IN_FLIGHT or not self._is_fresh():
            self._wake.clear()
            # Becoming fresh again is no event of its own.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._wake.wait()

    async def _decide(self) -> list[WorkloadUpdate]:
        changes: list[WorkloadUpdate] = []
        pacer, started = Pacer(), time.monotonic()
        while not self._scheduler.idle and self._in_flight < _MOST_IN_FLIGHT:
            outcome = await pacer.run(self._scheduler.step(time.time()))
            changes += outcome.changes
            for start in range(0, len(outcome.explained), _EXPLAINED_AT_ONCE):
                self._explain(w.key for w in outcome.explained[start : start + _EXPLAINED_AT_ONCE])
                await pacer.yield_if_due()
            await pacer.yield_if_due()
            if changes and time.monotonic() - started > 0.05:
                break
        return changes

    def _unstored_reservations(self) -> list[Workload]:
        stored = self._snapshot.store.workloads
        assumed = self._snapshot.assumed.items()
        return [
            new for key, new in assumed if key not in self._unseen and reserves(stored[key], new)
        ]

    async def _store(self, change: WorkloadUpdate) -> None:
        old, new = change
        if self._is_assumed(new) and self._must_back_off.pop(old.uid, False):
            await self._back_off(change)
            return
        async with self._writers:
            if not self._is_assumed(new):
                return
            sent = time.monotonic()
            try:
                version = await store(self._leader, old, new)
            except ClusterError as error:
                failure = error
            else:
                if self._is_assumed(new):
                    self._unseen[new.key] = version
                    self._wake.set()
                return
        if isinstance(failure, ApiError) and failure.outdated:
            # The newer version should be on its way, and seeing it drops the assumption.
            await asyncio.sleep(1)
            if not self._is_assumed(new):
                return
        fields = {"object": "/".join(old.key), "error": failure}
        log.warning("cannot update Workload %(object)s: %(error)s", fields)
        self._failures[old.uid] = self._failures.get(old.uid, 0) + 1
        may_land = not isinstance(failure, ApiError) or failure.code >= 500
        if not (may_land and await self._fence_off(old, sent + TIMEOUT + 1)):
            await self._recover(change)

    async def _fence_off(self, old: Workload, deadline: float) -> bool:
        """Keeps a failed write from landing late, as even a 500 may. False if time ran out."""
        # The touch has it decided anew at once, so it is the next decision that backs off.
        if self._has_failed_often(old):
            self._must_back_off[old.uid] = True
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                await self._fence.void(old.namespace, old.name, old.resource_version)
        except TimeoutError:
            self._must_back_off.pop(old.uid, None)
            return False
        return True

    async def _recover(self, change: WorkloadUpdate) -> None:
        """Returns the quota of a failed write, but only once it is sure not to have landed."""
        old, new = change
        await asyncio.sleep(min(self._backoff_of(old), 1))
        if not await self._is_unchanged(change):
            return
        if self._has_failed_often(old):
            await self._back_off(change)
        else:
            self._retract(new)

    async def _back_off(self, change: WorkloadUpdate) -> None:
        """Lets others pass a Workload whose writes keep failing. It keeps its position."""
        old, _ = change
        aside = replace(old, requeue_at=0) if old.reservation is None else old
        self._snapshot.assume(aside)
        self._backing_off.add(old.key)
        self._wake.set()
        try:
            await asyncio.sleep(self._backoff_of(old))
        finally:
            self._backing_off.discard(old.key)
        self._retract(aside)

    def _retract(self, assumption: Workload) -> None:
        if self._is_assumed(assumption):
            self._snapshot.retract(assumption.key)

    def _has_failed_often(self, workload: Workload) -> bool:
        return self._failures.get(workload.uid, 0) > _TRIES_IN_PLACE

    def _backoff_of(self, workload: Workload) -> float:
        return min(0.1 * 2.0 ** min(self._failures.get(workload.uid, 0), 16), _LONGEST_PAUSE)

    async def _is_unchanged(self, change: WorkloadUpdate) -> bool:
        old, new = change
        while self._is_assumed(new):
            try:
                live = await self._leader.client.find(kinds.WORKLOAD.path(*old.key))
            except ClusterError:
                await asyncio.sleep(1)
            else:
                version = live["metadata"]["resourceVersion"] if live else None
                return version == old.resource_version and self._is_assumed(new)
        return False

    def _is_assumed(self, assumption: Workload) -> bool:
        return self._snapshot.assumed.get(assumption.key) is assumption
