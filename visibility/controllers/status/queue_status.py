"""What the statuses of ClusterQueues and LocalQueues should say."""

from visibility.cache.cache import Cache
from visibility.cache.queues.backlog import Explanation
from visibility.cache.quota.reservations import QueueUsage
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


def cluster_queue_status(snapshot: Cache, queue: ClusterQueue, now: float) -> Document:
    conditions = _with_activity(queue, cluster_queue_inactivity(snapshot, queue), now)
    complaints = []
    if queue.unsupported:
        complaints.append(f"Not implemented, and without effect: {', '.join(queue.unsupported)}")
    for rule in queue.policy.checks:
        if (check := snapshot.admission_checks.named(rule.name)) and check.unsupported:
            needs = ", ".join(check.unsupported)
            complaints.append(f"AdmissionCheck {check.name} needs what is not implemented: {needs}")
    if queue.policy.requires_placement and not snapshot.settings.placement.enabled:
        complaints.append(f"{REQUIRE_PLACEMENT_ANNOTATION} needs the setting placement.enabled")
    if message := "; ".join(complaints):
        unsupported = Condition(
            _SUPPORTED, "False", "Unsupported", message, int(now), queue.generation
        )
        conditions = set_condition(conditions, unsupported)
    else:
        conditions = drop_condition(conditions, _SUPPORTED)
    account = snapshot.ledger.of_cluster_queue(queue.name)
    pending = len(snapshot.order.queues[queue.name])
    return _status(conditions, pending, account, queue.policy, with_borrowed=True)


def local_queue_status(snapshot: Cache, queue: LocalQueue, now: float) -> Document:
    conditions = _with_activity(queue, local_queue_inactivity(snapshot, queue), now)
    line, parent = snapshot.order.lines.get(queue.key), snapshot.cluster_queue_of(queue.key)
    pending = len(line) if line and not queue.stopped else 0
    account = snapshot.ledger.of_local_queue(queue.key)
    policy = parent.policy if parent else QueuePolicy()
    return _status(conditions, pending, account, policy, with_borrowed=False)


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
    account: QueueUsage,
    policy: QueuePolicy,
    with_borrowed: bool,
) -> Document:
    def entry(slot: FlavorResource, usage: Usage) -> Document:
        total = usage.get(slot, 0)
        fields = {"name": slot.resource, "total": format_amount(slot.resource, total)}
        if with_borrowed:
            nominal = policy.quotas[slot].nominal if slot in policy.quotas else 0
            borrowed = max(0, total - nominal) if policy.cohort else 0
            fields["borrowed"] = format_amount(slot.resource, borrowed)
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
        "reservingWorkloads": len(account.holders),
        "admittedWorkloads": account.admitted_count,
        "flavorsReservation": by_flavor(account.reserved),
        "flavorsUsage": by_flavor(account.admitted),
    }
