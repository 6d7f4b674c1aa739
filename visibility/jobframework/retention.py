"""What `objectRetentionPolicies` deletes, and when."""

from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.job import Job
from visibility.jobframework.scope import manages
from visibility.model import vocabulary
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Condition
from visibility.model.vocabulary import Eviction


class Expiry(NamedTuple):
    """When a finished Workload, or the Job of a deactivated one, is to be deleted."""

    due: float
    subject: Workload | Job


def expiry(snapshot: Snapshot, workload: Workload) -> Expiry | None:
    policy = snapshot.store.settings.object_retention_policies.workloads
    subject: Workload | Job | None
    if start := workload.when(vocabulary.FINISHED):
        period, subject = policy.after_finished, workload
    else:
        start = _deactivation(workload)
        period, subject = policy.after_deactivated_by_kueue, _job(snapshot, workload)
    if period is None or subject is None or subject.deleting or not (start and start.since):
        return None
    # Stored times are rounded down, so a second is added in order never to be early.
    return Expiry(start.since + (period + 1 if period else 0), subject)


def _deactivation(workload: Workload) -> Condition | None:
    """Its Evicted condition, if it is inactive by our decision and not by a person's."""
    evicted, requeued = workload.when(vocabulary.EVICTED), workload.when(vocabulary.REQUEUED)
    if workload.active or evicted is None:
        return None
    # The condition outlives a reactivation, after which someone may deactivate it by hand.
    if requeued and requeued.generation > evicted.generation:
        return None
    return evicted if evicted.reason.startswith(f"{Eviction.DEACTIVATED}DueTo") else None


def _job(snapshot: Snapshot, workload: Workload) -> Job | None:
    """The unfinished job to delete. Only its own Workload counts, since any can name an owner."""
    job = snapshot.store.jobs.of(workload)
    if job is None or job.workload_key != workload.key:
        return None
    # A parent such as a StatefulSet would only make its pods again.
    is_final = job.outcome is None and len(job.frameworks) == 1
    return job if is_final and manages(snapshot, job) else None
