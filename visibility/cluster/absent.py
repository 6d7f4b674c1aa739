"""The news of a kind that the cluster does not have."""

import asyncio
import time
from collections.abc import AsyncGenerator

from visibility.cluster.watch import News, Signal

DISCOVERY_SECONDS = 5.0


async def nothing() -> AsyncGenerator[News]:
    while True:
        yield News(Signal.LISTING, {})
        yield News(Signal.LISTED, {}, "0", time.monotonic())
        await asyncio.sleep(DISCOVERY_SECONDS)
