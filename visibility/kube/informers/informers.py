"""All the watches that feed one cache."""

import asyncio
import time
from typing import Any

from visibility.cache.cache import Cache
from visibility.cache.table import Table
from visibility.kube.client import Client
from visibility.kube.informers.informer import Informer
from visibility.kube.informers.integrations import IntegrationInformers
from visibility.kube.informers.nodes import NodeInformers
from visibility.kube.informers.served import KUEUE_VERSIONS
from visibility.kube.informers.watch import only
from visibility.model import kinds, names
from visibility.model.kueue import catalog
from visibility.pacing import Pacer

MAX_STALENESS = 30.0
# Seconds between the checks of each kind. While Workloads change, kube-apiserver and this process
# may be slow, so a check gets more time to succeed.
IDLE_PERIOD, BUSY_PERIOD = 25.0, 10.0
_BACKGROUND_PERIOD = 120.0


class Informers:
    def __init__(
        self, client: Client, cache: Cache, settings: Table[catalog.ConfigMap] | None = None
    ) -> None:
        """Given `settings`, it does not follow their ConfigMap."""
        self._client = client
        self._cache = cache
        self._informers: dict[str, Informer[Any]] = {}
        """Those that answers and decisions depend on, by the name that a 503 gives them."""
        self._background: list[Informer[Any]] = []
        self._fresh_until = 0.0

        versions = KUEUE_VERSIONS if cache.store.mode is names.Mode.OBSERVE else ()
        for kind, registered in cache.store.kinds.items():
            if cache.store.mode is names.Mode.ADMIT or not registered.admit_only:
                is_kueues = kind.api_version == kinds.WORKLOAD.api_version
                self._informers[kind.plural] = Informer(
                    client,
                    kind,
                    registered.table,
                    registered.parse,
                    versions=versions if is_kueues else (),
                )
        self._integrations = IntegrationInformers(client, cache.store, MAX_STALENESS, self._period)
        self.workloads = self._informers[kinds.WORKLOAD.plural].reflector
        self._submitter_source = cache.store.submitter_source
        cache.on_settings.append(self._settings_changed)
        if settings is None:
            settings = self.config_map(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)
        self.settings = settings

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

    async def forbidden(self) -> list[str]:
        """What may not be listed, as RBAC names it. Raises ClusterError for any other failure."""
        found = await asyncio.gather(*(each.forbidden() for each in self._informers.values()))
        return sorted(set(filter(None, found)))

    async def prefer_cached_lists(self, most: int) -> None:
        """They take a third of the time, but far more memory, so not for over `most` objects."""
        for kind in (kinds.WORKLOAD, kinds.JOB):
            if informer := self._informers.get(kind.plural):
                informer.lists_from_cache = await informer.probe() < most

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers.values():
                tasks.create_task(informer.run(self._period))
            for informer in self._background:
                tasks.create_task(informer.run(lambda: _BACKGROUND_PERIOD))
            tasks.create_task(self._reindex())
            if self._cache.store.mode is names.Mode.ADMIT:
                tasks.create_task(self._integrations.run())
            await NodeInformers(self._client, self._cache, MAX_STALENESS, self._period).run()

    def _settings_changed(self) -> None:
        if self._submitter_source != (source := self._cache.store.submitter_source):
            self._submitter_source = source
            self.workloads.read_again()

    def _period(self) -> float:
        is_busy = time.monotonic() - self.workloads.changed_at < MAX_STALENESS
        return BUSY_PERIOD if is_busy else IDLE_PERIOD

    async def _reindex(self) -> None:
        """Does the rest of the work that a change of limits brings, in slices."""
        while True:
            await Pacer().run(self._cache.reindex_slots())
            await asyncio.sleep(0.1)

    async def wait_until_synced(self) -> None:
        for informer in (*self._informers.values(), *self._background):
            await informer.reflector.synced.wait()

    @property
    def fresh(self) -> bool:
        """Whether every kind is known to hold all that etcd held 30 s ago."""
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
