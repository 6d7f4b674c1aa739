"""Keeps each cohort tree's outlook for as long as it holds."""

from collections.abc import Callable
from operator import attrgetter

from visibility.cache.cache import Cache
from visibility.cache.table import R, Table
from visibility.insight.explain.evaluation import CohortEvaluation
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload


class CohortEvaluations:
    def __init__(self, snapshot: Cache) -> None:
        self._snapshot = snapshot
        self._by_queue: dict[str, CohortEvaluation] = {}
        self.version = 0
        """Moves whenever any answer may have changed."""
        snapshot.on_accounted.append(self._workload_changed)
        snapshot.on_settings.append(self._forget_all)
        snapshot.on_nodes.append(self._nodes_changed)
        # The status of a queue is written all the time, and decides nothing.
        self._follow(snapshot.cluster_queues, attrgetter("policy", "deleting", "problem"))
        self._follow(
            snapshot.local_queues, attrgetter("cluster_queue", "stop", "weight", "consumed")
        )
        self._follow(snapshot.namespaces, attrgetter("labels"))
        self._follow(snapshot.limits.namespaced, attrgetter("generation", "max_running", "rule"))
        self._follow(snapshot.limits.cluster_wide, attrgetter("generation", "max_running", "rule"))
        self._follow(snapshot.cohorts)
        self._follow(snapshot.flavors)
        self._follow(snapshot.admission_checks)
        self._follow(snapshot.limit_ranges)
        self._follow(snapshot.runtime_classes)
        self._follow(snapshot.priority_classes)
        self._follow(snapshot.workload_priority_classes)

    def of(self, queue: ClusterQueue) -> CohortEvaluation:
        if (outlook := self._by_queue.get(queue.name)) is None or outlook.outdated:
            outlook = CohortEvaluation(self._snapshot, self._snapshot.quota.queues[queue.name].root)
            self._by_queue |= {member.name: outlook for member in outlook.queues}
        return outlook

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
            if workload.reservation and self._snapshot.limits.seats(workload):
                # A limit's Jobs may wait in any tree.
                self._by_queue.clear()
            elif reservation := workload.reservation:
                self._forget_tree(reservation.cluster_queue)
            elif (queue := self._snapshot.cluster_queue_of(workload.local_queue)) and (
                (outlook := self._by_queue.get(queue.name)) and self._leads(workload)
            ):
                outlook.forget_head(queue.name)

    def _forget_tree(self, queue: str) -> None:
        if self._snapshot.settings.wait_for_pods_ready.block_admission:
            self._by_queue.clear()
        elif outlook := self._by_queue.get(queue):
            for member in outlook.queues:
                del self._by_queue[member.name]

    def _leads(self, workload: Workload) -> bool:
        """Whether it is, or was until now, the first of its shape in its LocalQueue."""
        lane = self._snapshot.backlog.lanes.get(workload.local_queue)
        group = lane.group(workload) if lane else None
        return group is None or self._snapshot.ranking.rank(workload) <= group.ranks[0]
