"""Picks the cohort trees that need a cycle, so that work follows change."""

from collections.abc import Callable, Generator, Iterable

from visibility.cache.cache import Cache, reserves
from visibility.cache.quota.tree import QuotaNode
from visibility.model.kueue.workload import Workload
from visibility.scheduler.cycle import CycleResult, cycle, cycle_without_queue


class Scheduler:
    def __init__(
        self,
        cache: Cache,
        premature: Callable[[Workload], bool] = lambda workload: False,
    ) -> None:
        """`premature` holds back a head while something that should precede it is on its way."""
        self._cache = cache
        self._premature = premature
        self._due: dict[QuotaNode | None, None] = {}
        """The roots of trees; None stands for the Workloads that name no queue."""
        self._grown: set[QuotaNode] = set()
        cache.dirty.all()

    @property
    def idle(self) -> bool:
        dirty = self._cache.dirty
        return not (self._due or dirty.everything or dirty.heads or dirty.freed)

    def step(self, now: float) -> Generator[None, None, CycleResult]:
        """One cycle of the tree that has waited longest. It pauses as `cycle` does."""
        self._take_in_changes()
        if not self._due:
            return CycleResult()
        root = next(iter(self._due))
        del self._due[root]
        if root is None:
            outcome = cycle_without_queue(self._cache, now, self._premature)
            if outcome.progressed:
                self._due[None] = None
            return outcome
        outcome = yield from cycle(self._cache, root, now, self._premature)
        if outcome.progressed:
            self._due[root] = None
            if any(reserves(*change) for change in outcome.changes):
                self._grown.add(root)
        elif root in self._grown:
            self._grown.remove(root)
            # New pods in the emptiest domain leave others more room to spread.
            self._cache.wake_for_nodes()
            # A queue that has begun to borrow exposes its older Workloads to preemption too.
            queues = self._cache.cluster_queues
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
        dirty, nodes = self._cache.dirty, self._cache.quota.queues
        if dirty.everything:
            self._due.clear()
            self._grown.clear()
            for (_, name), lq_backlog in self._cache.backlog.lq_backlogs.items():
                if not name:
                    self._due[None] = None
                    lq_backlog.wake()
        for name in dirty.heads:
            self._due[nodes[name].root if name else None] = None
        for root in {nodes[n].root: None for n in (nodes if dirty.everything else dirty.freed)}:
            self._wake(root, root.queues())
        dirty.everything = False
        dirty.freed.clear()
        dirty.heads.clear()

    def _wake(self, root: QuotaNode, queues: Iterable[QuotaNode]) -> None:
        for node in queues:
            self._due[root] = None
            for key in self._cache.local_queues_of[node.name]:
                if lq_backlog := self._cache.backlog.lq_backlogs.get(key):
                    lq_backlog.wake()
