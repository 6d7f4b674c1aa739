"""The reading half of a replica: watches, cache and handlers, with no port and no controller."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

from apiservice import InProcess, User
from visibility.api.budget import Budget
from visibility.api.groups import groups
from visibility.api.resources.records import RECORDS, USAGE
from visibility.api.source import Source
from visibility.cache.cache import Cache
from visibility.cache.table import Table
from visibility.controllers.settings import SettingsLoader
from visibility.errors import VisibilityError
from visibility.install.kueue_settings import find_kueue_settings
from visibility.install.state import has_mutable_job_resources, has_our_crds, kueue_version
from visibility.kube.client import Client
from visibility.kube.errors import ApiError
from visibility.kube.informers.informers import Informers
from visibility.model import kinds, names
from visibility.model.kueue.catalog import ConfigMap, parse_config_map
from visibility.model.names import Mode
from visibility.pacing import Pacer

# Nobody else is served here, so forecasts may have most of a core.
_CPU_SHARE, _CPU_BURST = 0.8, 2.0
_MOST_IN_ONE_LIST = 30_000
_REVIEW_SECONDS = 0.55
_POLL_SECONDS, _NODE_SECONDS = 0.05, 30.0


class LocalReplica:
    def __init__(self, client: Client, mode: Mode) -> None:
        self._client = client
        self.cache = Cache(mode, time.time)
        self._settings = Table[ConfigMap]()
        self._informers = informers = Informers(client, self.cache, self._settings)
        # Whoever may list every Workload learns nothing from another tenant's names.
        self._source = Source(self.cache, lambda: informers.fresh, lambda: informers.behind, _yes)
        self._source.forecaster.budget = Budget(_CPU_SHARE, _CPU_BURST)
        ours = groups(self._source)[0]
        live = [each for each in ours.resources if each.name not in (RECORDS, USAGE)]
        self.api = InProcess([replace(ours, resources=live)], User("local"))

    @classmethod
    async def prepare(cls, client: Client) -> "LocalReplica":
        """Makes a replica, or raises VisibilityError for whatever would keep it from working."""
        if await kueue_version(client) is None:
            raise VisibilityError(
                f"--local reads Kueue's objects, and {client.host} does not serve "
                f"{names.KUEUE_GROUP}; check --context"
            )
        replica = cls(client, await _mode(client))
        if forbidden := await replica._informers.forbidden():
            raise VisibilityError(
                "--local needs the rights to list and watch across the cluster, and you may not "
                f"list {', '.join(forbidden)}"
            )
        await replica._informers.prefer_cached_lists(_MOST_IN_ONE_LIST)
        await replica._read_settings()
        replica.cache.store.mutable_job_resources = await has_mutable_job_resources(client)
        return replica

    async def run(self, ready: asyncio.Event) -> None:
        """Follows the cluster for ever, and sets `ready` once it can answer."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._informers.run())
            await self._informers.wait_until_synced()
            await self._wait_for_nodes()
            await Pacer().run(self._source.estimator.learn_from_finished())
            refusals = self._source.unchecked_insight.refusals
            reviews = 0
            while self.cache.store.mode is Mode.OBSERVE:
                await self._source.review_refusals()
                # The third review is late enough to believe a refusal that the first has seen.
                if (reviews := reviews + 1) == 3 or not refusals.undecided:
                    ready.set()
                await asyncio.sleep(_REVIEW_SECONDS)
            ready.set()

    async def _read_settings(self) -> None:
        """Reads what may be read. Answers say so where they depend on settings that are unknown."""
        loader = SettingsLoader(self._client, self.cache, self._settings, Table())
        path = kinds.CONFIG_MAP.path(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)
        with _unless_forbidden():
            if stored := await self._client.find(path):
                self._settings.put(parse_config_map(stored))
        loader.load()
        if self.cache.store.mode is Mode.OBSERVE:
            with _unless_forbidden():
                loader.follow_kueue(await find_kueue_settings(self._client))

    async def _wait_for_nodes(self) -> None:
        if not self.cache.store.needs_nodes:
            return
        with _unless_forbidden():
            for kind in (kinds.NODE, kinds.POD):
                await self._client.get(kind.path(), {"limit": 1})
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_NODE_SECONDS):
                    while not self.cache.snapshot.knows_nodes:  # noqa: ASYNC110
                        await asyncio.sleep(_POLL_SECONDS)


async def _mode(client: Client) -> Mode:
    """Whose admission loop runs here. The CRDs tell, and failing that, what is served."""
    with _unless_forbidden():
        return Mode.ADMIT if await has_our_crds(client) else Mode.OBSERVE
    has_limits = await client.find(f"/apis/{kinds.CONCURRENCY_LIMIT.api_version}")
    return Mode.ADMIT if has_limits else Mode.OBSERVE


@contextlib.contextmanager
def _unless_forbidden() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code != 403:
            raise


async def _yes(user: User) -> bool:
    return True
