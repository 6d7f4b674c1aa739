"""Finds the heads of one cohort tree as the leader would, with a bound on the work of each search.

Only the leader knows what its scheduler has found inadmissible. But at rest that is just what the
verdicts say, so every replica can keep the same books. What a search has learnt is kept when it is
cut short, and the next one goes on from there.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.scheduler.cycle_quota import CycleQuota
from visibility.scheduler.decide import request_in
from visibility.scheduler.heads.classes import EquivalenceClass
from visibility.scheduler.heads.cohort import CohortHeads
from visibility.scheduler.heads.conditions import Change
from visibility.scheduler.placement.results import is_provisional, is_slow
from visibility.scheduler.verdict import Verdict
from visibility.workload.obstacles import cluster_queue_inactivity

# The unit is the part of a verdict that one flavor takes. This is some milliseconds.
MOST_WORK = 256
# On many nodes, a placement costs as much as many verdicts on quota.
_PLACEMENT_WORK = 16
_MOST_RIVALS = 16


class Head(NamedTuple):
    queue: ClusterQueue
    workload: Workload
    verdict: Verdict | None
    """None for one that blocks its StrictFIFO queue."""


class Rivals(NamedTuple):
    heads: list[Head]
    complete: bool


class OutOfWorkError(Exception):
    """The search has done as much as one may. Another would get further."""


def verdict_work(queue: ClusterQueue) -> int:
    return 1 + len(queue.policy.flavors)


class HeadSearch:
    """One search. It never pauses, so the snapshot stays as it is."""

    def __init__(
        self,
        snapshot: Snapshot,
        tree: CohortHeads,
        verdict_of: Callable[[ClusterQueue, Workload], Verdict],
    ) -> None:
        self._snapshot = snapshot
        self._tree = tree
        self._verdict_of = verdict_of
        self._work = 0

    def head(self, name: str) -> Head | None:
        self._refresh()
        return self._head(name)

    def viable_heads(self) -> Rivals:
        """The heads that the next cycle would act on."""
        tree, heads = self._tree, list[Head]()
        self._refresh()
        served: set[str] = set()
        with_room = tree.with_room(CycleQuota(self._snapshot.quota, tree.root), served)
        active = itertools.islice(tree.active, MOST_WORK + 1)
        for name in itertools.chain(list(active), iter(lambda: with_room.next_before(None), None)):
            served.add(name)
            self._spend(1)
            if (head := self._head(name)) and head.verdict:
                heads.append(head)
                if len(heads) > _MOST_RIVALS:
                    return Rivals(heads[:_MOST_RIVALS], complete=False)
            else:
                tree.active.pop(name, None)
        return Rivals(heads, complete=True)

    def keepers(self, flavors: Iterable[str]) -> Rivals:
        """The blocked heads that may keep these flavors from others. Find the viable ones first."""
        heads: dict[EquivalenceClass, Head] = {}
        for each in self._tree.keepers(flavors):
            if len(heads) == _MOST_RIVALS and each not in heads:
                return Rivals(list(heads.values()), complete=False)
            queue = self._tree.queue(each.queue)
            assert queue.queue is not None
            heads[each] = Head(queue.queue, queue.front(each), None)
        return Rivals(list(heads.values()), complete=True)

    def _refresh(self) -> None:
        if self._tree.has_grown:
            self._tree.has_grown = False
            self._tree.note(Change.QUOTA)
            self._tree.note(Change.NODES)
        for _ in self._tree.refresh():
            self._spend(8)

    def _head(self, name: str) -> Head | None:
        snapshot, heads = self._snapshot, self._tree.queue(name)
        if (queue := heads.queue) is None or cluster_queue_inactivity(snapshot, queue):
            return None
        passed: set[EquivalenceClass] = set()
        for waiting in heads.candidates(passed):
            if waiting is None:
                self._spend(8)
                continue
            front = heads.front(waiting)
            verdict = self._verdict_of(queue, front)
            # A provisional verdict takes the pods to fit, and the question is asked again.
            if not is_provisional():
                heads.record(waiting, request_in(snapshot, queue, front), verdict)
            if verdict.viable:
                self._tree.active[name] = None
                return Head(queue, front, verdict)
            passed.add(waiting)
            placed = verdict.hinges_on_nodes and is_slow(snapshot)
            self._spend(verdict_work(queue) + placed * _PLACEMENT_WORK)
        blocking = heads.blocking
        return Head(queue, heads.front(blocking), None) if blocking else None

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MOST_WORK:
            raise OutOfWorkError
