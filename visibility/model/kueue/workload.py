"""The Workload record: what a job asks of a queue, and what it has been given."""

from collections.abc import Iterable
from sys import intern
from typing import NamedTuple

import msgspec

from visibility.model import names, vocabulary
from visibility.model.core.pod_rules import NO_RULES, PodRules
from visibility.model.core.shape import PodShape
from visibility.model.core.sizes import Size
from visibility.model.document import Document
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.timeline import Timeline, WorkloadReference
from visibility.model.kueue.topology import TopologyAssignment, TopologyRequest
from visibility.model.meta import Condition, Conditions, Key, Owner, Record, find_condition
from visibility.model.times import parse_micros
from visibility.model.vocabulary import BackfillBasis, Eviction, Waiting

SHRINKABLE = "true"
MAIN_POD_SET = "main"
MOST_POD_SETS = 18
_LONGEST_SUBMITTER = 320
_FREE_PREEMPTIONS, _SECONDS_PER_PREEMPTION = 3, 600
# Or one long run in the past would let it take part in a loop for hours.
_MOST_PREEMPTIONS = 6
DEFAULT_GRACE_SECONDS = 30
# For the writes that start and stop a job, and for a change of leader between them.
_CONTROLLER_SECONDS = 20

JobRef = tuple[str, str, str]
"""The framework, namespace and name of a job. Pods go by the name of their Workload."""


class FlavorResource(NamedTuple):
    """The unit that quota is counted in."""

    flavor: str
    resource: str


Usage = dict[FlavorResource, int]
ResourceRequests = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]
"""Quantities as they are stored, by pod set and resource."""


