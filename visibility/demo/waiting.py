"""Polls a cluster until a goal is reached or the time is up."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from visibility.errors import VisibilityError
from visibility.kube.errors import ApiError, ClusterError

TIMEOUT = 60.0


def is_transient(error: ClusterError) -> bool:
    return not isinstance(error, ApiError) or error.code == 429 or error.code >= 500


async def until(
    probe: Callable[[], Awaitable[bool]],
    goal: str,
    check: Callable[[], None],
    timeout: float = TIMEOUT,
) -> None:
    """Polls through transient errors. `check` raises when there is no point in waiting on."""
    deadline = time.monotonic() + timeout
    while True:
        detail = ""
        try:
            if await probe():
                return
        except ClusterError as error:
            if not is_transient(error):
                raise
            detail = f": {error}"
        check()
        if time.monotonic() > deadline:
            raise VisibilityError(f"waited {timeout:g} s for {goal}{detail}")
        await asyncio.sleep(0.2)
