"""Preemption under fair sharing: victims come from wherever the share is greatest."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

from visibility.cache.quota.holders import EvictionOrder, Holder
from visibility.cache.quota.shares import TargetOrder
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.cache.store import Store
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Usage
from visibility.model.names import Mode
from visibility.model.vocabulary import Preemption, PreemptionPolicy, PreemptionStrategy
from visibility.scheduler.preemption.candidates import OwnCandidates, candidates_in, ceiling
from visibility.scheduler.preemption.trial import NodesFactory, Trial, contested
from visibility.scheduler.verdict import Victim

# Among equal shares, a cohort goes before any ClusterQueue, and the preemptor's own goes last.
_OF_COHORT: EvictionOrder = (-(2**63), 0, 0, "", ("", ""))
_OF_OWN_QUEUE: EvictionOrder = (2**63, 0, 0, "", ("", ""))
_AFTER_ALL: TargetOrder = (math.inf, True, _OF_OWN_QUEUE)

_Bounds = Callable[[QuotaNode], Iterable[tuple[TargetOrder, str]]]
"""Given a cohort: its ClusterQueues with candidates, each with an order that it is not before."""


def applies(store: Store, queue: ClusterQueue, preemptor: SchedulingRequest) -> bool:
    """Whether fair sharing decides whom it may evict in other ClusterQueues."""
    policy = queue.policy
    if not (store.settings.fair_sharing and policy.cohort):
        return False
    # With several resources, Kueue's rules let two Workloads evict each other for ever. Classical
    # preemption does not, so it takes over from them.
    is_looping = preemptor.is_preempted_too_often and store.mode is Mode.ADMIT
    return policy.reclaim is not PreemptionPolicy.NEVER and not is_looping


def find_victims(
    snapshot: Snapshot,
    queue: ClusterQueue,
    preemptor: SchedulingRequest,
    request: Usage,
    nodes: NodesFactory,
) -> tuple[Victim, ...]:
    """The victims that make room for this usage, or none if no permitted set does."""
    return _Search(snapshot, queue, preemptor, request, nodes).find()


class _Search:
    def __init__(
        self,
        snapshot: Snapshot,
        queue: ClusterQueue,
        preemptor: SchedulingRequest,
        request: Usage,
        nodes: NodesFactory,
    ) -> None:
        self._snapshot = snapshot
        self._node = node = snapshot.quota.queues[queue.name]
        self._request = request
        self._contested = contested(node, request, nodes)
        self._ceiling = ceiling(queue.policy.reclaim, preemptor.priority)
        self._trial = Trial(snapshot.quota, nodes)
        # Shares are compared as they would be with the preemptor admitted.
        self._ours = self._trial.scratch[node]
        self._ours.charge(request)
        self._branch_in = {b.parent: b for b in (node, *node.ancestors()) if b.parent}

        self._own = own = OwnCandidates(snapshot, queue, preemptor)
        holders = (own.in_order(self._contested, evicted) for evicted in (True, False))
        self._rest: dict[QuotaNode, Iterator[Holder]] = {node: itertools.chain(*holders)}
        self._first: dict[QuotaNode, Holder | None] = {node: next(self._rest[node], None)}
        self._passed_over: dict[QuotaNode, Holder] = {}

    def find(self) -> tuple[Victim, ...]:
        sharing = self._snapshot.store.settings.fair_sharing
        assert sharing is not None
        if self._is_outranked():
            return ()
        first, *second = sharing.preemption_strategies
        retried = self._by_second_strategy() if second else ()
        victims = itertools.chain(self._by_first_strategy(first), retried)
        return self._trial.fewest(victims, self._fits)

    def _is_outranked(self) -> bool:
        """Whether there is plainly no victim, as in most searches."""
        node, shares = self._node, self._snapshot.shares
        if self._first[node] or node.root.height > 1:
            return False
        borrows = any(map(self._ours.borrowed, self._contested))
        return borrows and shares.of(self._ours) >= shares.greatest(node.root, self._contested)

    def _fits(self) -> bool:
        self._ours.charge(self._request, -1)
        fits = self._ours.fits(self._request)
        self._ours.charge(self._request)
        return fits

    def _by_first_strategy(self, strategy: PreemptionStrategy) -> Iterator[Victim]:
        node, bounds = self._node, self._borrowers
        is_within_nominal = not any(map(self._ours.borrowed, self._contested))
        is_final = strategy is PreemptionStrategy.FINAL_SHARE
        if is_final and node.root.height == 1 and not is_within_nominal:
            bounds = self._staying_above
        for target in self._targets(node.root, bounds):
            if target is node:
                yield Victim(self._take(target), Preemption.IN_CLUSTER_QUEUE)
            elif is_within_nominal:
                yield Victim(self._take(target), Preemption.RECLAMATION)
            elif victim := self._first_allowed(target, strategy):
                yield Victim(victim, Preemption.FAIR_SHARING)
            elif node.parent is node.root and not (self._first[node] or self._has_more(target)):
                # The rest have no greater share either, and ours cannot fall any more.
                return

    def _by_second_strategy(self) -> Iterator[Victim]:
        """Tries one candidate of each ClusterQueue again, against its share before the eviction."""
        self._first = dict.fromkeys(self._first) | self._passed_over
        for target in self._targets(self._node.root, self._borrowers):
            holder, self._first[target] = self._take(target), None
            if self._has_more(target):
                yield Victim(holder, Preemption.FAIR_SHARING)
            elif self._node.root.height == 1:
                return

    def _borrowers(self, cohort: QuotaNode) -> Iterable[tuple[TargetOrder, str]]:
        return heapq.merge(*(self._snapshot.shares.targets(cohort, fr) for fr in self._contested))

    def _staying_above(self, cohort: QuotaNode) -> Iterable[tuple[TargetOrder, str]]:
        """The borrowers that may keep a share as great as ours when they lose a Workload."""
        least, shares = ScratchQuota()[self._ours], self._snapshot.shares
        least.charge({fr: self._own.total(fr) for fr in self._node.usage}, -1)
        return shares.targets_staying_above(cohort, self._contested, shares.of(least))

    def _first_allowed(self, target: QuotaNode, strategy: PreemptionStrategy) -> Holder | None:
        """Takes the target's candidates up to the first that the strategy lets go."""
        ours, theirs = self._rivals(target)
        share_of = self._snapshot.shares.of
        # Kueue also evicts at equal shares if the victim's stays the same, and the victim then
        # evicts in turn, for ever.
        if (our_share := share_of(ours)) >= share_of(theirs):
            self._passed_over.setdefault(target, self._take(target))
            self._first[target] = None
        too_large: Usage = {}
        while self._first[target]:
            holder = self._take(target)
            if strategy is PreemptionStrategy.INITIAL_SHARE:
                return holder
            if holder.usage != too_large:
                self._trial.charge(holder, -1)
                is_allowed = our_share <= share_of(theirs)
                self._trial.charge(holder, 1)
                if is_allowed:
                    return holder
            too_large = holder.usage
            self._passed_over.setdefault(target, holder)
        return None

    def _has_more(self, target: QuotaNode) -> bool:
        ours, theirs = map(self._snapshot.shares.of, self._rivals(target))
        return ours < theirs

    def _rivals(self, target: QuotaNode) -> tuple[QuotaNode, QuotaNode]:
        """The children of the lowest common cohort that we and the target are beneath."""
        while target.parent not in self._branch_in:
            assert target.parent is not None
            target = target.parent
        return self._trial.scratch[self._branch_in[target.parent]], self._trial.scratch[target]

    def _take(self, queue: QuotaNode) -> Holder:
        holder, self._first[queue] = self._first[queue], next(self._rest[queue], None)
        assert holder is not None
        return holder

    def _targets(self, cohort: QuotaNode, bounds: _Bounds) -> Iterator[QuotaNode]:
        """The ClusterQueue to take from next, again and again: by greatest share at each level."""
        heap: list[tuple[TargetOrder, bool, str, QuotaNode, Iterator[QuotaNode]]] = []

        def push(child: QuotaNode, targets: Iterator[QuotaNode]) -> None:
            if order := self._order(child):
                heapq.heappush(heap, (order, child.is_queue, child.name, child, targets))

        def take_until(bound: TargetOrder) -> Iterator[QuotaNode]:
            while heap and heap[0][0] < bound:
                *_, child, targets = heapq.heappop(heap)
                if target := next(targets, None):
                    yield target
                    push(child, targets)

        for child in cohort.children if cohort.height > 1 else ():
            if not child.is_queue:
                push(child, self._targets(child, bounds))
        if cohort is self._node.parent:
            push(self._node, itertools.repeat(self._node))
        opened = {self._node.name}
        for bound, name in bounds(cohort):
            yield from take_until(bound)
            if name not in opened:
                opened.add(name)
                push(queue := self._snapshot.quota.queues[name], itertools.repeat(queue))
        yield from take_until(_AFTER_ALL)

    def _order(self, child: QuotaNode) -> TargetOrder | None:
        """None once it has nothing to give."""
        current = self._trial.scratch[child]
        is_ours = self._branch_in.get(child.parent or child) is child
        if not (is_ours or any(map(current.borrowed, current.usage))):
            return None
        share = self._snapshot.shares.of(current)
        if not child.is_queue:
            return -share, False, _OF_COHORT
        if child not in self._first:
            holders = self._snapshot.reservations.preemptible(child.name)
            self._rest[child] = candidates_in(holders, self._contested, self._ceiling)
            self._first[child] = next(self._rest[child], None)
        if (first := self._first[child]) is None:
            return None
        return (
            -share,
            not first.workload.evicted,
            _OF_OWN_QUEUE if is_ours else first.eviction_order,
        )
