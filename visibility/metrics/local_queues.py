"""The state of LocalQueues under Kueue's names and labels."""

from visibility.cache.cache import Cache
from visibility.cache.store import Store
from visibility.metrics.exposition import Family, Scrape
from visibility.metrics.kueue import set_amounts
from visibility.model.kueue.queues import LocalQueue
from visibility.model.selectors import matches
from visibility.workload.obstacles import local_queue_inactivity


def _gauge(name: str, help_: str, *more: str) -> Family:
    return Family(f"kueue_local_queue_{name}", help_, ("name", "namespace", "replica_role", *more))


PENDING = _gauge("pending_workloads", "Workloads in the order.", "status")
RESERVING = _gauge("reserving_active_workloads", "Workloads that hold quota.")
ADMITTED = _gauge("admitted_active_workloads", "Admitted Workloads that hold quota.")
STATUS = _gauge("status", "1 for the value of its Active condition.", "active")
RESERVATION = _gauge("resource_reservation", "Quota that is held.", "flavor", "resource")
USAGE = _gauge("resource_usage", "Quota held by admitted Workloads.", "flavor", "resource")


def is_reported(store: Store, queue: LocalQueue) -> bool:
    wanted = store.settings.metrics.local_queue_metrics
    return wanted.enable and matches(wanted.local_queue_selector or (), queue.labels)


def report(scrape: Scrape, cache: Cache, queue: LocalQueue, ready: int, role: str) -> None:
    """`ready` counts the Workloads that await only their turn."""
    labels, order = (queue.name, queue.namespace, role), cache.order.lq_orders.get(queue.key)
    pending = len(order) if order and order.queue else 0
    scrape.set(PENDING, active := min(ready, pending), *labels, "active")
    scrape.set(PENDING, pending - active, *labels, "inadmissible")
    usage = cache.snapshot.reservations.of_local_queue(queue.key)
    scrape.set(RESERVING, len(usage.holders), *labels)
    scrape.set(ADMITTED, usage.admitted_count, *labels)
    status = str(local_queue_inactivity(cache.snapshot, queue) is None)
    for candidate in ("True", "False", "Unknown"):
        scrape.set(STATUS, candidate == status, *labels, candidate)
    # Only what it holds, since a series for each quota of each LocalQueue would double a scrape.
    if cluster_queue := cache.store.cluster_queues.named(queue.cluster_queue):
        held = [fr for fr, n in usage.reserved.items() if n and fr in cluster_queue.policy.quotas]
        set_amounts(scrape, RESERVATION, {fr: usage.reserved[fr] for fr in held}, *labels)
        set_amounts(scrape, USAGE, {fr: usage.admitted.get(fr, 0) for fr in held}, *labels)
