"""All that the API may read of the cache."""

from collections.abc import Collection

from visibility.cache.cache import Cache
from visibility.cache.queues.backlog import Explanation
from visibility.cache.quota.reservations import QueueUsage
from visibility.cache.quota.tree import QuotaNode
from visibility.jobframework.registry import Registry
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.meta import Key
from visibility.workload.obstacles import cluster_queue_inactivity, local_queue_inactivity


class CacheReader:
    """Look-ups that cost no verdict. For reasons and suggestions, ask `Insight`."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._snapshot, self._store = cache, cache.snapshot, cache.store
        self.mode = cache.store.mode
        self.order = cache.order
        self.limits = cache.snapshot.limits
        self.rank = cache.snapshot.ranking.rank
        self.workload = cache.store.workloads.find
        self.namespace = cache.store.namespaces.named
        self.local_queue = cache.store.local_queues.find
        self.cluster_queue = cache.store.cluster_queues.named
        self.cluster_queue_of = cache.store.cluster_queue_of
        self.order_doubts = cache.order_doubts

    @property
    def revision(self) -> int:
        """A number that moves whenever any answer may have changed."""
        return self._cache.revision

    @property
    def registry(self) -> Registry:
        return self._store.registry

    @property
    def places_pods(self) -> bool:
        return self._store.settings.placement.enabled

    def queue(self, key: Key) -> ClusterQueue | LocalQueue | None:
        """A LocalQueue, or given no namespace, a ClusterQueue."""
        return self.local_queue(key) if key[0] else self.cluster_queue(key[1])

    def local_queues_of(self, cluster_queue: str) -> Collection[Key]:
        return self._store.local_queues_of[cluster_queue]

    def inactivity(self, queue: ClusterQueue | LocalQueue) -> Explanation | None:
        if isinstance(queue, LocalQueue):
            return local_queue_inactivity(self._snapshot, queue)
        return cluster_queue_inactivity(self._snapshot, queue)

    def usage(self, queue: ClusterQueue | LocalQueue) -> QueueUsage:
        if isinstance(queue, LocalQueue):
            return self._snapshot.reservations.of_local_queue(queue.key)
        return self._snapshot.reservations.of_cluster_queue(queue.name)

    def quota(self, queue: ClusterQueue) -> QuotaNode:
        return self._snapshot.quota.queues[queue.name]
