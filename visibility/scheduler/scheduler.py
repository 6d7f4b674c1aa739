"""The Scheduler picks the cohort trees that need a cycle, so that work follows change."""

from collections.abc import Callable, Iterable

from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot, reserves
from visibility.model.kueue.workload import Workload
from visibility.model.steps import Steps, run_to_end
from visibility.scheduler.cycle import CycleResult, cycle, cycle_without_queue


class Scheduler:
    def __init__(
        self, snapshot: Snapshot, premature: Callable[[Workload], bool] = lambda workload: False
    ) -> None:
        """`premature` holds back a head while something that should precede it is on its way."""
        self._snapshot = snapshot
        self._premature = premature
        self._due: dict[QuotaNode | None, None] = {}
        """The roots of trees; None stands for the Workloads that name no queue."""
        self._grown: set[QuotaNode] = set()
        snapshot.dirty.all()

    @property
    def idle(self) -> bool:
        dirty = self._snapshot.dirty
        return not (self._due or dirty.everything or dirty.heads or dirty.freed)

    def step(self, now: float) -> Steps[CycleResult]:
        """Runs one cycle of the tree that has waited longest. It pauses as `cycle` does."""
        self._drain_dirty()
        if not self._due:
            return CycleResult()
        root = next(iter(self._due))
        del self._due[root]
        if root is None:
            result = cycle_without_queue(self._snapshot, now, self._premature)
        else:
            result = yield from cycle(self._snapshot, root, now, self._premature)
        if result.progressed:
            self._due[root] = None
            if root and any(reserves(*change) for change in result.changes):
                self._grown.add(root)
        elif root and root in self._grown:
            self._grown.remove(root)
            # New pods in the emptiest domain leave others more room to spread.
            self._snapshot.wake_for_nodes()
            # A queue that has begun to borrow exposes its older Workloads to preemption too.
            queues = self._snapshot.store.cluster_queues
            if not root.is_queue:
                self._wake(root, (n for n in root.queues() if queues["", n.name].policy.preempts))
        return result

    def run_step(self, now: float) -> CycleResult:
        """Runs `step` without its pauses."""
        return run_to_end(self.step(now))

    def _drain_dirty(self) -> None:
        dirty, nodes = self._snapshot.dirty, self._snapshot.quota.queues
        if dirty.everything:
            self._due.clear()
            self._grown.clear()
            for (_, name), lq_backlog in self._snapshot.backlog.lq_backlogs.items():
                if not name:
                    self._due[None] = None
                    lq_backlog.wake()
        # A copy of one tree hears of queues in others, through the limits that span them.
        for name in dirty.heads:
            if name in nodes or not name:
                self._due[nodes[name].root if name else None] = None
        freed = nodes if dirty.everything else filter(nodes.__contains__, dirty.freed)
        for root in {nodes[name].root: None for name in freed}:
            self._wake(root, root.queues())
        dirty.everything = False
        dirty.freed.clear()
        dirty.heads.clear()

    def _wake(self, root: QuotaNode, queues: Iterable[QuotaNode]) -> None:
        for node in queues:
            self._due[root] = None
            for key in self._snapshot.store.local_queues_of[node.name]:
                if lq_backlog := self._snapshot.backlog.lq_backlogs.get(key):
                    lq_backlog.wake()
