"""One scheduling cycle of one cohort tree: decides on each ClusterQueue's head, and acts."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from visibility.cache.queues.backlog import Explanation
from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Admission, Usage, Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
from visibility.model.vocabulary import PreemptionPolicy, Waiting
from visibility.scheduler.concurrency_limits import admit_without_quota, decide_without_queue
from visibility.scheduler.decide import decide, request_in
from visibility.scheduler.placement.assigner import unplaced
from visibility.scheduler.placement.results import in_slices, is_slow
from visibility.scheduler.preemption import quota_without
from visibility.scheduler.verdict import Fit, Verdict, Victim
from visibility.workload import transitions
from visibility.workload.obstacles import cluster_queue_inactivity, needs_no_queue

_NEVER_BLOCKING = (Waiting.MISCONFIGURED, Waiting.FOR_LIMIT)
_OUTRANKED = Explanation(Waiting.FOR_QUOTA, "the free quota is kept for a Workload that goes first")
_NO_QUEUE = Explanation(Waiting.MISCONFIGURED, "no LocalQueue is named")
_PODS_NOT_READY = Explanation(
    Waiting.FOR_PODS_READY, "admission is blocked until the pods of admitted Workloads are ready"
)

HeadOrder = tuple[bool, float, bytes]


class WorkloadUpdate(NamedTuple):
    """A change that the snapshot has assumed already. The caller stores it or retracts it."""

    old: Workload
    new: Workload


@dataclass
class CycleResult:
    changes: list[WorkloadUpdate] = field(default_factory=list)
    explained: list[Workload] = field(default_factory=list)
    """Waiting Workloads whose reason may have changed."""
    progressed: bool = False
    """Whether another cycle could come out differently."""


class Entry(NamedTuple):
    """A ClusterQueue's head, with its verdict."""

    queue: ClusterQueue
    workload: Workload
    verdict: Verdict
    nodes_as_of: int | None = None
    """The epoch of the assumed pods, where the ClusterQueue requires placement."""


def head_of(snapshot: Snapshot, queue: ClusterQueue) -> Workload | None:
    """The first Workload that is neither inadmissible nor being written."""
    heads, local_queues = [], snapshot.store.local_queues
    for key in snapshot.store.local_queues_of[queue.name]:
        backlog = snapshot.backlog.lq_backlogs.get(key)
        if backlog and not local_queues[key].stopped and (head := backlog.head()):
            rank, workload = head
            heads.append((head_order(queue, snapshot.fair_usage(key), rank, workload), workload))
    return min(heads, key=lambda head: head[0])[1] if heads else None


def head_order(queue: ClusterQueue, usage: float, rank: bytes, workload: Workload) -> HeadOrder:
    """The sort key of a ClusterQueue's admissible Workloads. The lowest is the head."""
    # Even before fair-sharing usage, or the quota freed for it would go to another.
    holds_head = workload.awaits_victims and not queue.policy.strict
    return not holds_head, usage, rank


def is_inadmissible(queue: ClusterQueue, verdict: Verdict) -> bool:
    """Whether a head with this verdict is inadmissible, so that the next Workload gets a turn."""
    blocks_others = queue.policy.strict and verdict.reason not in _NEVER_BLOCKING
    return not (verdict.viable or blocks_others)


def cycle(
    snapshot: Snapshot, root: QuotaNode, now: float, premature: Callable[[Workload], bool]
) -> Steps[CycleResult]:
    """Runs a cycle, pausing after each verdict. It acts on none that has gone stale meanwhile."""

    def entry_of(queue: ClusterQueue) -> Entry | None:
        head = _with_current_slots(snapshot, lambda: head_of(snapshot, queue))
        if head is None or cluster_queue_inactivity(snapshot, queue) or premature(head):
            return None
        placing = snapshot.store.requires_placement(queue)
        if placing and head.awaits_victims and not snapshot.knows_nodes:
            # A verdict now would cost it the head, after its victims have been evicted.
            return None
        verdict = decide(snapshot, queue, request_in(snapshot, queue, head))
        return Entry(queue, head, verdict, snapshot.assumed_pods.epoch if placing else None)

    tree = snapshot.quota
    entries = []
    for node in list(root.queues()):
        queue = snapshot.store.cluster_queues["", node.name]
        if snapshot.store.requires_placement(queue) and is_slow(snapshot):
            # Its placements are kept, so the verdict that follows takes no time.
            for _ in in_slices(snapshot, functools.partial(entry_of, queue)):
                yield
                if snapshot.dirty.everything or snapshot.quota is not tree:
                    return CycleResult(progressed=True)
        if entry := entry_of(queue):
            entries.append(entry)
            yield
            if snapshot.dirty.everything or snapshot.quota is not tree:
                return CycleResult(progressed=True)
    freed = any(tree.queues[name].root is root for name in snapshot.dirty.freed)
    current = (o if _is_current(snapshot, o, freed) else entry_of(o.queue) for o in entries)
    return _Cycle(snapshot, now).process(list(filter(None, current)))


