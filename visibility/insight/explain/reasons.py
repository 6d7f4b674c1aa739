"""Works out why a Workload does not run: what holds it, its verdict, and who goes first."""

from collections.abc import Iterator
from dataclasses import dataclass

from visibility.cache.snapshot import Snapshot
from visibility.insight.explain import causes
from visibility.insight.explain.causes import BlockingHead, Cause, Why, limit_cause, missing
from visibility.insight.explain.evaluation import CohortEvaluations
from visibility.insight.explain.placement_status import PlacementStatuses
from visibility.insight.positions.index import PositionIndex
from visibility.insight.positions.overtaking import Overtaking
from visibility.insight.request_totals import RequestTotals
from visibility.insight.stand_ins import is_stored
from visibility.jobframework.job_workload import WORKLOAD_PRIORITY_CLASS
from visibility.jobframework.scope import manages
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import AdmissionCheckState, Workload
from visibility.model.meta import Condition
from visibility.model.names import Mode
from visibility.model.times import format_time
from visibility.model.vocabulary import CheckState, Eviction, Waiting
from visibility.scheduler.concurrency_limits import decide_without_queue, limit_blockers
from visibility.scheduler.placement.oversized import oversized_pod
from visibility.scheduler.verdict import PERMANENT, Reason
from visibility.workload.obstacles import SETTINGS_UNKNOWN, obstacles, queue_obstacles

_ITS_TURN = Cause(
    Waiting.PENDING_EVALUATION, "nothing is in its way, and it is about to be admitted"
)
_NOT_YET = Cause(
    Waiting.PENDING_EVALUATION, "nothing is seen in its way, but Kueue has not admitted it yet"
)
_UNCERTAIN = Cause(
    Waiting.PENDING_EVALUATION, "it fits, but too many others wait to tell yet who goes first"
)
_RETURNING = Cause(Waiting.PENDING_EVALUATION, "it is about to be put back in its queue")
_RELEASED = Cause(Waiting.PENDING_EVALUATION, "nothing holds it any more, and it is about to start")
_ABOUT_TO_BE_ADMITTED = Cause(
    Waiting.PENDING_EVALUATION, "it has its quota, and is about to be admitted"
)
_KEPT = Cause(Waiting.FOR_QUOTA, "the free quota is kept for a Workload in another ClusterQueue")
_PODS_NOT_READY = Cause(
    Waiting.FOR_PODS_READY, "admission is blocked until the pods of admitted Workloads are ready"
)


