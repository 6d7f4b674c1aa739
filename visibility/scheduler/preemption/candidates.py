"""The holders that a preemptor may evict, produced lazily so that a search costs what it takes."""

import functools
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from visibility.cache.quota.holders import EvictionOrder, Holder, PreemptibleHolders, eviction_order
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue, QueuePolicy
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import FlavorResource
from visibility.model.vocabulary import PreemptionPolicy

_FEW_CHILDREN = 32
_FIRST: EvictionOrder = (-(2**63), 0, 0, "", ("", ""))

Contested = Sequence[FlavorResource]


def ceiling(policy: PreemptionPolicy, priority: int) -> float:
    """Holders of a priority below this may be evicted, whenever they arrived."""
    if policy is PreemptionPolicy.NEVER:
        return -math.inf
    return math.inf if policy is PreemptionPolicy.ANY else priority


def ceiling_while_borrowing(policy: QueuePolicy, priority: int) -> float:
    """The same for holders in other queues, if the preemptor is to end up borrowing."""
    if not policy.preempts_while_borrowing or policy.reclaim is PreemptionPolicy.NEVER:
        return -math.inf
    cap = policy.max_victim_priority
    return priority if cap is None else min(priority, cap + 1)


class OwnCandidates:
    """The candidates in the preemptor's own ClusterQueue. Valid for one state of the snapshot."""

    def __init__(
        self, snapshot: Snapshot, queue: ClusterQueue, preemptor: SchedulingRequest
    ) -> None:
        self._snapshot = snapshot
        self._queue = queue
        self._holders = snapshot.reservations.preemptible(queue.name)
        self._ceiling = ceiling(queue.policy.within_queue, preemptor.priority)
        self._newer: list[Holder] = []
        if queue.policy.within_queue is PreemptionPolicy.LOWER_OR_NEWER_EQUAL_PRIORITY:
            self._newer = self._holders.newer_equals(preemptor.priority, preemptor.arrival)

    def total(self, fr: FlavorResource) -> int:
        """What evicting them all would free."""
        lower = self._holders.used_below(fr, self._ceiling)
        return lower + sum(h.usage.get(fr, 0) for h in self._newer) if self._newer else lower

    def in_order(self, contested: Contested, evicted: bool) -> Iterable[Holder]:
        using = _merged([self._holders.using.get((fr, evicted), ()) for fr in contested])
        newer = (
            holder
            for holder in self._newer
            if holder.workload.evicted == evicted and any(map(holder.usage.get, contested))
        )
        holders = itertools.chain(_below(self._ceiling, using), sorted(newer, key=eviction_order))
        if not self._snapshot.store.admission_fair_sharing(self._queue):
            return holders
        usage = functools.cache(self._snapshot.fair_usage)
        return sorted(holders, key=lambda holder: -usage(holder.workload.local_queue))


class BorrowingCandidates:
    """The candidates in queues that borrow a contested resource, for as long as they do."""

    def __init__(
        self, snapshot: Snapshot, scratch: ScratchQuota, contested: Contested, evicted: bool
    ) -> None:
        """Whoever takes a candidate discharges it in `scratch` before asking for the next."""
        self._snapshot = snapshot
        self._scratch = scratch
        self._contested = contested
        self._keys = [(fr, evicted) for fr in contested]

    def beside(self, nodes: Sequence[QuotaNode], priority: float) -> Iterator[Holder]:
        """Those of a lower priority beneath the siblings of these nodes, in order of eviction."""
        siblings = [self._beneath(node.parent, but=node) for node in nodes if node.parent]
        return _below(priority, _merged(siblings))

    def _beneath(self, node: QuotaNode, but: QuotaNode | None = None) -> Iterator[Holder]:
        if node.is_queue:
            using = self._snapshot.reservations.preemptible(node.name).using
            yield from _merged([using.get(key, ()) for key in self._keys])
            return
        heap: list[tuple[EvictionOrder, Holder, QuotaNode, Iterator[Holder]]] = []

        def advance(child: QuotaNode, holders: Iterator[Holder]) -> None:
            if holder := next(holders, None):
                heapq.heappush(heap, (holder.eviction_order, holder, child, holders))

        def take_until(bound: EvictionOrder | None) -> Iterator[Holder]:
            while heap and (bound is None or heap[0][0] < bound):
                _, holder, child, holders = heapq.heappop(heap)
                if self._borrows(self._scratch[child]):
                    yield holder
                    advance(child, holders)

        opened = {but}
        for first, child in self._children(node):
            yield from take_until(first)
            if child not in opened:
                opened.add(child)
                advance(child, self._beneath(child))
        yield from take_until(None)

    def _children(self, cohort: QuotaNode) -> Iterable[tuple[EvictionOrder, QuotaNode]]:
        """The children that borrow, each with a bound that none of its candidates comes before."""
        if len(self._keys) > 1 and len(cohort.children) <= _FEW_CHILDREN:
            # A child may borrow one contested resource, while its first candidate uses only
            # another. The index would bring that one up late.
            return ((_FIRST, child) for child in cohort.children if self._borrows(child))
        children = (self._snapshot.borrowers.children(cohort, key) for key in self._keys)
        return heapq.merge(*children, key=itemgetter(0))

    def _borrows(self, node: QuotaNode) -> bool:
        return any(map(node.borrowed, self._contested))


def candidates_in(
    holders: PreemptibleHolders, contested: Contested, priority: float
) -> Iterator[Holder]:
    """Another ClusterQueue's holders of a lower priority. Those that are stopping come first."""
    for evicted in (True, False):
        using = [holders.using.get((fr, evicted), ()) for fr in contested]
        yield from _below(priority, _merged(using))


def _merged(ordered: Sequence[Iterable[Holder]]) -> Iterator[Holder]:
    """Merges holders that are in order of eviction, and drops repeats."""
    if len(ordered) == 1:
        return iter(ordered[0])
    repeats = itertools.groupby(heapq.merge(*ordered, key=eviction_order), eviction_order)
    return (next(same) for _, same in repeats)


def _below(priority: float, holders: Iterator[Holder]) -> Iterator[Holder]:
    return itertools.takewhile(lambda holder: holder.workload.priority < priority, holders)
