"""Which pod of a group gets which place in the Workload's pod sets."""

from collections import Counter
from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.pods.queued_pod import QueuedPod
from visibility.model.core.shape import PodShape
from visibility.model.kueue.workload import PodSet, Workload
from visibility.workload.pod_requests import InvalidResourcesError, pod_requests


class Places(NamedTuple):
    placed: int
    """How many gated pods have a place, though its last pod may still be terminating."""
    startable: tuple[tuple[QueuedPod, str], ...]
    """The gated pods whose place is free, each with its pod set."""
    excess: tuple[QueuedPod, ...]
    """The gated pods that get no place."""
    overflow: tuple[QueuedPod, ...]
    """The running pods that have none."""
    vacant: int


def allot(
    snapshot: Snapshot, workload: Workload, gated: list[QueuedPod], running: list[QueuedPod]
) -> Places:
    """The oldest pods come first."""
    vacant = Counter({each.name: _room(workload, each) for each in workload.pod_sets})
    free, overflow = vacant.copy(), []
    for pod in running:
        name = pod.pod_set_name
        free[name] -= 1
        if not pod.deleting and vacant[name] > 0:
            vacant[name] -= 1
        elif not pod.deleting:
            overflow.append(pod)
    placed, startable, excess = 0, [], []
    for pod in gated:
        pod_set = _pod_set_for(snapshot, workload, pod)
        if pod_set is None or vacant[pod_set] <= 0:
            excess.append(pod)
            continue
        placed += 1
        vacant[pod_set] -= 1
        if free[pod_set] > 0:
            free[pod_set] -= 1
            startable.append((pod, pod_set))
    return Places(placed, tuple(startable), tuple(excess), tuple(overflow), vacant.total())


def _room(workload: Workload, pod_set: PodSet) -> int:
    remaining, reservation = workload.remaining(pod_set), workload.reservation
    # A prebuilt Workload may be admitted in part. One that only limits held has no assignments.
    is_assigned = reservation and reservation.cluster_queue
    return min(remaining, workload.assignment(pod_set).count) if is_assigned else remaining


def _pod_set_for(snapshot: Snapshot, workload: Workload, pod: QueuedPod) -> str | None:
    """Its role names the pod set, but anyone can write a role, so the resources decide."""
    if pod.queue_name != workload.queue_name and pod.parent is None:
        return None
    for each in workload.pod_sets:
        if each.name == pod.role or len(workload.pod_sets) == 1:
            return each.name if _covers(snapshot, pod, each.shape) else None
    return None


def _covers(snapshot: Snapshot, pod: QueuedPod, paid: PodShape) -> bool:
    shape = pod.pod_sets[0].shape
    if shape == paid:
        return True
    # The flavor was chosen for the pod set's nodes, and its labels must not clash with the pod's.
    if (shape.node_selector, shape.claims_devices) != (paid.node_selector, paid.claims_devices):
        return False
    try:
        asked, given = (pod_requests(snapshot, pod.namespace, each) for each in (shape, paid))
    except InvalidResourcesError:
        return False
    return all(amount <= given.get(resource, 0) for resource, amount in asked.items())
