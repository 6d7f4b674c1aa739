"""What Workloads ask for: one by one, and summed along a queue."""

from collections.abc import Iterator

from visibility.cache.cache import Cache
from visibility.cache.queues.ranking import Rank
from visibility.cache.table import either
from visibility.insight.memo import Memo
from visibility.model.kueue.catalog import LimitRange, RuntimeClass
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.workload.pod_requests import PODS, InvalidResourcesError, Requests, pod_requests


class RequestTotals:
    """Gives the order its weights, and corrects them when the cost of a pod changes."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._order = cache.order
        self._rules = cache.settings.resources
        self._known = Memo[tuple[Requests, int]]()
        self._stale_queues = set[Key](self._order.lq_orders)
        self._stale_ranks: list[Rank] = []
        for queue in cache.cluster_queues.values():
            self._order.scale.learn(_covered(queue))
        self._order.weigh = lambda workload: self._measure(workload)[1]
        cache.cluster_queues.subscribe(self._cluster_queue_changed)
        cache.limit_ranges.subscribe(self._limit_range_changed)
        cache.runtime_classes.subscribe(self._runtime_class_changed)
        cache.on_settings.append(self._settings_changed)

    def of(self, workload: Workload, queue: ClusterQueue | None) -> Requests:
        """Empty if no such pod could be created."""
        charges_pods = queue is not None and PODS in _covered(queue)
        requests = self._measure(workload)[0]
        if queue and self._rules.ignores_undeclared:
            requests = {r: requests[r] for r in _covered(queue) if r in requests}
        return {r: n for r, n in requests.items() if n and (r != PODS or charges_pods)}

    def anonymous(self, workload: Workload, queue: ClusterQueue) -> Requests:
        return self.total(self._measure(workload)[1], queue)

    def total(self, weight: int, queue: ClusterQueue) -> Requests:
        """Only resources that the queue has quota for: other names are a tenant's own words."""
        return self._order.scale.unpack(weight, _covered(queue))

    @property
    def stale(self) -> bool:
        return bool(self._stale_queues or self._stale_ranks)

    def catch_up(self) -> Iterator[None]:
        """Run it to its end before reading a weight. Several callers may take turns at it."""
        while self.stale:
            if self._stale_ranks:
                self._order.reweigh(self._stale_ranks.pop())
            elif lq_order := self._order.lq_orders.get(self._stale_queues.pop()):
                self._stale_ranks = list(lq_order.ranks.islice(0))
            yield

    def _measure(self, workload: Workload) -> tuple[Requests, int]:
        namespace = workload.namespace
        limited = namespace if self._cache.limit_ranges_in[namespace] else ""
        key = (limited, workload.pod_sets, workload.reclaimable)
        if (known := self._known.get(key)) is None:
            requests = self._add_up(workload)
            known = self._known.keep(key, (requests, self._order.scale.pack(requests)))
        return known

    def _add_up(self, workload: Workload) -> Requests:
        total: Requests = {}
        for pod_set in workload.pod_sets:
            try:
                each = pod_requests(self._cache, workload.namespace, pod_set.shape)
            except InvalidResourcesError:
                return {}
            for resource, amount in (each | {PODS: 1}).items():
                total[resource] = total.get(resource, 0) + amount * workload.remaining(pod_set)
        return total

    def _outdate(self, namespace: str = "") -> None:
        self._known.clear()
        self._stale_queues.update(key for key in self._order.lq_orders if namespace in ("", key[0]))

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if new and self._order.scale.learn(_covered(new)):
            self._outdate()

    def _limit_range_changed(self, old: LimitRange | None, new: LimitRange | None) -> None:
        if not (old and new and old.bounds == new.bounds):
            self._outdate(either(old, new).namespace)

    def _runtime_class_changed(self, old: RuntimeClass | None, new: RuntimeClass | None) -> None:
        if not (old and new and old.overhead == new.overhead):
            self._outdate()

    def _settings_changed(self) -> None:
        if self._rules != self._cache.settings.resources:
            self._rules = self._cache.settings.resources
            self._outdate()


def _covered(queue: ClusterQueue) -> list[str]:
    return [resource for group in queue.policy.groups for resource in group.resources]
