"""Proves, with reads that reach etcd, that a reflector missed nothing; or reconnects its watch.

No watch can prove that. A kube-apiserver that has lost etcd still sends bookmarks and ends watches
on time, and a dead connection looks like a quiet cluster. Nor can a read of something else, which
another kube-apiserver may answer. So each table is compared with a consistent list of its kind.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from visibility.kube.client import Client, Params
from visibility.kube.errors import ApiError, ClusterError, UnreachableError
from visibility.kube.informers.reflector import Reflector
from visibility.kube.informers.watch import EventType, needs_relist, watch
from visibility.model.document import Document
from visibility.model.meta import key_of

log = logging.getLogger(__name__)

# Up to this many objects are compared one by one.
MOST_COMPARED = 500
# Allowed for a write to get from etcd into a watch.
LAG_SECONDS = 2.0
RETRY_SECONDS = 0.5
_LONGEST_RETRY = 4.0
# A watch that is behind, but delivers, keeps its connection for this long.
_LONGEST_BACKLOG = 20.0
# The first is short, to leave time for a second try before the reflector is stale.
_TIMEOUTS = (3.0, 3.0, 6.0, 10.0)
_SHORT_WATCH = 3
_POLL_SECONDS = 0.1
_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Target(NamedTuple):
    """What a reflector lists and watches."""

    path: str
    params: Params


class _BehindError(ClusterError):
    """The watch has not delivered what a read shows."""


@dataclass
class FreshnessCheck:
    """Moves a reflector's `as_of` on, each time that it is `period()` seconds old."""

    client: Client
    reflector: Reflector[Any]
    target: Callable[[], Target]
    period: Callable[[], float]

    async def run(self) -> None:
        failures = 0
        while True:
            await self._wait_until_due()
            target, began = self.target(), time.monotonic()
            try:
                await self.check(target, _TIMEOUTS[min(failures, len(_TIMEOUTS) - 1)])
                failures = 0
            except ClusterError as error:
                is_moving = self.reflector.changed_at > began
                is_late = time.monotonic() - self.reflector.as_of > _LONGEST_BACKLOG
                if is_late or not (is_moving and isinstance(error, _BehindError)):
                    self._reconnect(target, error, failures)
                await asyncio.sleep(min(RETRY_SECONDS * failures, _LONGEST_RETRY) + _POLL_SECONDS)
                failures += 1

    def _reconnect(self, target: Target, error: ClusterError, failures: int) -> None:
        level = logging.WARNING if failures > 1 else logging.INFO
        fields = {"path": target.path, "error": error}
        log.log(level, "reconnecting the watch of %(path)s: %(error)s", fields)
        self.client.reconnect_after(error)
        # A list that has begun meanwhile is left to finish.
        if self.reflector.version:
            self.reflector.restart(relist=needs_relist(error))

    async def check(self, target: Target, timeout: float) -> None:
        """Raises ClusterError unless the table has all that etcd had at the time of the call."""
        reflector, asked = self.reflector, time.monotonic()
        if self._is_small:
            page = await self._read(self.client, target, MOST_COMPARED + 1, timeout)
            if not page["metadata"].get("continue"):
                await self._compare(page.get("items") or [], asked)
                return
        # One connection leads to one kube-apiserver, so the read vouches for the watch after it.
        async with self.client.dedicated() as client:
            page = await self._read(client, target, 1, timeout)
            # On a busy kind the next event tells.
            if await self._until(lambda: reflector.as_of >= asked, LAG_SECONDS / 4):
                return
            # A proxy that routes each request by itself may break that tie. A count holds even so.
            others, version = page["metadata"].get("remainingItemCount"), reflector.version
            is_same_size = others in (None, reflector.count - 1)
            if version and is_same_size and await _is_quiet(client, target, version):
                reflector.expect(version, asked - LAG_SECONDS)
                return
        # The watch may be working through a backlog. It counts when it gets there, even if late.
        if not await self._until(lambda: reflector.as_of >= asked):
            raise _BehindError("it has not delivered changes that another read shows")

    @property
    def _is_small(self) -> bool:
        return len(self.reflector.table) <= MOST_COMPARED

    async def _wait_until_due(self) -> None:
        while True:
            # The check of a large kind takes longer, and proves less.
            early = 0 if self._is_small else _SHORT_WATCH
            left = self.reflector.as_of + self.period() - early - time.monotonic()
            if left <= 0 and self.reflector.version:
                return
            await asyncio.sleep(min(max(left, _POLL_SECONDS), 1))

    async def _read(self, client: Client, target: Target, limit: int, timeout: float) -> Document:
        """Lists with no resourceVersion, which is consistent: kube-apiserver has to ask etcd."""
        asked, version = time.monotonic(), self.reflector.version
        params = {**target.params, "limit": limit}
        page = await client.request(
            "GET", target.path, params=params, accept=_METADATA, timeout=timeout
        )
        revision = int(page["metadata"]["resourceVersion"])
        if revision < version:
            raise ApiError(410, "Expired", "etcd has gone back in time, as after a restore")
        self.reflector.expect(revision, asked)
        return page

    async def _compare(self, items: list[Document], asked: float) -> None:
        """Checks that the table is past a whole list's last write, and has no other object."""
        reflector, keys = self.reflector, {key_of(item) for item in items}
        last_write = max((int(item["metadata"]["resourceVersion"]) for item in items), default=1)

        def matches() -> bool:
            return reflector.version >= last_write and keys.issuperset(reflector.table)

        if not await self._until(lambda: reflector.as_of >= asked or matches()):
            raise _BehindError("it has not delivered changes that a list shows")
        reflector.as_of = max(reflector.as_of, asked)

    async def _until(self, condition: Callable[[], bool], seconds: float | None = None) -> bool:
        for _ in range(round((seconds or LAG_SECONDS) / _POLL_SECONDS)):
            if condition():
                return True
            await asyncio.sleep(_POLL_SECONDS)
        return condition()


async def _is_quiet(client: Client, target: Target, version: int) -> bool:
    """Whether a short watch finds no change after this version."""
    opened: list[float] = []
    stream = watch(
        client, *target, str(version), _SHORT_WATCH, lambda: opened.append(time.monotonic())
    )
    async with contextlib.aclosing(stream):
        async for event in stream:
            # A bookmark comes after all that had happened when the watch began, if it comes at all.
            return event.type is EventType.BOOKMARK
    # A struggling server may use up the time before it answers, and then send nothing.
    if time.monotonic() - opened[-1] < LAG_SECONDS:
        raise UnreachableError("a second watch ended too soon to show anything")
    return True
