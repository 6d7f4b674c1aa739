"""One kind's reflector, with the watch that fills it and the check that it is fresh."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Generic

from visibility.cache.table import R, Table
from visibility.kube.client import Client, Params
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers import absent
from visibility.kube.informers.freshness import FreshnessCheck, Target
from visibility.kube.informers.reflector import Reflector
from visibility.kube.informers.served import served_as
from visibility.kube.informers.watch import WatchEvent, follow
from visibility.model import kinds
from visibility.model.document import Document

log = logging.getLogger(__name__)


class Informer(Generic[R]):
    """Follows one kind. Discovery picks one of `versions` before each list, to follow upgrades."""

    def __init__(
        self,
        client: Client,
        kind: kinds.Kind,
        table: Table[R],
        parse: Callable[[Document], R],
        *,
        versions: Sequence[str] = (),
        namespace: str = "",
        params: Params | None = None,
        optional: bool = False,
    ) -> None:
        """An `optional` kind is empty while it has no CRD, as those in `kinds.OPTIONAL` are."""
        self._client = client
        self._kind = kind
        self._is_optional = optional or kind in kinds.OPTIONAL
        self._versions = versions or (kind.api_version.split("/")[1:] if self._is_optional else ())
        self._namespace = namespace
        self._params = params or {}
        self._served: kinds.Kind | None = kind
        self.lists_from_cache = False
        self.reflector = Reflector(table, parse, self._events)

    async def probe(self) -> int:
        """Roughly counts it. Raises ClusterError unless it can be listed, or may be absent."""
        await self._discover()
        path, params = self._target()
        page = await self._client.get(path, {**params, "limit": 1})
        return int(page["metadata"].get("remainingItemCount", 0))

    async def forbidden(self) -> str:
        """The resource, with its group, if it may not be listed."""
        try:
            await self.probe()
        except ApiError as error:
            if error.code != 403:
                raise
            kind = self._served or kinds.CRD
            return f"{kind.plural}.{kind.group}".rstrip(".")
        return ""

    async def run(self, period: Callable[[], float]) -> None:
        """Follows the kind for ever. `period` gives the seconds between freshness checks."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.reflector.run())
            await FreshnessCheck(self._client, self.reflector, self._target, period).run()

    def _target(self) -> Target:
        if self._served is None:
            return absent.definition(self._kind)
        return Target(self._served.path(self._namespace), self._params)

    async def _events(self, version: str) -> AsyncGenerator[WatchEvent]:
        try:
            if not version:
                await self._discover()
        except ClusterError as error:
            log.info("cannot ask whether %s are served: %s", self._kind.plural, error)
            await asyncio.sleep(absent.RETRY_SECONDS)
            return
        if self._served:
            source = follow(self._client, *self._target(), version, self.lists_from_cache)
        else:
            source = absent.follow_crd(self._client, self._kind, version)
        async with contextlib.aclosing(source):
            async for event in source:
                yield event

    async def _discover(self) -> None:
        if not self._versions:
            return
        served = await served_as(self._client, self._kind, self._versions)
        if served and served != self._served:
            log.info("the cluster serves %s in %s", served.plural, served.api_version)
        if served or self._is_optional:
            self._served = served
