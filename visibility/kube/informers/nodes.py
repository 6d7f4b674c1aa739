"""The watches of Nodes, pods and NodePools, which run while placement or a Topology needs them.

They are apart from the others so that trouble with them costs only what depends on nodes.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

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


@dataclass
class NodeInformers:
    client: Client
    cache: Cache
    max_staleness: float
    period: Callable[[], float]

    async def run(self) -> None:
        reconfigured = asyncio.Event()
        self.cache.on_settings.append(reconfigured.set)
        self.cache.store.flavors.subscribe(lambda old, new: reconfigured.set())

        async def until(enabled: bool) -> None:
            while self.cache.store.needs_nodes != enabled:
                reconfigured.clear()
                await reconfigured.wait()

        while True:
            await until(enabled=True)
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(self._follow())
                await until(enabled=False)
                following.cancel()
            self.cache.forget_nodes()
            log.info("no longer watching nodes and pods")

    async def _follow(self) -> None:
        cache, client, node_cache = self.cache, self.client, self.cache.node_cache
        nodes = Informer(client, kinds.NODE, node_cache.nodes, parse_node)
        pods = Informer(client, kinds.POD, node_cache.pods, parse_pod, params=_LIVE_PODS)
        pools = Informer(
            client, kinds.NODE_POOL, node_cache.pools, parse_node_pool, versions=_POOL_VERSIONS
        )
        async with asyncio.TaskGroup() as tasks:
            for informer in (nodes, pods, pools):
                tasks.create_task(informer.run(self.period))
            while True:
                await asyncio.sleep(BATCH_SECONDS)
                lag = time.monotonic() - min(each.reflector.as_of for each in (nodes, pods, pools))
                await Pacer().run(cache.apply_node_changes())
                is_fresh = lag < self.max_staleness
                if is_fresh and not cache.snapshot.knows_nodes:
                    counts = len(node_cache.nodes), len(node_cache.pods)
                    log.info("placement knows %d nodes and %d pods", *counts)
                elif cache.snapshot.knows_nodes and not is_fresh:
                    log.warning(
                        "placement is paused: the watches of nodes and pods have fallen behind"
                    )
                cache.know_nodes(is_fresh)
