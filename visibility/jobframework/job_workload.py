"""The Workload that stands for a Job, and whether a stored one still does."""

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.job import Job, JobPodSet
from visibility.model import names, vocabulary
from visibility.model.core.sizes import shrunk
from visibility.model.kueue.workload import PodSet, PriorityClassRef, Workload
from visibility.workload import transitions

WORKLOAD_PRIORITY_CLASS = "WorkloadPriorityClass"
POD_PRIORITY_CLASS = "PriorityClass"

_PROVISIONING_PREFIX = "provreq.kueue.x-k8s.io/"


class MissingPriorityClassError(LookupError):
    def __init__(self, reference: PriorityClassRef) -> None:
        super().__init__(f"{reference.kind} {reference.name} does not exist")
        self.reference = reference


def job_priority(snapshot: Snapshot, job: Job) -> tuple[int, PriorityClassRef | None]:
    """A job's priority and its class. Raises MissingPriorityClassError rather than guess."""
    if job.priority_class:
        reference = PriorityClassRef(WORKLOAD_PRIORITY_CLASS, job.priority_class)
        source = snapshot.store.workload_priority_classes.named(reference.name)
    elif job.pod_priority_class:
        reference = PriorityClassRef(POD_PRIORITY_CLASS, job.pod_priority_class)
        source = snapshot.store.priority_classes.named(reference.name)
    else:
        defaults = [c for c in snapshot.store.priority_classes.values() if c.global_default]
        if (source := min(defaults, key=lambda c: c.value, default=None)) is None:
            return 0, None
        reference = PriorityClassRef(POD_PRIORITY_CLASS, source.name)
    if source is None:
        raise MissingPriorityClassError(reference)
    return source.value, reference


def copied_labels(labels: dict[str, str]) -> dict[str, str]:
    """The labels that a Workload mirrors from its job, so that one selector finds both."""
    return {
        key: value for key, value in labels.items() if not key.startswith(names.UNCOPIED_LABELS)
    }


def copied_annotations(annotations: dict[str, str]) -> dict[str, str]:
    """The annotations that a new Workload takes from its job: parameters for admission checks."""
    return {k: v for k, v in annotations.items() if k.startswith(_PROVISIONING_PREFIX)}


def takes_priority_label(workload: Workload, job: Job) -> bool:
    """Whether the Job's label names another priority class, and the Workload may take it now.

    While quota is reserved, only one WorkloadPriorityClass may replace another.
    """
    current = workload.priority_class
    if not job.priority_class or current == (WORKLOAD_PRIORITY_CLASS, job.priority_class):
        return False
    own = current is not None and current.kind == WORKLOAD_PRIORITY_CLASS
    return own or not workload.when(vocabulary.QUOTA_RESERVED)


def may_claim(workload: Workload, job: Job) -> bool:
    """Whether a Workload of the job's name, made by Kueue or prebuilt, may become the job's."""
    if workload.job_uid:
        return False
    if workload.owner:
        return workload.owner == job.workload_owner
    return bool(job.prebuilt) or workload.framework == job.kind.framework == names.POD_FRAMEWORK


def stands_for(workload: Workload, job: Job) -> bool:
    """Whether quota granted to the Workload would cover the Job as it is now."""
    if workload.reservation and not workload.queue_name:
        # A limit counts Jobs, whatever their size.
        return not job.queue_name
    if len(workload.pod_sets) != len(job.pod_sets) or workload.queue_name != job.queue_name:
        return False
    # A prebuilt Workload has a place of its own, and a time limit.
    terms = ((each.submitted_at, each.max_execution_seconds) for each in (workload, job))
    if not job.prebuilt and len(set(terms)) > 1:
        return False
    pairs = zip(workload.pod_sets, job.pod_sets, strict=True)
    return workload.min_requests == job.min_requests and all(
        _covers(workload, asked, job, current) for asked, current in pairs
    )


def _covers(workload: Workload, asked: PodSet, job: Job, current: JobPodSet) -> bool:
    """Whether one pod set of the Workload covers the job's pod set in the same place."""
    shape, expected, given = current.shape, asked.shape, workload.assignment(asked)
    if job.started:
        # Starting added its flavors' node labels and tolerations.
        shape = replace(
            shape, node_selector=expected.node_selector, tolerations=expected.tolerations
        )
    if given.sizes and (job.started or not job.suspended):
        expected = shrunk(expected, given.sizes)
    if shape != expected or current.min_count_below(asked.count) != asked.min_count:
        return False
    if workload.reservation is None:
        return (current.count, current.topology) == (asked.count, asked.topology)
    allowed = workload.remaining(asked)
    if job.started or asked.min_count is None:
        allowed = min(allowed, given.count)
    return current.needed(current.count) <= allowed


def with_progress(workload: Workload, job: Job, now: float) -> Workload:
    """Carries over from the Job which pods are needed no more, and whether the rest are ready."""
    if not job.suspended:
        workload = transitions.without_condition(workload, vocabulary.START_REFUSED)
    if not workload.queue_name:
        return workload
    reclaimable = []
    for asked, current in zip(workload.pod_sets, job.pod_sets, strict=True):
        # A job that was admitted in part gets its full size back if it is evicted.
        wanted = asked.count if job.started and asked.min_count else current.count
        # A controller may keep pods that it no longer needs, as batch/v1 does after a success.
        spare = asked.count - max(current.needed(wanted), current.live)
        if workload.reservation:
            # What was given back may be another's by now.
            spare = max(spare, asked.count - workload.remaining(asked))
        if spare > 0:
            reclaimable.append((asked.name, spare))
    workload = replace(workload, reclaimable=tuple(reclaimable))
    if job.suspended or not workload.admitted:
        return workload
    # Eviction would cost a Job that gets no more pods its last ones, and could mend nothing.
    is_ready = all(each.ready >= each.count for each in job.pod_sets) or not job.replaces_pods
    return with_readiness(workload, is_ready, job.kind.name, now)


def with_readiness(workload: Workload, is_ready: bool, kind: str, now: float) -> Workload:
    ready = workload.condition(vocabulary.PODS_READY)
    if ready and ready.true == is_ready:
        return workload
    if is_ready:
        reason = "Recovered" if ready and ready.reason == "WaitForRecovery" else "Started"
        message = f"All pods that the {kind} still needs are ready or succeeded"
    elif ready:
        reason, message = "WaitForRecovery", "A pod is no longer ready"
    else:
        reason, message = "WaitForStart", "Not all pods are ready or succeeded"
    return transitions.with_condition(
        workload, vocabulary.PODS_READY, is_ready, reason, message, now
    )


def outlasts_reservation(snapshot: Snapshot, workload: Workload, job: Job) -> bool:
    """Whether the job's deadline is now later than one that a backfill reservation counts on."""
    later = replace(workload, deadline_seconds=job.enforced_deadline).holds_quota_for
    is_extended = later is None or later > (workload.holds_quota_for or later)
    return is_extended and snapshot.backfill.counts_on(workload.key)
