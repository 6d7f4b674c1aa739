"""How long Workloads have waited in each ClusterQueue, and why."""

import time

from visibility.cache.snapshot import Snapshot
from visibility.insight.insight import Insight
from visibility.insight.positions.reason_counts import ReasonCounts
from visibility.metrics.families import Gauge, Scrape
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload

BY_REASON = Gauge(
    "queue_visibility_pending_workloads",
    "Workloads without quota, by the reason on their QueuePosition.",
    ("cluster_queue", "reason"),
)
OLDEST = Gauge(
    "queue_visibility_oldest_wait_seconds",
    "The longest wait so far of any Workload in the order.",
    ("cluster_queue",),
)
STALLED = Gauge(
    "queue_visibility_head_stalled_seconds",
    "How long the head has waited with nothing in its ClusterQueue getting quota.",
    ("cluster_queue", "reason"),
)


class Waits:
    def __init__(self, snapshot: Snapshot) -> None:
        self._last_reservation: dict[str, int] = {}
        snapshot.store.workloads.subscribe(self._workload_changed)
        snapshot.store.cluster_queues.subscribe(self._cluster_queue_changed)

    def report(
        self, scrape: Scrape, insight: Insight, queue: ClusterQueue, counts: ReasonCounts
    ) -> None:
        now = time.time()
        for reason, count in counts.reasons.items():
            scrape.set(BY_REASON, count, queue.name, str(reason))
        scrape.set(OLDEST, 0 if counts.oldest is None else max(0, now - counts.oldest), queue.name)
        if head := insight.head(queue):
            moved = max(insight.since(head[0]), self._last_reservation.get(queue.name, 0))
            scrape.set(STALLED, max(0, now - moved), queue.name, str(insight.why(head[0]).reason))

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        # Finished Workloads count too, so a restart forgets only those that have been deleted.
        if new and new.admission and (reserved := new.when(vocabulary.QUOTA_RESERVED)):
            name = new.admission.cluster_queue
            self._last_reservation[name] = max(self._last_reservation.get(name, 0), reserved.since)

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old and not new:
            self._last_reservation.pop(old.name, None)
