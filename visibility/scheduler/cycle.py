"""One scheduling cycle of one cohort tree: each ClusterQueue offers a head, and the best go first.

A queue's head is its first Workload that is viable, or in a StrictFIFO queue the one that blocks
it. The cluster may change at any pause. A cycle then decides again what has gone stale, but never
starts over, so every Workload gets its turn however often quota is freed.
"""

import functools
from collections.abc import Callable

from visibility.cache.queues.backlog import Explanation
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.steps import Steps, run_to_end
from visibility.model.vocabulary import Waiting
from visibility.scheduler.backfill import passing, reserving
from visibility.scheduler.concurrency_limits import decide_without_queue
from visibility.scheduler.cycle_quota import CycleQuota
from visibility.scheduler.decide import decide, request_in
from visibility.scheduler.entries import Entry, entries_for, precedence
from visibility.scheduler.heads.classes import EquivalenceClass
from visibility.scheduler.heads.cohort import CohortHeads
from visibility.scheduler.placement import assume
from visibility.scheduler.placement.results import in_slices, is_slow
from visibility.scheduler.updates import Updates
from visibility.scheduler.verdict import Blocker, Fit, Verdict
from visibility.workload.obstacles import cluster_queue_inactivity, needs_no_queue

_OUTRANKED = Explanation(Waiting.FOR_QUOTA, "the free quota is kept for a Workload that goes first")
_PODS_NOT_READY = Explanation(
    Waiting.FOR_PODS_READY, "admission is blocked until the pods of admitted Workloads are ready"
)
_NO_QUEUE = Verdict(
    Fit.NONE,
    reason=Waiting.MISCONFIGURED,
    blockers=(Blocker(Waiting.MISCONFIGURED, "no LocalQueue is named"),),
)


