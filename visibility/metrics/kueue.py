"""The state of ClusterQueues under Kueue's names and labels, so that its dashboards work."""

import math

from visibility.cache.cache import Cache
from visibility.cache.quota.tree import QuotaNode
from visibility.metrics.exposition import Family, Scrape
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.steps import Steps
from visibility.workload.obstacles import cluster_queue_inactivity

_QUEUE = ("cluster_queue", "replica_role")
_STATUS = ("cluster_queue", "status", "replica_role")

PENDING = Family("kueue_pending_workloads", "Workloads in the order.", _STATUS)
RESERVING = Family("kueue_reserving_active_workloads", "Workloads that hold quota.", _QUEUE)
ADMITTED = Family("kueue_admitted_active_workloads", "Admitted Workloads that hold quota.", _QUEUE)
STATUS = Family("kueue_cluster_queue_status", "1 for the status that applies.", _STATUS)
_SHARE = "What it borrows of its dominant resource, in thousandths, divided by its weight."
QUEUE_SHARE = Family("kueue_cluster_queue_weighted_share", _SHARE, (_QUEUE[0], "cohort", _QUEUE[1]))
COHORT_SHARE = Family("kueue_cohort_weighted_share", _SHARE, ("cohort", "replica_role"))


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
    if cache.store.settings.fair_sharing:
        node = cache.snapshot.quota.queues[name]
        scrape.set(QUEUE_SHARE, _share(cache, node), name, queue.policy.cohort, role)


def report_cohorts(scrape: Scrape, cache: Cache, role: str) -> Steps[None]:
    for node in (
        list(cache.snapshot.quota.cohorts.values()) if cache.store.settings.fair_sharing else ()
    ):
        scrape.set(COHORT_SHARE, _share(cache, node), node.name, role)
        yield


def _share(cache: Cache, node: QuotaNode) -> float:
    # Kueue gives NaN for a borrower of weight 0.
    share = cache.snapshot.shares.precise(node)
    return math.nan if share == math.inf else share
