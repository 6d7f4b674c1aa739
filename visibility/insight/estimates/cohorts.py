"""Keeps each cohort tree's forecast, and knows whether anything has changed since."""

from visibility.cache.quota.tree import QuotaNode
from visibility.insight.estimates.forecast import Forecast
from visibility.insight.estimates.inputs import no_queue
from visibility.insight.estimates.rough import RoughForecast
from visibility.insight.insight import Insight
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload


class CohortForecast:
    def __init__(self, queues: tuple[str, ...]) -> None:
        self.queues = queues
        """Just the empty name, for the Jobs that only concurrency limits hold."""
        self.forecast: Forecast | None = None
        self.rough: dict[str, RoughForecast] = {}
        """By ClusterQueue, for what `forecast` cannot answer yet."""
        self.state: object = None
        """Stands for the usage and configuration that the latest forecast began with."""
        self.unchanged_since = 0.0
        self.superseded = False
        """Whether a later forecast is under way."""

    def has_expired(self, now: float) -> bool:
        """Whether time alone calls for a new forecast. It does so less often as nothing changes."""
        if self.forecast is None:
            return False
        made = self.forecast.made
        return now >= max(self.forecast.expires, made + (made - self.unchanged_since) / 2)


class CohortForecasts:
    def __init__(self, insight: Insight) -> None:
        self._cache = insight.cache
        self._evaluations = insight.evaluations
        self._by_queue: dict[str, CohortForecast] = {}
        self._untouched: set[CohortForecast] = set()
        """Those whose waiting Workloads are the ones that the latest forecast began with."""
        self.version = 0
        """Moves with each forecast that follows a change."""
        self._cache.store.cluster_queues.subscribe(self._cluster_queue_changed)

    @property
    def any_current(self) -> bool:
        return bool(self._untouched)

    def of(self, workload: Workload) -> CohortForecast:
        queue = self._cache.store.cluster_queue_of(workload.local_queue)
        name = queue.name if queue else ""
        if (tree := self._by_queue.get(name)) is None:
            members = self._cache.snapshot.quota.queues[name].root.queues() if name else ()
            tree = CohortForecast(tuple(node.name for node in members) or ("",))
            for former in {self._by_queue[n] for n in tree.queues if n in self._by_queue}:
                self._dissolve(former)
            self._by_queue |= dict.fromkeys(tree.queues, tree)
        return tree

    def exists(self, tree: CohortForecast) -> bool:
        return self._by_queue.get(tree.queues[0]) is tree

    def root(self, tree: CohortForecast) -> QuotaNode | None:
        """The tree's root. None once the tree has other members; `of` then gives its successor."""
        first = tree.queues[0]
        if not self.exists(tree):
            return None
        if not first:
            return no_queue()
        root = self._cache.snapshot.quota.queues[first].root
        if {node.name for node in root.queues()} == set(tree.queues):
            return root
        self._dissolve(tree)
        return None

    def begin(self, tree: CohortForecast, now: float) -> QuotaNode | None:
        if root := self.root(tree):
            if not self.is_begun(tree):
                tree.unchanged_since = now
            tree.state, tree.superseded = self._state(tree), True
            self._untouched.add(tree)
        return root

    def publish(self, tree: CohortForecast, forecast: Forecast, quietly: bool) -> None:
        tree.forecast, tree.rough, tree.superseded = forecast, {}, False
        self.version += not quietly

    def is_begun(self, tree: CohortForecast) -> bool:
        """Whether a forecast was begun after the last change."""
        return tree in self._untouched and tree.state == self._state(tree)

    def is_current(self, tree: CohortForecast) -> bool:
        return self.is_begun(tree) and not tree.superseded

    def touch(self, queue: str) -> None:
        if tree := self._by_queue.get(queue):
            self._untouched.discard(tree)

    def touch_all(self) -> None:
        self._untouched.clear()
        self.version += 1

    def _state(self, tree: CohortForecast) -> object:
        queue = self._cache.store.cluster_queues.named(tree.queues[0])
        return self._evaluations.of(queue) if queue else self._cache.revision

    def _dissolve(self, tree: CohortForecast) -> None:
        self._untouched.discard(tree)
        self.version += 1
        for name in tree.queues:
            if self._by_queue.get(name) is tree:
                del self._by_queue[name]

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old and new is None and (tree := self._by_queue.get(old.name)):
            self._dissolve(tree)
