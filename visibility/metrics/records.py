"""Resource-seconds, and the health of the records."""

import time
from collections.abc import Iterator

from visibility.cache.store import Store
from visibility.metrics.exposition import Family, Scrape, label_text, number
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import FlavorResource, Workload
from visibility.model.quantity import NANO, nanos_per_amount
from visibility.model.steps import Steps
from visibility.records.keeper import RecordKeeper

RESOURCE_SECONDS = Family(
    "queue_visibility_resource_seconds_total",
    "Quota held, times seconds: in cores, bytes or units. Every replica counts the same.",
    ("cluster_queue", "flavor", "resource"),
    "counter",
)
WAITING = Family("queue_visibility_records_waiting", "Records that await the database.")
DROPPED = Family(
    "queue_visibility_records_dropped_total", "Records that found the buffer full.", (), "counter"
)
DATABASE_UP = Family("queue_visibility_records_database_up", "0 while writes of records fail.")


def report_keeper(scrape: Scrape, keeper: RecordKeeper) -> None:
    scrape.set(WAITING, len(keeper.recorder))
    scrape.set(DROPPED, keeper.recorder.dropped)
    scrape.set(DATABASE_UP, not keeper.problem)


class ResourceSeconds:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._meters: dict[str, dict[FlavorResource, tuple[float, int, float]]] = {}
        """By ClusterQueue: the total, the amount held, and the time that the total counts to."""
        for workload in store.workloads.values():
            self._workload_changed(None, workload)
        store.workloads.subscribe(self._workload_changed)
        store.cluster_queues.subscribe(self._cluster_queue_changed)

    def write(self, scrape: Scrape) -> Steps[None]:
        yield from scrape.write(RESOURCE_SECONDS, self._blocks())

    def _blocks(self) -> Iterator[bytes]:
        for name, meters in list(self._meters.items()):
            queue, now, lines = self._store.cluster_queues.named(name), time.time(), []
            for fr, (total, amount, until) in meters.items():
                if queue and fr in queue.policy.quotas:
                    value = (total + amount * (now - until)) * nanos_per_amount(fr.resource) / NANO
                    labels = label_text(RESOURCE_SECONDS.labels, (name, *fr))
                    lines.append(f"{RESOURCE_SECONDS.name}{{{labels}}} {number(value)}\n")
            yield "".join(lines).encode()

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload, sign in ((old, -1), (new, 1)):
            if workload and (reservation := workload.reservation):
                meters, now = self._meters.setdefault(reservation.cluster_queue, {}), time.time()
                for fr, change in workload.usage.items():
                    total, amount, until = meters.get(fr, (0, 0, now))
                    meters[fr] = (total + amount * max(0, now - until), amount + sign * change, now)

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        meters = self._meters.get(old.name, {}) if old and not new else None
        if old and meters is not None and not any(amount for _, amount, _ in meters.values()):
            self._meters.pop(old.name, None)
