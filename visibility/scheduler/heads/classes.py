"""Equivalence classes, and the wait lists of one cohort tree that the inadmissible ones are on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from visibility.cache.index import Index
from visibility.cache.queues.backlog import Explanation, Group
from visibility.cache.queues.ranking import Rank
from visibility.cache.quota.shares import NO_SHARE, ShareOrder
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.meta import Key
from visibility.scheduler.heads.conditions import (
    Amounts,
    Claim,
    Condition,
    Conditions,
    GreaterShare,
    Rival,
    Room,
    Victim,
)
from visibility.scheduler.heads.wait_list import ListKey, Seniority, WaitList
from visibility.scheduler.verdict import Shortfall

HeadOrder = tuple[bool, float, Rank, int]
"""A front's `head_order`, and a number that keeps any two apart."""


class Member(NamedTuple):
    order: HeadOrder
    seniority: Seniority
    group: Group


@dataclass(slots=True)
class Wait:
    """Why a class is not tried."""

    request: SchedulingRequest
    blocks: bool
    """Whether it holds up the rest of its StrictFIFO queue."""
    lacks_quota: bool = False
    general: Conditions = field(default_factory=dict)
    shortfall: Shortfall | None = None
    by_flavor: dict[str, Conditions] = field(default_factory=dict)
    share_orders: dict[str, ShareOrder] = field(default_factory=dict)
    """By flavor, under fair sharing."""
    keeps: Iterable[str] = ()
    """The flavors that it may keep from other queues."""

    @property
    def conditions(self) -> Conditions:
        conditions = self.general.copy()
        for each in self.by_flavor.values():
            conditions |= each
        if self.keeps:
            claims = [each.claim for each in conditions if isinstance(each, Room)]
            borrows = bool(claims) and Claim.NOMINAL not in claims
            conditions |= {Rival(flavor, borrows): () for flavor in self.keeps}
        return conditions

    def listings(self, seniority: Seniority) -> dict[Condition, tuple[ListKey, Amounts]]:
        key = (NO_SHARE, seniority)
        listings = {condition: (key, amounts) for condition, amounts in self.conditions.items()}
        for flavor, order in self.share_orders.items():
            for condition, amounts in self.by_flavor.get(flavor, {}).items():
                listings[condition] = ((order, seniority), amounts)
        return listings


@dataclass(slots=True, eq=False)
class EquivalenceClass:
    """The groups of one ClusterQueue that get the same verdict. The first stands for all."""

    queue: str
    key: tuple[SchedulingRequest, Key | None]
    members: list[Member] = field(default_factory=list)
    wait: Wait | None = None
    listings: dict[Condition, tuple[ListKey, Amounts]] = field(default_factory=dict)
    """The conditions of `wait`, as they are on the wait lists."""
    explanation: Explanation | None = None
    unexplained: dict[Group, None] = field(default_factory=dict)
    """The groups that have joined since `explanation` was given."""

    @property
    def first(self) -> Member:
        return self.members[0]


class WaitLists(dict[Condition, WaitList[EquivalenceClass]]):
    """Has a list for each condition that some class waits for."""

    def __init__(self) -> None:
        self.rooms = Index[str, Room]()
        self.victims = Index[str, Victim]()
        """Both by flavor."""
        self.greater_shares: dict[GreaterShare, None] = {}
        self.blocking: set[EquivalenceClass] = set()
        self.releases = 0
        """Rises whenever quota or a slot is freed."""
        self.openings = 0
        """Rises whenever a threshold may have been reached."""

    def update_class(self, each: EquivalenceClass) -> None:
        """Puts a class on the lists that its wait and its first member call for, and no others."""
        old, wait = each.listings, each.wait
        each.listings = new = wait.listings(each.first.seniority) if wait else {}
        (self.blocking.add if wait and wait.blocks else self.blocking.discard)(each)
        for condition, listing in old.items():
            if new.get(condition) != listing:
                self._leave(condition, listing[0])
        for condition, listing in new.items():
            if old.get(condition) != listing:
                self._join(condition, *listing, each)

    def _join(
        self, condition: Condition, key: ListKey, amounts: Amounts, each: EquivalenceClass
    ) -> None:
        if _is_own(condition):
            return
        if (wait_list := self.get(condition)) is None:
            wait_list = self[condition] = WaitList()
            self._index(condition, exists=True)
        wait_list.add(key, amounts, each)

    def _leave(self, condition: Condition, key: ListKey) -> None:
        if _is_own(condition):
            return
        wait_list = self[condition]
        wait_list.remove(key)
        if not wait_list:
            del self[condition]
            self._index(condition, exists=False)

    def _index(self, condition: Condition, exists: bool) -> None:
        if isinstance(condition, GreaterShare):
            if exists:
                self.greater_shares[condition] = None
            else:
                del self.greater_shares[condition]
        elif isinstance(condition, Room | Victim):
            for flavor in {fr.flavor for fr in condition.frs}:
                move = (None, flavor) if exists else (flavor, None)
                if isinstance(condition, Room):
                    self.rooms.move(condition, *move)
                else:
                    self.victims.move(condition, *move)


def _is_own(condition: Condition) -> bool:
    """Whether only the class's own ClusterQueue can meet it, which is then gone through anyway."""
    return isinstance(condition, Room) and condition.pool.is_queue
