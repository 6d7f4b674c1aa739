"""Workload records that stand in for jobs that have none, so that those can be explained too."""

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.job import Job
from visibility.jobframework.job_workload import (
    MissingPriorityClassError,
    copied_labels,
    job_priority,
)
from visibility.model import names, vocabulary
from visibility.model.kueue.workload import PodSet, Workload
from visibility.model.meta import Condition

# It sorts after every real UID, so a newcomer loses every tie.
_NO_UID = "~"


def stand_in(snapshot: Snapshot, job: Job) -> Workload:
    """The Workload that would be created for the Job. Its priority is 0 if that has no class."""
    try:
        priority, reference = job_priority(snapshot, job)
    except MissingPriorityClassError as error:
        priority, reference = 0, error.reference
    no_prebuilt = f"its prebuilt Workload {job.prebuilt} does not exist"
    lacks_pods = (vocabulary.WAITING_FOR_REPLACEMENT_PODS, "True", vocabulary.INCOMPLETE_POD_GROUP)
    incomplete = Condition(*lacks_pods, job.awaits, job.created)
    return Workload(
        namespace=job.namespace,
        name=job.workload_key[1],
        uid=_NO_UID,
        labels=copied_labels(job.labels) | {names.JOB_UID_LABEL: job.uid},
        owner=job.workload_owner,
        job_uid=job.uid,
        framework=job.kind.framework,
        created=job.created,
        submitted_at=job.submitted_at,
        submitter=job.known_submitter,
        held=job.held,
        gates=job.gates,
        problem=job.problem or (no_prebuilt if job.prebuilt else ""),
        conditions=(incomplete,) if job.awaits else (),
        unsupported=job.unsupported,
        queue_name=job.queue_name,
        priority=priority,
        priority_class=reference,
        max_execution_seconds=job.max_execution_seconds,
        deadline_seconds=job.enforced_deadline,
        grace_seconds=job.grace_seconds,
        pod_sets=tuple(
            PodSet(p.name, p.shape, p.count, p.min_count_below(p.count), (), p.rules, p.topology)
            for p in job.pod_sets
        ),
    )


def is_stored(workload: Workload) -> bool:
    return workload.uid != _NO_UID


def missing_class(snapshot: Snapshot, job: Job) -> MissingPriorityClassError | None:
    try:
        job_priority(snapshot, job)
    except MissingPriorityClassError as error:
        return error
    return None
