"""What must happen to a Workload next, apart from getting quota: checks, time-outs, stops."""

import math
import zlib
from typing import NamedTuple

from msgspec.structs import replace

from visibility.cache.queues.backlog import Explanation
from visibility.cache.snapshot import Snapshot
from visibility.model import vocabulary
from visibility.model.kueue.workload import ResourceRequests, Workload
from visibility.model.quantity import format_amount
from visibility.model.settings import WaitForPodsReady
from visibility.model.vocabulary import CheckState, Eviction, PromiseMove, StopPolicy, Waiting
from visibility.workload import transitions
from visibility.workload.obstacles import HELD, obstacles
from visibility.workload.pod_requests import InvalidResourcesError, pod_requests

# How long a Job keeps its quota while the cluster refuses to start it.
_REFUSED_START_SECONDS = 60
_EVALUATING = Explanation(Waiting.PENDING_EVALUATION, "waiting for its turn to be evaluated")
# These are stored while something stands in the way, and must not outlive it.
_TRANSIENT_REASONS = (
    Waiting.MISCONFIGURED,
    Waiting.SUSPENDED,
    Waiting.GATED,
    Waiting.HELD,
    Waiting.DEACTIVATED,
    Waiting.FOR_LIMIT,
    Waiting.INVALID_SETTINGS,
)


class Step(NamedTuple):
    workload: Workload
    """Unchanged if there is nothing to do. A step changes the status or `active`, never both."""
    due: float = math.inf
    """When to look again, even if nothing else happens."""


def advance(snapshot: Snapshot, workload: Workload, now: float) -> Step:
    if workload.finished:
        return Step(workload)
    if workload.admission and workload.waiting_reason:
        # Another controller has released it by an apply, which cannot remove what we patched in.
        return Step(replace(workload, admission=None))
    if workload.backfill and _is_held(snapshot, workload):
        is_moved = workload.generation != workload.backfill.generation and workload.admissible
        cause = PromiseMove.CHANGED if is_moved else PromiseMove.HOLD
        return Step(transitions.with_backfill(workload, None, cause))
    if not workload.active:
        step = Step(_deactivated(workload, now))
    elif workload.when(vocabulary.DEACTIVATION_TARGET):
        return Step(replace(workload, active=False))
    elif rejected := [c.name for c in workload.checks if c.state == CheckState.REJECTED]:
        message = f"Rejected by admission check {', '.join(rejected)}"
        return Step(_mark_for_deactivation(workload, "AdmissionCheck", message, now))
    elif workload.reservation is None:
        return _requeue(snapshot, workload, now)
    elif workload.evicted:
        step = Step(workload)
    else:
        step = _supervise(snapshot, workload, now)
    # Whoever runs the pods gives the quota back once they are gone. Here nobody runs any.
    has_pods = workload.job_uid or (workload.owner and workload.admitted)
    if step.workload.evicted and step.workload.reservation and not has_pods:
        return Step(transitions.release(step.workload, now))
    return step


def explain(snapshot: Snapshot, workload: Workload, now: float) -> Workload:
    """A waiting Workload with its QuotaReserved condition brought up to date."""
    if workload.finished or workload.reservation or workload.waiting_reason == Waiting.ON_HOLD:
        return workload
    if obstacle := next(obstacles(snapshot, workload), None):
        return _wait(snapshot, workload, obstacle, now)
    if workload.awaits_victims:
        return workload
    if why := snapshot.backlog.explanation(workload):
        return _wait(snapshot, workload, why, now)
    if workload.waiting_reason in _TRANSIENT_REASONS and not _verdict_is_coming(snapshot, workload):
        return _wait(snapshot, workload, _EVALUATING, now)
    return workload


def _wait(snapshot: Snapshot, workload: Workload, why: Explanation, now: float) -> Workload:
    """The Workload with its reason for waiting, and with what it would be charged."""
    workload = transitions.wait(workload, why, now)
    if workload.condition(vocabulary.ADMITTED) is None:
        # An earlier release stored this reason. An upgrade does not rewrite a whole backlog.
        return workload
    requests = _resource_requests(snapshot, workload)
    if requests == workload.resource_requests:
        return workload
    return replace(workload, resource_requests=requests)


