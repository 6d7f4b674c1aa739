"""The Scheduler gives turns to the cohort trees that need a cycle, so that work follows change."""

from collections.abc import Callable

from visibility.cache.events import NodesChanged
from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.workload import Workload
from visibility.model.steps import Steps, run_to_end
from visibility.scheduler.cycle import Cycle
from visibility.scheduler.heads.conditions import Change
from visibility.scheduler.heads.heads import NO_QUEUE, Heads
from visibility.scheduler.updates import CycleResult

# A tree whose cycle changes nothing for this many verdicts lets the others go first.
_VERDICTS_PER_TURN = 64


class Scheduler:
    def __init__(
        self, snapshot: Snapshot, premature: Callable[[Workload], bool] = lambda workload: False
    ) -> None:
        """`premature` holds back a head while something that should precede it is on its way."""
        self._snapshot = snapshot
        self._premature = premature
        self.on_due: Callable[[], None] = lambda: None
        self._heads = Heads(snapshot, self._changed)
        self._all_due = True
        self._due: dict[QuotaNode, None] = {}
        """The roots of trees."""
        self._unfinished: dict[QuotaNode, Cycle] = {}

    def close(self) -> None:
        self._heads.close()

    @property
    def idle(self) -> bool:
        return not (self._due or self._all_due)

    @property
    def is_between_cycles(self) -> bool:
        return not self._unfinished

    def step(self, now: float) -> Steps[CycleResult]:
        """Goes on with the cycle of the tree that has waited longest, up to its next update.

        It pauses after each verdict. Only a change of configuration ends a cycle early.
        """
        self._snapshot.now = now
        if (cycle := self._next_cycle()) is None:
            return CycleResult()
        tree = cycle.tree
        result = cycle.updates.begin(now)
        for count, _ in enumerate(cycle.steps, 1):
            if result.changes or count == _VERDICTS_PER_TURN:
                self._unfinished[tree.root] = cycle
                self._due[tree.root] = None
                return result
            yield
            if not self._may_go_on(cycle):
                return result
        if cycle.as_of != tree.revision or tree.unchecked:
            self._due[tree.root] = None
        elif tree.has_grown:
            # Only now, or those that wait for any change would be tried after each admission.
            tree.has_grown = False
            if Change.QUOTA in tree.wait_lists:
                tree.note(Change.QUOTA)
                self._due[tree.root] = None
            if self._snapshot.knows_nodes:
                # New pods in the emptiest domain leave others more room to spread.
                self._snapshot.announce(NodesChanged())
        return result

    def note_time(self, now: float) -> None:
        """Has the backfill reservations whose time has passed looked at again."""
        for reserved in list(self._snapshot.backfill):
            if reserved.start < int(now):
                self._snapshot.retry_head(reserved.workload.local_queue)

    def run_step(self, now: float) -> CycleResult:
        """Runs `step` without its pauses."""
        return run_to_end(self.step(now))

    def _next_cycle(self) -> Cycle | None:
        if self._all_due:
            self._all_due = False
            roots = (node.root for node in self._snapshot.quota.queues.values())
            unqueued = any(not name for _, name in self._snapshot.backlog.lq_backlogs)
            self._due = dict.fromkeys([*[NO_QUEUE] * unqueued, *roots])
        if not self._due:
            return None
        root = next(iter(self._due))
        del self._due[root]
        cycle = self._unfinished.pop(root, None)
        if cycle and self._may_go_on(cycle):
            return cycle
        return Cycle(self._snapshot, self._heads.of(root), self._premature)

    def _may_go_on(self, cycle: Cycle) -> bool:
        if cycle.spec_as_of == cycle.tree.spec_revision:
            return self._heads.is_current(cycle.tree)
        cycle.abandon()
        return False

    def _changed(self, root: QuotaNode | None) -> None:
        if root is None:
            self._all_due = True
            self._unfinished.clear()
        elif root is NO_QUEUE or self._snapshot.quota.is_root(root):
            self._due[root] = None
        else:
            self._due.pop(root, None)
            self._unfinished.pop(root, None)
        self.on_due()
