"""What every replica does in observe mode to keep its answers in step with Kueue."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass

from visibility.api.source import Source
from visibility.controllers.settings import SettingsLoader
from visibility.install.kueue_settings import USUAL_NAME, find_kueue_settings
from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers.watch import on_change
from visibility.model import kinds

log = logging.getLogger(__name__)

# Only a ConfigMap of the usual name can be watched. This is for any other, and for a move.
_READ_SECONDS = 30
_REVIEW_SECONDS = 0.5


@dataclass
class BesideKueue:
    client: Client
    settings: SettingsLoader
    source: Source

    async def read_settings(self) -> None:
        try:
            self.settings.follow_kueue(await find_kueue_settings(self.client))
        except ClusterError as error:
            level = logging.WARNING if isinstance(error, ApiError) else logging.INFO
            log.log(level, "cannot look for Kueue's configuration: %s", error)

    async def run(self) -> None:
        changed = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            path = kinds.CONFIG_MAP.path()
            tasks.create_task(on_change(self.client, path, USUAL_NAME, changed.set))
            tasks.create_task(self._review_refusals())
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_READ_SECONDS):
                        await changed.wait()
                changed.clear()
                await self.read_settings()
                await asyncio.sleep(1)

    async def _review_refusals(self) -> None:
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            await self.source.review_refusals()
