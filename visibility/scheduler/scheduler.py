"""Picks the cohort trees that need a cycle, so that work follows change."""

from collections.abc import Callable, Generator, Iterable

from visibility.cache.cache import Cache, reserves
from visibility.cache.quota.tree import QuotaNode
from visibility.model.kueue.workload import Workload
from visibility.scheduler.cycle import CycleResult, cycle, cycle_without_queue


class Scheduler:
    def __init__(
        self,
        snapshot: Cache,
        premature: Callable[[Workload], bool] = lambda workload: False,
    ) -> None:
        """`premature` holds back a head while something that should precede it is on its way."""
        self._snapshot = snapshot
        self._premature = premature
        self._due: dict[QuotaNode | None, None] = {}
        """The roots of trees; None stands for the Workloads that name no queue."""
        self._grown: set[QuotaNode] = set()
        snapshot.stirred.all()

    @property
    def idle(self) -> bool:
        stirred = self._snapshot.stirred
        return not (self._due or stirred.everything or stirred.heads or stirred.freed)

    def step(self, now: float) -> Generator[None, None, CycleResult]:
        """One cycle of the tree that has waited longest. It pauses as `cycle` does."""
        self._take_in_changes()
        if not self._due:
            return CycleResult()
        root = next(iter(self._due))
        del self._due[root]
        if root is None:
            outcome = cycle_without_queue(self._snapshot, now, self._premature)
            if outcome.progressed:
                self._due[None] = None
            return outcome
        outcome = yield from cycle(self._snapshot, root, now, self._premature)
        if outcome.progressed:
            self._due[root] = None
            if any(reserves(*change) for change in outcome.changes):
                self._grown.add(root)
        elif root in self._grown:
            self._grown.remove(root)
            # New pods in the emptiest domain leave others more room to spread.
            self._snapshot.wake_for_nodes()
            # A queue that has begun to borrow exposes its older Workloads to preemption too.
            queues = self._snapshot.cluster_queues
            if not root.is_queue:
                self._wake(root, (n for n in root.queues() if queues["", n.name].policy.preempts))
        return outcome

    def run_step(self, now: float) -> CycleResult:
        """`step`, without its pauses."""
        steps = self.step(now)
        try:
            while True:
                next(steps)
        except StopIteration as done:
            outcome: CycleResult = done.value
            return outcome

    def _take_in_changes(self) -> None:
        stirred, nodes = self._snapshot.stirred, self._snapshot.quota.queues
        if stirred.everything:
            self._due.clear()
            self._grown.clear()
            for (_, name), lane in self._snapshot.backlog.lanes.items():
                if not name:
                    self._due[None] = None
                    lane.wake()
        for name in stirred.heads:
            self._due[nodes[name].root if name else None] = None
        for root in {nodes[n].root: None for n in (nodes if stirred.everything else stirred.freed)}:
            self._wake(root, root.queues())
        stirred.everything = False
        stirred.freed.clear()
        stirred.heads.clear()

    def _wake(self, root: QuotaNode, queues: Iterable[QuotaNode]) -> None:
        for node in queues:
            self._due[root] = None
            for key in self._snapshot.local_queues_of[node.name]:
                if lane := self._snapshot.backlog.lanes.get(key):
                    lane.wake()
