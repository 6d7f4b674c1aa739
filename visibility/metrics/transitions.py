"""Counts admissions, evictions and waits as they are stored, under Kueue's names and labels."""

from collections.abc import Callable

from visibility.cache.snapshot import Snapshot
from visibility.metrics import counters
from visibility.metrics.counters import Counter, Histogram
from visibility.metrics.exposition import Scrape
from visibility.metrics.local_queues import is_reported
from visibility.model import vocabulary
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Condition, Record
from visibility.model.steps import Steps
from visibility.model.vocabulary import Eviction

_DEACTIVATED_DUE_TO = f"{Eviction.DEACTIVATED}DueTo"
_CAUSES = frozenset({"AdmissionCheck", "MaximumExecutionTimeExceeded", "RequeuingLimitExceeded"})


class _OfQueues:
    """Kueue has the same counters and histograms for both kinds of queue."""

    def __init__(self, prefix: str, *queue: str) -> None:
        labels = (*queue, "priority_class", "replica_role")

        def counter(name: str, help_: str, *more: str) -> Counter:
            return Counter(f"{prefix}_{name}", help_, (*labels, *more))

        def histogram(name: str, help_: str, count: int) -> Histogram:
            buckets = [1, *(2.5 * 2**power for power in range(count - 1))]
            return Histogram(f"{prefix}_{name}", help_, labels, buckets)

        self._reserved = counter("quota_reserved_workloads", "Reservations of quota.")
        self._admitted = counter("admitted_workloads", "Admissions.")
        self._finished = counter("finished_workloads", "Workloads that ended with quota.")
        self._evicted = counter("evicted_workloads", "Evictions.", "reason", "underlying_cause")
        self._until_reserved = histogram(
            "quota_reserved_wait_time_seconds", "From joining the queue to holding quota.", 14
        )
        self._until_admitted = histogram(
            "admission_wait_time_seconds", "From joining the queue to admission.", 16
        )
        self._checks = histogram(
            "admission_checks_wait_time_seconds", "From holding quota to admission.", 14
        )
        self.metrics: list[Counter | Histogram] = [
            *(self._reserved, self._admitted, self._finished, self._evicted),
            *(self._until_reserved, self._until_admitted, self._checks),
        ]

    def count(self, old: Workload, new: Workload, *labels: str) -> None:
        requeued = new.condition(vocabulary.REQUEUED)
        joined = requeued.since if requeued else new.created
        if reserved := _became(vocabulary.QUOTA_RESERVED, old, new):
            self._reserved.increment(*labels)
            self._until_reserved.observe(max(0, reserved.since - joined), *labels)
        if admitted := _became(vocabulary.ADMITTED, old, new):
            self._admitted.increment(*labels)
            self._until_admitted.observe(max(0, admitted.since - joined), *labels)
            if new.checks and (reserved := new.when(vocabulary.QUOTA_RESERVED)):
                self._checks.observe(max(0, admitted.since - reserved.since), *labels)
        if evicted := _became(vocabulary.EVICTED, old, new):
            self._evicted.increment(*labels, *_reason_and_cause(evicted.reason))
        if _became(vocabulary.FINISHED, old, new):
            self._finished.increment(*labels)


class Transitions:
    """Kueue's counters and histograms. Only the leader counts, so sums over replicas are right."""

    def __init__(self, snapshot: Snapshot, is_leading: Callable[[], bool]) -> None:
        self._snapshot, store = snapshot, snapshot.store
        self._is_leading = is_leading
        self._cluster = _OfQueues("kueue", "cluster_queue")
        self._local = _OfQueues("kueue_local_queue", "name", "namespace")
        self._cohorts = Counter(
            "kueue_cohort_subtree_admitted_workloads",
            "Admissions beneath it.",
            ("cohort", "priority_class", "replica_role"),
        )
        self._metrics = [*self._cluster.metrics, *self._local.metrics, self._cohorts]
        store.workloads.subscribe(self._workload_changed)
        store.cluster_queues.subscribe(self._forgetter("cluster_queue"))
        store.local_queues.subscribe(self._forgetter("name"))
        store.priority_classes.subscribe(self._forgetter("priority_class"))
        store.workload_priority_classes.subscribe(self._forgetter("priority_class"))

    def write(self, scrape: Scrape) -> Steps[None]:
        # A cohort without an object of its own goes with its last ClusterQueue.
        for name in {labels[0] for labels in self._cohorts.series}:
            if name not in self._snapshot.quota.cohorts:
                counters.forget(self._cohorts, {"cohort": name})
        with_local = self._snapshot.store.settings.metrics.local_queue_metrics.enable
        for metric in self._metrics:
            if with_local or metric not in self._local.metrics:
                yield from scrape.write(metric.family, metric.blocks())

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if not (old and new and (admission := new.admission or old.admission)):
            return
        store = self._snapshot.store
        queue = store.cluster_queues.named(admission.cluster_queue)
        if queue is None or not self._is_leading():
            return
        labels = (self._class_of(new), "leader")
        self._cluster.count(old, new, queue.name, *labels)
        if (local := store.local_queues.find(new.local_queue)) and is_reported(store, local):
            self._local.count(old, new, local.name, local.namespace, *labels)
        if _became(vocabulary.ADMITTED, old, new):
            for cohort in self._snapshot.quota.queues[queue.name].ancestors():
                self._cohorts.increment(cohort.name, *labels)

    def _class_of(self, workload: Workload) -> str:
        """Its priority class as a label. It may name any, so only one that exists counts."""
        name = workload.priority_class.name if workload.priority_class else ""
        store = self._snapshot.store
        tables = (store.workload_priority_classes, store.priority_classes)
        return name if any(table.named(name) for table in tables) else ""

    def _forgetter(self, label: str) -> Callable[[Record | None, Record | None], None]:
        def forget(old: Record | None, new: Record | None) -> None:
            if old and not new:
                values = {label: old.name} | ({"namespace": old.namespace} if old.namespace else {})
                for metric in self._metrics:
                    counters.forget(metric, values)

        return forget


def _became(type_: str, old: Workload, new: Workload) -> Condition | None:
    return None if old.when(type_) else new.when(type_)


def _reason_and_cause(reason: str) -> tuple[str, str]:
    if reason.startswith(_DEACTIVATED_DUE_TO):
        cause = reason.removeprefix(_DEACTIVATED_DUE_TO)
        return str(Eviction.DEACTIVATED), cause if cause in _CAUSES else "Other"
    return reason if reason in tuple(Eviction) else "Other", ""
