"""The queues of one cohort tree that may have a head: those that changed, and those with room."""

import heapq
import itertools
from collections.abc import Container, Iterable, Iterator
from operator import itemgetter

from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.workload import Usage
from visibility.model.steps import Steps
from visibility.scheduler.cycle_quota import CycleQuota
from visibility.scheduler.heads.classes import EquivalenceClass, WaitLists
from visibility.scheduler.heads.conditions import (
    Amounts,
    Change,
    Condition,
    GreaterShare,
    Rival,
    Room,
    Threshold,
    has_victim,
)
from visibility.scheduler.heads.queue import QueueHeads
from visibility.scheduler.heads.wait_list import ListKey

Precedence = tuple[bool, int, ListKey]
"""The order of heads in a cycle: preemptors first, and seniority last.

Between them is the level of borrowing, or under fair sharing the share.
"""

_WOKEN_PER_STEP = 32
_CHECKED_AT_ONCE = 64


class CohortHeads:
    def __init__(self, snapshot: Snapshot, root: QuotaNode) -> None:
        self._snapshot = snapshot
        self.root = root
        self.wait_lists = WaitLists()
        self.active = dict.fromkeys(node.name for node in root.queues())
        """The queues that had a head when they were last looked at, or have changed since."""
        queues = filter(None, map(snapshot.store.cluster_queues.named, self.active))
        self.requires_placement = any(map(snapshot.store.requires_placement, queues))
        self.revision = 0
        """Rises with each event in the tree."""
        self.spec_revision = 0
        self.has_grown = False
        self.unchecked: dict[str, None] = {}
        """The queues where a class may ask for more than there is, since quota was edited."""
        self._queues: dict[str, QueueHeads] = {}
        self._freed: set[str] = set()
        self._used: set[str] = set()
        self._happened: set[Condition] = set()
        self._to_wake: list[EquivalenceClass] = []
        self._open: dict[Threshold | ConcurrencySlot, None] = {}
        """The conditions that may hold for some class."""

    def queue(self, name: str) -> QueueHeads:
        if (heads := self._queues.get(name)) is None:
            heads = self._queues[name] = QueueHeads(self._snapshot, name, self.wait_lists)
        return heads

    def loaded(self, name: str) -> QueueHeads | None:
        return self._queues.get(name)

    def note_usage(self, name: str, usage: Usage, freed: bool) -> None:
        flavors = {fr.flavor for fr in usage}
        if heads := self._queues.get(name):
            heads.note_usage(flavors)
        self._used |= flavors
        self.has_grown |= not freed
        if freed:
            self._freed |= flavors
            self._happened.add(Change.QUOTA)
            self.wait_lists.releases += 1
        self.wait_lists.openings += freed or bool(self.wait_lists.greater_shares)

    def note_slot(self, slot: ConcurrencySlot) -> None:
        self._open[slot] = None
        self.wait_lists.releases += 1
        self.wait_lists.openings += 1

    def note_spec(self, name: str) -> None:
        """Forgets all about a ClusterQueue. What its siblings wait for still holds."""
        snapshot, lists = self._snapshot, self.wait_lists
        if heads := self._queues.pop(name, None):
            self._to_wake += heads.classes
        self.active.pop(name, None)
        if (node := snapshot.quota.queues.get(name)) and node.root is self.root:
            self.active[name] = None
            queue = snapshot.store.cluster_queues["", name]
            self.requires_placement |= snapshot.store.requires_placement(queue)
        self._freed.update(lists.rooms)
        self._used.update(lists.victims)
        self._happened |= {Change.QUOTA, Change.CAPACITY}
        self.unchecked |= dict.fromkeys(self._queues)
        lists.releases += 1
        lists.openings += 1
        self.spec_revision += 1

    def note(self, happened: Condition) -> None:
        self._happened.add(happened)

    def refresh(self) -> Steps[None]:
        """Wakes the classes whose condition is an event that has happened since the last call."""
        if self._snapshot.store.settings.fair_sharing:
            yield from self._snapshot.shares.catch_up(self.root)
        lists = self.wait_lists
        for flavor in sorted(self._freed):
            self._open |= dict.fromkeys(lists.rooms[flavor])
        if self._used:
            self._open |= dict.fromkeys(lists.greater_shares)
        victims = {condition for flavor in self._used for condition in lists.victims[flavor]}
        self._happened.update(each for each in victims if has_victim(self._snapshot, each))
        for condition in self._happened & lists.keys():
            self._to_wake += (each for _, each in lists[condition])
        self._freed, self._used, self._happened = set(), set(), set()
        # This changes only stored reasons, so it is spread over many cycles.
        for name in list(itertools.islice(self.unchecked, _CHECKED_AT_ONCE)):
            del self.unchecked[name]
            if heads := self._queues.get(name):
                self._to_wake += heads.beyond_quota()
        while self._to_wake:
            each = self._to_wake.pop()
            if heads := self._queues.get(each.queue):
                heads.wake(each)
                self.active[each.queue] = None
            else:
                each.wait = None
                lists.update_class(each)
            if len(self._to_wake) % _WOKEN_PER_STEP == _WOKEN_PER_STEP - 1:
                yield

    def with_room(self, quota: CycleQuota, served: Container[str]) -> "QueuesWithRoom":
        """Call it after `refresh`, and before anything is taken from `quota`."""
        for condition in list(self._open):
            wait_list = self.wait_lists.get(condition)
            if isinstance(condition, Threshold):
                holds = bool(wait_list and any(map(wait_list.first, condition.most)))
            else:
                holds = bool(wait_list and not self._snapshot.limits.full((condition,)))
            if not holds:
                del self._open[condition]
        return QueuesWithRoom(self._snapshot, self.wait_lists, self._open, quota, served)

    def keepers(
        self, flavors: Iterable[str], before: Precedence | None = None
    ) -> Iterator[EquivalenceClass]:
        """The blocked heads that may keep these flavors from others. Changes may come between."""
        for borrows, flavor in itertools.product((False, True), flavors):
            after = None
            while wait_list := self.wait_lists.get(Rival(flavor, borrows)):
                if (found := wait_list.first((), after)) is None:
                    break
                after, each = found
                if before and (True, borrows, after) >= before:
                    break
                if self._queues[each.queue].blocking is each:
                    yield each


