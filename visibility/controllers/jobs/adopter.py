"""Adopts the jobs that the webhook missed, and releases those that we no longer manage."""

import time
from typing import NamedTuple

from cachetools import TTLCache

from visibility.controllers.context import LeaderContext
from visibility.controllers.jobs.control import JobControl
from visibility.controllers.workqueue import NotYetError
from visibility.jobframework import scope
from visibility.jobframework.job import Job
from visibility.kube.writes import update
from visibility.model import kinds, names
from visibility.model.kueue.limits import Limit
from visibility.model.kueue.workload import Workload
from visibility.model.times import format_micros

# How long a new rule may take to reach every kube-apiserver and replica.
_SPREAD_SECONDS = 2
_NEW_FOR_SECONDS = 10


class _FirstSeen(NamedTuple):
    version: int
    micros: int
    managed: bool = False


class Adopter:
    def __init__(self, leader: LeaderContext, control: JobControl) -> None:
        self._leader = leader
        self._client = leader.client
        self._snapshot = leader.snapshot
        self._control = control
        self._first_seen_by_uid: TTLCache[str, _FirstSeen] = TTLCache(100_000, 120)
        self._latest_micros = 0
        leader.follow_jobs(self._job_changed)
        leader.follow_limits(self._limit_changed)

    def slipped(self, job: Job) -> bool:
        """Whether the webhook would have held it, had it known the rule that existed by then."""
        if (
            job.stamped
            or job.covered_by
            or job.outcome
            or scope.is_unseen_child(self._snapshot, job)
        ):
            return False
        namespace = scope.namespace_labels(self._snapshot, job.namespace)
        if not scope.in_scope(self._snapshot, namespace, job):
            return False
        if job.labelled or (self._first_seen(job).managed and self._would_be_managed(job)):
            return True
        slots = self._snapshot.limits.matching(job.namespace, job.labels)
        limits = (self._snapshot.limits.find(slot.limit) for slot in slots)
        return any(self._slipped_past(job, limit) for limit in limits if limit)

    async def adopt(self, job: Job) -> None:
        """Stamps and suspends a job and gives it its default queue, as the webhook would have."""
        namespace = scope.namespace_labels(self._snapshot, job.namespace)
        queued = scope.with_default_queue(self._snapshot, job, namespace)
        created = job.created * 10**6
        micros = min(max(self._first_seen(job).micros, created), created + 999_999)
        annotations = {
            names.SUBMITTED_AT_ANNOTATION: format_micros(micros),
            names.SUBMITTER_ANNOTATION: None,
            names.SENT_TO_ANNOTATION: queued.sent_to or None,
            names.PREBUILT_ANNOTATION: job.prebuilt or None,
        }
        merge = {"metadata": {"labels": queued.labels, "annotations": annotations}}
        await update(self._client, job.kind, job, job.with_suspend(merge, True))
        if not job.suspended:
            message = "It was created before the webhook covered it, and now waits its turn"
            self._leader.report(job, "Stopped", message)

    async def drop_default_queue(self, job: Job) -> None:
        await self._confirm_namespace(job.namespace)
        metadata = {
            "labels": {names.QUEUE_LABEL: None},
            "annotations": {names.SENT_TO_ANNOTATION: None},
        }
        await update(self._client, job.kind, job, {"metadata": metadata})

    async def release_job(self, job: Job, workload: Workload | None) -> None:
        # A stamp from far in the future tells of a wrong clock, not of a new Job.
        if -_NEW_FOR_SECONDS < time.time() - (job.submitted_at or 0) / 10**6 < _SPREAD_SECONDS:
            # The replica that stamped it may know of a rule that we have not seen yet.
            raise NotYetError
        await self._confirm_namespace(job.namespace)
        if job.suspended and not await self._control.stop(job, workload, ""):
            return
        # A Workload that was deactivated is stopped on purpose, not held.
        resume = job.suspended and (workload is None or workload.active)
        merge = {"metadata": {"annotations": {names.SUBMITTED_AT_ANNOTATION: None}}}
        await update(
            self._client, job.kind, job, job.with_suspend(merge, False) if resume else merge
        )
        if resume:
            self._leader.report(job, "Released", "No queue or limit holds it now")

    async def _confirm_namespace(self, name: str) -> None:
        """Raises NotYetError if the watch of a namespace lags, since a release is for good."""
        live = await self._client.get(kinds.NAMESPACE.path(name=name))
        if live["metadata"].get("labels") != scope.namespace_labels(self._snapshot, name):
            raise NotYetError

    def _would_be_managed(self, job: Job) -> bool:
        namespace = scope.namespace_labels(self._snapshot, job.namespace)
        queued = scope.with_default_queue(self._snapshot, job, namespace)
        return scope.managed_by(self._snapshot, queued, namespace) is not None

    def _slipped_past(self, job: Job, limit: Limit) -> bool:
        if limit.first_enforced and job.created > limit.first_enforced + _SPREAD_SECONDS:
            return False
        # Creation times are whole seconds, so within one it is the resourceVersions that tell.
        versions = self._first_seen(job).version, self._first_seen(limit).version
        return (job.created, versions[0]) > (limit.created, versions[1])

    def _first_seen(self, record: Job | Limit) -> _FirstSeen:
        known = self._first_seen_by_uid.get(record.uid)
        return known or _FirstSeen(int(record.resource_version), 0)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old or new is None or time.time() >= new.created + _NEW_FOR_SECONDS:
            return
        if new.submitted_at is not None:
            now = time.time_ns() // 1000
            self._latest_micros = max(self._latest_micros, min(new.submitted_at, now))
            return
        # It follows the last Job seen. If the watch lags, our clock would put it behind later ones.
        self._latest_micros = max(self._latest_micros + 1, new.created * 10**6)
        self._first_seen_by_uid[new.uid] = _FirstSeen(
            int(new.resource_version), self._latest_micros, self._would_be_managed(new)
        )

    def _limit_changed(self, old: Limit | None, new: Limit | None) -> None:
        if new and old is None:
            self._first_seen_by_uid[new.uid] = _FirstSeen(int(new.resource_version), 0)


def is_held(job: Job, workload: Workload | None) -> bool:
    """Whether a job that we do not manage is still stamped or suspended by us."""
    if job.covered_by or job.outcome or job.deleting:
        return False
    # One that Kueue queued before we took over has no stamp.
    inherited = job.labelled and job.suspended and workload is not None and workload.active
    return job.stamped or inherited
