"""Classical preemption: the cheapest candidates until the request fits, less any that can stay."""

from collections.abc import Iterator

from visibility.cache.quota.holders import Holder
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Usage
from visibility.model.vocabulary import Preemption, PreemptionPolicy
from visibility.scheduler.preemption.candidates import (
    BorrowingCandidates,
    OwnCandidates,
    ceiling,
    ceiling_while_borrowing,
)
from visibility.scheduler.preemption.trial import NodesFactory, Trial, contested
from visibility.scheduler.verdict import Victim


def find_victims(
    snapshot: Snapshot,
    queue: ClusterQueue,
    preemptor: SchedulingRequest,
    request: Usage,
    nodes: NodesFactory,
) -> tuple[Victim, ...]:
    """The victims that make room for this usage, or none if no permitted set does."""
    return (
        _Search(snapshot, queue, preemptor, request, nodes).find() if queue.policy.preempts else ()
    )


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
        self._policy = policy = queue.policy
        self._node = node = snapshot.quota.queues[queue.name]
        self._preemptor = preemptor
        self._request = request
        self._nodes = nodes
        self._contested = contested(node, request, nodes)
        self._own = OwnCandidates(snapshot, queue, preemptor)
        self._ceiling = ceiling(policy.reclaim, preemptor.priority)
        self._borrowing_ceiling = ceiling_while_borrowing(policy, preemptor.priority)

        # Once the request fits a subtree around us, it outranks every borrower from outside.
        self._fitting: list[QuotaNode] = []
        self._exceeded: list[QuotaNode] = []
        remaining = request
        while node.parent and policy.reclaim is not PreemptionPolicy.NEVER:
            fits = self._fitting or not any(node.would_borrow(*each) for each in remaining.items())
            (self._fitting if fits else self._exceeded).append(node)
            remaining = {fr: max(0, n - node.local_available(fr)) for fr, n in remaining.items()}
            node = node.parent

    def find(self) -> tuple[Victim, ...]:
        node, own = self._node, self._own
        least = {fr: amount - own.total(fr) for fr, amount in self._request.items()}
        may_stay_within = not any(node.would_borrow(*each) for each in least.items())
        may_evict_others = may_stay_within or self._fitting or self._policy.preempts_while_borrowing
        if not may_evict_others and any(least[fr] > node.balance(fr) for fr in self._contested):
            return ()
        for may_borrow in self._attempts():
            if (may_borrow or may_stay_within) and (victims := self._attempt(may_borrow)):
                return victims
        return ()

    def _attempts(self) -> tuple[bool, ...]:
        """Whether to allow borrowing, for each try."""
        if self._preemptor.was_reclaimed:
            return (True, False)
        outside = self._any_beside(self._fitting)
        if not (outside or self._any_beside(self._exceeded)):
            return (True,)
        if not self._policy.preempts_while_borrowing:
            if any(self._node.would_borrow(fr, 1) for fr in self._contested):
                return (True,)
            if not outside:
                # Taking back what is ours comes before evicting our own.
                return (False, True)
        return (True, False)

    def _any_beside(self, nodes: list[QuotaNode]) -> bool:
        for evicted in (False, True) if nodes else ():
            others = BorrowingCandidates(self._snapshot, ScratchQuota(), self._contested, evicted)
            if any(others.beside(nodes, self._ceiling)):
                return True
        return False

    def _attempt(self, may_borrow: bool) -> tuple[Victim, ...]:
        trial, request = Trial(self._snapshot.quota, self._nodes), self._request
        ours = trial.scratch[self._node]

        def fits() -> bool:
            borrows = not may_borrow and any(ours.would_borrow(*each) for each in request.items())
            return not borrows and ours.fits(request)

        return trial.fewest(self._candidates(trial.scratch, may_borrow), fits)

    def _candidates(self, scratch: ScratchQuota, may_borrow: bool) -> Iterator[Victim]:
        """Those that are stopping anyway come first. Among each kind, our own come last."""
        # Were a reclaimed Workload to evict in order to borrow again, its victim could reclaim in
        # turn, and so on for ever.
        only_outside = may_borrow and self._preemptor.was_reclaimed
        for evicted in (True, False):
            others = BorrowingCandidates(self._snapshot, scratch, self._contested, evicted)
            for holder in self._while_short(scratch, others.beside(self._fitting, self._ceiling)):
                yield Victim(holder, Preemption.RECLAMATION)
            if only_outside:
                continue
            below = self._borrowing_ceiling if may_borrow else self._ceiling
            for holder in self._while_short(scratch, others.beside(self._exceeded, below)):
                outranked = holder.workload.priority < self._borrowing_ceiling
                reason = Preemption.WHILE_BORROWING if outranked else Preemption.RECLAMATION
                yield Victim(holder, reason)
            for holder in self._own.in_order(self._contested, evicted):
                yield Victim(holder, Preemption.IN_CLUSTER_QUEUE)

    def _while_short(self, scratch: ScratchQuota, others: Iterator[Holder]) -> Iterator[Holder]:
        """Stops once the cohort has room. From there on, only our own holders can be in the way."""
        ours = scratch[self._node]
        for holder in others if ours.parent else ():
            assert ours.parent is not None
            room = (ours.local_available(fr) + ours.parent.balance(fr) for fr in self._contested)
            if not self._nodes and all(
                self._request[fr] <= n for fr, n in zip(self._contested, room, strict=True)
            ):
                return
            yield holder
