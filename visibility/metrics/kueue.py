"""The state of ClusterQueues under Kueue's names and labels, so that its dashboards work."""

import math
from collections import Counter
from collections.abc import Mapping

from visibility.cache.cache import Cache
from visibility.cache.quota.tree import QuotaNode
from visibility.metrics.exposition import Family, Scrape, escaped
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import FlavorResource
from visibility.model.quantity import NANO, nanos_per_amount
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
_COHORT = ("cohort", "replica_role")
COHORT_INFO = Family(
    "kueue_cohort_info", "Always 1.", ("cohort", "parent_cohort", "root_cohort", "replica_role")
)
COHORT_ADMITTED = Family(
    "kueue_cohort_subtree_admitted_active_workloads", "Admitted Workloads beneath it.", _COHORT
)
COHORT_QUOTA, COHORT_RESERVED = (
    Family(f"kueue_cohort_subtree_{name}", help_, (*_COHORT, "flavor", "resource"))
    for name, help_ in (
        ("quota", "Its own quota, and that of all beneath it."),
        ("resource_reservations", "Quota that is held beneath it."),
    )
)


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
    settings, reservations = cache.store.settings, cache.snapshot.reservations
    for node in list(cache.snapshot.quota.cohorts.values()):
        if node.cyclic:
            continue
        if settings.fair_sharing:
            scrape.set(COHORT_SHARE, _share(cache, node), node.name, role)
        parent = node.parent.name if node.parent else ""
        scrape.set(COHORT_INFO, 1, node.name, parent, node.root.name, role)
        nominal, reserved, admitted = Counter[FlavorResource](), Counter[FlavorResource](), 0
        beneath = [node]
        while beneath:
            beneath += (member := beneath.pop()).children
            usage = reservations.cluster_queues.get(member.name) if member.is_queue else None
            admitted += usage.admitted_count if usage else 0
            if settings.metrics.enable_cluster_queue_resources:
                nominal.update({fr: quota.nominal for fr, quota in member.quotas.items()})
                reserved.update(usage.reserved if usage else {})
            yield
        scrape.set(COHORT_ADMITTED, admitted, node.name, role)
        set_amounts(scrape, COHORT_QUOTA, nominal, node.name, role)
        set_amounts(scrape, COHORT_RESERVED, {fr: reserved[fr] for fr in nominal}, node.name, role)


def set_amounts(
    scrape: Scrape, family: Family, amounts: Mapping[FlavorResource, int], *labels: str
) -> None:
    for (flavor, resource), amount in amounts.items():
        value = amount * nanos_per_amount(resource) / NANO
        scrape.set(family, value, *labels, escaped(flavor), escaped(resource))


def _share(cache: Cache, node: QuotaNode) -> float:
    # Kueue gives NaN for a borrower of weight 0.
    share = cache.snapshot.shares.precise(node)
    return math.nan if share == math.inf else share
