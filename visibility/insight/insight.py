"""`Insight` answers questions about Workloads from a cache, and leaves the cache as it was."""

from collections.abc import Iterator
from typing import NamedTuple

from visibility.cache.cache import Cache
from visibility.cache.queues.order import Positioned
from visibility.cache.quota.tree import QuotaNode
from visibility.insight.backfill_plan import BackfillPlan, backfill_plan
from visibility.insight.beside_kueue.agreement import Agreement
from visibility.insight.beside_kueue.doubts import TOO_MANY, Doubts
from visibility.insight.beside_kueue.refusals import Refusals
from visibility.insight.domain_room import FlavorRoom, room_by_domain
from visibility.insight.explain.backfill import BackfillStatus, backfill_status
from visibility.insight.explain.causes import Why
from visibility.insight.explain.evaluation import CohortEvaluations
from visibility.insight.explain.fair_share import FairShare, explained_share, fair_share
from visibility.insight.explain.placement_status import PlacementStatus, PlacementStatuses
from visibility.insight.explain.preemption import PreemptionStatus, PreemptionStatuses
from visibility.insight.explain.reasons import Reasons
from visibility.insight.explain.states import State, state_of
from visibility.insight.explain.suggestions import Suggestion, Suggestions
from visibility.insight.positions.index import IndexKey, Phase, PositionIndex, index_key_of
from visibility.insight.positions.overtaking import Overtaking
from visibility.insight.reader import CacheReader
from visibility.insight.request_totals import RequestTotals
from visibility.insight.resize_support import ResizeSupport
from visibility.insight.stand_ins import is_stored
from visibility.jobframework.job import Job
from visibility.model import vocabulary
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.timeline import Timeline
from visibility.model.kueue.workload import PodSetAssignment, Workload
from visibility.model.selectors import Selector
from visibility.model.steps import run_to_end
from visibility.model.vocabulary import Waiting
from visibility.workload.pod_requests import Requests


class QueuePlace(NamedTuple):
    """Where a Workload stands in the order of its ClusterQueue and of its LocalQueue."""

    in_cluster_queue: int
    in_local_queue: int
    pending_in_cluster_queue: int
    pending_in_local_queue: int
    ahead: Requests


class LimitPlace(NamedTuple):
    """Where a Workload stands under one concurrency limit."""

    slot: ConcurrencySlot
    running: int
    max_running: int
    waiting: int
    position: int | None
    selector: Selector


class Position(NamedTuple):
    workload: Workload
    phase: Phase
    cluster_queue: str
    since: int
    requests: Requests
    why: Why
    queue_place: QueuePlace | None = None
    suggestions: tuple[Suggestion, ...] = ()
    assignments: tuple[PodSetAssignment, ...] = ()
    victims: tuple[Workload, ...] = ()
    doubts: tuple[str, ...] = ()
    limits: tuple[LimitPlace, ...] = ()
    placement_status: PlacementStatus | None = None
    fair_share: FairShare | None = None
    passed_by: int = 0
    backfill: BackfillStatus | None = None
    preemption: PreemptionStatus | None = None
    state: State = State.WAITING
    timeline: Timeline | None = None


