"""How long Workloads have waited in each ClusterQueue, and why."""

import time

from visibility.cache.snapshot import Snapshot
from visibility.metrics.exposition import Family, Scrape
from visibility.metrics.reasons import QueueCounts
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload

BY_REASON = Family(
    "queue_visibility_pending_workloads",
    "Workloads without quota, by the reason on their QueuePosition.",
    ("cluster_queue", "reason"),
)
OLDEST = Family(
    "queue_visibility_oldest_wait_seconds",
    "The longest wait so far of any Workload in the order.",
    ("cluster_queue",),
)
STALLED = Family(
    "queue_visibility_head_stalled_seconds",
    "How long the head has waited with nothing in its ClusterQueue getting quota.",
    ("cluster_queue", "reason"),
)


class Waits:
    def __init__(self, snapshot: Snapshot) -> None:
        self._last_reservation: dict[str, int] = {}
        snapshot.store.workloads.subscribe(self._workload_changed)
        snapshot.store.cluster_queues.subscribe(self._cluster_queue_changed)

    def report(self, scrape: Scrape, queue: ClusterQueue, waiting: QueueCounts) -> None:
        now, (counts, head) = time.time(), waiting
        for reason, count in counts.reasons.items():
            scrape.set(BY_REASON, count, queue.name, str(reason))
        scrape.set(OLDEST, 0 if counts.oldest is None else max(0, now - counts.oldest), queue.name)
        if head:
            moved = max(head.since, self._last_reservation.get(queue.name, 0))
            scrape.set(STALLED, max(0, now - moved), queue.name, str(head.reason))

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        # Finished Workloads count too, so a restart forgets only those that have been deleted.
        if new and new.admission and (reserved := new.when(vocabulary.QUOTA_RESERVED)):
            name = new.admission.cluster_queue
            self._last_reservation[name] = max(self._last_reservation.get(name, 0), reserved.since)

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old and not new:
            self._last_reservation.pop(old.name, None)