def cycle_without_queue(
    snapshot: Snapshot, now: float, premature: Callable[[Workload], bool]
) -> CycleResult:
    """Runs a cycle for the Workloads that name no queue. Only those under a limit ever start."""

    def first() -> Workload | None:
        # Of any namespace, since a ClusterConcurrencyLimit spans them.
        heads = (b.head() for (_, name), b in snapshot.backlog.lq_backlogs.items() if not name)
        ready = [head for head in heads if head and not premature(head[1])]
        return min(ready, key=lambda head: head[0])[1] if ready else None

    head = None if snapshot.store.admission_paused else _with_current_slots(snapshot, first)
    return _Cycle(snapshot, now).process_without_queue(head) if head else CycleResult()


def _with_current_slots(
    snapshot: Snapshot, find_head: Callable[[], Workload | None]
) -> Workload | None:
    """Finds a head whose slots follow the limits as they are now, reindexing it if need be."""
    while (head := find_head()) and head.key in snapshot.limits.old_rules:
        snapshot.reindex_slots(head.key)
    return head


def _is_current(snapshot: Snapshot, entry: Entry, freed: bool) -> bool:
    queue, workload, verdict, nodes_as_of = entry
    if nodes_as_of not in (None, snapshot.assumed_pods.epoch):
        return False
    if queue.name in snapshot.dirty.heads or queue.name in snapshot.dirty.freed:
        return False
    if workload.key in snapshot.limits.old_rules:
        return False
    holders = snapshot.reservations.holders
    return snapshot.current(workload.key) is workload and all(
        # Quota that was freed since the verdict may spare a victim.
        not freed and holders.get(victim.holder.workload.key) is victim.holder
        for victim in verdict.victims
    )