def _resource_requests(snapshot: Snapshot, workload: Workload) -> ResourceRequests:
    requests = []
    for pod_set in workload.pod_sets:
        try:
            each = sorted(pod_requests(snapshot, workload.namespace, pod_set.shape).items())
        except InvalidResourcesError:
            return ()
        pods = workload.remaining(pod_set)
        requests.append((pod_set.name, tuple((r, format_amount(r, n * pods)) for r, n in each)))
    return tuple(requests)


def _verdict_is_coming(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether a verdict on it is about to come, which would make a write before then a waste."""
    queue = snapshot.store.cluster_queue_of(workload.local_queue)
    return queue is not None and not queue.policy.strict and workload.admissible


def _is_held(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether the scheduler will not look at it, or at its backfill reservation."""
    return not snapshot.backfill.of(workload) or any(obstacles(snapshot, workload))


def _deactivated(workload: Workload, now: float) -> Workload:
    cause = workload.when(vocabulary.DEACTIVATION_TARGET)
    evicted = workload.when(vocabulary.EVICTED)
    if cause:
        reason = f"{Eviction.DEACTIVATED}DueTo{cause.reason}"
        workload = transitions.evict(workload, reason, cause.message, now)
        workload = transitions.without_condition(workload, vocabulary.DEACTIVATION_TARGET)
    elif workload.reservation and not (evicted and evicted.reason.startswith(Eviction.DEACTIVATED)):
        workload = transitions.evict(workload, Eviction.DEACTIVATED, "spec.active is false", now)
    return replace(workload, requeue_count=0, requeue_at=None)


def _mark_for_deactivation(workload: Workload, reason: str, message: str, now: float) -> Workload:
    """Stores the cause of a deactivation first, as spec and status cannot be written at once."""
    type_ = vocabulary.DEACTIVATION_TARGET
    return transitions.with_condition(workload, type_, True, reason, message, now)


def _requeue(snapshot: Snapshot, workload: Workload, now: float) -> Step:
    # A check may ask for its delay only after another one has had the Workload evicted.
    if (resume := _retry_time(workload)) > max(now, workload.requeue_at or 0):
        return Step(replace(workload, requeue_at=resume), resume)
    if workload.requeue_at is not None and workload.requeue_at > now:
        return Step(workload, workload.requeue_at)
    if workload.requeue_at is not None:
        workload = replace(workload, requeue_at=None)
    requeued = workload.condition(vocabulary.REQUEUED)
    if requeued is None or requeued.true or _stopped_by_policy(snapshot, workload):
        return Step(workload)
    return Step(transitions.requeue(workload, now))


def _retry_time(workload: Workload) -> int:
    """The latest time that a check in state Retry has asked to wait for; 0 if none has."""
    retries = (check for check in workload.checks if check.state == CheckState.RETRY)
    return max((c.since + c.requeue_after for c in retries if c.requeue_after), default=0)


def _lost_queue(snapshot: Snapshot, workload: Workload, cluster_queue: str) -> str:
    """Which queue of a reservation is gone or going; empty if neither is."""
    queue = snapshot.store.cluster_queues.named(cluster_queue)
    if queue is None or queue.deleting:
        return f"ClusterQueue {cluster_queue} {'is being deleted' if queue else 'does not exist'}"
    if workload.local_queue not in snapshot.store.local_queues:
        return f"LocalQueue {workload.queue_name} does not exist"
    return ""


def _stopped_by_policy(snapshot: Snapshot, workload: Workload) -> Explanation | None:
    """Why a stopPolicy evicts it, if one does. Hold spares the admitted; HoldAndDrain nobody."""
    harmless = (StopPolicy.NONE, StopPolicy.HOLD) if workload.admitted else (StopPolicy.NONE,)
    local = snapshot.store.local_queues.find(workload.local_queue)
    if local and local.stop not in harmless:
        return Explanation(Eviction.LOCAL_QUEUE_STOPPED, f"LocalQueue {local.name} is stopped")
    if reservation := workload.reservation:
        queue = snapshot.store.cluster_queues.named(reservation.cluster_queue)
    else:
        queue = snapshot.store.cluster_queue_of(workload.local_queue)
    if queue and queue.policy.stop not in harmless:
        return Explanation(Eviction.CLUSTER_QUEUE_STOPPED, f"ClusterQueue {queue.name} is stopped")
    return None


def _supervise(snapshot: Snapshot, workload: Workload, now: float) -> Step:
    assert workload.admission is not None
    if (slots := snapshot.limits.slots(workload)) != workload.admission.slots:
        return Step(replace(workload, admission=replace(workload.admission, slots=slots)))
    if stop := _stopped_by_policy(snapshot, workload):
        return Step(transitions.evict(workload, *stop, now))
    if retries := [check for check in workload.checks if check.state == CheckState.RETRY]:
        resume = _retry_time(workload)
        message = f"Admission check {', '.join(check.name for check in retries)} asked to retry"
        evicted = transitions.evict(workload, Eviction.ADMISSION_CHECK, message, now)
        return Step(replace(evicted, requeue_at=resume if resume > now else None))
    if (admitted := workload.when(vocabulary.ADMITTED)) is None:
        if workload.held:
            return Step(transitions.cancel(workload, HELD, now))
        if lost := _lost_queue(snapshot, workload, workload.admission.cluster_queue):
            return Step(transitions.cancel(workload, Explanation(Waiting.MISCONFIGURED, lost), now))
        queue = snapshot.store.cluster_queues.named(workload.admission.cluster_queue)
        if queue is None or queue.problem or snapshot.store.admission_paused:
            return Step(workload)
        required = queue.policy.checks_for(workload.admission.flavors)
        return Step(transitions.settle_checks(workload, required, now))

    # Stored times are rounded down, so a second is added in order never to be early.
    out_of_time = math.inf
    if (allowed := workload.max_execution_seconds) is not None:
        out_of_time = admitted.since + 1 + allowed - workload.past_execution_seconds
        if now >= out_of_time:
            reason, message = vocabulary.OUT_OF_TIME, f"It ran for more than {allowed}s"
            return Step(_mark_for_deactivation(workload, reason, message, now))
    config = snapshot.store.settings.wait_for_pods_ready
    not_ready = _pods_ready_deadline(workload, admitted.since, config) + 1
    if now >= not_ready:
        why = Explanation(Eviction.PODS_READY_TIMEOUT, "Its pods were not ready in time")
        return Step(_back_off(workload, why, config, now))

    refused_for_long = math.inf
    if refused := workload.when(vocabulary.START_REFUSED):
        refused_for_long = refused.since + 1 + _REFUSED_START_SECONDS
        if now >= refused_for_long:
            why = Explanation(Eviction.START_REFUSED, refused.message)
            return Step(_back_off(workload, why, config, now))
    return Step(workload, min(out_of_time, not_ready, refused_for_long))


def _pods_ready_deadline(workload: Workload, admitted: int, config: WaitForPodsReady) -> float:
    ready = workload.condition(vocabulary.PODS_READY)
    if not (config.enable and workload.queue_name) or ready is None or ready.true:
        return math.inf
    if ready.reason != "WaitForRecovery":
        # One that Kueue admitted without this condition has its full time from when it got it.
        return max(admitted, ready.since) + config.timeout
    recovery = config.timeout if config.recovery_timeout is None else config.recovery_timeout
    return ready.since + recovery if recovery else math.inf


def _back_off(
    workload: Workload, why: Explanation, config: WaitForPodsReady, now: float
) -> Workload:
    strategy, count = config.requeuing_strategy, workload.requeue_count + 1
    if strategy.backoff_limit_count is not None and count > strategy.backoff_limit_count:
        message = f"{why.message}, after {workload.requeue_count} retries"
        return _mark_for_deactivation(workload, "RequeuingLimitExceeded", message, now)
    doubled = strategy.backoff_base_seconds * 2 ** min(count - 1, 32)
    delay = min(doubled, strategy.backoff_max_seconds)
    # Up to 1% more, so that Workloads that failed together do not all return together.
    jitter = delay * (zlib.crc32(workload.uid.encode()) % 100) // 10_000
    evicted = transitions.evict(workload, *why, now)
    return replace(evicted, requeue_count=count, requeue_at=math.ceil(now) + delay + jitter)