class Insight:
    def __init__(self, cache: Cache) -> None:
        snapshot = cache.snapshot
        self.cache, self.snapshot, self.store = cache, snapshot, cache.store
        self.reader = CacheReader(cache)
        self.position_index = index = PositionIndex(snapshot)
        self.request_totals = totals = RequestTotals(cache)
        self.evaluations = CohortEvaluations(snapshot)
        self.agreement = Agreement(snapshot, self.evaluations)
        self.refusals = Refusals(snapshot, self.evaluations, self.agreement)
        self.doubts = Doubts(cache, self.agreement, self.refusals)
        self.resize_support = ResizeSupport(snapshot)
        self.placement_statuses = PlacementStatuses(snapshot, self.evaluations)
        self._overtaking = Overtaking(cache)
        self._preemption = PreemptionStatuses(snapshot)
        self.reasons = Reasons(
            snapshot, index, totals, self.evaluations, self.placement_statuses, self._overtaking
        )
        self._suggestions = Suggestions(
            snapshot, self.evaluations, self.reasons, self.resize_support
        )

    def why(self, workload: Workload) -> Why:
        """Why it does not run. To avoid a stall, run `request_totals.catch_up` in slices first."""
        if self.request_totals.stale:
            run_to_end(self.request_totals.catch_up())
        return self.reasons.why(workload)

    def head(self, queue: ClusterQueue) -> Positioned | None:
        """The Workload that a ClusterQueue is waiting on."""
        # Those before the one that blocks the queue, such as Jobs under a full limit, stop nobody.
        blocking = self.evaluations.of(queue).head(queue).head if queue.policy.strict else None
        placed = self.cache.order.place(blocking) if blocking else None
        return placed or next(self.cache.order.queues[queue.name].walk(0), None)

    def fair_share(self, node: QuotaNode) -> FairShare | None:
        """That of a ClusterQueue or a cohort."""
        if node.is_queue:
            return explained_share(self.snapshot, node, node.quotas, {})
        return fair_share(self.snapshot, node)

    def backfill_plan(self, queue: ClusterQueue) -> BackfillPlan | None:
        return backfill_plan(self.snapshot, queue)

    def room_by_domain(self, queue: ClusterQueue) -> Iterator[FlavorRoom]:
        return room_by_domain(self.snapshot, queue)

    def position(self, workload: Workload, now: float) -> Position:
        is_queued = is_stored(workload) and workload.is_queued
        return self.describe(workload, self.snapshot.store.jobs.of(workload), is_queued, now)

    def last_seen(self, workload: Workload) -> Position:
        """The position of a Workload that is gone: its record, without a place or a reason."""
        return self._facts(workload, Why())[0]

    def describe(
        self, workload: Workload, job: Job | None, is_queued: bool, now: float
    ) -> Position:
        self.snapshot.now = now
        why = self.why(workload)
        facts, queue = self._facts(workload, why)
        limits = tuple(self._limit_places(workload, is_queued))
        status = self.placement_statuses.of(workload, queue)
        facts = facts._replace(limits=limits, placement_status=status)
        if reservation := workload.reservation:
            exposure = self._preemption.of_holder(queue, workload) if queue else None
            return facts._replace(assignments=reservation.assignments, preemption=exposure)
        verdict, doubts = why.verdict, self.doubts.of(queue, workload) if queue else ()
        return facts._replace(
            queue_place=self._queue_place(queue, workload) if queue and is_queued else None,
            suggestions=self._suggestions.of(workload, job, why, now),
            assignments=verdict.assignments if verdict else (),
            victims=tuple(each.holder.workload for each in verdict.victims) if verdict else (),
            doubts=(*doubts, *[TOO_MANY] * (not why.certain)),
            fair_share=self._fair_share(queue, workload, facts.requests) if queue else None,
            passed_by=self._overtaking.of(queue.name, workload).by if queue else 0,
            backfill=backfill_status(self.snapshot, workload),
            preemption=self._why_no_preemption(queue, workload, why) if queue else None,
        )

    def state(self, workload: Workload, why: Why) -> State:
        return state_of(self.store, workload, why)

    def _why_no_preemption(
        self, queue: ClusterQueue, workload: Workload, why: Why
    ) -> PreemptionStatus | None:
        if why.reason != Waiting.FOR_QUOTA or why.is_refused:
            return None
        verdict = self.evaluations.of(queue).shared_verdict(queue, workload).verdict
        return self._preemption.of_waiting(queue, workload, why, verdict)

    def _limit_places(self, workload: Workload, is_queued: bool) -> Iterator[LimitPlace]:
        limits = self.snapshot.limits
        for slot in limits.slots(workload):
            if limit := limits.find(slot.limit):
                ranks, rank = limits.waiting_for.get(slot), self.snapshot.ranking.rank(workload)
                waiting = len(ranks or ()) + (is_queued and rank not in (ranks or ()))
                position = (ranks.bisect_left(rank) if ranks else 0) if is_queued else None
                yield LimitPlace(
                    slot, limits.taken[slot], limit.max_running, waiting, position, limit.selector
                )

    def cluster_queue_name(self, namespace: str, index_key: IndexKey) -> str:
        local = self.store.local_queues.find((namespace, index_key.local_queue))
        return index_key.reserved_in or (local.cluster_queue if local else "")

    def since(self, workload: Workload) -> int:
        """When it entered its phase."""
        reserved = workload.condition(vocabulary.QUOTA_RESERVED)
        if workload.reservation:
            entry = workload.when(vocabulary.EVICTED) or workload.when(vocabulary.ADMITTED)
            return entry.since if entry else reserved.since if reserved else 0
        arrived = self.snapshot.ranking.arrival(workload)[0]
        return max(arrived, reserved.since) if reserved and workload.evicted else arrived

    def _facts(self, workload: Workload, why: Why) -> tuple[Position, ClusterQueue | None]:
        index_key = index_key_of(workload)
        name = self.cluster_queue_name(workload.namespace, index_key)
        queue = self.store.cluster_queues.named(name)
        requests = self.request_totals.of(workload, queue)
        timeline = self.cache.timelines.with_names(workload) if is_stored(workload) else None
        facts = Position(workload, index_key.phase, name, self.since(workload), requests, why)
        return facts._replace(state=self.state(workload, why), timeline=timeline), queue

    def _queue_place(self, queue: ClusterQueue, workload: Workload) -> QueuePlace | None:
        order = self.cache.order
        lq_order = order.lq_orders.get(workload.local_queue)
        if lq_order is None or lq_order.queue is None:
            return None
        rank = self.snapshot.ranking.rank(workload)
        whole, local, weight = lq_order.queue.position_of(lq_order, rank)
        newcomer = order.find(rank) is None
        pending = (len(lq_order.queue) + newcomer, len(lq_order) + newcomer)
        return QueuePlace(whole, local, *pending, self.request_totals.total(weight, queue))

    def _fair_share(
        self, queue: ClusterQueue, workload: Workload, asked: Requests
    ) -> FairShare | None:
        store = self.store
        if not store.settings.fair_sharing or queue.problem or workload.problem:
            return None
        verdict = self.evaluations.of(queue).shared_verdict(queue, workload).verdict
        frs = verdict.usage or [fr for fr in queue.policy.quotas if fr.resource in asked]
        node = self.snapshot.quota.queues[queue.name]
        return explained_share(self.snapshot, node, frs, verdict.usage)
