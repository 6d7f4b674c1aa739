"""What the statuses of ClusterQueues and LocalQueues should say."""

from visibility.cache.cache import Cache
from visibility.cache.queues.backlog import Explanation
from visibility.cache.quota.reservations import QueueUsage
from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.model import vocabulary
from visibility.model.document import Document
from visibility.model.kueue.queues import ClusterQueue, LocalQueue, QueuePolicy
from visibility.model.kueue.workload import FlavorResource, Usage
from visibility.model.meta import (
    Condition,
    Conditions,
    drop_condition,
    render_conditions,
    set_condition,
)
from visibility.model.names import REQUIRE_PLACEMENT_ANNOTATION
from visibility.model.quantity import format_amount
from visibility.workload.obstacles import cluster_queue_inactivity, local_queue_inactivity

_SUPPORTED = "FullySupported"


def cluster_queue_status(cache: Cache, queue: ClusterQueue, now: float) -> Document:
    conditions = _with_activity(queue, cluster_queue_inactivity(cache.snapshot, queue), now)
    complaints = []
    if queue.unsupported:
        complaints.append(f"Not implemented, and without effect: {', '.join(queue.unsupported)}")
    for rule in queue.policy.checks:
        if (check := cache.store.admission_checks.named(rule.name)) and check.unsupported:
            needs = ", ".join(check.unsupported)
            complaints.append(f"AdmissionCheck {check.name} needs what is not implemented: {needs}")
    if queue.policy.requires_placement and not cache.store.settings.placement.enabled:
        complaints.append(f"{REQUIRE_PLACEMENT_ANNOTATION} needs the setting placement.enabled")
    if queue.policy.weight != 1 and not cache.store.settings.fair_sharing:
        complaints.append("fairSharing.weight needs the setting fairSharing")
    if message := "; ".join(complaints):
        lacking = Condition(_SUPPORTED, "False", "Unsupported", message, int(now), queue.generation)
        conditions = set_condition(conditions, lacking)
    else:
        conditions = drop_condition(conditions, _SUPPORTED)
    totals = cache.snapshot.reservations.of_cluster_queue(queue.name)
    pending = len(cache.order.queues[queue.name])
    sharing = {
        "fairSharing": weighted_share(cache.snapshot, cache.snapshot.quota.queues[queue.name])
    }
    return _status(conditions, pending, totals, queue.policy, with_borrowed=True) | sharing


def weighted_share(snapshot: Snapshot, node: QuotaNode) -> Document | None:
    is_on = snapshot.store.settings.fair_sharing
    return {"weightedShare": snapshot.shares.rounded(node)} if is_on else None


def local_queue_status(cache: Cache, queue: LocalQueue, now: float) -> Document:
    conditions = _with_activity(queue, local_queue_inactivity(cache.snapshot, queue), now)
    lq_order, parent = cache.order.lq_orders.get(queue.key), cache.store.cluster_queue_of(queue.key)
    pending = len(lq_order) if lq_order and not queue.stopped else 0
    totals = cache.snapshot.reservations.of_local_queue(queue.key)
    policy = parent.policy if parent else QueuePolicy()
    return _status(conditions, pending, totals, policy, with_borrowed=False)


def _with_activity(
    queue: ClusterQueue | LocalQueue, inactive: Explanation | None, now: float
) -> Conditions:
    reason, message = "Ready", "It can admit new Workloads"
    if inactive:
        reason, message = inactive.reason, f"It cannot admit new Workloads: {inactive.message}"
    status = str(inactive is None)
    active = Condition(vocabulary.ACTIVE, status, reason, message, int(now), queue.generation)
    return set_condition(queue.conditions, active)


def _status(
    conditions: Conditions,
    pending: int,
    totals: QueueUsage,
    policy: QueuePolicy,
    with_borrowed: bool,
) -> Document:
    def entry(fr: FlavorResource, usage: Usage) -> Document:
        total = usage.get(fr, 0)
        fields = {"name": fr.resource, "total": format_amount(fr.resource, total)}
        if with_borrowed:
            nominal = policy.quotas[fr].nominal if fr in policy.quotas else 0
            borrowed = max(0, total - nominal) if policy.cohort else 0
            fields["borrowed"] = format_amount(fr.resource, borrowed)
        return fields

    def by_flavor(usage: Usage) -> list[Document]:
        return [
            {
                "name": flavor,
                "resources": [entry(FlavorResource(flavor, r), usage) for r in group.resources],
            }
            for group in policy.groups
            for flavor in group.flavors
        ]

    return {
        "conditions": render_conditions(conditions),
        "pendingWorkloads": pending,
        "reservingWorkloads": len(totals.holders),
        "admittedWorkloads": totals.admitted_count,
        "flavorsReservation": by_flavor(totals.reserved),
        "flavorsUsage": by_flavor(totals.admitted),
    }