class _Cycle:
    """Goes through the entries in one step, so each sees the effect of those before it."""

    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self._snapshot = snapshot
        self._now = now
        self._result = CycleResult()
        self._aside: list[tuple[QuotaNode, Usage]] = []
        self._victims: dict[Key, Victim] = {}

    def process(self, entries: list[Entry]) -> CycleResult:
        try:
            for entry in sorted(entries, key=self._precedence):
                self._process(entry)
        finally:
            self._charge_aside(-1)
        return self._result

    def process_without_queue(self, head: Workload) -> CycleResult:
        verdict = decide_without_queue(self._snapshot, head)
        if not needs_no_queue(self._snapshot, head):
            self._wait(head, _NO_QUEUE, inadmissible=True)
        elif verdict.viable:
            self._change(head, admit_without_quota(self._snapshot, head, self._now))
        else:
            self._wait(head, verdict.explanation, inadmissible=True)
        return self._result

    def _precedence(self, entry: Entry) -> tuple[bool, int, int, tuple[int, int], str]:
        workload, borrowing = entry.workload, entry.verdict.borrowing
        arrival = self._snapshot.ranking.arrival(workload)
        # A preemptor goes first. Otherwise a victim that borrows from a nearer cohort would take
        # its quota back and be evicted again, for ever.
        preempting = workload.awaits_victims and entry.verdict.viable
        return (not preempting, borrowing, -workload.priority, arrival, workload.uid)

    def _process(self, entry: Entry) -> None:
        queue, workload, verdict, _ = entry
        snapshot, limits = self._snapshot, self._snapshot.limits
        node, ready = snapshot.quota.queues[queue.name], snapshot.store.settings.wait_for_pods_ready
        if not verdict.viable:
            if verdict.fit is Fit.ENTITLED and queue.policy.reclaim is not PreemptionPolicy.ANY:
                # It could not take this quota back later, so nobody may borrow it now.
                self._set_aside(node, _entitlement(node, verdict))
            if verdict.hinges_on_nodes:
                snapshot.backlog.await_nodes(workload)
            self._wait(workload, verdict.explanation, inadmissible=is_inadmissible(queue, verdict))
        elif limits.full(limits.slots(workload)) or self._has_lost_its_nodes(entry):
            # Another head has just taken the last slot, or the room. The next cycle will say so.
            self._result.progressed = True
        elif not self._still_fits(node, verdict):
            if not workload.awaits_victims:
                self._wait(workload, _OUTRANKED, inadmissible=False)
        elif verdict.victims:
            self._preempt(node, workload, verdict)
        elif ready.enable and ready.block_admission and snapshot.reservations.unready:
            self._wait(workload, _PODS_NOT_READY, inadmissible=False)
        elif workload.key in snapshot.assumed:
            # A second write would be based on a version that the first is about to replace.
            self._set_aside(node, verdict.usage)
        else:
            admission = Admission(queue.name, verdict.assignments, limits.slots(workload))
            checks = queue.policy.checks_for(admission.flavors)
            self._change(workload, transitions.reserve(workload, admission, checks, self._now))

    def _has_lost_its_nodes(self, entry: Entry) -> bool:
        if entry.nodes_as_of in (None, self._snapshot.assumed_pods.epoch):
            return False
        request = request_in(self._snapshot, entry.queue, entry.workload)
        return unplaced(self._snapshot, request, entry.verdict) is not None

    def _still_fits(self, node: QuotaNode, verdict: Verdict) -> bool:
        if any(victim.holder.workload.key in self._victims for victim in verdict.victims):
            return False
        usage, victims = verdict.usage, (*self._victims.values(), *verdict.victims)
        if not quota_without(self._snapshot.quota, node, victims).fits(usage):
            return False
        if verdict.victims or not self._victims:
            return True
        # It would start at once, while the victims of others are still running.
        self._charge_aside(-1)
        fits = node.fits(usage)
        self._charge_aside(1)
        return fits

    def _preempt(self, node: QuotaNode, workload: Workload, verdict: Verdict) -> None:
        self._set_aside(node, verdict.usage)
        self._change(workload, transitions.wait(workload, verdict.explanation, self._now))
        for victim in verdict.victims:
            running = victim.holder.workload
            self._victims[running.key] = victim
            if not running.evicted:
                self._change(running, transitions.preempt(running, victim.reason, self._now))

    def _wait(self, workload: Workload, why: Explanation, inadmissible: bool) -> None:
        lq_backlog = self._snapshot.backlog.lq_backlogs[workload.local_queue]
        group = lq_backlog.group(workload)
        assert group is not None
        previous, group.explanation = group.explanation, why
        if previous is None or previous.reason != why.reason:
            self._result.explained += lq_backlog.members(group)
        if inadmissible:
            lq_backlog.mark_inadmissible(group)
            self._result.progressed = True
        if workload.awaits_victims:
            # It has no victims any more, so it gives up the head.
            self._change(workload, transitions.wait(workload, why, self._now))

    def _change(self, old: Workload, new: Workload) -> None:
        # One write at a time for each Workload; seeing that one land starts another cycle.
        if new is not old and old.key not in self._snapshot.assumed:
            self._snapshot.assume(new)
            self._result.changes.append(WorkloadUpdate(old, new))
            self._result.progressed = True

    def _set_aside(self, node: QuotaNode, usage: Usage) -> None:
        """Keeps quota from the entries that follow, for this cycle only."""
        node.charge(usage)
        self._aside.append((node, usage))

    def _charge_aside(self, sign: int) -> None:
        for node, usage in self._aside:
            node.charge(usage, sign)


def _entitlement(node: QuotaNode, verdict: Verdict) -> Usage:
    """The part of a request that its ClusterQueue's limits would still allow."""
    allowed: Usage = {}
    for fr, amount in verdict.usage.items():
        quota = node.quotas.get(fr)
        extra = (quota.borrowing_limit if quota else None) if verdict.borrowing else 0
        if extra is not None:
            amount = min(amount, node.capacity.get(fr, 0) + extra - node.usage.get(fr, 0))
        allowed[fr] = max(0, amount)
    return allowed
