"""Every replica writes the records that it sees, and the database keeps the first of each.

So no record depends on who leads, and one that a replica loses is stored by another.
"""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection, select

from visibility.cache.store import Store
from visibility.records import reading, tables, writing
from visibility.records.connection import postgresql_engine, sqlite_engine
from visibility.records.database import Database
from visibility.records.queries import (
    Filter,
    RecordPage,
    RecordQuery,
    UnavailableError,
    UsagePage,
)
from visibility.records.recorder import Recorder

log = logging.getLogger(__name__)
T = TypeVar("T")

MOST_EMBEDDED = 1_000_000
_BATCH = 100
_PAUSE, _PAUSE_AFTER_FAILURE, _LAST_TRY = 0.2, 2.0, 2.0
_COVER_SECONDS, _PRUNE_SECONDS = 5.0, 600.0


class Watching(NamedTuple):
    """A period in which the watch of Workloads has missed nothing."""

    since: float
    until: float


class RecordKeeper:
    def __init__(
        self, recorder: Recorder, store: Store, directory: Path, watching: Callable[[], Watching]
    ) -> None:
        self.recorder = recorder
        self._store, self._watching = store, watching
        self._embedded = self._database = Database(sqlite_engine(directory))
        self._url: str | None = None
        self._switched = asyncio.Event()
        self._periods: list[writing.Row] = []
        self._began_with: tuple[float, int] | None = None
        self._covered_at = self._pruned_at = 0.0
        self._has_embedded_records = False
        self._is_ready = asyncio.Event()
        self.problem = ""
        """Why the last write failed; empty if it did not."""

    def use(self, url: str | None) -> None:
        """Turns to a PostgreSQL, or with None to the embedded database."""
        if url != self._url:
            self._url = url
            self._switched.set()

    async def page(self, query: RecordQuery) -> RecordPage:
        return await self._read(partial(reading.page, query=query))

    async def usage(self, wanted: Filter) -> UsagePage:
        return await self._read(partial(reading.usage, wanted=wanted))

    async def run(self) -> None:
        """Run it once the cache is in sync."""
        try:
            while True:
                self._switch()
                async with asyncio.TaskGroup() as tasks:
                    keeping = tasks.create_task(self._keep())
                    await self._switched.wait()
                    keeping.cancel()
        except asyncio.CancelledError:
            self._covered_at = 0
            with contextlib.suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(_LAST_TRY):
                    await self._flush()
            if self.recorder and self._url is not None:
                log.warning("stopping with %d records that are not stored", len(self.recorder))
            self._database.close()
            raise

    def _switch(self) -> None:
        self._switched.clear()
        self._is_ready.clear()
        if not self._database.is_embedded:
            self._database.close()
            # What was written there since is not in the next one.
            self._periods, self._began_with = [], None
        shared = None if self._url is None else Database(postgresql_engine(self._url))
        self._database, self._covered_at = shared or self._embedded, 0
        self.recorder.begin_again()
        log.info("records go to %s", "PostgreSQL" if shared else "the embedded SQLite")

    async def _read(self, work: Callable[[Connection], T]) -> T:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0 if self.problem else _LAST_TRY):
                await self._is_ready.wait()
        if not self._is_ready.is_set():
            raise UnavailableError(self.problem or "it is being opened")
        return await self._database.read(work)

    async def _keep(self) -> None:
        while True:
            try:
                await self._carry_over()
                await self._flush()
                await self._prune()
            except UnavailableError as error:
                if not self.problem:
                    log.warning("records wait, as their database cannot be used: %s", error)
                self.problem, self._covered_at = str(error), 0
            # Records must never stop admission, whatever is wrong with them or with us.
            except Exception as error:
                if self.problem != repr(error):
                    log.exception("cannot store records")
                self.problem = repr(error)
            else:
                if self.problem:
                    log.info("records are being stored again")
                self.problem = ""
                self._is_ready.set()
            await asyncio.sleep(_PAUSE_AFTER_FAILURE if self.problem else _PAUSE)

    async def _flush(self) -> None:
        """Stores all that waits, and then notes that nothing is missing up to now."""
        self._extend_coverage()
        periods = [dict(each) for each in self._periods]
        oldest = time.time() - self._retention
        for _ in range(0, len(self.recorder), _BATCH):
            batch = self.recorder.batch(_BATCH)
            kept = [each for each in batch if each.ended >= oldest]
            await self._database.write(partial(writing.add, records=kept))
            self.recorder.stored(batch)
        if abs(time.time() - self._covered_at) > _COVER_SECONDS or periods[1:]:
            await self._database.write(partial(writing.cover, periods=periods))
            self._covered_at, self._periods = time.time(), self._periods[-1:]
        self._has_embedded_records |= self._database.is_embedded

    def _extend_coverage(self) -> None:
        since, until = self._watching()
        state, began = (since, self.recorder.dropped), self._began_with
        if state != began:
            dropped = self.recorder.dropped - began[1] if began else 0
            # After a loss, or a change of database, only what follows is known to be whole.
            start = time.time() if dropped or (began is None and self._pruned_at) else since
            if dropped and self._periods[-1]["dropped"] and self._periods[1:]:
                # An outage goes on, and one row is enough for all that it costs.
                dropped += self._periods.pop()["dropped"]
            period = {"id": uuid.uuid4().hex, "since": int(start) + 1, "dropped": dropped}
            self._periods.append(period)
            self._began_with = state
        self._periods[-1]["until"] = max(self._periods[-1]["since"], int(until))

    async def _prune(self) -> None:
        # The default must not cut short a longer retention that cannot be read just now.
        if self._store.settings_known and time.time() - self._pruned_at > _PRUNE_SECONDS:
            most = MOST_EMBEDDED if self._database.is_embedded else None
            prune = partial(writing.prune, before=int(time.time() - self._retention), most=most)
            if not await self._database.write(prune):
                self._pruned_at = time.time()

    async def _carry_over(self) -> None:
        """Copies the embedded records into the PostgreSQL that has taken their place."""
        if self._database.is_embedded or not self._has_embedded_records:
            return
        query = RecordQuery(Filter(), 5 * _BATCH)
        while True:
            records, following, _ = await self._embedded.read(partial(reading.page, query=query))
            await self._database.write(partial(writing.add, records=records))
            if following is None:
                break
            query = query._replace(before=following)
        periods = await self._embedded.read(
            lambda connection: [r._asdict() for r in connection.execute(select(tables.coverage))]
        )
        await self._database.write(partial(writing.cover, periods=periods))
        self._has_embedded_records = False

    @property
    def _retention(self) -> float:
        return self._store.settings.records.retention if self._store.settings_known else time.time()