class Cycle:
    def __init__(
        self, snapshot: Snapshot, tree: CohortHeads, premature: Callable[[Workload], bool]
    ) -> None:
        self._snapshot = snapshot
        self.tree = tree
        self.as_of, self.spec_as_of = tree.revision, tree.spec_revision
        self._premature = premature
        self.updates = Updates(snapshot)
        self._quota = CycleQuota(snapshot.quota, tree.root)
        self._entries = entries_for(snapshot, tree.root)
        self._served: set[str] = set()
        self._passed: set[EquivalenceClass] = set()
        self._keepers: dict[EquivalenceClass, Entry | None] = {}
        self._own_releases = tree.wait_lists.releases
        self.steps = self._run() if tree.root.name else self._run_without_queue()

    @property
    def _releases(self) -> int:
        """How often others have freed something since the cycle began."""
        return self.tree.wait_lists.releases - self._own_releases

    def abandon(self) -> None:
        """Leaves what it has not finished to the next cycle."""
        self.tree.active |= {name: None for name in self._served if self.tree.loaded(name)}

    def _run(self) -> Steps[None]:
        yield from self.tree.refresh()
        for reserved in self._snapshot.backfill.in_tree(self.tree.root):
            is_put_off = self.tree.queue(reserved.node.name).planned_as_of is None
            if is_put_off or reserving.is_due(self._snapshot, reserved):
                self.tree.active[reserved.node.name] = None
        with_room, entries = self.tree.with_room(self._quota, self._served), self._entries
        for name in list(self.tree.active):
            yield from self._offer(name)
        while True:
            if helped := with_room.next_before(entries.bound):
                yield from self._offer(helped)
            elif entries:
                yield from self._process(entries.pop())
            else:
                return

    def _run_without_queue(self) -> Steps[None]:
        """Admits the first Workload that only limits held. They may be in any namespace."""
        snapshot, heads = self._snapshot, self.tree.queue("")
        self.tree.active.clear()
        for waiting in () if snapshot.store.admission_paused else heads.candidates(self._passed):
            if waiting and not self._reindexes(head := heads.front(waiting)):
                self._passed.add(waiting)
                if self._premature(head):
                    self.tree.active[""] = None
                    continue
                may_start = needs_no_queue(snapshot, head)
                verdict = decide_without_queue(snapshot, head) if may_start else _NO_QUEUE
                heads.record(waiting, snapshot.backlog.request(head), verdict)
                if verdict.viable:
                    self.updates.admit_without_quota(head)
                    return
                self.updates.explain(waiting, head, verdict.explanation)
            yield

    def _offer(self, name: str) -> Steps[None]:
        if name not in self._served:
            self._served.add(name)
            self.tree.active.pop(name, None)
        if entry := (yield from self._nominate(name)):
            self._entries.push(entry)
        yield

    def _nominate(self, name: str) -> Steps[Entry | None]:
        """Finds a queue's head, if that is viable. There is no pause after its verdict."""
        snapshot, heads = self._snapshot, self.tree.queue(name)
        queue, order_as_of = heads.queue, heads.revision
        if queue is None or cluster_queue_inactivity(snapshot, queue):
            return None
        placing = snapshot.store.requires_placement(queue)
        for waiting in heads.candidates(self._passed):
            if waiting is None or self._reindexes(head := heads.front(waiting)):
                yield
                continue
            # Without the nodes, a verdict would cost a preemptor the head.
            if self._premature(head) or (
                placing and head.awaits_victims and not snapshot.knows_nodes
            ):
                self.tree.active[name] = None
                return None
            request = request_in(snapshot, queue, head)
            if placing and is_slow(snapshot):
                question = functools.partial(decide, snapshot, queue, request)
                yield from assume.catch_up(snapshot)
                verdict = yield from in_slices(snapshot, question)
                if heads.has_changed(waiting):
                    continue
                head = heads.front(waiting)
            else:
                verdict = decide(snapshot, queue, request)
            heads.record(waiting, request, verdict)
            if verdict.viable:
                self.tree.active[name] = None
                if not head.awaits_victims and self._awaits_backfill(queue, waiting):
                    # Or a sibling's Workload that ranks lower would take its quota meanwhile.
                    self._quota.set_aside(name, verdict.usage)
                    return None
                return Entry(
                    precedence(snapshot, waiting, head, verdict),
                    *(queue, head, waiting, verdict, order_as_of),
                    self.tree.root.holders_revision,
                    self._releases,
                    snapshot.assumed_pods.epoch if placing else None,
                )
            self._passed.add(waiting)
            self.updates.explain(waiting, head, verdict.explanation)
            yield
        self._awaits_backfill(queue, None)
        return None

    def _awaits_backfill(self, queue: ClusterQueue, head: EquivalenceClass | None) -> bool:
        """Keeps quota for the first Workload that lacks it. True if the head must wait for that."""
        snapshot, heads = self._snapshot, self.tree.queue(queue.name)
        if not snapshot.store.backfills(queue):
            return False
        releases = self.tree.wait_lists.releases
        has_freed = heads.planned_as_of != releases
        changes = reserving.changes(snapshot, queue, heads.lacking_quota(head), has_freed)
        # A write under way, or a preemption, may be in the way of a better plan.
        is_put_off = any(old.key in snapshot.assumed for old, _ in changes)
        is_put_off |= snapshot.backfill.is_preempting(self.tree.root)
        heads.planned_as_of = None if is_put_off else releases
        self.updates.set_backfill(changes)
        return bool(changes)

    def _reindexes(self, head: Workload) -> bool:
        """Brings a head under the limits as they are now. That may move it to another class."""
        if is_outdated := head.key in self._snapshot.limits.old_rules:
            self._snapshot.reindex_slots(head.key)
        return is_outdated

    def _process(self, entry: Entry) -> Steps[None]:
        yield from self._keep_for_blocked_heads(entry)
        if self._is_stale(entry):
            if (fresh := (yield from self._nominate(entry.queue.name))) is None:
                return
            if fresh.precedence > entry.precedence:
                self._entries.push(fresh)
                yield
                return
            run_to_end(self._keep_for_blocked_heads(entry := fresh))
        name, verdict = entry.queue.name, entry.verdict
        if self._quota.fits(name, verdict):
            self._act(entry)
        elif self._releases and not self._quota.shares_victims(verdict):
            # It may count on what was freed a moment ago, and so has to wait for the next cycle.
            # Those behind it need not, or they would wait for as long as quota keeps being freed.
            self._quota.set_aside(name, verdict.usage)
            if not entry.queue.policy.strict:
                self._passed.add(entry.waiting)
                yield from self._offer(name)
        elif not entry.workload.awaits_victims:
            self.updates.explain(entry.waiting, entry.workload, _OUTRANKED)
        yield

    def _is_stale(self, entry: Entry) -> bool:
        snapshot, workload, verdict = self._snapshot, entry.workload, entry.verdict
        holders = snapshot.reservations.holders
        if (
            entry.order_as_of != self.tree.queue(entry.queue.name).revision
            or snapshot.current(workload.key) is not workload
            or workload.key in snapshot.limits.old_rules
            or snapshot.limits.full(snapshot.limits.slots(workload))
            or self._breaks_reservation(entry)
            or entry.nodes_as_of not in (None, snapshot.assumed_pods.epoch)
            # Quota that was freed since the verdict may spare a victim.
            or (verdict.victims and entry.releases_as_of != self._releases)
        ):
            return True
        if self._quota.shares_victims(verdict):
            return False
        if any(holders.get(v.holder.workload.key) is not v.holder for v in verdict.victims):
            return True
        # Where an earlier head has taken its quota, it may fit elsewhere or make way for the next.
        has_moved = entry.holders_as_of != self.tree.root.holders_revision
        return has_moved and not self._quota.fits(entry.queue.name, verdict)

    def _breaks_reservation(self, entry: Entry) -> bool:
        """Time may have passed since its verdict, and other heads have taken what was spare."""
        snapshot, queue, verdict = self._snapshot, entry.queue, entry.verdict
        if not snapshot.backfill.in_tree(self.tree.root):
            return False
        node = snapshot.quota.queues[queue.name]
        outlasted = passing.outlasted(snapshot, node, request_in(snapshot, queue, entry.workload))
        return bool(
            passing.reservation_blocker(snapshot, node, outlasted, verdict.usage, verdict.victims)
        )

    def _keep_for_blocked_heads(self, entry: Entry) -> Steps[None]:
        """Sets aside what heads that go first are entitled to, and could not take back later."""
        snapshot, flavors = self._snapshot, dict.fromkeys(fr.flavor for fr in entry.verdict.usage)
        # Blocked heads are listed by seniority, and not by share.
        before = None if snapshot.store.settings.fair_sharing else entry.precedence
        for keeper in self.tree.keepers(flavors, before):
            if not self._quota.fits(entry.queue.name, entry.verdict):
                return
            if is_new := keeper not in self._keepers:
                heads = self.tree.queue(keeper.queue)
                assert heads.queue is not None
                head = heads.front(keeper)
                verdict = decide(snapshot, heads.queue, request_in(snapshot, heads.queue, head))
                place = precedence(snapshot, keeper, head, verdict)
                self._keepers[keeper] = Entry(place, heads.queue, head, keeper, verdict)
            if (kept := self._keepers[keeper]) and self._entries.precedes(kept, entry):
                self._keepers[keeper] = None
                if kept.verdict.fit is Fit.ENTITLED:
                    self._quota.keep_entitlement(keeper.queue, kept.verdict)
            if is_new:
                yield

    def _act(self, entry: Entry) -> None:
        snapshot, workload, verdict = self._snapshot, entry.workload, entry.verdict
        ready = snapshot.store.settings.wait_for_pods_ready
        is_blocked = ready.enable and ready.block_admission and snapshot.reservations.unready
        if is_blocked and not verdict.victims:
            self.updates.explain(entry.waiting, workload, _PODS_NOT_READY)
            return
        self._quota.take(entry.queue.name, verdict)
        if verdict.victims:
            before = self.tree.wait_lists.releases
            self.updates.preempt(workload, verdict)
            self._own_releases += self.tree.wait_lists.releases - before
        else:
            self.updates.reserve(entry.queue, workload, verdict)
