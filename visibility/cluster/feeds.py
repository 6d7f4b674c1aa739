"""All the watches that feed one snapshot."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable
from typing import Any, NamedTuple

from visibility.cluster import kinds
from visibility.cluster.absent import DISCOVERY_SECONDS, nothing
from visibility.cluster.client import Client, Params
from visibility.cluster.errors import ClusterError
from visibility.cluster.fleet_feeds import FleetFeeds
from visibility.cluster.mirror import Mirror
from visibility.cluster.served import served_versions
from visibility.cluster.watch import News, follow
from visibility.model import catalog, names, queues, v1beta1
from visibility.model.document import Document
from visibility.model.job import parse_job
from visibility.model.limits import parse_limit
from visibility.model.workload_codec import parse_workload
from visibility.snapshot.snapshot import Snapshot
from visibility.snapshot.table import R, Table

log = logging.getLogger(__name__)

MAX_STALENESS = 30.0

# Without one of these there is no order, so its absence must not pass for an empty list.
_ESSENTIAL = (kinds.WORKLOAD, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE)

_UPGRADES: dict[kinds.Kind, Callable[[Document], Document]] = {
    kinds.CLUSTER_QUEUE: v1beta1.upgrade_cluster_queue,
    kinds.COHORT: v1beta1.upgrade_cohort,
    kinds.WORKLOAD: v1beta1.upgrade_workload,
}


class _Feed(NamedTuple):
    kind: kinds.Kind
    namespace: str
    params: Params
    mirror: Mirror[Any]


class Feeds:
    def __init__(self, client: Client, snapshot: Snapshot) -> None:
        self._client = client
        self._snapshot = snapshot
        self._observing = snapshot.mode is names.Mode.OBSERVE
        self._feeds: list[_Feed] = []
        self._fresh_until = 0.0
        self._served_as: dict[kinds.Kind, str | None] = {}
        """The apiVersion to ask Kueue for; None for a kind that it does not have."""

        self.workloads = self._feed(kinds.WORKLOAD, snapshot.workloads, parse_workload)
        self._feed(kinds.CLUSTER_QUEUE, snapshot.cluster_queues, queues.parse_cluster_queue)
        self._feed(kinds.LOCAL_QUEUE, snapshot.local_queues, queues.parse_local_queue)
        self._feed(kinds.COHORT, snapshot.cohorts, queues.parse_cohort)
        self._feed(kinds.RESOURCE_FLAVOR, snapshot.flavors, catalog.parse_flavor)
        self._feed(kinds.ADMISSION_CHECK, snapshot.admission_checks, catalog.parse_admission_check)
        self._feed(kinds.NAMESPACE, snapshot.namespaces, catalog.parse_namespace)
        self._feed(kinds.LIMIT_RANGE, snapshot.limit_ranges, catalog.parse_limit_range)
        self._feed(kinds.RUNTIME_CLASS, snapshot.runtime_classes, catalog.parse_runtime_class)
        for kind, table in (
            (kinds.PRIORITY_CLASS, snapshot.priority_classes),
            (kinds.WORKLOAD_PRIORITY_CLASS, snapshot.workload_priority_classes),
        ):
            self._feed(kind, table, catalog.parse_priority_class)
        if snapshot.mode is names.Mode.ADMIT:
            self._feed(kinds.JOB, snapshot.jobs, parse_job)
            self._feed(kinds.CONCURRENCY_LIMIT, snapshot.limits.namespaced, parse_limit)
            self._feed(kinds.CLUSTER_CONCURRENCY_LIMIT, snapshot.limits.cluster_wide, parse_limit)
        self.settings = self.config_map(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)

    def config_map(self, namespace: str, name: str) -> Table[catalog.ConfigMap]:
        """Follows one more ConfigMap. Call it before `run`."""
        table = Table[catalog.ConfigMap]()
        only = {"fieldSelector": f"metadata.name={name}"}
        self._feed(kinds.CONFIG_MAP, table, catalog.parse_config_map, only, namespace)
        return table

    async def probe(self) -> None:
        """Raises ClusterError unless everything can be listed. Call it before `run`."""
        if self._observing:
            await self._discover()
        for feed in self._feeds:
            if path := self._path(feed.kind, feed.namespace):
                await self._client.get(path, {**feed.params, "limit": 1})

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(feed.mirror.run()) for feed in self._feeds]
            tasks.create_task(self._reseat())
            tasks.create_task(FleetFeeds(self._client, self._snapshot, MAX_STALENESS).run())
            # Kueue may be upgraded under us. The tables keep answering while they are listed anew.
            while self._observing:
                await asyncio.sleep(DISCOVERY_SECONDS)
                try:
                    moved = await self._discover()
                except ClusterError as error:
                    log.info("cannot ask which versions Kueue serves: %s", error)
                    continue
                for index, feed in enumerate(self._feeds):
                    if feed.kind in moved:
                        running[index].cancel()
                        await asyncio.wait([running[index]])
                        running[index] = tasks.create_task(feed.mirror.run())

    async def _reseat(self) -> None:
        """Does the rest of the work that a change of limits brings, in slices."""
        while True:
            while self._snapshot.reseat_some():  # noqa: ASYNC110
                await asyncio.sleep(0)
            await asyncio.sleep(0.1)

    async def wait_until_synced(self) -> None:
        for feed in self._feeds:
            await feed.mirror.synced.wait()

    @property
    def fresh(self) -> bool:
        """Every kind has been listed in full, and none is known to lag by more than 30 s."""
        now = time.monotonic()
        if now >= self._fresh_until:
            self._fresh_until = min(feed.mirror.as_of for feed in self._feeds) + MAX_STALENESS
        return now < self._fresh_until

    @property
    def staleness(self) -> float:
        """Seconds since the kind that lags most was known to be complete; infinite at first."""
        return time.monotonic() - min(feed.mirror.as_of for feed in self._feeds)

    def _feed(
        self,
        kind: kinds.Kind,
        table: Table[R],
        parse: Callable[[Document], R],
        params: Params | None = None,
        namespace: str = "",
    ) -> Mirror[R]:
        def read(document: Document) -> R:
            if kind in _UPGRADES and document.get("apiVersion") != kind.api_version:
                document = _UPGRADES[kind](document)
            return parse(document)

        def news() -> AsyncGenerator[News]:
            path = self._path(kind, namespace)
            return follow(self._client, path, params) if path else nothing()

        mirror = Mirror(table, read, news)
        self._feeds.append(_Feed(kind, namespace, params or {}, mirror))
        return mirror

    def _path(self, kind: kinds.Kind, namespace: str) -> str | None:
        version = self._served_as.get(kind, kind.api_version)
        return kind._replace(api_version=version).path(namespace) if version else None

    async def _discover(self) -> set[kinds.Kind]:
        """Returns the kinds whose version has changed."""
        served, moved = await served_versions(self._client), set()
        for kind in (feed.kind for feed in self._feeds):
            version = served.get(kind.plural)
            if kind.api_version != kinds.WORKLOAD.api_version:
                continue
            if version is None and kind in _ESSENTIAL:
                continue
            if version != self._served_as.get(kind, kind.api_version):
                log.info("Kueue serves %s in %s", kind.plural, version or "no version")
                self._served_as[kind] = version
                moved.add(kind)
        return moved
