"""What must happen before a verdict that is not viable can become so.

Each condition is necessary, and none is sufficient: `decide` always has the last word. Where no
useful one is known, the class waits for `Change.QUOTA`, which is always right.
"""

import math
from collections.abc import Iterator
from enum import StrEnum, auto
from operator import add, le
from typing import NamedTuple

from visibility.cache.events import SlotFilled
from visibility.cache.quota.shares import ShareOrder, Shares
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import FlavorResource, Usage
from visibility.model.vocabulary import PreemptionPolicy
from visibility.scheduler.preemption import fair
from visibility.scheduler.preemption.candidates import (
    OwnCandidates,
    ceiling,
    ceiling_while_borrowing,
)
from visibility.scheduler.verdict import Shortfall

Amounts = tuple[float, ...]


class Change(StrEnum):
    """Every class that waits for one of these is tried again when it happens."""

    QUOTA = auto()
    """Any Workload in the cohort tree takes or frees quota, or a backfill reservation changes."""
    CAPACITY = auto()
    """Any ClusterQueue in the tree is edited."""
    NODES = auto()


class Claim(StrEnum):
    """How a class would come by its quota."""

    NOMINAL = auto()
    BORROWING = auto()
    RECLAIMING = auto()
    """By evicting whoever has taken the unused quota of a nested cohort."""
    EITHER = auto()
    """By borrowing some resources, and preempting for those that a nested cohort has not used."""


class Room(NamedTuple):
    """So much is free in a cohort, or in a ClusterQueue that has none."""

    pool: QuotaNode
    frs: tuple[FlavorResource, ...]
    """Of one flavor."""
    claim: Claim

    def levels(self, pool: QuotaNode) -> Iterator[tuple[int, Amounts]]:
        """What could be had at each level of borrowing, going by this copy of the pool."""
        free = tuple(map(pool.balance, self.frs))
        if self.claim is Claim.NOMINAL:
            yield 0, free
            return
        kept, spare = [0] * len(free), [-(2**127)] * len(free)
        while pool.parent:
            for index, fr in enumerate(self.frs):
                unused = pool.capacity.get(fr, 0) - pool.usage.get(fr, 0)
                spare[index] = max(spare[index], kept[index] + unused)
                kept[index] += pool.local_available(fr)
            borrows = self.claim is Claim.BORROWING
            yield pool.height, tuple(map(min, spare, free) if borrows else spare)
            pool = pool.parent
        if self.claim is not Claim.RECLAIMING:
            yield pool.height, tuple(map(max, spare, free)) if self.claim is Claim.EITHER else free

    @property
    def most(self) -> list[Amounts]:
        *_, (_, amounts) = self.levels(self.pool)
        return [amounts]


class GreaterShare(NamedTuple):
    """Under fair sharing: borrowers above a share hold so much, with what is free.

    The amounts of a class are its share, and then what it needs of each resource.
    """

    shares: Shares
    pool: QuotaNode
    frs: tuple[FlavorResource, ...]
    """Of one flavor."""

    @property
    def most(self) -> list[Amounts]:
        free = tuple(map(self.pool.balance, self.frs))
        reaches = self.shares.reaches(self.pool, self.frs)
        return [(share, *map(add, free, amounts)) for share, amounts in reaches]


class Victim(NamedTuple):
    """A ClusterQueue that borrows one of these has a holder below this priority."""

    pool: QuotaNode
    frs: tuple[FlavorResource, ...]
    ceiling: float


class Rival(NamedTuple):
    """Another head wants a flavor that the blocked head of a StrictFIFO queue may keep from it."""

    flavor: str
    borrows: bool


Threshold = Room | GreaterShare
Condition = Change | Threshold | Victim | Rival | ConcurrencySlot | SlotFilled
"""A slot stands for a free place under its limit."""
Conditions = dict[Condition, Amounts]
"""The amounts are those that any of a `Threshold`'s `most` must reach, and otherwise empty."""


def is_within(amounts: Amounts, room: Amounts) -> bool:
    return all(map(le, amounts, room))


