"""Counts admissions, evictions and waits as they are stored, under Kueue's names and labels."""

from collections.abc import Callable

from visibility.cache.snapshot import Snapshot
from visibility.metrics import counters
from visibility.metrics.counters import Counter, Histogram
from visibility.metrics.exposition import Scrape
from visibility.model import vocabulary
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Condition, Record
from visibility.model.steps import Steps
from visibility.model.vocabulary import Eviction

_LABELS = ("cluster_queue", "priority_class", "replica_role")
_DEACTIVATED_DUE_TO = f"{Eviction.DEACTIVATED}DueTo"
_CAUSES = frozenset({"AdmissionCheck", "MaximumExecutionTimeExceeded", "RequeuingLimitExceeded"})


class Transitions:
    """Kueue's counters and histograms. Only the leader counts, so sums over replicas are right."""

    def __init__(self, snapshot: Snapshot, is_leading: Callable[[], bool]) -> None:
        self._snapshot = snapshot
        self._is_leading = is_leading

        def counter(name: str, help_: str, *more: str) -> Counter:
            return Counter(f"kueue_{name}", help_, (*_LABELS, *more))

        def histogram(name: str, help_: str, count: int) -> Histogram:
            buckets = [1, *(2.5 * 2**power for power in range(count - 1))]
            return Histogram(f"kueue_{name}", help_, _LABELS, buckets)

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
        self._metrics: list[Counter | Histogram] = [
            *(self._reserved, self._admitted, self._finished, self._evicted),
            *(self._until_reserved, self._until_admitted, self._checks),
        ]
        snapshot.store.workloads.subscribe(self._workload_changed)
        snapshot.store.cluster_queues.subscribe(self._forgetter("cluster_queue"))
        snapshot.store.priority_classes.subscribe(self._forgetter("priority_class"))
        snapshot.store.workload_priority_classes.subscribe(self._forgetter("priority_class"))

    def write(self, scrape: Scrape) -> Steps[None]:
        for metric in self._metrics:
            yield from scrape.write(metric.family, metric.blocks())

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if not (old and new and (admission := new.admission or old.admission)):
            return
        queue = self._snapshot.store.cluster_queues.named(admission.cluster_queue)
        if queue is None or not self._is_leading():
            return
        labels = (queue.name, self._class_of(new), "leader")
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

    def _class_of(self, workload: Workload) -> str:
        """Its priority class as a label. It may name any, so only one that exists counts."""
        name = workload.priority_class.name if workload.priority_class else ""
        store = self._snapshot.store
        tables = (store.workload_priority_classes, store.priority_classes)
        return name if any(table.named(name) for table in tables) else ""

    def _forgetter(self, label: str) -> Callable[[Record | None, Record | None], None]:
        def forget(old: Record | None, new: Record | None) -> None:
            if old and not new:
                for metric in self._metrics:
                    counters.forget(metric, label, old.name)

        return forget


def _became(type_: str, old: Workload, new: Workload) -> Condition | None:
    return None if old.when(type_) else new.when(type_)


def _reason_and_cause(reason: str) -> tuple[str, str]:
    if reason.startswith(_DEACTIVATED_DUE_TO):
        cause = reason.removeprefix(_DEACTIVATED_DUE_TO)
        return str(Eviction.DEACTIVATED), cause if cause in _CAUSES else "Other"
    return reason if reason in tuple(Eviction) else "Other", ""
