"""Runs statements in threads, so that a database that hangs holds up nothing else."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from visibility.records.connection import READERS, migrate
from visibility.records.queries import UnavailableError

T = TypeVar("T")
_READ_SECONDS = 10.0


class Database:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._readers = asyncio.Semaphore(READERS)
        self._writer = asyncio.Semaphore()
        self.is_embedded = engine.dialect.name == "sqlite"
        self.is_migrated = False

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Runs one transaction, however long that takes. Raises UnavailableError."""
        try:
            if not self.is_migrated:
                await self._run(migrate, self._writer)
                self.is_migrated = True
            return await self._run(work, self._writer)
        except UnavailableError:
            # It may come back empty, as from a new volume.
            self.is_migrated = False
            raise

    async def read(self, work: Callable[[Connection], T]) -> T:
        try:
            async with asyncio.timeout(_READ_SECONDS):
                return await self._run(work, self._readers)
        except TimeoutError:
            raise UnavailableError(f"no answer in {_READ_SECONDS:g} s") from None

    def close(self) -> None:
        self._engine.dispose()

    async def _run(self, work: Callable[[Connection], T], seats: asyncio.Semaphore) -> T:
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T | Exception] = loop.create_future()

        def settle(result: T | Exception) -> None:
            # The seat is the thread's, which goes on after its caller has given up.
            seats.release()
            if not outcome.done():
                outcome.set_result(result)

        def transact() -> None:
            result = self._transact(work)
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(settle, result)

        await seats.acquire()
        # Not an executor's thread, since the process waits for those before it exits.
        threading.Thread(target=transact, daemon=True).start()
        if isinstance(result := await outcome, Exception):
            raise result
        return result

    def _transact(self, work: Callable[[Connection], T]) -> T | Exception:
        try:
            with self._engine.begin() as connection:
                return work(connection)
        except SQLAlchemyError as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            return UnavailableError(" ".join(str(cause).split())[:500])
        except Exception as error:
            return error
