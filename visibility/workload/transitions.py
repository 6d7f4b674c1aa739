"""The steps of a Workload's life, each from one record to the next."""

from msgspec.structs import replace

from visibility.cache.queues.backlog import Explanation
from visibility.model import vocabulary
from visibility.model.kueue.workload import (
    Admission,
    AdmissionCheckState,
    BackfillReservation,
    Workload,
)
from visibility.model.meta import Condition, drop_condition, set_condition
from visibility.model.vocabulary import CheckState, Eviction, Preemption, Waiting

_REQUEUE_REASONS: dict[str, str] = {
    Eviction.PODS_READY_TIMEOUT: "BackoffFinished",
    Eviction.ADMISSION_CHECK: "BackoffFinished",
    Eviction.START_REFUSED: "BackoffFinished",
    Eviction.CLUSTER_QUEUE_STOPPED: "ClusterQueueRestarted",
    Eviction.LOCAL_QUEUE_STOPPED: "LocalQueueRestarted",
}


def with_condition(
    workload: Workload, type_: str, true: bool, reason: str, message: str, now: float
) -> Workload:
    old = workload.condition(type_)
    if old and (old.true, old.reason, old.message) == (true, reason, message):
        return workload
    new = Condition(type_, str(true), str(reason), message, int(now), workload.generation)
    return replace(workload, conditions=set_condition(workload.conditions, new))


def without_condition(workload: Workload, type_: str) -> Workload:
    return replace(workload, conditions=drop_condition(workload.conditions, type_))


def wait(workload: Workload, why: Explanation, now: float) -> Workload:
    """Records why a Workload waits. While the reason stays the same, etcd is spared a write."""
    if workload.waiting_reason == why.reason:
        return workload
    return _without_quota(workload, *why, now)


def reserve(workload: Workload, admission: Admission, checks: list[str], now: float) -> Workload:
    message = f"Quota is reserved in ClusterQueue {admission.cluster_queue}"
    if not admission.cluster_queue:
        message = "It needs no quota, and has a slot under each of its concurrency limits"
    reason = vocabulary.QUOTA_RESERVED
    workload = with_condition(workload, vocabulary.QUOTA_RESERVED, True, reason, message, now)
    for type_ in (vocabulary.EVICTED, vocabulary.PREEMPTED):
        if past := workload.when(type_):
            message = f"Previously: {past.message}"
            workload = with_condition(workload, type_, False, reason, message, now)
    workload = replace(
        requeue(workload, now),
        admission=admission,
        resource_requests=(),
        backfill=None,
        promise_moved_by="",
    )
    if workload.job_uid and admission.cluster_queue:
        workload = _await_pods(workload, now)
    return settle_checks(_reset_checks(workload, now), checks, now)


def with_backfill(workload: Workload, new: BackfillReservation | None, cause: str = "") -> Workload:
    """Sets its backfill reservation. `cause` is recorded if that takes back a promise."""
    old = workload.backfill
    if old and old.is_promise and not (new and new.is_promise and new.start <= old.start):
        workload = replace(workload, promise_moved_by=cause)
    return replace(workload, backfill=new)


def settle_checks(workload: Workload, required: list[str], now: float) -> Workload:
    """Keeps one state for each required check, and admits the Workload once all are Ready."""
    known = {check.name: check for check in workload.checks}
    checks = tuple(
        known.get(name) or AdmissionCheckState(name, CheckState.PENDING, int(now))
        for name in required
    )
    workload = replace(workload, checks=checks)
    if all(check.state == CheckState.READY for check in checks):
        message = "The Workload is admitted"
        return with_condition(workload, vocabulary.ADMITTED, True, "Admitted", message, now)
    reason, message = "UnsatisfiedAdmissionChecks", "Not every admission check is Ready"
    return with_condition(workload, vocabulary.ADMITTED, False, reason, message, now)


def evict(workload: Workload, reason: str, message: str, now: float) -> Workload:
    """Marks a Workload as evicted. Its quota stays reserved until `release`."""
    workload = with_condition(workload, vocabulary.EVICTED, True, reason, message, now)
    return _reset_checks(workload, now)


def preempt(
    workload: Workload, reason: Preemption, now: float, by: Workload | None = None
) -> Workload:
    # The preemptor may belong to another tenant, so no message names it.
    if by:
        workload = replace(workload, preemptor=by.reference.seen_from(workload.namespace))
    message = {
        Preemption.IN_CLUSTER_QUEUE: "Preempted for a Workload that ranks higher in its queue",
        Preemption.RECLAMATION: "Preempted because its cohort needs the borrowed quota back",
        Preemption.WHILE_BORROWING: "Preempted for a Workload of higher priority in its cohort",
        Preemption.FAIR_SHARING: "Preempted for a ClusterQueue with a lower share of its cohort",
    }[reason]
    workload = _count_preemption(evict(workload, Eviction.PREEMPTED, message, now))
    return with_condition(workload, vocabulary.PREEMPTED, True, reason, message, now)


