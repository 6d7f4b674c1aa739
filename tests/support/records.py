"""Records for a cache that no server watches."""

import asyncio
import contextlib
import tempfile
import time
from pathlib import Path

from visibility.records.keeper import RecordKeeper, Watching
from visibility.records.recorder import Recorder


@contextlib.asynccontextmanager
async def recording(source, url=None):
    """Gives a Source its records, and yields their keeper."""
    insight, began = source.unchecked_insight, time.time()
    recorder = Recorder(insight, lambda: True)
    with tempfile.TemporaryDirectory() as directory:
        keeper = RecordKeeper(
            recorder, insight.store, Path(directory), lambda: Watching(began - 1, time.time())
        )
        keeper.use(url)
        source.records, source.forecaster.on_estimate = keeper, recorder.note_estimate
        running = asyncio.create_task(keeper.run())
        try:
            yield keeper
        finally:
            running.cancel()
            await asyncio.wait([running])


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def stored(*keepers):
    await until(lambda: not any(keeper.recorder or keeper.problem for keeper in keepers))
