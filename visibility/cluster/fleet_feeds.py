"""The watches of Nodes, pods and NodePools, which run only while `placement.enabled` is set.

They are apart from the others so that trouble with them costs only what depends on nodes.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator

from visibility.cluster import kinds
from visibility.cluster.absent import DISCOVERY_SECONDS, nothing
from visibility.cluster.client import Client
from visibility.cluster.errors import ClusterError
from visibility.cluster.mirror import Mirror
from visibility.cluster.watch import News, follow
from visibility.model.nodes import NodePool, parse_node, parse_node_pool
from visibility.model.pods import parse_pod
from visibility.snapshot.snapshot import Snapshot

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.5
_POOL_VERSIONS = (kinds.NODE_POOL.api_version, "karpenter.sh/v1beta1")
# A pod that has ended takes no room.
_LIVE_PODS = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


class FleetFeeds:
    def __init__(self, client: Client, snapshot: Snapshot, max_staleness: float) -> None:
        self._client = client
        self._snapshot = snapshot
        self._max_staleness = max_staleness
        self._pools_path: str | None = None

    async def run(self) -> None:
        reconfigured = asyncio.Event()
        self._snapshot.on_settings.append(reconfigured.set)

        async def until(enabled: bool) -> None:
            while self._snapshot.settings.placement.enabled != enabled:
                reconfigured.clear()
                await reconfigured.wait()

        while True:
            await until(enabled=True)
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(self._follow())
                await until(enabled=False)
                following.cancel()
            self._snapshot.forget_nodes()
            log.info("no longer watching nodes and pods")

    async def _follow(self) -> None:
        snapshot, client, fleet = self._snapshot, self._client, self._snapshot.fleet
        nodes = Mirror(fleet.nodes, parse_node, lambda: follow(client, kinds.NODE.path()))
        pods = Mirror(fleet.pods, parse_pod, lambda: follow(client, kinds.POD.path(), _LIVE_PODS))
        pools = Mirror(fleet.pools, parse_node_pool, self._pool_news)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(nodes.run())
            tasks.create_task(pods.run())
            tasks.create_task(self._follow_pools(pools))
            while True:
                await asyncio.sleep(BATCH_SECONDS)
                lag = time.monotonic() - min(nodes.as_of, pods.as_of, pools.as_of)
                while snapshot.absorb_some():  # noqa: ASYNC110
                    await asyncio.sleep(0)
                self._know(lag < self._max_staleness)

    def _know(self, known: bool) -> None:
        fleet = self._snapshot.fleet
        if known and not self._snapshot.knows_nodes:
            log.info("placement knows %d nodes and %d pods", len(fleet.nodes), len(fleet.pods))
        elif self._snapshot.knows_nodes and not known:
            log.warning("placement is paused: the watches of nodes and pods have fallen behind")
        self._snapshot.know_nodes(known)

    def _pool_news(self) -> AsyncGenerator[News]:
        return follow(self._client, self._pools_path) if self._pools_path else nothing()

    async def _follow_pools(self, mirror: Mirror[NodePool]) -> None:
        """Karpenter may be installed, upgraded or removed at any time."""
        running = None
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    path = await self._find_pools()
                except ClusterError as error:
                    log.info("cannot ask whether the cluster has NodePools: %s", error)
                else:
                    if running is None or path != self._pools_path:
                        if running:
                            running.cancel()
                            await asyncio.wait([running])
                        self._pools_path, running = path, tasks.create_task(mirror.run())
                await asyncio.sleep(DISCOVERY_SECONDS)

    async def _find_pools(self) -> str | None:
        for version in _POOL_VERSIONS:
            served = (await self._client.find(f"/apis/{version}") or {}).get("resources") or ()
            if any(resource["name"] == kinds.NODE_POOL.plural for resource in served):
                return kinds.NODE_POOL._replace(api_version=version).path()
        return None
