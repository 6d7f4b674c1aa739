"""The state of an unfinished Workload. Each has exactly one, so totals by state add up."""

from enum import StrEnum

from visibility.cache.store import Store
from visibility.insight.explain.causes import Why
from visibility.model.kueue.workload import Workload
from visibility.model.vocabulary import StopPolicy, Waiting
from visibility.scheduler.verdict import PERMANENT

# With no stopPolicy to explain them, these last until somebody mends the queues or the settings.
_INACTIVE = (Waiting.SUSPENDED, Waiting.INVALID_SETTINGS)


class State(StrEnum):
    WAITING = "Waiting"
    STUCK = "Stuck"
    """Waiting will not do: it, its queues, or the head of its StrictFIFO queue must change."""
    HELD = "Held"
    """Somebody has paused it, or its queue."""
    STOPPED = "Stopped"
    """It was deactivated for running too long, or failing too often."""
    AWAITING_CHECKS = "AwaitingChecks"
    STOPPING = "Stopping"
    ADMITTED = "Admitted"


def state_with_quota(workload: Workload) -> State:
    if workload.evicted:
        return State.STOPPING
    return State.ADMITTED if workload.admitted else State.AWAITING_CHECKS


def state_of(store: Store, workload: Workload, why: Why) -> State:
    if workload.reservation:
        return state_with_quota(workload)
    if workload.deactivation_cause:
        return State.STOPPED
    if _is_paused(store, workload):
        return State.HELD
    for cause in why.causes:
        if cause.reason in _INACTIVE or (cause.head and cause.head.reason in PERMANENT):
            return State.STUCK
    return State.STUCK if why.needs_change else State.WAITING


def _is_paused(store: Store, workload: Workload) -> bool:
    if workload.held or workload.gates or not workload.active:
        return True
    local = store.local_queues.find(workload.local_queue)
    queue = store.cluster_queue_of(workload.local_queue)
    is_stopped = (local and local.stopped) or (queue and queue.policy.stop is not StopPolicy.NONE)
    return bool(is_stopped) or workload.waiting_reason == Waiting.ON_HOLD
