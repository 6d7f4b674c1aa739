"""Changes that the webhook would allow, and after which the next cycle would admit the Workload."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.insight.explain.causes import Why
from visibility.insight.explain.evaluation import CohortEvaluations
from visibility.insight.explain.pod_changes import PodChange, SuggestedChange
from visibility.insight.explain.reasons import Reasons
from visibility.insight.resize_support import ResizeSupport
from visibility.insight.stand_ins import is_stored, stand_in
from visibility.jobframework.job import Job
from visibility.jobframework.scope import ManagedBy
from visibility.jobframework.validation import JobUpdate, needs_stamp, refusals
from visibility.model import kinds, names
from visibility.model.core.resizing import GATE_IS_OFF
from visibility.model.estimate_text import exactly
from visibility.model.kueue.workload import Workload
from visibility.model.names import Mode
from visibility.scheduler.verdict import Fit, Verdict


class Suggestion(NamedTuple):
    change: SuggestedChange
    message: str
    flavors: tuple[str, ...]
    resizable: bool = False


@dataclass
class Suggestions:
    _snapshot: Snapshot
    _evaluations: CohortEvaluations
    _reasons: Reasons
    _resize_support: ResizeSupport

    def of(
        self, workload: Workload, job: Job | None, why: Why, now: float
    ) -> tuple[Suggestion, ...]:
        """The suggestions for a waiting Workload. `job` is the Job behind it, if known."""
        if self._snapshot.store.admission_paused or (job and (job.started or not job.suspended)):
            return ()
        candidates = self._candidates(workload, job, why, now)
        found, cuts = [], self._evaluations.searches_cut_short
        for candidate in candidates:
            if self._evaluations.searches_cut_short != cuts:
                # Each of the rest would begin a search that ends the same way.
                break
            if suggestion := self._check(*candidate):
                found.append(suggestion)
        return tuple(found)

    def _candidates(
        self, workload: Workload, job: Job | None, why: Why, now: float
    ) -> Iterator[tuple[SuggestedChange, Workload]]:
        if near := why.causes[0].did_you_mean:
            yield from self._respelled(workload, job, near, now)
        elif (queue := self._snapshot.store.cluster_queue_of(workload.local_queue)) and not (
            queue.problem or workload.key in self._snapshot.reservations.holders
        ):
            shared = self._evaluations.of(queue).shared_verdict(queue, workload)
            yield from _shorter(workload, shared.verdict, now)
            for proposal in shared.pod_changes:
                if self._takes_effect(workload, job, proposal):
                    yield proposal.change, replace(workload, pod_sets=proposal.pod_sets)

    def _respelled(
        self, workload: Workload, job: Job | None, name: str, now: float
    ) -> Iterator[tuple[SuggestedChange, Workload]]:
        if workload.local_queue in self._snapshot.store.local_queues:
            if job and job.priority_class:
                changed = replace(job, labels=job.labels | {names.PRIORITY_CLASS_LABEL: name})
                words = f"with priority class {name}"
                change = SuggestedChange("UsePriorityClass", words, priority_class=name)
                yield change, stand_in(self._snapshot, changed)
            return
        moved = replace(workload, queue_name=name)
        if job:
            changed = replace(job, labels=job.labels | {names.QUEUE_LABEL: name})
            if needs_stamp(_edit(job, changed)):
                moved = replace(moved, submitted_at=int(now * 1e6))
        yield SuggestedChange("UseLocalQueue", f"in LocalQueue {name}", local_queue=name), moved

    def _takes_effect(self, workload: Workload, job: Job | None, proposal: PodChange) -> bool:
        kind = proposal.change.type
        if self._snapshot.store.mode is Mode.OBSERVE and workload.owner and is_stored(workload):
            # Kueue does not notice an edit of nothing but the node selector.
            return kind != "RemoveNodeSelector"
        if job is None:
            return True
        if kind == "FewerPods" and not job.scalable:
            return False
        pod_sets = tuple(
            replace(own, shape=new.shape, count=new.count if kind == "FewerPods" else own.count)
            for own, new in zip(job.pod_sets, proposal.pod_sets, strict=False)
        )
        edit = _edit(job, replace(job, pod_sets=pod_sets))
        return not (needs_stamp(edit) or any(refusals(edit)))

    def _check(self, change: SuggestedChange, changed: Workload) -> Suggestion | None:
        queue = self._snapshot.store.cluster_queue_of(changed.local_queue)
        if queue is None or any(self._reasons.held_by(changed)):
            return None
        evaluation = self._evaluations.of(queue)
        if evaluation.shared_verdict(queue, changed).verdict.fit is not Fit.NOW:
            return None
        head, certain = evaluation.head_before(queue, changed)
        if head or not certain:
            return None
        reserved, *_, certain = evaluation.dry_run_one_cycle(queue, changed)
        if not (certain and reserved and reserved.admission and reserved.admitted):
            return None
        message = f"It would start now {change.words}"
        if change.pod_set and len(changed.pod_sets) > 1:
            message += f" in pod set {change.pod_set}"
        is_job = is_stored(changed) and changed.owner and changed.owner.kind == kinds.JOB.name
        resizable = change.type in ("FewerPods", "SmallerRequests") and bool(
            is_job or (is_stored(changed) and not (changed.owner or changed.job_uid))
        )
        is_fixed = is_job and not self._resize_support.in_place
        if change.requests and (is_fixed or changed.cannot_shrink == GATE_IS_OFF):
            # A new Job would be last in line.
            if evaluation.contested:
                return None
            message, resizable = f"{message}, if it is submitted again", False
        elif change.requests and changed.owner and is_stored(changed) and evaluation.contested:
            message += ", if it is edited in place and so keeps its position"
        flavors = tuple(sorted(reserved.admission.flavors))
        return Suggestion(change, message + ".", flavors, resizable)


def _shorter(
    workload: Workload, verdict: Verdict, now: float
) -> Iterator[tuple[SuggestedChange, Workload]]:
    """The longest time limit with which it would end before a backfill reservation begins."""
    start = max((blocker.reserved_from for blocker in verdict.blockers), default=0)
    if (seconds := start - int(now) - workload.stop_seconds) <= 0:
        return
    # Rounded down, so that it still holds by the time that somebody has typed it.
    step = next(step for step in (600, 60, 10, 1) if seconds >= 3 * step or step == 1)
    limit = max(1, (seconds - step // 2) // step * step) + workload.past_execution_seconds
    field = (
        f"label {names.MAX_EXECUTION_TIME_LABEL}"
        if workload.job_uid
        else "spec.maximumExecutionTimeSeconds"
    )
    words = f"with a time limit of {exactly(limit)} ({field}={limit})"
    change = SuggestedChange("ShorterTimeLimit", words, time_limit=limit)
    yield change, replace(workload, max_execution_seconds=limit)


def _edit(old: Job, new: Job) -> JobUpdate:
    return JobUpdate(old, new, old_stamp=None, new_stamp=None, old_managed_by=ManagedBy.QUEUE)
