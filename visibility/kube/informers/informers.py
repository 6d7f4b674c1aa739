"""All the watches that feed one cache."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from visibility.cache.cache import Cache
from visibility.cache.table import R, Table
from visibility.kube.client import Client
from visibility.kube.informers.informer import Informer
from visibility.kube.informers.nodes import NodeInformers
from visibility.kube.informers.reflector import Reflector
from visibility.kube.informers.served import KUEUE_VERSIONS
from visibility.kube.informers.watch import only
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.job import parse_job
from visibility.model.kueue import catalog, queues, v1beta1
from visibility.model.kueue.limits import parse_limit
from visibility.model.kueue.workload_codec import parse_workload

MAX_STALENESS = 30.0
# Seconds between the checks of each kind. While Workloads change, kube-apiserver and this process
# may be slow, so a check gets more time to succeed.
IDLE_PERIOD, BUSY_PERIOD = 25.0, 10.0
_BACKGROUND_PERIOD = 120.0

_UPGRADES: dict[kinds.Kind, Callable[[Document], Document]] = {
    kinds.CLUSTER_QUEUE: v1beta1.upgrade_cluster_queue,
    kinds.COHORT: v1beta1.upgrade_cohort,
    kinds.WORKLOAD: v1beta1.upgrade_workload,
}


class Informers:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._observing = cache.mode is names.Mode.OBSERVE
        self._informers: dict[str, Informer[Any]] = {}
        """Those that answers and decisions depend on, by the name that a 503 gives them."""
        self._background: list[Informer[Any]] = []
        self._fresh_until = 0.0

        self.workloads = self._informer(kinds.WORKLOAD, cache.workloads, parse_workload)
        self._informer(kinds.CLUSTER_QUEUE, cache.cluster_queues, queues.parse_cluster_queue)
        self._informer(kinds.LOCAL_QUEUE, cache.local_queues, queues.parse_local_queue)
        self._informer(kinds.COHORT, cache.cohorts, queues.parse_cohort)
        self._informer(kinds.RESOURCE_FLAVOR, cache.flavors, catalog.parse_flavor)
        self._informer(kinds.ADMISSION_CHECK, cache.admission_checks, catalog.parse_admission_check)
        self._informer(kinds.NAMESPACE, cache.namespaces, catalog.parse_namespace)
        self._informer(kinds.LIMIT_RANGE, cache.limit_ranges, catalog.parse_limit_range)
        self._informer(kinds.RUNTIME_CLASS, cache.runtime_classes, catalog.parse_runtime_class)
        for kind, table in (
            (kinds.PRIORITY_CLASS, cache.priority_classes),
            (kinds.WORKLOAD_PRIORITY_CLASS, cache.workload_priority_classes),
        ):
            self._informer(kind, table, catalog.parse_priority_class)
        if cache.mode is names.Mode.ADMIT:
            self._informer(kinds.JOB, cache.jobs, parse_job)
            self._informer(kinds.CONCURRENCY_LIMIT, cache.limits.namespaced, parse_limit)
            self._informer(kinds.CLUSTER_CONCURRENCY_LIMIT, cache.limits.cluster_wide, parse_limit)
        self.settings = self.config_map(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)

    def config_map(
        self, namespace: str, name: str, background: bool = False
    ) -> Table[catalog.ConfigMap]:
        """Follows one more ConfigMap. Call it before `run`.

        One in the `background` is checked less often, and does not count for freshness.
        """
        table, kind = Table[catalog.ConfigMap](), kinds.CONFIG_MAP
        parse = catalog.parse_config_map
        informer = Informer(
            self._client, kind, table, parse, namespace=namespace, params=only(name)
        )
        if background:
            self._background.append(informer)
        else:
            self._informers[f"{kind.plural}/{name}"] = informer
        return table

    async def probe(self) -> None:
        """Raises ClusterError unless everything can be listed. Call it before `run`."""
        for informer in (*self._informers.values(), *self._background):
            await informer.probe()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers.values():
                tasks.create_task(informer.run(self._period))
            for informer in self._background:
                tasks.create_task(informer.run(lambda: _BACKGROUND_PERIOD))
            tasks.create_task(self._reindex())
            await NodeInformers(self._client, self._cache, MAX_STALENESS, self._period).run()

    def _period(self) -> float:
        is_busy = time.monotonic() - self.workloads.changed_at < MAX_STALENESS
        return BUSY_PERIOD if is_busy else IDLE_PERIOD

    async def _reindex(self) -> None:
        """Does the rest of the work that a change of limits brings, in slices."""
        while True:
            while self._cache.reindex_some():  # noqa: ASYNC110
                await asyncio.sleep(0)
            await asyncio.sleep(0.1)

    async def wait_until_synced(self) -> None:
        for informer in (*self._informers.values(), *self._background):
            await informer.reflector.synced.wait()

    @property
    def fresh(self) -> bool:
        """Every kind is known to hold all that etcd held 30 s ago."""
        now = time.monotonic()
        if now >= self._fresh_until:
            self._fresh_until = self._as_of + MAX_STALENESS
        return now < self._fresh_until

    @property
    def behind(self) -> list[str]:
        """The kinds that are not fresh."""
        oldest = time.monotonic() - MAX_STALENESS
        return sorted(
            name for name, informer in self._informers.items() if informer.reflector.as_of <= oldest
        )

    @property
    def staleness(self) -> float:
        """Seconds since the kind that lags most was known to be complete; infinite at first."""
        return time.monotonic() - self._as_of

    @property
    def _as_of(self) -> float:
        return min(informer.reflector.as_of for informer in self._informers.values())

    def _informer(
        self, kind: kinds.Kind, table: Table[R], parse: Callable[[Document], R]
    ) -> Reflector[R]:
        def read(document: Document) -> R:
            if kind in _UPGRADES and document.get("apiVersion") != kind.api_version:
                document = _UPGRADES[kind](document)
            return parse(document)

        is_kueues = self._observing and kind.api_version == kinds.WORKLOAD.api_version
        informer = Informer(
            self._client, kind, table, read, versions=KUEUE_VERSIONS if is_kueues else ()
        )
        self._informers[kind.plural] = informer
        return informer.reflector
