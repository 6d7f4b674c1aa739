"""Classical preemption: the cheapest candidates until the request fits, less any that can stay."""

from collections.abc import Iterator
from typing import NamedTuple

from visibility.cache.quota.reservations import Holder
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import FlavorResource, Usage, Workload
from visibility.model.vocabulary import Preemption, PreemptionPolicy
from visibility.scheduler.verdict import Victim

# Candidates are taken in this order, after those that are stopping anyway.
_OUTSIDE_OUR_SUBTREE, _OTHER_QUEUE, _OWN_QUEUE = range(3)


class _Candidate(NamedTuple):
    victim: Victim
    tier: int
    lenders: tuple[QuotaNode, ...]
    """Its queue and the cohorts beneath the one it shares with us. All must be borrowing."""
    allows_borrowing: bool
    """Whether we may evict it and still end up beyond our nominal quota."""


class ClassicalPreemption:
    """Finds victims for one preemptor. It is valid for one state of the snapshot."""

    def __init__(
        self, snapshot: Snapshot, queue: ClusterQueue, preemptor: SchedulingRequest
    ) -> None:
        self._snapshot = snapshot
        self._policy = queue.policy
        self._tree = snapshot.quota
        self._node = self._tree.queues[queue.name]
        self._preemptor = preemptor
        self._eligible: dict[str, list[Holder]] = {}

    def find(self, request: Usage) -> tuple[Victim, ...]:
        """The victims that make room for this usage, or none if no permitted set does."""
        if not self._policy.preempts:
            return ()
        contested = [fr for fr, amount in request.items() if amount > self._node.free(fr)]
        candidates = sorted(self._candidates(request, contested), key=self._cost)
        if not candidates:
            return ()
        attempts = self._attempts(candidates, contested)
        if self._preemptor.was_reclaimed:
            # Were it to evict in order to borrow again, a victim could reclaim in turn, for ever.
            attempts = (True, False)
            candidates = [
                c._replace(allows_borrowing=c.tier == _OUTSIDE_OUR_SUBTREE) for c in candidates
            ]
        for may_borrow in attempts:
            if victims := self._attempt(candidates, request, contested, may_borrow):
                return victims
        return ()

    def _attempts(
        self, candidates: list[_Candidate], contested: list[FlavorResource]
    ) -> tuple[bool, ...]:
        """Whether to allow borrowing, for each try."""
        tiers = {candidate.tier for candidate in candidates}
        if not tiers - {_OWN_QUEUE}:
            return (True,)
        if not self._policy.preempts_while_borrowing:
            if any(self._node.would_borrow(fr, 1) for fr in contested):
                return (True,)
            if _OUTSIDE_OUR_SUBTREE not in tiers:
                # Taking back what is ours comes before evicting our own.
                return (False, True)
        return (True, False)

    def _attempt(
        self,
        candidates: list[_Candidate],
        request: Usage,
        contested: list[FlavorResource],
        may_borrow: bool,
    ) -> tuple[Victim, ...]:
        scratch = ScratchQuota()
        ours = scratch[self._node]

        def fits() -> bool:
            borrows = any(ours.would_borrow(fr, n) for fr, n in request.items())
            return (may_borrow or not borrows) and ours.fits(request)

        def charge(holder: Holder, sign: int) -> None:
            scratch[self._tree.queues[holder.cluster_queue]].charge(holder.usage, sign)

        chosen: list[Victim] = []
        for victim, _, lenders, allows_borrowing in candidates:
            permitted = allows_borrowing or not may_borrow
            if permitted and all(_borrows(scratch[node], contested) for node in lenders):
                chosen.append(victim)
                charge(victim.holder, -1)
                if fits():
                    break
        else:
            return ()
        needed: list[Victim] = []
        for victim in reversed(chosen):
            charge(victim.holder, 1)
            if not fits():
                charge(victim.holder, -1)
                needed.append(victim)
        return tuple(reversed(needed))

    def _candidates(self, request: Usage, contested: list[FlavorResource]) -> Iterator[_Candidate]:
        for holder in self._holders(self._node, self._policy.within_queue, contested):
            yield _Candidate(Victim(holder, Preemption.IN_CLUSTER_QUEUE), _OWN_QUEUE, (), True)
        if self._policy.reclaim is PreemptionPolicy.NEVER:
            return
        # Once the request fits a subtree around us, it outranks every borrower from outside.
        ours, remaining, entitled = self._node, request, False
        for ancestor in self._node.ancestors():
            entitled |= not any(ours.would_borrow(fr, n) for fr, n in remaining.items())
            remaining = {s: max(0, n - ours.local_available(s)) for s, n in remaining.items()}
            for sibling in ancestor.children:
                if sibling is not ours:
                    for path in _borrowing_paths(sibling, contested):
                        for holder in self._holders(path[-1], self._policy.reclaim, contested):
                            yield self._from_other_queue(holder, path, entitled)
            ours = ancestor

    def _from_other_queue(
        self, holder: Holder, path: tuple[QuotaNode, ...], entitled: bool
    ) -> _Candidate:
        if entitled:
            victim = Victim(holder, Preemption.RECLAMATION)
            return _Candidate(victim, _OUTSIDE_OUR_SUBTREE, path, True)
        priority, cap = holder.workload.priority, self._policy.max_victim_priority
        outranked = (
            self._policy.preempts_while_borrowing
            and priority < self._preemptor.priority
            and (cap is None or priority <= cap)
        )
        reason = Preemption.WHILE_BORROWING if outranked else Preemption.RECLAMATION
        return _Candidate(Victim(holder, reason), _OTHER_QUEUE, path, outranked)

    def _holders(
        self, queue: QuotaNode, policy: PreemptionPolicy, contested: list[FlavorResource]
    ) -> Iterator[Holder]:
        if policy is PreemptionPolicy.NEVER:
            return
        if queue.name not in self._eligible:
            usage = self._snapshot.reservations.of_cluster_queue(queue.name)
            priority = self._preemptor.priority
            none_lower = min(usage.priorities, default=priority) >= priority
            spared = policy is PreemptionPolicy.LOWER_PRIORITY and none_lower
            holders = () if spared else usage.holders.values()
            self._eligible[queue.name] = [h for h in holders if self._permits(policy, h.workload)]
        for holder in self._eligible[queue.name]:
            if any(holder.usage.get(fr) for fr in contested):
                yield holder

    def _permits(self, policy: PreemptionPolicy, other: Workload) -> bool:
        if other.when(vocabulary.ORPHANED):
            return False
        if policy is PreemptionPolicy.ANY or other.priority < self._preemptor.priority:
            return True
        return (
            policy is PreemptionPolicy.LOWER_OR_NEWER_EQUAL_PRIORITY
            and other.priority == self._preemptor.priority
            and self._snapshot.ranking.arrival(other) > self._preemptor.arrival
        )

    def _cost(self, candidate: _Candidate) -> tuple[bool, int, float, int, int, int, str]:
        workload = candidate.victim.holder.workload
        reserved = workload.when(vocabulary.QUOTA_RESERVED)
        own = candidate.tier == _OWN_QUEUE
        return (
            not workload.evicted,
            candidate.tier,
            # Usage is comparable only within one ClusterQueue.
            -self._snapshot.fair_usage(workload.local_queue) if own else 0.0,
            workload.priority,
            -reserved.since if reserved else 0,
            -(workload.submitted_at or 0),
            workload.uid,
        )


def _borrows(node: QuotaNode, contested: list[FlavorResource]) -> bool:
    return any(node.borrowed(fr) for fr in contested)


def _borrowing_paths(
    node: QuotaNode, contested: list[FlavorResource]
) -> Iterator[tuple[QuotaNode, ...]]:
    """The ways down to a ClusterQueue on which every node is beyond its own capacity."""
    if _borrows(node, contested):
        if node.is_queue:
            yield (node,)
        for child in node.children:
            for path in _borrowing_paths(child, contested):
                yield (node, *path)
