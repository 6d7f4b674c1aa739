"""The state of ClusterQueues under Kueue's names and labels, so that its dashboards work."""

from visibility.cache.cache import Cache
from visibility.metrics.families import Gauge, Scrape
from visibility.model.kueue.queues import ClusterQueue
from visibility.workload.obstacles import cluster_queue_inactivity

_QUEUE = ("cluster_queue", "replica_role")
_STATUS = ("cluster_queue", "status", "replica_role")
_QUOTA = ("cohort", "cluster_queue", "flavor", "resource", "replica_role")

PENDING = Gauge("kueue_pending_workloads", "Workloads in the order.", _STATUS)
RESERVING = Gauge("kueue_reserving_active_workloads", "Workloads that hold quota.", _QUEUE)
ADMITTED = Gauge("kueue_admitted_active_workloads", "Admitted Workloads that hold quota.", _QUEUE)
STATUS = Gauge("kueue_cluster_queue_status", "1 for the status that applies.", _STATUS)
NOMINAL = Gauge("kueue_cluster_queue_nominal_quota", "Quota of its own.", _QUOTA)
BORROWING = Gauge("kueue_cluster_queue_borrowing_limit", "The most that it may borrow.", _QUOTA)
LENDING = Gauge("kueue_cluster_queue_lending_limit", "The most that it lends.", _QUOTA)
RESERVATION = Gauge("kueue_cluster_queue_resource_reservation", "Quota that is held.", _QUOTA)
USAGE = Gauge("kueue_cluster_queue_resource_usage", "Quota held by admitted Workloads.", _QUOTA)


def report(scrape: Scrape, cache: Cache, queue: ClusterQueue, ready: int, role: str) -> None:
    """Sets a ClusterQueue's gauges. `ready` counts the Workloads that await only their turn."""
    name, usage = queue.name, cache.snapshot.reservations.of_cluster_queue(queue.name)
    pending = len(cache.order.queues[name])
    active = min(ready, pending)
    scrape.set(PENDING, active, name, "active", role)
    scrape.set(PENDING, pending - active, name, "inadmissible", role)
    scrape.set(RESERVING, len(usage.holders), name, role)
    scrape.set(ADMITTED, usage.admitted_count, name, role)

    status = "pending" if cluster_queue_inactivity(cache.snapshot, queue) else "active"
    status = "terminating" if queue.deleting else status
    for candidate in ("pending", "active", "terminating"):
        scrape.set(STATUS, candidate == status, name, candidate, role)

    for fr, quota in queue.policy.quotas.items():
        unit = 1000 if fr.resource == "cpu" else 1
        for gauge, amount in (
            (NOMINAL, quota.nominal),
            (BORROWING, quota.borrowing_limit),
            (LENDING, quota.lending_limit),
            (RESERVATION, usage.reserved.get(fr, 0)),
            (USAGE, usage.admitted.get(fr, 0)),
        ):
            value = float("inf") if amount is None else amount / unit
            scrape.set(gauge, value, queue.policy.cohort, name, *fr, role)
