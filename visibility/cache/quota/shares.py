"""Dominant resource shares, by which fair sharing compares the children of a cohort.

A node's share is the largest part that it borrows of any one resource, in thousandths of what its
parent could lend, divided by its weight.
"""

import bisect
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import add, itemgetter
from typing import NamedTuple

from visibility.cache.quota.holders import EvictionOrder
from visibility.cache.quota.reservations import Reservations
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.model.kueue.workload import FlavorResource, Usage
from visibility.model.steps import Steps

# Far below the least weight that can be written. So a borrower of weight 0 ranks above all others,
# and among its like by what it borrows.
_ZERO_WEIGHT = 1e-40
_INFINITE_IN_STATUS = 2**63 - 1

ShareOrder = tuple[bool, float]
"""Whether a node would borrow what a Workload asks for, and its share with that Workload."""
NO_SHARE: ShareOrder = (False, 0.0)

TargetOrder = tuple[float, bool, EvictionOrder]
"""The greatest share is preempted first; then by its first holder, and whether that still runs."""
_Listing = tuple[float, TargetOrder]
"""A target's order, after the most that one eviction could leave of its share, negated."""


# Beyond so many victims, or holders in one ClusterQueue, anything is taken to be possible.
_MOST_VICTIMS = 8
_MOST_HOLDERS = 256
# So many ClusterQueues can be listed or sorted without a pause.
_MOST_AT_ONCE = 64


