"""Connects the keeper of records to the watch of Workloads, and to the Secret of its database."""

import asyncio
import base64
import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from visibility.errors import VisibilityError
from visibility.insight.insight import Insight
from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers.informers import Informers
from visibility.kube.informers.watch import on_change
from visibility.model import kinds, names
from visibility.records.keeper import RecordKeeper, Watching
from visibility.records.recorder import Recorder

log = logging.getLogger(__name__)

KEY = "url"
_READ_SECONDS, _RETRY_SECONDS = 120.0, 2.0


@contextlib.contextmanager
def data_directory(given: Path | None) -> Iterator[Path]:
    """Where the embedded database goes: the given directory, or one that ends with the process."""
    with contextlib.ExitStack() as stack:
        try:
            if given:
                given.mkdir(parents=True, exist_ok=True)
            temporary = None if given else TemporaryDirectory(prefix=f"{names.APP}-")
        except OSError as error:
            if given:
                raise VisibilityError(f"--data-dir {given}: {error.strerror}") from None
            # The Deployment of an earlier release has no volume. All else works without one.
            log.warning("there is no directory for the embedded records; give --data-dir")
            temporary = None
        yield Path(stack.enter_context(temporary)) if temporary else given or Path("/")


class Records:
    def __init__(
        self, client: Client, insight: Insight, informers: Informers, directory: Path
    ) -> None:
        self._client, self._reflector = client, informers.workloads
        self._listed = (self._reflector.listed_at, 0.0)
        recorder = Recorder(insight, lambda: self._reflector.version > 0)
        self.keeper = RecordKeeper(recorder, insight.store, directory, self._watching)

    async def run(self) -> None:
        changed = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            if await self._read_secret():
                path = kinds.SECRET.path(names.NAMESPACE)
                tasks.create_task(on_change(self._client, path, names.RECORDS_SECRET, changed.set))
            tasks.create_task(self.keeper.run())
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_READ_SECONDS):
                        await changed.wait()
                changed.clear()
                await self._read_secret()

    async def _read_secret(self) -> bool:
        """False if the role of an earlier release does not let us."""
        path = kinds.SECRET.path(names.NAMESPACE, names.RECORDS_SECRET)
        while True:
            try:
                secret = await self._client.find(path)
            except ClusterError as error:
                if isinstance(error, ApiError) and error.code == 403:
                    return False
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                url = base64.b64decode(((secret or {}).get("data") or {}).get(KEY, ""))
                self.keeper.use(url.decode("utf-8-sig", "replace").strip() if secret else None)
                return True

    def _watching(self) -> Watching:
        offset = time.time() - time.monotonic()
        if self._listed[0] != self._reflector.listed_at:
            self._listed = (self._reflector.listed_at, self._reflector.listed_at + offset)
        return Watching(
            self._listed[1], max(self._reflector.as_of, self._reflector.changed_at) + offset
        )