def release(workload: Workload, now: float) -> Workload:
    """Gives back the quota of an evicted Workload whose pods are gone."""
    evicted = workload.when(vocabulary.EVICTED)
    assert evicted is not None
    if admitted := workload.when(vocabulary.ADMITTED):
        ran = workload.past_execution_seconds + max(0, int(now) - admitted.since)
        # Whoever reactivates a Workload means it to have its full time again.
        workload = replace(workload, past_execution_seconds=ran if workload.active else 0)
    for type_ in (vocabulary.START_REFUSED, vocabulary.PODS_REFUSED):
        workload = without_condition(workload, type_)
    reason = Waiting.PENDING_EVALUATION if workload.active else Waiting.DEACTIVATED
    workload = _without_quota(workload, reason, evicted.message, now)
    at_once = evicted.reason == Eviction.PREEMPTED
    workload = with_condition(
        workload, vocabulary.REQUEUED, at_once, evicted.reason, evicted.message, now
    )
    return _await_pods(workload, now) if workload.condition(vocabulary.PODS_READY) else workload


def requeue(workload: Workload, now: float) -> Workload:
    """Records that the cause of its last eviction has passed."""
    requeued = workload.condition(vocabulary.REQUEUED)
    if requeued is None or requeued.true:
        return workload
    reason = _REQUEUE_REASONS.get(requeued.reason, requeued.reason)
    if reason.startswith(Eviction.DEACTIVATED):
        reason = "Reactivated"
    message = "The Workload is back in its queue"
    return with_condition(workload, vocabulary.REQUEUED, True, reason, message, now)


def cancel(workload: Workload, why: Explanation, now: float) -> Workload:
    """Gives back the quota of a Workload that is not admitted yet, and so has no pods."""
    return _reset_checks(_without_quota(workload, *why, now), now)


def finish(workload: Workload, reason: str, message: str, now: float) -> Workload:
    return with_condition(workload, vocabulary.FINISHED, True, reason, message, now)


def refuse_start(workload: Workload, refusal: str, now: float) -> Workload:
    """Records the first refusal to start. Later ones may differ, and each write brings a retry."""
    if workload.when(vocabulary.START_REFUSED):
        return workload
    message = f"The cluster refuses to start the Job: {refusal}"[:2000]
    return with_condition(workload, vocabulary.START_REFUSED, True, "Refused", message, now)


def with_pod_refusal(workload: Workload, refusal: str, now: float) -> Workload:
    """Records why its job gets no pods. An empty refusal says that it lacks none."""
    if not refusal:
        return without_condition(workload, vocabulary.PODS_REFUSED)
    return with_condition(workload, vocabulary.PODS_REFUSED, True, "FailedCreate", refusal, now)


def orphan(workload: Workload, now: float) -> Workload:
    message = "Its Job is deleted. It holds quota, and is not preempted, until its pods are too"
    return with_condition(workload, vocabulary.ORPHANED, True, "PodsRemain", message, now)


def _count_preemption(workload: Workload) -> Workload:
    key = (str(Eviction.PREEMPTED), "")
    counts = {(e["reason"], e["underlyingCause"]): e["count"] for e in workload.eviction_counts}
    counts[key] = counts.get(key, 0) + 1
    evictions = [{"reason": r, "underlyingCause": c, "count": n} for (r, c), n in counts.items()]
    stats = {"schedulingStats": {"evictions": evictions}}
    return replace(workload, other_status=(workload.other_status or {}) | stats)


def _without_quota(workload: Workload, reason: str, message: str, now: float) -> Workload:
    workload = replace(workload, admission=None)
    workload = with_condition(workload, vocabulary.QUOTA_RESERVED, False, reason, message, now)
    message = "The Workload holds no quota"
    return with_condition(workload, vocabulary.ADMITTED, False, "NoReservation", message, now)


def _await_pods(workload: Workload, now: float) -> Workload:
    message = "Not all pods are ready or succeeded"
    return with_condition(workload, vocabulary.PODS_READY, False, "WaitForStart", message, now)


def _reset_checks(workload: Workload, now: float) -> Workload:
    checks = tuple(
        check
        if check.state == CheckState.PENDING
        else AdmissionCheckState(
            check.name,
            CheckState.PENDING,
            int(now),
            f"Reset after state {check.state}",
            requeue_after=check.requeue_after,
            retries=(check.retries or 0) + 1 if check.state == CheckState.RETRY else check.retries,
        )
        for check in workload.checks
    )
    return replace(workload, checks=checks)
