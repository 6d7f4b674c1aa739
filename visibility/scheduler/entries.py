"""The heads of one cycle, and the order in which they get their turn."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from visibility.cache.quota.shares import NO_SHARE
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.scheduler.heads.classes import EquivalenceClass
from visibility.scheduler.heads.cohort import Precedence
from visibility.scheduler.verdict import Verdict


class Entry(NamedTuple):
    """A ClusterQueue's head with its verdict, and the revisions that these rest on."""

    precedence: Precedence
    queue: ClusterQueue
    workload: Workload
    waiting: EquivalenceClass
    verdict: Verdict
    order_as_of: int = 0
    holders_as_of: int = 0
    releases_as_of: int = 0
    nodes_as_of: int | None = None
    """The epoch of the assumed pods, where the ClusterQueue requires placement."""


def precedence(
    snapshot: Snapshot, waiting: EquivalenceClass, head: Workload, verdict: Verdict
) -> Precedence:
    # A preemptor goes first. Otherwise a victim that borrows from a nearer cohort would take its
    # quota back and be evicted again, for ever.
    is_ordinary, seniority = not (head.awaits_victims and verdict.viable), waiting.first.seniority
    if snapshot.store.settings.fair_sharing is None:
        return is_ordinary, verdict.borrowing, (NO_SHARE, seniority)
    node = ScratchQuota()[snapshot.quota.queues[waiting.queue]]
    node.charge(usage := verdict.usage)
    return is_ordinary, 0, (snapshot.shares.order(node, usage), seniority)


class Entries:
    """Entries in order of their precedence."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def bound(self) -> Precedence | None:
        """A head that is not before this cannot go next. None if any may."""
        return self._entries[0].precedence if self._entries else None

    def push(self, entry: Entry) -> None:
        heapq.heappush(self._entries, entry)

    def pop(self) -> Entry:
        return heapq.heappop(self._entries)

    def precedes(self, first: Entry, second: Entry) -> bool:
        return first.precedence < second.precedence


class _Contestant(NamedTuple):
    entry: Entry
    path: list[tuple[QuotaNode, Precedence]]
    """From the root down: each node that it is beneath, and how that would rank with it."""


class Tournament(Entries):
    """Fair sharing in nested cohorts. Each sends up the head of its child with the lowest share."""

    def __init__(self, snapshot: Snapshot, root: QuotaNode) -> None:
        super().__init__()
        self._snapshot = snapshot
        self._root = root
        self._contestants: dict[str, _Contestant] = {}
        self._as_of = root.holders_revision

    def __bool__(self) -> bool:
        return bool(self._contestants)

    def push(self, entry: Entry) -> None:
        self._contestants[entry.queue.name] = self._contestant(entry)

    def pop(self) -> Entry:
        if self._as_of != self._root.holders_revision:
            self._as_of = self._root.holders_revision
            for contestant in list(self._contestants.values()):
                self.push(contestant.entry)
        return self._contestants.pop(_winner(self._contestants.values()).entry.queue.name).entry

    def precedes(self, first: Entry, second: Entry) -> bool:
        return _winner([self._contestant(first), self._contestant(second)]).entry is first

    def _contestant(self, entry: Entry) -> _Contestant:
        node, scratch = self._snapshot.quota.queues[entry.queue.name], ScratchQuota()
        scratch[node].charge(usage := entry.verdict.usage)
        is_ordinary, _, (_, seniority) = entry.precedence
        path = [
            (each, (is_ordinary, 0, (self._snapshot.shares.order(scratch[each], usage), seniority)))
            for each in itertools.chain([node], node.ancestors())
            if each.parent
        ]
        return _Contestant(entry, path[::-1])


def _winner(contestants: Collection[_Contestant], depth: int = 0) -> _Contestant:
    by_child = defaultdict[QuotaNode, list[_Contestant]](list)
    for contestant in contestants:
        by_child[contestant.path[depth][0]].append(contestant)
    finalists = (
        beneath[0] if child.is_queue else _winner(beneath, depth + 1)
        for child, beneath in by_child.items()
    )
    return min(finalists, key=lambda contestant: contestant.path[depth][1])


def entries_for(snapshot: Snapshot, root: QuotaNode) -> Entries:
    is_nested = snapshot.store.settings.fair_sharing and root.height > 1
    return Tournament(snapshot, root) if is_nested else Entries()