class Reach(NamedTuple):
    """The most that a preemptor whose share is below this could free, by resource."""

    share: float
    amounts: tuple[float, ...]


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
        lendable = self._lendable_in(node.parent)
        each = (Dominant(r, n, lendable[r]) for r, n in sorted(_borrowed(node).items()))
        return max(each, key=lambda dominant: dominant.ratio, default=Dominant())

    def of(self, node: QuotaNode) -> float:
        if node.parent is None:
            return 0.0
        lendable = self._lendable_in(node.parent)
        ratios = [n * 1000.0 / lendable[r] for r, n in _borrowed(node).items() if lendable[r]]
        return max(ratios, default=0.0) / (node.weight or _ZERO_WEIGHT)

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
        return self._targets_in(cohort).by_fr.get(fr, ())

    def targets_staying_above(
        self, cohort: QuotaNode, frs: Sequence[FlavorResource], share: float
    ) -> Iterable[tuple[TargetOrder, str]]:
        """The `targets` of these, less some that any eviction would take below this share."""
        targets, found = self._targets_in(cohort), []
        for fr in frs:
            by_rest = targets.by_rest.get(fr, [])
            if (count := bisect.bisect_right(by_rest, -share, key=itemgetter(0))) > _MOST_AT_ONCE:
                found.append(targets.by_fr[fr])
            else:
                found.append(sorted((order, name) for _, order, name in by_rest[:count]))
        return heapq.merge(*found)

    def greatest(self, cohort: QuotaNode, frs: Sequence[FlavorResource]) -> float:
        """The greatest share among the `targets` of any of these."""
        firsts = (self.targets(cohort, fr)[:1] for fr in frs)
        return max((-order[0] for first in firsts for order, _ in first), default=0.0)

    def reaches(self, cohort: QuotaNode, frs: tuple[FlavorResource, ...]) -> list[Reach]:
        """The most that could be taken from the `targets` of one flavor, by falling share."""
        targets = self._targets_in(cohort)
        if frs not in (known := targets.reaches.setdefault(frs[0].flavor, {})):
            lists = [targets.by_fr.get(fr, ()) for fr in frs]
            greatest = itertools.islice(heapq.merge(*lists), len(frs) * _MOST_VICTIMS)
            queues = dict.fromkeys(targets.queues[name] for _, name in greatest)
            victims = [v for queue in queues for v in self._victims(queue, frs) if any(v.amounts)]
            victims.sort(reverse=True)
            totals, found = (0.0,) * len(frs), dict[float, tuple[float, ...]]()
            for count, (share, amounts) in enumerate(victims[:_MOST_VICTIMS], 1):
                totals = tuple(map(add, totals, amounts))
                found[share] = totals if count < _MOST_VICTIMS else (math.inf,) * len(frs)
            known[frs] = list(itertools.starmap(Reach, found.items()))
        return known[frs]

    def catch_up(self, cohort: QuotaNode) -> Steps[None]:
        """Lists the `targets` in steps, if there are many to list, as after an edit of quota."""
        while len((targets := self._listed(cohort)).outdated) > _MOST_AT_ONCE:
            self._update(targets, _MOST_AT_ONCE // 4)
            yield

    def _targets_in(self, cohort: QuotaNode) -> "_Targets":
        if (targets := self._listed(cohort)).outdated:
            self._update(targets, len(targets.outdated))
        return targets

    def _update(self, targets: "_Targets", count: int) -> None:
        for _ in range(count):
            queue = targets.outdated.pop()
            targets.replace(queue.name, dict(self._orders(queue)))

    def _listed(self, cohort: QuotaNode) -> "_Targets":
        if (targets := self._targets.get(cohort)) is None:
            targets = self._targets[cohort] = _Targets(cohort)
        return targets

    def _victims(self, queue: QuotaNode, frs: Sequence[FlavorResource]) -> Iterator[Reach]:
        """Each is taken to free as much as the largest, and to lower the share as the smallest."""
        using = self._reservations.preemptible(queue.name).using
        lists = [using.get(key, ()) for key in itertools.product(frs, (True, False))]
        if sum(map(len, lists)) > _MOST_HOLDERS:
            yield from [Reach(self.of(queue), (math.inf,) * len(frs))] * _MOST_VICTIMS
            return
        usages = {holder.workload.key: holder.usage for each in lists for holder in each}.values()
        largest = tuple(max((usage.get(fr, 0) for usage in usages), default=0) for fr in frs)
        smallest = {fr: min((usage.get(fr, 0) for usage in usages), default=0) for fr in frs}
        rest = ScratchQuota()[queue]
        for count in range(_MOST_VICTIMS):
            # One more may go from a share that earlier victims have left equal to the preemptor's.
            share = self.of(rest)
            amounts = largest if count < len(usages) else (0,) * len(frs)
            yield Reach(math.nextafter(share, math.inf) if count else share, amounts)
            rest.charge(smallest, -1)

    def _orders(self, queue: QuotaNode) -> Iterator[tuple[FlavorResource, _Listing]]:
        if borrowed := [fr for fr, used in queue.usage.items() if used and queue.borrowed(fr)]:
            share, using = self.of(queue), self._reservations.preemptible(queue.name).using
            firsts = [(key, holders[0]) for key, holders in using.items() if holders]
            for flavor in dict.fromkeys(fr.flavor for fr in borrowed):
                # Any holder in the flavor may be a candidate, where several resources are short.
                if in_flavor := [(key, h) for key, h in firsts if key[0].flavor == flavor]:
                    order = min((-share, not key[1], h.eviction_order) for key, h in in_flavor)
                    frs = list({used for (used, _), _ in in_flavor})
                    _, second = itertools.islice(self._victims(queue, frs), 2)
                    listing = (-second.share, order)
                    yield from ((fr, listing) for fr in borrowed if fr.flavor == flavor)

    def _lendable_in(self, cohort: QuotaNode) -> Counter[str]:
        if (lendable := self._lendable.get(cohort.name)) is None:
            lendable = self._lendable[cohort.name] = Counter()
            for fr in cohort.root.capacity:
                lendable[fr.resource] += cohort.potential_available(fr)
        return lendable


def _borrowed(node: QuotaNode) -> dict[str, int]:
    """By resource, over all flavors."""
    borrowed: dict[str, int] = {}
    for fr, used in node.usage.items():
        if used and used > node.capacity.get(fr, used):
            borrowed[fr.resource] = borrowed.get(fr.resource, 0) + used - node.capacity[fr]
    return borrowed


class _Targets:
    def __init__(self, cohort: QuotaNode) -> None:
        self.queues = {child.name: child for child in cohort.children if child.is_queue}
        self.outdated = set(self.queues.values())
        self.reaches: dict[str, dict[tuple[FlavorResource, ...], list[Reach]]] = {}
        """By flavor."""
        self.by_fr: dict[FlavorResource, list[tuple[TargetOrder, str]]] = {}
        self.by_rest: dict[FlavorResource, list[tuple[float, TargetOrder, str]]] = {}
        self._listed: dict[str, dict[FlavorResource, _Listing]] = {}

    def replace(self, name: str, listings: dict[FlavorResource, _Listing]) -> None:
        for fr, (rest, order) in self._listed.get(name, {}).items():
            del self.by_fr[fr][bisect.bisect_left(self.by_fr[fr], (order, name))]
            del self.by_rest[fr][bisect.bisect_left(self.by_rest[fr], (rest, order, name))]
            self.reaches.pop(fr.flavor, None)
        for fr, (rest, order) in listings.items():
            bisect.insort(self.by_fr.setdefault(fr, []), (order, name))
            bisect.insort(self.by_rest.setdefault(fr, []), (rest, order, name))
            self.reaches.pop(fr.flavor, None)
        self._listed[name] = listings
