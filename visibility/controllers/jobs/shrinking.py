"""Finds out whether a Job that offers to shrink can be shrunk, and stores that on its Workload.

The admission loop shrinks only a Workload that is marked so, and every replica sees the mark.
"""

import math
import time

from visibility.controllers.context import LeaderContext
from visibility.controllers.workloads.writes import store
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.jobframework.containers import at_size
from visibility.jobframework.job import Job
from visibility.jobframework.paths import at, with_value
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.schemas import Schemas
from visibility.kube.writes import METADATA_ONLY, difference, update
from visibility.model import kinds, names
from visibility.model.core.resizing import GATE_IS_OFF
from visibility.model.core.sizes import Size, savings
from visibility.model.document import Document
from visibility.model.kueue.workload import SHRINKABLE, Workload
from visibility.model.meta import Key
from visibility.model.vocabulary import Eviction
from visibility.pacing import Pacer
from visibility.scheduler.flavors.shrinking import is_paid_for
from visibility.workload import transitions

# A cluster may be upgraded, or a policy lifted, while a Job waits.
_RECHECK_SECONDS = 300.0
_GATE_REMEMBERED_SECONDS = 60.0
_SIZES_FIELD = "status.admission.podSetAssignments.shrunkRequests"
_OLD_CRD = f"the installed Workload CRD lacks {_SIZES_FIELD}; run `visibility install` to update it"
_UNPAID = "the quota reserved for it did not cover the size stored with it"


class ShrinkController:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._client = leader.client
        self._schemas = Schemas(leader.client)
        self._gate_off_until = -math.inf
        self._queue = WorkQueue("the minimum of Workload", self._recheck, workers=2)
        leader.follow(leader.store.workloads, self._workload_changed)

    async def run(self) -> None:
        pacer = Pacer()
        for workload in list(self._leader.store.workloads.values()):
            if _needs_dry_run(workload):
                self._queue.add(workload.key)
            await pacer.yield_if_due()
        await self._queue.run()

    async def first_mark(self, job: Job) -> dict[str, str]:
        """The mark for a new Workload, as annotations. Until it has one, others may pass it."""
        # The Job controller writes to a new Job at just this time.
        for _ in range(2):
            try:
                mark = await self._dry_run(job)
            except (ClusterError, NotYetError):
                continue
            return {names.SHRINKABLE_ANNOTATION: mark} if mark else {}
        return {}

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if new is None:
            return
        if _needs_dry_run(new):
            self._queue.add_after(new.key, _RECHECK_SECONDS if new.shrinkable else 0)
        if new.cannot_shrink and not (old and old.cannot_shrink == new.cannot_shrink):
            message = f"It waits for its full size, because {new.cannot_shrink}"
            self._leader.report_to_owner(new, "CannotShrink", message, warning=True)

    async def _recheck(self, key: Key) -> None:
        workload = self._leader.store.workloads.find(key)
        if workload is None or workload.job_ref is None or not _needs_dry_run(workload):
            return
        if (job := self._leader.store.jobs.get(workload.job_ref)) is None:
            raise NotYetError
        self._queue.add_after(key, _RECHECK_SECONDS)
        if (mark := await self._dry_run(job)) and mark != workload.shrinkable:
            await set_mark(self._leader, workload, mark)

    async def _dry_run(self, job: Job) -> str:
        """The mark, from a dry run at its smallest. Empty if shrinking could not help it."""
        if not (job.queue_name and _savings(job)):
            return ""
        if time.monotonic() < self._gate_off_until:
            return GATE_IS_OFF
        if not await self._schemas.has_field(kinds.WORKLOAD, _SIZES_FIELD):
            return _OLD_CRD
        path = job.kind.path(*job.key)
        document = await self._client.get(path)
        live = job.parse(document)
        if not (live.suspended and (sizes := _savings(live))):
            raise NotYetError
        where = (*job.template_paths(document)[0], "spec", "containers")
        smaller = with_value(document, where, at_size(at(document, where), sizes))
        patch = {
            "metadata": {"resourceVersion": live.resource_version},
            "spec": difference(document["spec"], smaller["spec"]),
        }
        try:
            await self._client.patch(path, patch, {"dryRun": "All"}, METADATA_ONLY)
        except ApiError as error:
            why = refusal(error, job, document)
            if why == GATE_IS_OFF:
                self._gate_off_until = time.monotonic() + _GATE_REMEMBERED_SECONDS
            return why
        return SHRINKABLE


def _savings(job: Job) -> tuple[Size, ...]:
    """The minimums that are below its requests. Only a job with one pod set has any."""
    return savings(job.pod_sets[0].shape, job.minimums) if job.minimums else ()


def refusal(error: ApiError, job: Job, document: Document) -> str:
    """Why the cluster will not resize this Job. Raises if asking again might help."""
    if error.code not in (400, 403, 422) or error.outdated:
        raise error
    if why := job.resize_refusal(document, error.code, str(error)):
        return why
    raise NotYetError


async def set_mark(leader: LeaderContext, workload: Workload, mark: str) -> None:
    merge = {"metadata": {"annotations": {names.SHRINKABLE_ANNOTATION: mark}}}
    await update(leader.client, kinds.WORKLOAD, workload, merge)


async def clear_to_start(leader: LeaderContext, workload: Workload) -> bool:
    """Whether a job may start. If not, takes a step to requeue it in its place, at full size."""
    if not workload.min_requests:
        return True
    paid = is_paid_for(leader.snapshot, workload)
    if paid and (workload.shrinkable == SHRINKABLE or not workload.sizes):
        return True
    if workload.cannot_shrink:
        message = f"It cannot be shrunk, because {workload.cannot_shrink}"
        evicted = transitions.evict(workload, Eviction.CANNOT_SHRINK, message, time.time())
        await store(leader, workload, evicted)
    else:
        await set_mark(leader, workload, _UNPAID)
    return False


def _needs_dry_run(workload: Workload) -> bool:
    waits = not (workload.finished or workload.reservation or workload.deleting)
    return bool(workload.min_requests) and workload.shrinkable != SHRINKABLE and waits
