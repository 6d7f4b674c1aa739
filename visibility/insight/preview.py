"""What would become of a Job if it were submitted now."""

from typing import NamedTuple

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.insight.beside_kueue.doubts import TOO_MANY, UNKNOWN_SCOPE
from visibility.insight.explain.causes import Cause, Why
from visibility.insight.explain.states import State
from visibility.insight.insight import Insight, Position
from visibility.insight.stand_ins import missing_class, stand_in
from visibility.jobframework import scope
from visibility.jobframework.job import Job
from visibility.jobframework.paths import dotted
from visibility.jobframework.validation import JobUpdate, refusals
from visibility.model import names
from visibility.model.names import Mode
from visibility.model.vocabulary import WOULD_NOT_BE_QUEUED, Waiting
from visibility.scheduler import concurrency_limits
from visibility.scheduler.flavors.matching import NO_TOPOLOGY, ignores_topology
from visibility.scheduler.verdict import Reason
from visibility.workload import transitions

_NO_PRECEDENT = (
    f"this is for its full size: no stored Job with {names.MIN_REQUESTS_ANNOTATION} "
    "shows whether this cluster lets one be shrunk"
)
_QUEUED_BY = {"Deployment": "of its pods", "LeaderWorkerSet": "leader with its workers"}


class Preview(NamedTuple):
    position: Position
    would_start: bool
    warnings: tuple[str, ...]


def preview(insight: Insight, job: Job, now: float) -> Preview:
    snapshot = insight.snapshot
    snapshot.now = now
    namespace = scope.namespace_labels(snapshot, job.namespace)
    if snapshot.store.mode is Mode.OBSERVE:
        job = _with_kueue_defaults(snapshot, job)
    else:
        job = scope.with_default_queue(snapshot, job, namespace)
    job = replace(job, uid="preview", created=int(now), submitted_at=int(now * 1e6))
    refusal = scope.lacks_required_queue(snapshot, job, namespace)
    if refusal and snapshot.store.mode is Mode.ADMIT:
        position = insight.last_seen(stand_in(snapshot, job))
        why = Why((Cause(Reason.REFUSED, refusal),), True)
        return Preview(position._replace(why=why, state=State.STUCK), False, ())
    if scope.managed_by(snapshot, job, namespace) is None:
        return _not_queued(insight, job, scope.in_scope(snapshot, namespace, job))
    job = replace(job, suspended=True)
    warnings = []
    if job.ref in snapshot.store.jobs:
        what = "group" if job.workload_owner is None else job.kind.name
        warnings.append(f"a {what} named {job.name} exists already")
    if unit := _QUEUED_BY.get(job.kind.name):
        warnings.append(f"this is for one {unit}; each is queued by itself")
    if job.prebuilt:
        warnings.append(
            f"this is as if it had no prebuilt Workload; ask about {job.prebuilt} itself"
        )
        job = replace(job, prebuilt="")
    if snapshot.store.mode is Mode.ADMIT:
        warnings += [f"not implemented, and without effect: {f}" for f in job.unsupported]
        if any(each.topology for each in job.pod_sets) and ignores_topology(snapshot.store):
            warnings.append(f"without effect: {NO_TOPOLOGY}")
        if job.minimums and not insight.resize_support.mark:
            warnings.append(_NO_PRECEDENT)
    position, would_start = _queued(insight, job, now)
    if not snapshot.store.knows_frameworks and job.kind.framework != names.BATCH_FRAMEWORK:
        position = position._replace(doubts=(*position.doubts, UNKNOWN_SCOPE))
    return Preview(position, would_start, tuple(warnings))


def _queued(insight: Insight, job: Job, now: float) -> tuple[Position, bool]:
    workload = stand_in(insight.snapshot, job)
    if len(job.pod_sets) == 1:
        workload = insight.resize_support.applied(workload, job)
    held_by = list(insight.reasons.held_by(workload))
    is_queued = workload.is_queued and not missing_class(insight.snapshot, job)
    position = insight.describe(workload, job, is_queued, now)
    creation = JobUpdate(None, job, None, None)
    if refused := tuple(Cause(Reason.REFUSED, r) for r in refusals(creation)):
        why = Why(refused, needs_change=True)
        return Position(*position[:5], why, doubts=position.doubts, state=State.STUCK), False
    if held_by:
        return position, False
    if not workload.queue_name:
        if position.why.verdict is None:
            return position, False
        admitted = concurrency_limits.admit_without_quota(insight.snapshot, workload, now)
        return insight.describe(admitted, job, False, now), True

    queue = insight.store.cluster_queues["", position.cluster_queue]
    evaluation = insight.evaluations.of(queue)
    verdict = evaluation.shared_verdict(queue, workload).verdict
    result = evaluation.dry_run_to_rest(queue, workload, now)
    timing = insight.doubts.of_preview(evaluation, queue, verdict, result.reserved is not None)
    doubts = tuple(dict.fromkeys((*position.doubts, *timing, *[TOO_MANY] * (not result.certain))))
    if result.reserved is None or result.reserved.admission is None:
        return position._replace(doubts=doubts), False
    if result.preempts and verdict.victims:
        preemptor = transitions.wait(workload, verdict.explanation, now)
        position = insight.describe(preemptor, job, True, now)
        position = position._replace(assignments=result.reserved.admission.assignments)
    else:
        position = insight.describe(result.reserved, job, False, now)
    return position._replace(doubts=doubts), result.reserved.admitted


def _not_queued(insight: Insight, job: Job, in_scope: bool) -> Preview:
    store = insight.store
    knows_kueue = store.kueue is not None and not store.kueue.problem
    cause = f"it has no label {names.QUEUE_LABEL}"
    if not scope.is_enabled(insight.snapshot, job):
        whose = "Kueue's " if store.mode is Mode.OBSERVE else "the setting "
        cause = f"{whose}integrations.frameworks does not list {job.kind.framework}"
    elif job.is_exempt:
        cause = "it runs on a cluster that it does not make"
    elif not in_scope:
        cause = f"namespace {job.namespace} is exempt"
    workload = replace(stand_in(insight.snapshot, job), queue_name="")
    message = f"{dotted(job.suspend_path)} is true, and no queue would resume it"
    paused = Why((Cause(Waiting.ON_HOLD, message),), True)
    position = Position(
        workload,
        "Waiting" if job.suspended else "Admitted",
        "",
        job.created,
        insight.request_totals.of(workload, None),
        paused if job.suspended else Why(),
        doubts=() if store.mode is Mode.ADMIT or knows_kueue else (UNKNOWN_SCOPE,),
        state=State.HELD if job.suspended else State.ADMITTED,
        placement_status=insight.placement_statuses.of(workload, None),
    )
    return Preview(
        position, not job.suspended, (f"the {job.kind.name}{WOULD_NOT_BE_QUEUED}{cause}",)
    )


def _with_kueue_defaults(snapshot: Snapshot, job: Job) -> Job:
    """The job with the LocalQueue and priority class named default, as Kueue would give it."""
    defaults = {}
    queue = snapshot.store.local_queues.find((job.namespace, names.DEFAULT_QUEUE))
    if queue and not queue.stopped:
        defaults[names.QUEUE_LABEL] = names.DEFAULT_QUEUE
    if snapshot.store.workload_priority_classes.named("default"):
        defaults[names.PRIORITY_CLASS_LABEL] = "default"
    return replace(job, labels=defaults | job.labels)
