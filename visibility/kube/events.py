"""Kubernetes Events, sent one at a time in the background. They are hints: under load, some go."""

import asyncio
import logging
import time

from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.meta import Record
from visibility.model.times import format_time

log = logging.getLogger(__name__)

_CAPACITY = 2000
_CAPACITY_FOR_MINOR = 200
_PAUSE_SECONDS = 0.01


class Events:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._queue: asyncio.Queue[Document] = asyncio.Queue()

    def record(
        self,
        kind: kinds.Kind,
        about: Record,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        minor: bool = False,
    ) -> None:
        if self._queue.qsize() >= (_CAPACITY_FOR_MINOR if minor else _CAPACITY):
            return
        now = format_time(time.time())
        name = f"{about.name[:200].rstrip('.-')}.{time.time_ns():x}"
        involved = {"namespace": about.namespace, "name": about.name, "uid": about.uid}
        event = {
            "metadata": {"name": name, "namespace": about.namespace or "default"},
            "involvedObject": {"apiVersion": kind.api_version, "kind": kind.name, **involved},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:1024],
            "source": {"component": names.APP},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        self._queue.put_nowait(event)

    async def run(self) -> None:
        while True:
            event = await self._queue.get()
            try:
                await self._client.create(kinds.EVENT.path(event["metadata"]["namespace"]), event)
            except ClusterError as error:
                if not (isinstance(error, ApiError) and error.outdated):
                    log.info("dropped an Event: %s", error)
            await asyncio.sleep(_PAUSE_SECONDS)
