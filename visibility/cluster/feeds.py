"""All the watches that feed one snapshot."""

import asyncio
import functools
import time
from collections.abc import Callable
from typing import Any

from visibility.cluster import kinds
from visibility.cluster.client import Client, Params
from visibility.cluster.mirror import Mirror
from visibility.cluster.watch import follow
from visibility.model import catalog, names, queues, v1beta1
from visibility.model.document import Document
from visibility.model.job import parse_job
from visibility.model.workload_codec import parse_workload
from visibility.snapshot.snapshot import Snapshot
from visibility.snapshot.table import R, Table

MAX_STALENESS = 30.0

_UPGRADES: dict[kinds.Kind, Callable[[Document], Document]] = {
    kinds.CLUSTER_QUEUE: v1beta1.upgrade_cluster_queue,
    kinds.COHORT: v1beta1.upgrade_cohort,
    kinds.WORKLOAD: v1beta1.upgrade_workload,
}


class Feeds:
    def __init__(self, client: Client, snapshot: Snapshot, kueue_version: str = "v1beta2") -> None:
        self._client = client
        self._kueue_version = kueue_version
        self._mirrors: list[Mirror[Any]] = []
        self._fresh_until = 0.0
        self.sources: list[tuple[str, Params]] = []
        """The path and query of each list."""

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
            self._feed(kinds.JOB, snapshot.jobs, parse_job, {"labelSelector": names.QUEUE_LABEL})
        self.settings = self.config_map(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)

    def config_map(self, namespace: str, name: str) -> Table[catalog.ConfigMap]:
        """Follows one more ConfigMap. Call it before `run`."""
        table = Table[catalog.ConfigMap]()
        only = {"fieldSelector": f"metadata.name={name}"}
        self._feed(kinds.CONFIG_MAP, table, catalog.parse_config_map, only, namespace)
        return table

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for mirror in self._mirrors:
                tasks.create_task(mirror.run())

    async def wait_until_synced(self) -> None:
        for mirror in self._mirrors:
            await mirror.synced.wait()

    @property
    def fresh(self) -> bool:
        """Every kind has been listed in full, and none is known to lag by more than 30 s."""
        now = time.monotonic()
        if now >= self._fresh_until:
            self._fresh_until = min(mirror.as_of for mirror in self._mirrors) + MAX_STALENESS
        return now < self._fresh_until

    def _feed(
        self,
        kind: kinds.Kind,
        table: Table[R],
        parse: Callable[[Document], R],
        params: Params | None = None,
        namespace: str = "",
    ) -> Mirror[R]:
        read = parse
        if self._kueue_version == "v1beta1" and kind.api_version == kinds.WORKLOAD.api_version:
            upgrade = _UPGRADES.get(kind, dict)
            kind = kind._replace(api_version=f"{names.KUEUE_GROUP}/v1beta1")

            def read(document: Document) -> R:
                return parse(upgrade(document))

        path = kind.path(namespace)
        mirror = Mirror(table, read, functools.partial(follow, self._client, path, params))
        self._mirrors.append(mirror)
        self.sources.append((path, params or {}))
        return mirror