@dataclass
class Reasons:
    _snapshot: Snapshot
    _position_index: PositionIndex
    _request_totals: RequestTotals
    _evaluations: CohortEvaluations
    _placement_statuses: PlacementStatuses
    _overtaking: Overtaking

    def why(self, workload: Workload) -> Why:
        """All in a Workload's way. It need not be stored, nor be the latest version."""
        why, snapshot = self._why(workload), self._snapshot
        if workload.reservation or why.verdict or why.is_refused:
            return why
        queue = snapshot.store.cluster_queue_of(workload.local_queue)
        if queue and not workload.problem and (pod := oversized_pod(snapshot, queue, workload)):
            return why._replace(causes=(*why.causes, causes.too_large(pod)), needs_change=True)
        if why.needs_change or any(cause.is_closed for cause in why.causes):
            return why._replace(needs_change=True)
        if queue and why.reason == Waiting.FOR_QUOTA and not snapshot.store.backfills(queue):
            passed = self._overtaking.of(queue.name, workload)
            if passed.is_starved(snapshot.now):
                found = (*why.causes, causes.starved(passed.by))
                return why._replace(causes=found, starved_since=passed.first)
        return why

    def _why(self, workload: Workload) -> Why:
        paused = self._snapshot.store.admission_paused
        if paused and workload.reservation and not (workload.admitted or workload.evicted):
            return Why((Cause(*SETTINGS_UNKNOWN), *_unready_checks(workload)))
        if workload.reservation:
            found = tuple(_reserved(workload))
            return Why(found or tuple(self._placement_statuses.unscheduled(workload)))
        if workload.key in self._snapshot.reservations.holders:
            # Its own reservation is counted already, and would be held against it.
            return Why((_ITS_TURN,))
        if not workload.queue_name and self._is_being_released(workload):
            return Why((_RELEASED,))
        found = tuple(self.held_by(workload))
        queue = self._snapshot.store.cluster_queue_of(workload.local_queue)
        if not found:
            return self._in_queue(queue, workload) if queue else self._without_queue(workload)
        permanent = any(cause.permanent for cause in found)
        # What a Workload is charged depends on the settings, so without them there is no verdict.
        if queue and not (paused or queue.problem or workload.problem):
            later = self._evaluations.of(queue).shared_verdict(queue, workload)
            found += later.causes
            permanent |= later.needs_change
        else:
            found += self._full_limits(workload)
        return Why(found, permanent)

    def _is_being_released(self, workload: Workload) -> bool:
        job = self._snapshot.store.jobs.of(workload)
        if job is None or self._snapshot.store.admission_paused:
            return False
        return workload.active and not manages(self._snapshot, job)

    def _without_queue(self, workload: Workload) -> Why:
        if full := self._full_limits(workload):
            return Why(full)
        return Why((_ITS_TURN,), verdict=decide_without_queue(self._snapshot, workload))

    def _full_limits(self, workload: Workload) -> tuple[Cause, ...]:
        blockers = limit_blockers(self._snapshot, self._snapshot.limits.slots(workload))
        return tuple(limit_cause(self._snapshot, blocker) for blocker in blockers)

    def held_by(self, workload: Workload) -> Iterator[Cause]:
        """All that keeps the admission loop from looking at it."""
        snapshot = self._snapshot
        if not is_stored(workload):
            yield from self._missing_class(workload)
        blockers = list(obstacles(snapshot, workload))
        no_queue = workload.local_queue not in snapshot.store.local_queues
        for blocker in blockers:
            if no_queue and blocker in queue_obstacles(snapshot, workload.local_queue):
                others = self._position_index.local_queues_in(workload.namespace)
                yield missing(blocker.message, workload.queue_name, (name for _, name in others))
            elif blocker.reason is Waiting.DEACTIVATED:
                yield Cause(blocker.reason, _deactivation(workload, blocker.message))
            else:
                yield Cause(blocker.reason, blocker.message)
        if not workload.admissible:
            pauses = list(_pauses(workload))
            yield from pauses if pauses or blockers else (_RETURNING,)

    def _missing_class(self, workload: Workload) -> Iterator[Cause]:
        if reference := workload.priority_class:
            store, ours = self._snapshot.store, reference.kind == WORKLOAD_PRIORITY_CLASS
            classes = store.workload_priority_classes if ours else store.priority_classes
            if classes.named(reference.name) is None:
                message = f"{reference.kind} {reference.name} does not exist"
                yield missing(message, reference.name, (name for _, name in classes))

    def _in_queue(self, queue: ClusterQueue, workload: Workload) -> Why:
        evaluation = self._evaluations.of(queue)
        shared = evaluation.shared_verdict(queue, workload)
        verdict, own = shared.verdict, shared.causes
        if own and workload.cannot_shrink:
            message = f"it cannot be shrunk, because {workload.cannot_shrink}"
            own += (Cause(Reason.CANNOT_SHRINK, message),)
        permanent = shared.needs_change
        looks_ahead = verdict.viable or queue.policy.strict
        head, certain = evaluation.head_before(queue, workload) if looks_ahead else (None, True)
        refusal = workload.refusal if self._snapshot.store.mode is Mode.OBSERVE else None
        if refusal and verdict.viable and workload.key in self._snapshot.assumed:
            return _refused(refusal)
        if head:
            behind = self._behind(queue, head)
            return Why((*own, behind) if permanent else (behind, *own), permanent)
        if not verdict.viable:
            return Why(own, permanent, certain=certain)
        if not (certain and (result := evaluation.dry_run_one_cycle(queue, workload)).certain):
            # A preemptor that has begun goes before all others.
            preempting = workload.awaits_victims and verdict.victims
            cause = _awaiting(len(verdict.victims)) if preempting else _UNCERTAIN
            return Why((cause,), verdict=verdict, certain=False)
        if refusal and (result.reserved or result.preempts):
            return _refused(refusal)
        if result.reserved:
            return Why((self._its_turn,), verdict=verdict)
        if result.preempts:
            return Why((_awaiting(len(verdict.victims)),), verdict=verdict)
        return Why((_PODS_NOT_READY if result.reason == Waiting.FOR_PODS_READY else _KEPT,))

    @property
    def _its_turn(self) -> Cause:
        return _ITS_TURN if self._snapshot.store.mode is Mode.ADMIT else _NOT_YET

    def _behind(self, queue: ClusterQueue, head: Workload) -> Cause:
        its_why = self._in_queue(queue, head)
        its_reason = its_why.reason
        requests = tuple(self._request_totals.anonymous(head, queue).items())
        blocking = BlockingHead(head.priority, requests, its_reason, its_why.is_refused)
        asking = (
            f"asks for {causes.amounts_in_words(requests)}" if requests else "asks for no quota"
        )
        if its_reason == Waiting.PENDING_EVALUATION and self._room_for_all(queue):
            return Cause(its_reason, "it is waiting for its turn to be evaluated")
        if queue.policy.strict:
            message = f"ClusterQueue {queue.name} admits strictly in order, and its head {asking}"
            if its_reason in PERMANENT:
                message += ", which it can never get"
            return Cause(Reason.BEHIND_HEAD, message, head=blocking)
        if its_reason == Waiting.FOR_PODS_READY:
            return _PODS_NOT_READY
        message = f"the free quota is kept for a Workload ahead of it, which {asking}"
        return Cause(Waiting.FOR_QUOTA, message, head=blocking)

    def _room_for_all(self, queue: ClusterQueue) -> bool:
        """Whether all that wait would fit. If not, a little free quota must not change reasons."""
        node = self._snapshot.quota.queues[queue.name]
        wanted = self._request_totals.pending(queue)
        for fr in queue.policy.quotas:
            wanted[fr.resource] = wanted.get(fr.resource, 0) - node.free(fr)
        return all(amount <= 0 for amount in wanted.values())


