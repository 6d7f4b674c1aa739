"""Keeps a former leader's late writes from reserving quota.

A leader may be paused between deciding and writing, for any length of time, so checking a clock
cannot make it safe. Instead it lists each reservation on the Lease before sending it, which fails
once it has been replaced. The next leader reads that list and touches each Workload on it. Every
write is conditional on a resourceVersion, so after that none of them can land any more.
"""

import asyncio
import logging
from collections.abc import Iterable

import msgspec

from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers.reflector import Reflector
from visibility.kube.lease import Lease
from visibility.kube.writes import update
from visibility.model import kinds
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Record
from visibility.model.names import FENCE_ANNOTATION

log = logging.getLogger(__name__)


class _Note(msgspec.Struct):
    seen: int = 0
    """Every earlier reservation is at or before this resourceVersion."""
    writing: list[tuple[str, str, str]] = []
    """Namespace, name, and the resourceVersion that the write is conditional on."""


class Fence:
    def __init__(self, client: Client, lease: Lease, reflector: Reflector[Workload]) -> None:
        self._client = client
        self._lease = lease
        self._reflector = reflector

    async def declare(self, reserving: Iterable[Workload], stored: Iterable[int]) -> None:
        """Lists on the Lease every reservation that is not known to be stored.

        `stored` has the resourceVersions of writes that the watch has yet to bring. The next
        leader waits for those instead.
        """
        writing = [(w.namespace, w.name, w.resource_version) for w in reserving]
        note = _Note(max([self._reflector.newest, *stored]), writing)
        await self._lease.store_note(msgspec.json.encode(note).decode())

    async def take_over(self) -> None:
        """Returns once the cache holds every reservation that earlier leaders will ever make."""
        try:
            note = msgspec.json.decode(self._lease.note or "{}", type=_Note)
        except msgspec.DecodeError as error:
            log.warning("ignoring the previous leader's unreadable note: %s", error)
            note = _Note()
        versions = await asyncio.gather(*(self.void(*write) for write in note.writing))
        await self._reflector.catch_up(max([note.seen, *versions]))

    async def void(self, namespace: str, name: str, version: str) -> int:
        """Touches a Workload until its resourceVersion is not `version`; returns the new one."""
        record = Record(namespace=namespace, name=name, resource_version=version)
        touch = {"metadata": {"annotations": {FENCE_ANNOTATION: version}}}
        while True:
            try:
                live = await self._client.find(kinds.WORKLOAD.path(namespace, name))
                if live is None:
                    return 0
                if live["metadata"]["resourceVersion"] != version:
                    return int(live["metadata"]["resourceVersion"])
                await update(self._client, kinds.WORKLOAD, record, touch)
            except ClusterError as error:
                if not (isinstance(error, ApiError) and error.outdated):
                    fields = {"object": f"{namespace}/{name}", "error": error}
                    log.warning("admission waits until %(object)s is fenced: %(error)s", fields)
                    await asyncio.sleep(1)