class QuotaConditions:
    """Works out what a shortfall waits for. That holds until the queue's own holders change."""

    def __init__(
        self,
        snapshot: Snapshot,
        queue: ClusterQueue,
        request: SchedulingRequest,
        shortfall: Shortfall,
    ) -> None:
        self._snapshot = snapshot
        self._policy = queue.policy
        self._node = snapshot.quota.queues[queue.name]
        self._own = OwnCandidates(snapshot, queue, request)
        self._priority = request.priority
        self._shortfall = shortfall
        self._is_fair = fair.applies(snapshot.store, queue, request)

    def share_order(self, flavor: str) -> ShareOrder:
        """Under fair sharing, a place among the heads that it cannot be before in this flavor."""
        wanted, node = self._wanted(flavor), ScratchQuota()[self._node]
        node.charge(wanted)
        return self._snapshot.shares.order(node, wanted)

    def of(self, flavor: str) -> Conditions | None:
        """The conditions for one flavor. None if there may be victims for it already."""
        node, policy = self._node, self._policy
        pool = node.parent or node
        frs, needed = [], []
        claim, evicts_to_borrow = Claim.NOMINAL, policy.preempts_while_borrowing or self._is_fair
        for fr, amount in self._wanted(flavor).items():
            capacity, evictable = node.capacity.get(fr, 0), self._own.total(fr)
            if evictable and amount > capacity and not evicts_to_borrow:
                # For more than its nominal quota it may evict only what a nested cohort has lent.
                evictable, claim = 0, Claim.EITHER if pool.parent else Claim.BORROWING
            borrowed = node.usage.get(fr, 0) - evictable + amount - capacity
            quota = node.quotas.get(fr)
            limit = quota.borrowing_limit if quota and node.parent else None
            if limit is not None and borrowed > limit and claim is not Claim.EITHER:
                return {}
            if borrowed > 0 and claim is Claim.NOMINAL:
                claim = Claim.BORROWING
            frs.append(fr)
            needed.append(amount - evictable - (node.local_available(fr) if node.parent else 0))

        conditions: Conditions = {Room(pool, tuple(frs), claim): tuple(needed)}
        if self._is_fair:
            to_preempt = self._to_preempt_fairly(flavor, pool, needed)
            return None if to_preempt is None else conditions | to_preempt
        if node.parent and policy.reclaim is not PreemptionPolicy.NEVER:
            # A victim that is chosen for one resource frees whatever else it holds.
            watched = tuple(frs if self._shortfall.is_all else policy.quotas)
            reclaimable = Victim(pool, watched, ceiling(policy.reclaim, self._priority))
            outranked = Victim(pool, watched, ceiling_while_borrowing(policy, self._priority))
            evictable_now = reclaimable if claim is Claim.NOMINAL else outranked
            if evictable_now.ceiling > -math.inf:
                if has_victim(self._snapshot, evictable_now):
                    return None
                conditions[evictable_now] = ()
            if pool.parent and claim is Claim.BORROWING:
                if reclaimable.ceiling == math.inf or has_victim(self._snapshot, reclaimable):
                    conditions[Room(pool, tuple(frs), Claim.RECLAIMING)] = tuple(needed)
                else:
                    conditions[reclaimable] = ()
        return conditions

    def _to_preempt_fairly(
        self, flavor: str, pool: QuotaNode, needed: list[int]
    ) -> Conditions | None:
        # Between nested cohorts, the shares that count change with any Workload in either.
        if pool.root.height > 1:
            return None
        node, wanted, is_all = self._node, self._wanted(flavor), self._shortfall.is_all
        watched = tuple(wanted if is_all else self._policy.quotas)
        victim = Victim(pool, watched, ceiling(self._policy.reclaim, self._priority))
        if not has_victim(self._snapshot, victim):
            return {victim: ()}
        beyond = {fr: n for fr, n in wanted.items() if node.would_borrow(fr, n)}
        if not (is_all and beyond):
            return None
        least = ScratchQuota()[node]
        least.charge({fr: self._own.total(fr) for fr, used in node.usage.items() if used}, -1)
        least.charge(wanted)
        shares = self._snapshot.shares
        threshold = math.nextafter(shares.of(least), math.inf)
        conditions: Conditions = {GreaterShare(shares, pool, watched): (threshold, *needed)}
        if len(beyond) < len(wanted):
            # Once that much is free, what is short lies within nominal quota, and may be reclaimed.
            amounts = tuple(n - node.local_available(fr) for fr, n in beyond.items())
            conditions[Room(pool, tuple(beyond), Claim.BORROWING)] = amounts
        return conditions

    def _wanted(self, flavor: str) -> Usage:
        return {FlavorResource(flavor, resource): n for resource, n in self._shortfall.amounts}


def has_victim(snapshot: Snapshot, condition: Victim) -> bool:
    return snapshot.borrowers.any_below(*condition)
