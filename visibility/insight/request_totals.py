"""What Workloads ask for: one by one, and summed along a queue."""

from collections.abc import Hashable

from cachetools import FIFOCache
from msgspec.structs import replace

from visibility.cache.cache import Cache
from visibility.cache.queues.ranking import Rank
from visibility.model.kueue.catalog import Bounds
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
from visibility.workload.pod_requests import PODS, InvalidResourcesError, Requests, pod_requests


class RequestTotals:
    """Gives the order its weights, and corrects them when the cost of a pod changes."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._order = cache.order
        self._known = FIFOCache[Hashable, tuple[Requests, int]](2048)
        self._stale_queues: set[Key] = set()
        self._stale_ranks: list[Rank] = []
        self._as_of = -1
        self._costs: object = None
        self._bounds: dict[Key, tuple[Bounds, ...]] = {}
        self._order.weigh = lambda workload: self._measure(workload)[1]
        self._has_learned = False
        cache.store.cluster_queues.subscribe(self._cluster_queue_changed)
        for queue in cache.store.cluster_queues.values():
            self._cluster_queue_changed(None, queue)
        self._revise()

    def of(self, workload: Workload, queue: ClusterQueue | None) -> Requests:
        """What all its pods ask for, as quota counts it. Empty if no such pod could be created."""
        charges_pods = queue is not None and PODS in _covered(queue)
        requests = self._measure(workload)[0]
        if queue and self._cache.store.settings.resources.ignores_undeclared:
            requests = {r: requests[r] for r in _covered(queue) if r in requests}
        return {r: n for r, n in requests.items() if n and (r != PODS or charges_pods)}

    def as_submitted(self, workload: Workload) -> Requests:
        """The same with the pods that have finished since, and in no particular queue."""
        return self.of(replace(workload, reclaimable=()), None)

    def anonymous(self, workload: Workload, queue: ClusterQueue) -> Requests:
        return self.total(self._measure(workload)[1], queue)

    def pending(self, queue: ClusterQueue) -> Requests:
        return self.total(self._order.queues[queue.name].ranks.weight, queue)

    def total(self, weight: int, queue: ClusterQueue) -> Requests:
        """Unpacks a weight, for the queue's resources only: other names are a tenant's words."""
        return self._order.vectors.unpack(weight, _covered(queue))

    @property
    def stale(self) -> bool:
        if self._as_of != self._cache.store.revision:
            self._revise()
        return bool(self._stale_queues or self._stale_ranks)

    def catch_up(self) -> Steps[None]:
        """Corrects stale weights. Finish it before reading one; callers may take turns at it."""
        while self.stale:
            if self._stale_ranks:
                self._order.reweigh(self._stale_ranks.pop())
            elif lq_order := self._order.lq_orders.get(self._stale_queues.pop()):
                self._stale_ranks = list(lq_order.ranks.islice(0))
            yield

    def _measure(self, workload: Workload) -> tuple[Requests, int]:
        if self._as_of != self._cache.store.revision:
            self._revise()
        namespace = workload.namespace
        limited = namespace if self._cache.store.limit_ranges_in[namespace] else ""
        key = (limited, workload.pod_sets, workload.reclaimable)
        try:
            return self._known[key]
        except KeyError:
            requests = self._add_up(workload)
            known = self._known[key] = (requests, self._order.vectors.pack(requests))
            return known

    def _add_up(self, workload: Workload) -> Requests:
        total: Requests = {}
        for pod_set in workload.pod_sets:
            try:
                each = pod_requests(self._cache.snapshot, workload.namespace, pod_set.shape)
            except InvalidResourcesError:
                return {}
            for resource, amount in (each | {PODS: 1}).items():
                total[resource] = total.get(resource, 0) + amount * workload.remaining(pod_set)
        return total

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if new and self._order.vectors.learn(_covered(new)):
            self._has_learned, self._as_of = True, -1

    def _revise(self) -> None:
        """Finds the namespaces where a change of configuration has changed the cost of a pod."""
        store, outdated = self._cache.store, set[str]()
        as_of, self._as_of = self._as_of, store.revision
        if self._has_learned:
            self._has_learned, outdated = False, {""}
        overheads = {key: each.overhead for key, each in store.runtime_classes.items()}
        if self._costs != (costs := (store.settings.resources, overheads)):
            self._costs, outdated = costs, {""}
        if store.limit_ranges.revision > as_of:
            before = self._bounds
            self._bounds = {key: each.bounds for key, each in store.limit_ranges.items()}
            outdated |= {key[0] for key, _ in before.items() ^ self._bounds.items()}
        if outdated:
            self._known.clear()
            keys = self._order.lq_orders
            self._stale_queues.update(k for k in keys if "" in outdated or k[0] in outdated)


def _covered(queue: ClusterQueue) -> list[str]:
    return [resource for group in queue.policy.groups for resource in group.resources]