class QueuesWithRoom:
    """The queues in which an inadmissible class may fit now, the most senior class first.

    Room is measured anew for each, so once the freed quota is given away the rest cost nothing.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        wait_lists: WaitLists,
        conditions: Iterable[Threshold | ConcurrencySlot],
        quota: CycleQuota,
        served: Container[str],
    ) -> None:
        self._limits = snapshot.limits
        self._wait_lists = wait_lists
        self._quota = quota
        self._is_fair = snapshot.store.settings.fair_sharing is not None
        self._served = served
        self._sources: list[tuple[Threshold | ConcurrencySlot, int]] = []
        for condition in conditions:
            if isinstance(condition, Room) and not self._is_fair:
                self._sources += ((condition, n) for n, _ in condition.levels(condition.pool))
            else:
                self._sources.append((condition, 0))
        self._given: dict[int, ListKey] = {}
        # A precedence that no class of the source comes before, and the source's number.
        self._heap: list[tuple[Precedence, int]] = []
        for number in range(len(self._sources)):
            if found := self._first(number):
                heapq.heappush(self._heap, (found[0], number))

    def next_before(self, limit: Precedence | None) -> str | None:
        heap = self._heap
        while heap and (limit is None or heap[0][0] < limit):
            bound, number = heap[0]
            if (found := self._first(number)) is None:
                heapq.heappop(heap)
            elif found[0] > bound:
                heapq.heapreplace(heap, (found[0], number))
            else:
                self._given[number] = found[0][2]
                return found[1].queue
        return None

    def _first(self, number: int) -> tuple[Precedence, EquivalenceClass] | None:
        condition, level = self._sources[number]
        if (wait_list := self._wait_lists.get(condition)) is None:
            return None
        rooms: list[Amounts] = [()]
        if isinstance(condition, Room):
            pools = (condition.pool, self._quota.scratch[condition.pool])
            levels = [dict(condition.levels(pool)) for pool in pools]
            amounts = (each[max(each) if self._is_fair else level] for each in levels)
            rooms = [tuple(map(min, *amounts))]
        elif isinstance(condition, GreaterShare):
            if condition.frs[0].flavor in self._quota.reclaimed_flavors:
                return None
            rooms = condition.most
        elif self._limits.full((condition,)):
            return None
        served, after = self._served, self._given.get(number)
        firsts = (wait_list.first(room, after, lambda c: c.queue not in served) for room in rooms)
        found = min(filter(None, firsts), key=itemgetter(0), default=None)
        return ((True, level, found[0]), found[1]) if found else None
