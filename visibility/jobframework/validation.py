"""Which edits of a managed job are allowed. The webhook's handler supplies the facts."""

from collections.abc import Iterator
from typing import NamedTuple

from visibility.jobframework.job import Job, JobPodSet
from visibility.jobframework.paths import dotted
from visibility.jobframework.scope import ManagedBy
from visibility.model import names
from visibility.model.core.requests import declared_requests
from visibility.model.core.sizes import full_amount
from visibility.model.quantity import format_amount


class JobUpdate(NamedTuple):
    """A request to create or change a job."""

    old: Job | None
    """None on creation."""
    new: Job
    old_stamp: str | None
    new_stamp: str | None
    old_managed_by: ManagedBy | None = None
    new_managed_by: ManagedBy | None = ManagedBy.QUEUE
    by_us: bool = False
    by_trusted: bool = False
    """The requester controls the job's owner, or may create Workloads and so bypass quota."""

    @property
    def was_held(self) -> bool:
        if self.old is None or self.old_managed_by is None:
            return False
        return self.old_managed_by is ManagedBy.QUEUE or self.old.stamped

    @property
    def enters(self) -> bool:
        """Whether the job becomes managed with this request."""
        old, new = self.old, self.new
        if self.new_managed_by is None or self.was_held:
            return False
        if old is None or self.new_managed_by is ManagedBy.QUEUE:
            return True
        # One that a rule covers only now goes on running, or stays paused until it is resumed.
        return new.stamped if new.suspended else old.suspended

    @property
    def exempt(self) -> bool:
        if self.old is None:
            return self.new_managed_by is None
        # A finished Job never gets another pod.
        return (
            self.by_us or self.old.outcome is not None or not (self.was_held or self.new_managed_by)
        )


def needs_stamp(edit: JobUpdate) -> bool:
    """Whether an edit costs a job its place, so that none can hold one for a different job."""
    old, new = edit.old, edit.new
    if edit.exempt or not (edit.enters or (edit.was_held and edit.new_managed_by)):
        return False
    if old is None or edit.enters or old.queue_name != new.queue_name:
        return True
    return new.labelled and grows(old, new)


def refusals(edit: JobUpdate) -> Iterator[str]:
    old, new, kind = edit.old, edit.new, edit.new.kind.name
    if edit.exempt or not (edit.enters or edit.was_held):
        return
    if old and edit.old_managed_by is ManagedBy.QUEUE and not new.labelled:
        yield f"label {names.QUEUE_LABEL} cannot be removed; delete the {kind} instead"
        return
    if edit.new_managed_by is None:
        return
    if new.problem and (old is None or edit.enters or new.problem != old.problem):
        yield new.problem
    yield from _minimum_refusals(None if edit.enters else old, new)
    yield from new.refusals(old)
    if old is None or edit.enters:
        if not new.suspended and not (new.covered_by and edit.by_trusted):
            field = dotted(new.suspend_path)
            yield f"a {kind} must be suspended when it is given a queue name: set {field} to true"
    else:
        yield from _marks_kept(edit, old, new)
        if not old.covered_by:
            yield from _admission_kept(old, new)
        elif not edit.by_trusted and (grows(old, new) or (old.suspended and not new.suspended)):
            yield (
                f"this {kind} runs on its owner's quota, so only its owner may resume or enlarge it"
            )


def _minimum_refusals(old: Job | None, new: Job) -> Iterator[str]:
    if not new.minimums:
        return
    subject = f"annotation {names.MIN_REQUESTS_ANNOTATION}"
    # Only a job with one pod set has minimums.
    shape = new.pod_sets[0].shape
    if old and old.minimums == new.minimums and old.pod_sets[0].shape.demand == shape.demand:
        return
    for size in new.minimums:
        resource, full = size.resource, full_amount(shape, size)
        if not full:
            yield f"{subject}: the container does not request {resource}"
        elif size.amount > full:
            least, most = (format_amount(resource, n) for n in (size.amount, full))
            yield f"{subject}: {resource}={least} is more than the container's request of {most}"
        elif resource in dict(shape.demand.pod.requests):
            yield f"{subject}: {resource} is requested for the whole pod, which cannot be changed"


def _marks_kept(edit: JobUpdate, old: Job, new: Job) -> Iterator[str]:
    if edit.old_stamp != edit.new_stamp and not needs_stamp(edit):
        yield f"annotation {names.SUBMITTED_AT_ANNOTATION} records its place and cannot be edited"
    if old.submitter != new.submitter:
        yield f"annotation {names.SUBMITTER_ANNOTATION} cannot be edited"
    if old.covered_by != new.covered_by:
        yield f"annotation {names.COVERED_BY_ANNOTATION} cannot be edited"
    if old.prebuilt != new.prebuilt:
        yield f"{names.PREBUILT_LABEL} cannot be edited"
    if old.sent_to != new.sent_to:
        yield f"annotation {names.SENT_TO_ANNOTATION} cannot be edited"
    if not gates_of(new) <= gates_of(old):
        yield f"annotation {names.GATES_ANNOTATION}: gates can only be removed"
    if old.priority_class and not new.priority_class:
        yield f"label {names.PRIORITY_CLASS_LABEL} can be changed, but not removed"


def _admission_kept(old: Job, new: Job) -> Iterator[str]:
    if new.suspended:
        return
    if old.suspended:
        yield f"{dotted(old.suspend_path)}: {awaits_admission(old)}"
        return
    for change in changes_needing_suspension(old, new):
        yield f"{change} only while the {new.kind.name} is suspended, which queues it again"


def awaits_admission(job: Job) -> str:
    where = f"in LocalQueue {job.queue_name}" if job.labelled else "its turn"
    return f"this {job.kind.name} waits {where} and is resumed when it is admitted"


def changes_needing_suspension(old: Job, new: Job) -> list[str]:
    """The parts of an edit that a running Job's admission would not cover."""
    if not new.labelled:
        return []
    frozen = {
        f"label {names.QUEUE_LABEL} can change": old.queue_name != new.queue_name,
        f"label {names.PRIORITY_CLASS_LABEL} can be added": (
            new.priority_class and not old.priority_class
        ),
        f"label {names.MAX_EXECUTION_TIME_LABEL} can change": (
            old.max_execution_seconds != new.max_execution_seconds
        ),
        **new.frozen_changes(old),
        f"{new.count_field} can be raised": grows(old, new),
        f"annotation {names.MIN_REQUESTS_ANNOTATION} can change": (
            old.min_requests != new.min_requests
        ),
    }
    return [change for change, attempted in frozen.items() if attempted]


def grows(old: Job, new: Job) -> bool:
    before = {pod_set.name: pod_set for pod_set in old.pod_sets}
    return any(p.name not in before or _pod_set_grows(before[p.name], p) for p in new.pod_sets)


def _pod_set_grows(old: JobPodSet, new: JobPodSet) -> bool:
    before, after = declared_requests(old.shape.demand), declared_requests(new.shape.demand)
    # Dropping a request is no shrinking: a LimitRange may fill in a larger one.
    return (
        new.count > old.count
        or any(nanos > before.get(resource, 0) for resource, nanos in after.items())
        or not before.keys() <= after.keys()
        or not _requested_by_each(old) <= _requested_by_each(new)
    )


def _requested_by_each(pod_set: JobPodSet) -> set[tuple[int, str]]:
    demand = pod_set.shape.demand
    containers = enumerate((*demand.containers, *demand.init_containers))
    return {(index, r) for index, each in containers for r, _ in (*each.requests, *each.limits)}


def gates_of(job: Job) -> set[str]:
    return {gate.strip() for gate in job.gates.split(",")} - {""}