class PodSet(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    name: str
    shape: PodShape
    count: int
    min_count: int | None = None
    minimums: tuple[Size, ...] = ()
    """How far admission may lower its requests. Empty unless the cluster is known to allow it."""
    rules: PodRules = NO_RULES
    topology: TopologyRequest | None = None


class PodSetAssignment(msgspec.Struct, frozen=True, gc=False):
    """What one pod set was given: `usage` covers all `count` pods."""

    pod_set: str
    count: int
    usage: tuple[tuple[FlavorResource, int], ...]
    sizes: tuple[Size, ...] = ()
    """The requests that were lowered to make it fit."""
    topology: TopologyAssignment | None = None


class Admission(msgspec.Struct, frozen=True, gc=False):
    cluster_queue: str
    """Empty for a Job that only concurrency limits held."""
    assignments: tuple[PodSetAssignment, ...]
    slots: tuple[ConcurrencySlot, ...] = ()

    @property
    def flavors(self) -> set[str]:
        return {fr.flavor for assignment in self.assignments for fr, _ in assignment.usage}


def total_usage(assignments: Iterable[PodSetAssignment]) -> Usage:
    usage: Usage = {}
    for assignment in assignments:
        for fr, amount in assignment.usage:
            usage[fr] = usage.get(fr, 0) + amount
    return usage


class BackfillReservation(msgspec.Struct, frozen=True, gc=False):
    """Quota that is kept for a waiting Workload from a time on."""

    admission: Admission
    start: int
    basis: BackfillBasis
    since: int
    """When the Workload became the one that quota is kept for."""
    generation: int
    borrows: bool = False
    awaited: frozenset[int] = frozenset()
    """Checksums of the UIDs of holders that have no time limit, and are expected to have ended."""

    @property
    def is_promise(self) -> bool:
        return self.basis is BackfillBasis.PROMISED


class AdmissionCheckState(msgspec.Struct, frozen=True, gc=False):
    name: str
    state: str
    since: int
    message: str = ""
    requeue_after: int | None = None
    retries: int | None = None
    pod_set_updates: tuple[Document, ...] = ()


class PriorityClassRef(NamedTuple):
    kind: str
    name: str


class Workload(Record, frozen=True, gc=False, kw_only=True):
    labels: dict[str, str] = {}
    owner: Owner | None = None
    job_uid: str = ""
    """Set only if we keep it for a job. Otherwise it is another controller's, or nobody's."""
    framework: str = ""
    """The kind of its job, as the settings name it."""
    created: int = 0
    submitted_at: int | None = None
    """Microseconds."""
    submitter: str = ""
    held: bool = False
    released_at: int | None = None
    """When its last hold ended, in microseconds."""
    gates: str = ""
    min_requests: str = ""
    """Its Job's annotation, as written."""
    shrinkable: str = ""
    """SHRINKABLE, or why not; empty until that has been tried out."""
    listing: bytes = b""
    """Its `pendingworkloads` item as JSON, up to the positions, so a page only adds numbers."""

    queue_name: str = ""
    priority: int = 0
    priority_class: PriorityClassRef | None = None
    active: bool = True
    max_execution_seconds: int | None = None
    deadline_seconds: int | None = None
    """Its Job's activeDeadlineSeconds, which counts anew from each start."""
    grace_seconds: int = DEFAULT_GRACE_SECONDS
    """The longest terminationGracePeriodSeconds of its pods."""
    pod_sets: tuple[PodSet, ...] = ()

    conditions: Conditions = ()
    admission: Admission | None = None
    checks: tuple[AdmissionCheckState, ...] = ()
    reclaimable: tuple[tuple[str, int], ...] = ()
    requeue_count: int = 0
    requeue_at: int | None = None
    past_execution_seconds: int = 0
    resource_requests: ResourceRequests = ()
    backfill: BackfillReservation | None = None
    promise_moved_by: str = ""
    timeline: Timeline | None = None
    """As stored, which it is only once conditions no longer tell all. Ask `Timelines`."""
    preemptor: WorkloadReference | None = None
    """Set from the decision to preempt it until that is stored, in its timeline."""
    other_status: Document | None = None
    """Fields that few Workloads have, as stored. An apply in Kueue's name must repeat them."""

    @property
    def local_queue(self) -> Key:
        return (self.namespace, self.queue_name)

    @property
    def job_ref(self) -> JobRef | None:
        if self.framework == names.POD_FRAMEWORK:
            return (self.framework, self.namespace, self.name)
        return (self.owner.framework, self.namespace, self.owner.name) if self.owner else None

    @property
    def reference(self) -> WorkloadReference:
        kind, name = (self.owner.kind, self.owner.name) if self.owner else ("", "")
        return WorkloadReference(self.uid, kind, self.priority, *self.key, name, self.submitter)

    def assignment(self, pod_set: PodSet) -> PodSetAssignment:
        """What a pod set was given; an empty assignment if nothing."""
        given = self.admission.assignments if self.admission else ()
        found = (each for each in given if each.pod_set == pod_set.name)
        return next(found, None) or PodSetAssignment(pod_set.name, 0, ())

    def condition(self, type_: str) -> Condition | None:
        return find_condition(self.conditions, type_)

    def when(self, type_: str) -> Condition | None:
        """The condition, if it is True."""
        condition = find_condition(self.conditions, type_)
        return condition if condition and condition.true else None

    @property
    def finished(self) -> bool:
        return self.when(vocabulary.FINISHED) is not None

    @property
    def reservation(self) -> Admission | None:
        """The quota it holds now. A finished Workload keeps `admission` only as history."""
        if self.admission and self.when(vocabulary.QUOTA_RESERVED) and not self.finished:
            return self.admission
        return None

    @property
    def sizes(self) -> tuple[Size, ...]:
        """The lowered requests that it was admitted with. Only a sole pod set can shrink."""
        given = self.admission.assignments if self.admission else ()
        return given[0].sizes if len(given) == 1 else ()

    @property
    def has_domains(self) -> bool:
        """Whether it holds room in a Topology."""
        given = self.admission.assignments if self.admission else ()
        return any(each.topology for each in given) and self.reservation is not None

    @property
    def stop_seconds(self) -> int:
        """How long it may keep its quota after its time limit."""
        return self.grace_seconds + _CONTROLLER_SECONDS

    @property
    def holds_quota_for(self) -> int | None:
        """The most seconds from its admission until its quota is free. None without a limit."""
        limit = self.deadline_seconds
        if self.max_execution_seconds is not None:
            left = max(0, self.max_execution_seconds - self.past_execution_seconds)
            limit = min(left, limit or left)
        return None if limit is None else limit + self.stop_seconds

    @property
    def cannot_shrink(self) -> str:
        return self.shrinkable if self.min_requests and self.shrinkable != SHRINKABLE else ""

    @property
    def admitted(self) -> bool:
        return self.reservation is not None and self.when(vocabulary.ADMITTED) is not None

    @property
    def evicted(self) -> bool:
        return self.when(vocabulary.EVICTED) is not None

    @property
    def deactivation_cause(self) -> str:
        """Why the queueing system has deactivated it; empty if it has not, or a person has."""
        evicted = None if self.active else self.when(vocabulary.EVICTED)
        return evicted.reason.partition(f"{Eviction.DEACTIVATED}DueTo")[2] if evicted else ""

    @property
    def waiting_reason(self) -> str:
        condition = self.condition(vocabulary.QUOTA_RESERVED)
        return condition.reason if condition and not condition.true else ""

    @property
    def awaits_victims(self) -> bool:
        return self.waiting_reason == Waiting.FOR_VICTIMS

    @property
    def announces_preemption(self) -> bool:
        """Whether Kueue says that it awaits victims. Older versions say so only in the message."""
        waiting = self.condition(vocabulary.QUOTA_RESERVED)
        says_so = waiting and not waiting.true and "Pending the preemption of" in waiting.message
        return bool(says_so) or self.awaits_victims

    @property
    def refusal(self) -> Condition | None:
        """The stored verdict that it cannot have quota, as opposed to news of a step on the way."""
        waiting, evicted = self.condition(vocabulary.QUOTA_RESERVED), self.when(vocabulary.EVICTED)
        if waiting is None or self.waiting_reason in ("", Waiting.PENDING_EVALUATION):
            return None
        is_eviction = evicted is not None and evicted.message == waiting.message
        return None if is_eviction or self.announces_preemption else waiting

    @property
    def was_reclaimed(self) -> bool:
        """Another ClusterQueue took its quota, and it has had none since."""
        preempted = self.when(vocabulary.PREEMPTED)
        return preempted is not None and preempted.reason != vocabulary.Preemption.IN_CLUSTER_QUEUE

    @property
    def eviction_counts(self) -> list[Document]:
        stats = (self.other_status or {}).get("schedulingStats") or {}
        return stats.get("evictions") or []

    @property
    def is_preempted_too_often(self) -> bool:
        """Whether it seems to be in a loop of preemptions: it has had many for its time run."""
        if self.other_status is None:
            return False
        preempted = (each for each in self.eviction_counts if each["reason"] == Eviction.PREEMPTED)
        allowed = _FREE_PREEMPTIONS + self.past_execution_seconds // _SECONDS_PER_PREEMPTION
        return sum(each["count"] for each in preempted) > min(allowed, _MOST_PREEMPTIONS)

    @property
    def is_queued(self) -> bool:
        """Whether it has a position, provided that its queues exist and take work."""
        if not self.active or self.held or self.gates or self.requeue_at is not None:
            return False
        for condition in self.conditions:
            if condition.type in _NOT_PENDING and condition.true:
                return False
        return self.waiting_reason != Waiting.ON_HOLD

    @property
    def admissible(self) -> bool:
        """Whether the admission loop may look at it.

        One that has a position again does not wait for Requeued to turn True. Those behind it would
        be admitted during that write.
        """
        if not self.is_queued or self.deleting or self.when(vocabulary.DEACTIVATION_TARGET):
            return False
        if (requeued := self.condition(vocabulary.REQUEUED)) is None or requeued.true:
            return True
        # A check that says Retry may ask for a delay, which is not in `requeue_at` yet.
        delayed = any(check.state == vocabulary.CheckState.RETRY for check in self.checks)
        return not delayed and requeued.reason != vocabulary.CLAIMS_REFUSED

    def remaining(self, pod_set: PodSet) -> int:
        return remaining_pods(pod_set, self.reclaimable)

    @property
    def usage(self) -> Usage:
        """Its reservation, less the share of pods that it no longer needs."""
        return self.assigned_usage if self.reservation else {}

    @property
    def assigned_usage(self) -> Usage:
        """The same, also after it has finished."""
        usage: Usage = {}
        if reservation := self.admission:
            remaining = {pod_set.name: self.remaining(pod_set) for pod_set in self.pod_sets}
            for assignment in reservation.assignments:
                pods = min(assignment.count, remaining.get(assignment.pod_set, assignment.count))
                whole = pods == assignment.count
                for fr, amount in assignment.usage:
                    share = amount if whole else -(-amount * pods // assignment.count)
                    usage[fr] = usage.get(fr, 0) + share
        return usage


def parse_stamp(
    annotations: dict[str, str], key: str = names.SUBMITTED_AT_ANNOTATION
) -> int | None:
    """The submission time. One that cannot be read is absent, which earns no better place."""
    try:
        stamp = parse_micros(annotations[key])
    except (KeyError, ValueError):
        return None
    return stamp if stamp >= 0 else None


def is_held(annotations: dict[str, str]) -> bool:
    return annotations.get(names.HOLD_ANNOTATION) == "true"


def submitter_name(text: str | None) -> str:
    """A user's name as it is kept. Databases bound what they index, and take no NUL."""
    return intern(text[:_LONGEST_SUBMITTER].replace("\0", "\ufffd")) if text else ""


def grace_seconds(templates: Iterable[Document]) -> int:
    """The longest that the pods of these templates may take to stop."""
    given = ((each.get("spec") or {}).get("terminationGracePeriodSeconds") for each in templates)
    periods = (n if isinstance(n, int) else DEFAULT_GRACE_SECONDS for n in given)
    return min(max(0, max(periods, default=0)), 2**31)


def remaining_pods(pod_set: PodSet, reclaimable: tuple[tuple[str, int], ...]) -> int:
    """How many of a pod set's pods still need quota."""
    for name, count in reclaimable:
        if name == pod_set.name:
            return max(0, pod_set.count - count)
    return pod_set.count


_NOT_PENDING = frozenset(
    {vocabulary.FINISHED, vocabulary.QUOTA_RESERVED, vocabulary.WAITING_FOR_REPLACEMENT_PODS}
)
