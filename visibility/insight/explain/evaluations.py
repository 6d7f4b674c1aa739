"""Keeps each cohort tree's evaluation for as long as it holds."""

from collections.abc import Callable
from operator import attrgetter

from visibility.cache.cache import Cache
from visibility.cache.table import R, Table
from visibility.insight.explain.evaluation import CohortEvaluation
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload


class CohortEvaluations:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._by_queue: dict[str, CohortEvaluation] = {}
        self.version = 0
        """Moves whenever any answer may have changed."""
        cache.on_accounted.append(self._workload_changed)
        cache.on_settings.append(self._forget_all)
        cache.on_nodes.append(self._nodes_changed)
        # The status of a queue is written all the time, and decides nothing.
        self._follow(cache.cluster_queues, attrgetter("policy", "deleting", "problem"))
        self._follow(cache.local_queues, attrgetter("cluster_queue", "stop", "weight", "consumed"))
        self._follow(cache.namespaces, attrgetter("labels"))
        self._follow(cache.limits.namespaced, attrgetter("generation", "max_running", "rule"))
        self._follow(cache.limits.cluster_wide, attrgetter("generation", "max_running", "rule"))
        self._follow(cache.cohorts)
        self._follow(cache.flavors)
        self._follow(cache.admission_checks)
        self._follow(cache.limit_ranges)
        self._follow(cache.runtime_classes)
        self._follow(cache.priority_classes)
        self._follow(cache.workload_priority_classes)

    def of(self, queue: ClusterQueue) -> CohortEvaluation:
        if (evaluation := self._by_queue.get(queue.name)) is None or evaluation.outdated:
            evaluation = CohortEvaluation(self._cache, self._cache.quota.queues[queue.name].root)
            self._by_queue |= {member.name: evaluation for member in evaluation.queues}
        return evaluation

    def _follow(self, table: Table[R], essence: Callable[[R], object] = lambda r: r) -> None:
        def changed(old: R | None, new: R | None) -> None:
            if not (old and new and essence(old) == essence(new)):
                self._forget_all()

        table.subscribe(changed)

    def _nodes_changed(self) -> None:
        self.version += 1

    def _forget_all(self) -> None:
        self.version += 1
        self._by_queue.clear()

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        self.version += 1
        if not self._by_queue:
            return
        for workload in filter(None, (old, new)):
            if workload.reservation and self._cache.limits.slots(workload):
                # A limit's Jobs may wait in any tree.
                self._by_queue.clear()
            elif reservation := workload.reservation:
                self._forget_tree(reservation.cluster_queue)
            elif (queue := self._cache.cluster_queue_of(workload.local_queue)) and (
                (evaluation := self._by_queue.get(queue.name)) and self._leads(workload)
            ):
                evaluation.forget_head(queue.name)

    def _forget_tree(self, queue: str) -> None:
        if self._cache.settings.wait_for_pods_ready.block_admission:
            self._by_queue.clear()
        elif evaluation := self._by_queue.get(queue):
            for member in evaluation.queues:
                del self._by_queue[member.name]

    def _leads(self, workload: Workload) -> bool:
        """Whether it is, or was until now, the first of its shape in its LocalQueue."""
        lq_backlog = self._cache.backlog.lq_backlogs.get(workload.local_queue)
        group = lq_backlog.group(workload) if lq_backlog else None
        return group is None or self._cache.ranking.rank(workload) <= group.ranks[0]
