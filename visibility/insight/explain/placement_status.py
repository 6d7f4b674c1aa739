"""How a Workload's pods stand with the nodes, whether or not its admission depends on that."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from visibility.cache.cache import Cache
from visibility.insight.explain.causes import PERMANENT, Cause, Reason
from visibility.insight.explain.evaluations import CohortEvaluations
from visibility.insight.explain.spread_changes import describe_attempt, spread_change
from visibility.insight.memo import Memo
from visibility.model.core.placement import Placement
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import PodSet, Workload
from visibility.scheduler.flavors.matching import mismatches
from visibility.scheduler.placement.assume import planned
from visibility.scheduler.placement.attempts import Attempt, after, attempt, room_without
from visibility.scheduler.placement.pod_requirements import (
    PodSetRequest,
    assigned_requests,
    unmodelled,
)
from visibility.scheduler.placement.results import what_if
from visibility.scheduler.verdict import Verdict
from visibility.workload.pod_requests import PODS, InvalidResourcesError, pod_requests

_MOST_CHOICES = 8


class Result(StrEnum):
    """From best to worst."""

    FITS = "Fits"
    NEEDS_SCALE_UP = "NeedsScaleUp"
    DOES_NOT_FIT = "DoesNotFit"


class PodSetPlacementStatus(NamedTuple):
    wish: PodSetRequest
    placement: Placement
    scheduled: int
    spread_change: str
    message: str

    @property
    def result(self) -> Result:
        if self.placement.obstruction:
            return Result.DOES_NOT_FIT
        return Result.NEEDS_SCALE_UP if self.placement.new_nodes else Result.FITS


class PlacementStatus(NamedTuple):
    result: Result
    message: str
    pod_sets: tuple[PodSetPlacementStatus, ...]
    required: bool
    unmodelled: tuple[str, ...]
    malformed: tuple[str, ...]


class PlacementStatuses:
    def __init__(self, snapshot: Cache, outlooks: CohortEvaluations) -> None:
        self._snapshot = snapshot
        self._outlooks = outlooks
        self._known = Memo[PlacementStatus | None]()
        self._as_of = -1

    def of(self, workload: Workload, queue: ClusterQueue | None) -> PlacementStatus | None:
        """None while the nodes are unknown, and once the scheduler has nothing against its pods."""
        snapshot = self._snapshot
        if (
            not snapshot.knows_nodes
            or workload.problem
            or (workload.evicted and workload.reservation)
        ):
            return None
        try:
            if workload.key not in snapshot.ledger.holders:
                return self._ahead_of_time(workload, queue)
            if workload.reservation and (not workload.admitted or self._is_refused(workload)):
                return self._as_planned(workload, queue)
        except InvalidResourcesError:
            pass
        return None

    def unscheduled(self, workload: Workload) -> Iterator[Cause]:
        """For one that is admitted."""
        if not (self._snapshot.knows_nodes and self._is_refused(workload)):
            return
        if siting := self.of(workload, None):
            waits = siting.result is Result.NEEDS_SCALE_UP
            yield Cause(Reason.SCALE_UP if waits else Reason.UNSCHEDULABLE, siting.message)

    def _is_refused(self, workload: Workload) -> bool:
        bookings = self._snapshot.bookings
        refused = bookings.fleet.refused
        return bool(refused) and any(
            bookings.pods_of(workload, pod_set.name, refused) for pod_set in workload.pod_sets
        )

    def _as_planned(self, workload: Workload, queue: ClusterQueue | None) -> PlacementStatus | None:
        assert workload.admission is not None
        bookings = planned(self._snapshot, self._snapshot.bookings)
        wishes = {w.pod_set.name: w for w in assigned_requests(workload, workload.admission.grants)}
        found = []
        for plan in bookings.plans.get(workload.key, ()):
            if wish := wishes.get(plan.pod_set):
                room, obstruction = bookings, plan.placement.obstruction
                if plan.placement.fitting and obstruction and obstruction.skew:
                    case = (workload.key, "unbooked")
                    room = what_if(bookings, case, lambda twin: twin.unbook(workload.key))
                scheduled = bookings.pods_of(workload, plan.pod_set, bookings.fleet.bound)
                tried = Attempt(wish, plan.ask, plan.placement, room)
                found.append(_described(tried, scheduled if workload.admitted else None))
        return self._siting(workload, queue, found)

    def _ahead_of_time(
        self, workload: Workload, queue: ClusterQueue | None
    ) -> PlacementStatus | None:
        if workload.reservation:
            # A preview's, which has been given quota only in a rehearsal.
            wishes = assigned_requests(workload, workload.reservation.grants)
            return self._best(workload, queue, [[wish] for wish in wishes])
        if queue is None or queue.problem:
            if workload.queue_name:
                return None
            anywhere = [[PodSetRequest(p, (), workload.remaining(p))] for p in workload.pod_sets]
            return self._best(workload, None, anywhere)
        if self._as_of != self._outlooks.version:
            self._as_of = self._outlooks.version
            self._known.clear()
        judgement = self._outlooks.of(queue).judge(queue, workload)
        case = (judgement, workload.local_queue)
        if case not in self._known:
            self._known.keep(case, self._judged(workload, queue, judgement.verdict))
        return self._known[case]

    def _judged(
        self, workload: Workload, queue: ClusterQueue, verdict: Verdict
    ) -> PlacementStatus | None:
        if verdict.viable:
            choices = [[wish] for wish in assigned_requests(workload, verdict.grants)]
            return self._best(
                workload, queue, choices, [v.holder.workload for v in verdict.victims]
            )
        if failures := [blocker.attempt for blocker in verdict.blockers if blocker.attempt]:
            return self._siting(workload, queue, [_described(max(failures, key=_merit))])
        choices = [self._choices(workload, queue, verdict, p) for p in workload.pod_sets]
        return self._best(workload, queue, choices) if all(choices) else None

    def _choices(
        self, workload: Workload, queue: ClusterQueue, verdict: Verdict, pod_set: PodSet
    ) -> list[PodSetRequest]:
        """The flavors that it could get one day."""
        requests = {PODS, *pod_requests(self._snapshot, workload.namespace, pod_set.shape)}
        never = {
            blocker.flavor
            for blocker in verdict.blockers
            if blocker.pod_set == pod_set.name and blocker.reason in PERMANENT
        }

        def is_open(name: str) -> bool:
            flavor = self._snapshot.flavors.named(name)
            return not (flavor is None or name in never or any(mismatches(pod_set, flavor)))

        groups = [group for group in queue.policy.groups if requests.intersection(group.resources)]
        combinations = itertools.product(*(filter(is_open, group.flavors) for group in groups))
        pods = workload.remaining(pod_set)
        return [
            PodSetRequest(pod_set, c, pods) for c in itertools.islice(combinations, _MOST_CHOICES)
        ]

    def _best(
        self,
        workload: Workload,
        queue: ClusterQueue | None,
        choices: Iterable[Sequence[PodSetRequest]],
        leaving: Sequence[Workload] = (),
    ) -> PlacementStatus | None:
        snapshot, found = self._snapshot, list[PodSetPlacementStatus]()
        room = room_without(snapshot, leaving)
        for wishes in choices:
            if not wishes[0].pods:
                continue
            room = after(snapshot, room, workload, found[-1].wish) if found else room
            attempts = []
            for wish in wishes:
                attempts.append(attempt(snapshot, room, workload, wish))
                if attempts[-1].placement.obstruction is None:
                    break
            found.append(_described(max(attempts, key=_merit)))
        return self._siting(workload, queue, found)

    def _siting(
        self, workload: Workload, queue: ClusterQueue | None, found: list[PodSetPlacementStatus]
    ) -> PlacementStatus | None:
        if not found:
            return None
        result = max((each.result for each in found), key=list(Result).index)
        worst = [each for each in found if each.result is result]
        message = worst[0].message
        if len(workload.pod_sets) > 1:
            message = "; ".join(f"in pod set {s.wish.pod_set.name}, {s.message}" for s in worst)
        ignored = [name for pod_set in workload.pod_sets for name in unmodelled(pod_set)]
        flavors = (self._snapshot.flavors.named(f) for each in found for f in each.wish.flavors)
        ignored += (feature for flavor in flavors if flavor for feature in flavor.unsupported)
        if any(each.placement.new_nodes for each in found):
            ignored.append("the instance types that a NodePool can get")
        malformed = tuple(text for p in workload.pod_sets for text in p.rules.malformed)
        required = queue is not None and self._snapshot.requires_placement(queue)
        return PlacementStatus(
            result, message, (*found,), required, (*dict.fromkeys(ignored),), malformed
        )


def _merit(tried: Attempt) -> int:
    return tried.placement.fitting


def _described(tried: Attempt, scheduled: int | None = None) -> PodSetPlacementStatus:
    cure = spread_change(tried)
    return PodSetPlacementStatus(
        tried.wish, tried.placement, scheduled or 0, cure, describe_attempt(tried, scheduled)
    )
