"""The watches of Nodes, pods and NodePools, which run only while `placement.enabled` is set.

They are apart from the others so that trouble with them costs only what depends on nodes.
"""

import asyncio
import logging
import time
from collections.abc import Callable

from visibility.cache.cache import Cache
from visibility.kube.client import Client
from visibility.kube.informers.informer import Informer
from visibility.model import kinds
from visibility.model.core.nodes import parse_node, parse_node_pool
from visibility.model.core.pods import parse_pod
from visibility.pacing import Pacer

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.5
_POOL_VERSIONS = ("v1", "v1beta1")
# A pod that has ended takes no room.
_LIVE_PODS = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


class NodeInformers:
    def __init__(
        self, client: Client, cache: Cache, max_staleness: float, period: Callable[[], float]
    ) -> None:
        self._client = client
        self._cache = cache
        self._max_staleness = max_staleness
        self._period = period

    async def run(self) -> None:
        reconfigured = asyncio.Event()
        self._cache.on_settings.append(reconfigured.set)

        async def until(enabled: bool) -> None:
            while self._cache.store.settings.placement.enabled != enabled:
                reconfigured.clear()
                await reconfigured.wait()

        while True:
            await until(enabled=True)
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(self._follow())
                await until(enabled=False)
                following.cancel()
            self._cache.forget_nodes()
            log.info("no longer watching nodes and pods")

    async def _follow(self) -> None:
        cache, client, node_cache = self._cache, self._client, self._cache.node_cache
        nodes = Informer(client, kinds.NODE, node_cache.nodes, parse_node)
        pods = Informer(client, kinds.POD, node_cache.pods, parse_pod, params=_LIVE_PODS)
        pools = Informer(
            client, kinds.NODE_POOL, node_cache.pools, parse_node_pool, versions=_POOL_VERSIONS
        )
        async with asyncio.TaskGroup() as tasks:
            for informer in (nodes, pods, pools):
                tasks.create_task(informer.run(self._period))
            while True:
                await asyncio.sleep(BATCH_SECONDS)
                lag = time.monotonic() - min(
                    informer.reflector.as_of for informer in (nodes, pods, pools)
                )
                await Pacer().run(cache.apply_node_changes())
                self._know(lag < self._max_staleness)

    def _know(self, known: bool) -> None:
        node_cache = self._cache.node_cache
        if known and not self._cache.snapshot.knows_nodes:
            log.info(
                "placement knows %d nodes and %d pods", len(node_cache.nodes), len(node_cache.pods)
            )
        elif self._cache.snapshot.knows_nodes and not known:
            log.warning("placement is paused: the watches of nodes and pods have fallen behind")
        self._cache.know_nodes(known)