def _refused(refusal: Condition) -> Why:
    words = f": {refusal.message[:2000]}" if refusal.message else ""
    cause = Cause(refusal.reason, causes.REFUSED_BY_KUEUE + words)
    return Why((cause,), cause.permanent, is_refused=True)


def _awaiting(victims: int) -> Cause:
    message = f"waiting for {victims} preempted Workload{'s' * (victims > 1)} to stop"
    return Cause(Waiting.FOR_VICTIMS, message)


def _reserved(workload: Workload) -> Iterator[Cause]:
    # The condition's message is not quoted: Kueue's names the preemptor.
    if evicted := workload.when(vocabulary.EVICTED):
        message = f"it is evicted ({evicted.reason}), and keeps its quota until its pods are gone"
        if until := workload.requeue_at or 0:
            message += f"; it returns to its queue at {format_time(until)}"
        yield Cause(Reason.EVICTED, message, until=until)
    elif not workload.admitted:
        yield from _unready_checks(workload) or (_ABOUT_TO_BE_ADMITTED,)
    elif refused := workload.when(vocabulary.START_REFUSED):
        yield Cause(Reason.START_REFUSED, refused.message[:500])
    elif refused := workload.when(vocabulary.PODS_REFUSED):
        message = f"the cluster refuses to create its pods: {refused.message[:500]}"
        yield Cause(Reason.PODS_REFUSED, message)


def _unready_checks(workload: Workload) -> list[Cause]:
    return [_of_check(workload, c) for c in workload.checks if c.state != CheckState.READY]


def _of_check(workload: Workload, check: AdmissionCheckState) -> Cause:
    message, until = f"admission check {check.name} is {check.state}", 0
    if check.state == CheckState.RETRY:
        asked = check.since + check.requeue_after if check.requeue_after else 0
        until = workload.requeue_at or asked
    message += f" until {format_time(until)}" if until else ""
    message += f": {check.message[:500]}" if check.message else ""
    return Cause(Reason.CHECKS, message, admission_check=check.name, until=until)


def _pauses(workload: Workload) -> Iterator[Cause]:
    if workload.deleting:
        yield Cause(Reason.TERMINATING, "the Workload is being deleted")
    if workload.active and (target := workload.when(vocabulary.DEACTIVATION_TARGET)):
        yield Cause(Waiting.DEACTIVATED, f"the Workload is being deactivated ({target.reason})")
    if workload.waiting_reason == Waiting.ON_HOLD:
        yield Cause(Waiting.ON_HOLD, "its owner has put it on hold")
    if (lacking := workload.when(vocabulary.WAITING_FOR_REPLACEMENT_PODS)) and workload.job_uid:
        is_new = lacking.reason == vocabulary.INCOMPLETE_POD_GROUP
        yield Cause(Reason.INCOMPLETE if is_new else Reason.REPLACEMENT_PODS, lacking.message)
    elif lacking:
        yield Cause(Reason.REPLACEMENT_PODS, "it waits for pods of its group to be replaced")
    if until := workload.requeue_at:
        evicted = workload.condition(vocabulary.EVICTED)
        after = f" after an eviction ({evicted.reason})" if evicted else ""
        yield Cause(Reason.BACKOFF, f"it backs off{after} until {format_time(until)}", until=until)
        if evicted and evicted.reason == Eviction.START_REFUSED:
            yield Cause(Reason.START_REFUSED, evicted.message[:500])
    yield from (_of_check(workload, c) for c in workload.checks if c.state == CheckState.RETRY)


def _deactivation(workload: Workload, in_general: str) -> str:
    cause, limit = workload.deactivation_cause, workload.max_execution_seconds
    if cause == vocabulary.OUT_OF_TIME and limit:
        return f"it was stopped at its time limit of {limit}s ({cause}), and does not start again"
    return f"{in_general}, due to {cause}" if cause else in_general
