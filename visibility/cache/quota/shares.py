"""Dominant resource shares, by which fair sharing compares the children of a cohort.

A node's share is the largest part that it borrows of any one resource, in thousandths of what its
parent could lend, divided by its weight.
"""

import bisect
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from visibility.cache.quota.holders import EvictionOrder
from visibility.cache.quota.reservations import Reservations
from visibility.cache.quota.tree import QuotaNode
from visibility.model.kueue.workload import FlavorResource, Usage

# Far below the least weight that can be written. So a borrower of weight 0 ranks above all others,
# and among its like by what it borrows.
_ZERO_WEIGHT = 1e-40
_INFINITE_IN_STATUS = 2**63 - 1

ShareOrder = tuple[bool, float]
"""Whether a node would borrow what a Workload asks for, and its share with that Workload."""
NO_SHARE: ShareOrder = (False, 0.0)

TargetOrder = tuple[float, bool, EvictionOrder]
"""The greatest share is preempted first; then by its first holder, and whether that still runs."""


class Dominant(NamedTuple):
    """The resource that decides a node's share."""

    resource: str = ""
    borrowed: int = 0
    lendable: int = 0

    @property
    def ratio(self) -> float:
        return self.borrowed * 1000.0 / self.lendable if self.lendable else 0.0


class Shares:
    """Computes shares, and keeps each cohort's borrowing ClusterQueues in order of them.

    Nothing is kept until it is asked for. A node may be a scratch copy, except in `targets`.
    """

    def __init__(self, reservations: Reservations) -> None:
        self._reservations = reservations
        self._lendable: dict[str, Counter[str]] = {}
        self._targets: dict[QuotaNode, _Targets] = {}

    def forget(self) -> None:
        """Call it when quota, a weight or the tree has changed."""
        self._lendable, self._targets = {}, {}

    def note_holders(self, queue: QuotaNode) -> None:
        if queue.parent and (targets := self._targets.get(queue.parent)):
            targets.outdated.add(queue)

    def dominant(self, node: QuotaNode) -> Dominant:
        if node.parent is None:
            return Dominant()
        borrowed: dict[str, int] = {}
        for fr, used in node.usage.items():
            if used and used > node.capacity.get(fr, used):
                borrowed[fr.resource] = borrowed.get(fr.resource, 0) + used - node.capacity[fr]
        lendable = self._lendable_in(node.parent)
        each = (Dominant(r, borrowed[r], lendable[r]) for r in sorted(borrowed))
        return max(each, key=lambda dominant: dominant.ratio, default=Dominant())

    def of(self, node: QuotaNode) -> float:
        return self.dominant(node).ratio / (node.weight or _ZERO_WEIGHT)

    def precise(self, node: QuotaNode) -> float:
        """The share as it is published: infinite for a borrower of weight 0."""
        share = self.of(node)
        return math.inf if share and not node.weight else share

    def rounded(self, node: QuotaNode) -> int:
        """The share as a status has it."""
        return math.ceil(min(self.precise(node), _INFINITE_IN_STATUS))

    def order(self, node: QuotaNode, usage: Usage) -> ShareOrder:
        """How a node that has been charged this usage ranks among its siblings."""
        return any(n and node.borrowed(fr) for fr, n in usage.items()), self.of(node)

    def targets(self, cohort: QuotaNode, fr: FlavorResource) -> Sequence[tuple[TargetOrder, str]]:
        """The ClusterQueues directly in a cohort that borrow this. Valid until the next change."""
        if (targets := self._targets.get(cohort)) is None:
            targets = self._targets[cohort] = _Targets(cohort)
        while targets.outdated:
            queue = targets.outdated.pop()
            targets.replace(queue.name, dict(self._orders(queue)))
        return targets.by_fr.get(fr, ())

    def greatest(self, cohort: QuotaNode, frs: Sequence[FlavorResource]) -> float:
        """The greatest share among the `targets` of any of these."""
        firsts = (self.targets(cohort, fr)[:1] for fr in frs)
        return max((-order[0] for first in firsts for order, _ in first), default=0.0)

    def _orders(self, queue: QuotaNode) -> Iterator[tuple[FlavorResource, TargetOrder]]:
        if borrowed := [fr for fr, used in queue.usage.items() if used and queue.borrowed(fr)]:
            share, using = self.of(queue), self._reservations.preemptible(queue.name).using
            firsts = [(key, holders[0]) for key, holders in using.items() if holders]
            for fr in borrowed:
                # Any holder in the flavor may be a candidate, where several resources are short.
                orders = (
                    (-share, not evicted, holder.eviction_order)
                    for (used, evicted), holder in firsts
                    if used.flavor == fr.flavor
                )
                if order := min(orders, default=None):
                    yield fr, order

    def _lendable_in(self, cohort: QuotaNode) -> Counter[str]:
        if (lendable := self._lendable.get(cohort.name)) is None:
            lendable = self._lendable[cohort.name] = Counter()
            for fr in cohort.root.capacity:
                lendable[fr.resource] += cohort.potential_available(fr)
        return lendable


class _Targets:
    def __init__(self, cohort: QuotaNode) -> None:
        self.outdated = {child for child in cohort.children if child.is_queue}
        self.by_fr: dict[FlavorResource, list[tuple[TargetOrder, str]]] = {}
        self._listed: dict[str, dict[FlavorResource, TargetOrder]] = {}

    def replace(self, name: str, orders: dict[FlavorResource, TargetOrder]) -> None:
        for fr, order in self._listed.get(name, {}).items():
            del self.by_fr[fr][bisect.bisect_left(self.by_fr[fr], (order, name))]
        for fr, order in orders.items():
            bisect.insort(self.by_fr.setdefault(fr, []), (order, name))
        self._listed[name] = orders
