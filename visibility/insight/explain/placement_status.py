"""How a Workload's pods stand with the nodes, whether or not its admission depends on that."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from cachetools import FIFOCache

from visibility.cache.snapshot import Snapshot
from visibility.insight.explain.causes import Cause, fitting
from visibility.insight.explain.evaluation import CohortEvaluations, SharedVerdict
from visibility.insight.explain.spread_changes import describe_attempt, spread_change
from visibility.model.core.placement import Placement
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import PodSet, Workload
from visibility.model.meta import Key
from visibility.scheduler.flavors.matching import mismatches
from visibility.scheduler.placement import pod_requirements
from visibility.scheduler.placement.assume import assume_due
from visibility.scheduler.placement.attempts import Attempt, attempt, room_after, room_without
from visibility.scheduler.placement.pod_requirements import PodSetRequest, assigned_requests
from visibility.scheduler.placement.results import what_if
from visibility.scheduler.verdict import PERMANENT, Reason, Verdict
from visibility.workload.pod_requests import PODS, InvalidResourcesError, pod_requests

_MOST_CHOICES = 8


class Result(StrEnum):
    """From best to worst."""

    FITS = "Fits"
    NEEDS_SCALE_UP = "NeedsScaleUp"
    DOES_NOT_FIT = "DoesNotFit"


class PodSetPlacementStatus(NamedTuple):
    wanted: PodSetRequest
    placement: Placement
    scheduled: int
    spread_change: str
    message: str

    @property
    def result(self) -> Result:
        if self.placement.fit_error:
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
    """Works out PlacementStatuses, and shares each between Workloads that share a verdict."""

    def __init__(self, snapshot: Snapshot, evaluations: CohortEvaluations) -> None:
        self._snapshot = snapshot
        self._evaluations = evaluations
        self._known = FIFOCache[tuple[SharedVerdict, Key], PlacementStatus | None](2048)
        self._as_of = (-1, -1)

    def of(self, workload: Workload, queue: ClusterQueue | None) -> PlacementStatus | None:
        """Its status. None while nodes are unknown, or if it runs with no pod refused."""
        snapshot = self._snapshot
        evicted = workload.evicted and workload.reservation
        if not self._is_on or workload.problem or evicted:
            return None
        try:
            if workload.key not in snapshot.reservations.holders:
                return self._before_admission(workload, queue)
            if workload.reservation and (not workload.admitted or self._is_refused(workload)):
                return self._as_planned(workload, queue)
        except InvalidResourcesError:
            pass
        return None

    def unscheduled(self, workload: Workload) -> Iterator[Cause]:
        """The cause for an admitted Workload whose pods kube-scheduler has refused, if any."""
        refused = self._is_on and self._is_refused(workload)
        if refused and (status := self.of(workload, None)):
            waits = status.result is Result.NEEDS_SCALE_UP
            yield Cause(Reason.SCALE_UP if waits else Reason.UNSCHEDULABLE, status.message)

    @property
    def _is_on(self) -> bool:
        return self._snapshot.knows_nodes and self._snapshot.store.settings.placement.enabled

    def _is_refused(self, workload: Workload) -> bool:
        assumed_pods = self._snapshot.assumed_pods
        refused = assumed_pods.node_cache.refused
        return bool(refused) and any(
            assumed_pods.pods_of(workload, pod_set.name, refused) for pod_set in workload.pod_sets
        )

    def _as_planned(self, workload: Workload, queue: ClusterQueue | None) -> PlacementStatus | None:
        assert workload.admission is not None
        assumed_pods = assume_due(self._snapshot, self._snapshot.assumed_pods)
        requests = assigned_requests(workload, workload.admission.assignments)
        all_wanted, found = {wanted.pod_set.name: wanted for wanted in requests}, []
        for plan in assumed_pods.plans.get(workload.key, ()):
            if wanted := all_wanted.get(plan.pod_set):
                room, fit_error = assumed_pods, plan.placement.fit_error
                if plan.placement.fitting and fit_error and fit_error.skew:
                    case = (workload.key, "unbooked")
                    room = what_if(assumed_pods, case, lambda twin: twin.forget(workload.key))
                bound = assumed_pods.node_cache.bound
                scheduled = assumed_pods.pods_of(workload, plan.pod_set, bound)
                tried = Attempt(wanted, plan.requirements, plan.placement, room)
                found.append(_described(tried, scheduled if workload.admitted else None))
        return self._status(workload, queue, found)

    def _before_admission(
        self, workload: Workload, queue: ClusterQueue | None
    ) -> PlacementStatus | None:
        if workload.reservation:
            # A preview's, which has been given quota only in a simulation.
            all_wanted = assigned_requests(workload, workload.reservation.assignments)
            return self._best(workload, queue, [[wanted] for wanted in all_wanted])
        if queue is None or queue.problem:
            if workload.queue_name:
                return None
            anywhere = [[PodSetRequest(p, (), workload.remaining(p))] for p in workload.pod_sets]
            return self._best(workload, None, anywhere)
        if self._as_of != (now := (self._snapshot.revision, self._snapshot.assumed_pods.epoch)):
            self._as_of = now
            self._known.clear()
        shared = self._evaluations.of(queue).shared_verdict(queue, workload)
        case = (shared, workload.local_queue)
        if case not in self._known:
            self._known[case] = self._from_verdict(workload, queue, shared.verdict)
        return self._known[case]

    def _from_verdict(
        self, workload: Workload, queue: ClusterQueue, verdict: Verdict
    ) -> PlacementStatus | None:
        if verdict.viable:
            choices = [[wanted] for wanted in assigned_requests(workload, verdict.assignments)]
            victims = [victim.holder.workload for victim in verdict.victims]
            return self._best(workload, queue, choices, victims)
        if failures := [blocker.attempt for blocker in verdict.blockers if blocker.attempt]:
            return self._status(workload, queue, [_described(max(failures, key=fitting))])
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
            flavor = self._snapshot.store.flavors.named(name)
            return not (flavor is None or name in never or any(mismatches(pod_set, flavor)))

        groups = [group for group in queue.policy.groups if requests.intersection(group.resources)]
        combinations = itertools.product(*(filter(is_open, group.flavors) for group in groups))
        first = itertools.islice(combinations, _MOST_CHOICES)
        return [PodSetRequest(pod_set, flavors, workload.remaining(pod_set)) for flavors in first]

    def _best(
        self,
        workload: Workload,
        queue: ClusterQueue | None,
        choices: Iterable[Sequence[PodSetRequest]],
        leaving: Sequence[Workload] = (),
    ) -> PlacementStatus | None:
        snapshot, found = self._snapshot, list[PodSetPlacementStatus]()
        room, request = room_without(snapshot, leaving), SchedulingRequest.of(workload)
        for all_wanted in choices:
            if not all_wanted[0].pods:
                continue
            room = room_after(snapshot, room, request, found[-1].wanted) if found else room
            attempts = []
            for wanted in all_wanted:
                attempts.append(attempt(snapshot, room, request, wanted))
                if attempts[-1].placement.fit_error is None:
                    break
            found.append(_described(max(attempts, key=fitting)))
        return self._status(workload, queue, found)

    def _status(
        self, workload: Workload, queue: ClusterQueue | None, found: list[PodSetPlacementStatus]
    ) -> PlacementStatus | None:
        if not found:
            return None
        store = self._snapshot.store
        result = max((each.result for each in found), key=list(Result).index)
        worst = [each for each in found if each.result is result]
        message = worst[0].message
        if len(workload.pod_sets) > 1:
            message = "; ".join(f"in pod set {s.wanted.pod_set.name}, {s.message}" for s in worst)
        ignored = [name for p in workload.pod_sets for name in pod_requirements.unmodelled(p)]
        if any(each.placement.new_nodes for each in found):
            ignored.append("the instance types that a NodePool can get")
        malformed = tuple(text for p in workload.pod_sets for text in p.rules.malformed)
        required = queue is not None and store.places_every_pod(queue)
        required |= any(store.topology_flavors(each.wanted.flavors) for each in found)
        return PlacementStatus(
            result, message, (*found,), required, (*dict.fromkeys(ignored),), malformed
        )


def _described(tried: Attempt, scheduled: int | None = None) -> PodSetPlacementStatus:
    message, change = describe_attempt(tried, scheduled), spread_change(tried)
    return PodSetPlacementStatus(tried.wanted, tried.placement, scheduled or 0, change, message)
