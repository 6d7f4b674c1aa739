"""What the scheduler reads and changes: who waits, who holds quota, and what is free."""

import copy
from collections.abc import Callable, Collection

from visibility.cache import events
from visibility.cache.limits import Limits
from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.cache.nodes.node_cache import NodeCache
from visibility.cache.queues.admission_fair_sharing import (
    Consumption,
    entry_penalty,
    weighted_usage,
)
from visibility.cache.queues.backlog import Backlog, Group
from visibility.cache.queues.ranking import Ranking
from visibility.cache.quota.backfill import Backfill
from visibility.cache.quota.borrowers import Borrowers
from visibility.cache.quota.holders import Holder
from visibility.cache.quota.reservations import Reservations
from visibility.cache.quota.shares import Shares
from visibility.cache.quota.tree import QuotaNode, QuotaTree
from visibility.cache.store import Store
from visibility.cache.table import either
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.vocabulary import ORPHANED


class Snapshot:
    """The scheduler's state: the stored Workloads, plus the decisions that are still being written.

    The cache has one that is live. `copy` makes one that a simulation may change as it likes.
    """

    def __init__(self, store: Store, ranking: Ranking | None = None) -> None:
        self.store = store
        self.ranking = ranking or Ranking(store.mode)
        self.limits = Limits(store, self.ranking.rank)
        self.backlog = Backlog(self.ranking, self.limits.slots, self._front_changed)
        self.reservations = Reservations(self.ranking.arrival)
        self.quota = QuotaTree()
        self.borrowers = Borrowers(self.quota, self.reservations)
        self.shares = Shares(self.reservations)
        self.backfill = Backfill(store, self.quota, self.reservations)
        self.now = 0.0
        """Whoever asks for verdicts sets it. Only backfill depends on the time."""
        self.assumed_pods = AssumedPods(NodeCache())
        self.knows_nodes = False
        """Whether nodes are watched, and what is known of them is complete and current."""
        self.assumed: dict[Key, Workload] = {}
        self.unsaved_penalties: dict[Key, Consumption] = {}
        """Fair-sharing penalties that have not reached their LocalQueue's status yet."""
        self.revision = 0
        """Rises with each change of a Workload, stored or assumed, and of the nodes."""
        self.on_accounted: list[Callable[[Workload | None, Workload | None], None]] = []
        """Called with each change of a Workload, stored or assumed."""
        self.on_storing: list[Callable[[Workload, Workload], None]] = []
        """Called with each stored change of a Workload, while the snapshot is still without it."""
        self.on_event: list[Callable[[events.Event], None]] = []
        store.workloads.subscribe(self._workload_changed)

    def copy(self, root: QuotaNode, placing: bool = True, only: Collection[str] = ()) -> "Snapshot":
        """A copy of one cohort tree, with its reservations and none of its pending Workloads.

        Without `placing`, it decides on quota alone. Given `only`, the other ClusterQueues just
        count in their cohorts' totals: nothing starts or stops there.
        """
        store = Store(self.store.mode, self.store)
        # The root may be that of the original which this snapshot was copied from.
        root = self.quota.find(root) or root
        nodes = [self.quota.queues[name] for name in only] or list(root.queues())
        store.ignores_nodes |= not placing
        clone, names = Snapshot(store, copy.copy(self.ranking)), [node.name for node in nodes]
        clone.limits.copy_holders(self.limits)
        clone.reservations.copy_from(self.reservations, names)
        clone.unsaved_penalties = {key: n.copy() for key, n in self.unsaved_penalties.items()}
        clone.quota = self.quota.copy(nodes)
        clone.borrowers = Borrowers(clone.quota, clone.reservations)
        clone.backfill, clone.now = Backfill(store, clone.quota, clone.reservations), self.now
        clone.backfill.copy_from(self.backfill)
        if not only and root.children:
            clone.borrowers.copy_from(self.borrowers)
        for node in clone.quota.queues.values() if only else ():
            clone.borrowers.update(node, node.usage)
        queues = (store.cluster_queues["", name] for name in names)
        if self.knows_nodes and any(map(store.requires_placement, queues)):
            clone.assumed_pods, clone.knows_nodes = self.assumed_pods.copy(), True
            clone.assumed_pods.live = False
        return clone

    def announce(self, event: events.Event) -> None:
        for listener in self.on_event:
            listener(event)

    def set_cluster_queue(self, name: str, queue: ClusterQueue | None) -> None:
        """Takes up a ClusterQueue's spec, or its absence."""
        changed, roots = list[QuotaNode](), []
        if old := self.quota.queues.get(name):
            changed += filter(None, (old, old.parent))
            roots.append(old.root)
            self.quota.remove_queue(name)
        if queue:
            new = self.quota.put_queue(queue, self.reservations.of_cluster_queue(name).reserved)
            changed.append(new)
            roots.append(new.root)
        for node in changed:
            self.borrowers.update(node)
        self.shares.forget()
        self.backfill.forget()
        for root in dict.fromkeys(roots):
            self.announce(events.QueueChanged(name, root))

    def set_cohorts(self) -> None:
        for node in self.quota.set_cohorts({c.name: c for c in self.store.cohorts.values()}):
            self.borrowers.update(node)
        self.shares.forget()
        self.backfill.forget()
        self.announce(events.VerdictsVoided())

    def queue_name(self, local_queue: Key) -> str | None:
        """The ClusterQueue that a LocalQueue points to, or "" where no LocalQueue is named."""
        if not local_queue[1]:
            return ""
        local = self.store.local_queues.find(local_queue)
        return local.cluster_queue or None if local else None

    def fair_usage(self, local_queue: Key, with_unsaved: bool = True) -> float:
        """A LocalQueue's usage under admission fair sharing; 0 wherever that is off."""
        store = self.store
        if store.settings.admission_fair_sharing is None:
            return 0.0
        if (sharing := store.admission_fair_sharing(store.cluster_queue_of(local_queue))) is None:
            return 0.0
        unsaved = self.unsaved_penalties.get(local_queue) if with_unsaved else None
        return weighted_usage(store.local_queues[local_queue], unsaved or {}, sharing)

    def current(self, key: Key) -> Workload | None:
        """The Workload as it will be once the write under way has landed."""
        return self.assumed.get(key) or self.store.workloads.find(key)

    def assume(self, workload: Workload) -> None:
        """Counts a change before it is stored.

        Its write is conditional on the stored version. So as soon as any other version is seen,
        the write has either landed or never can, and the assumption is dropped.
        """
        before = self.current(workload.key)
        self.assumed[workload.key] = workload
        if workload.reservation and workload.key not in self.reservations.holders:
            self._charge_entry(workload, 1)
        self.account(before, workload)

    def retract(self, key: Key) -> None:
        if assumed := self.assumed.pop(key, None):
            if reserves(stored := self.store.workloads[key], assumed):
                self._charge_entry(assumed, -1)
            self.account(assumed, stored)
            self.retry_head(stored.local_queue)

    def retry_head(self, local_queue: Key) -> None:
        """Has the scheduler look again at the head of this LocalQueue's ClusterQueue."""
        self._groups_changed(local_queue, ())

    def reorder(self, local_queue: Key) -> None:
        """Moves a LocalQueue's Workloads among those of others, after a change of its usage."""
        self._groups_changed(local_queue, self.backlog.groups_of(local_queue))

    def wake(self, local_queue: Key) -> None:
        """Lets the inadmissible Workloads of a LocalQueue be tried again."""
        self._groups_changed(local_queue, self.backlog.groups_of(local_queue), wakes=True)

    def reindex_slots(self, key: Key) -> None:
        """Brings one of `limits.old_rules` under the limits as they are now."""
        stored, current = self.store.workloads[key], self.current(key)
        self.limits.update_waiter(stored, None)
        self.backlog.update(current, None)
        del self.limits.old_rules[key]
        self.limits.update_waiter(None, stored)
        self.backlog.update(None, current)
        self._update_slots(key, current)
        self.revision += 1

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        key = either(old, new).key
        if old and new:
            for listener in self.on_storing:
                listener(old, new)
        if old and (assumed := self.assumed.get(key)):
            if reserves(old, assumed) and not (new and new.admission):
                self._charge_entry(assumed, -1)
            # A cycle may have held something back until this write was seen.
            self.retry_head(old.local_queue)
        self.limits.update_waiter(old, new)
        self.account(self.assumed.pop(key, old), new)
        if new is None:
            self.limits.old_rules.pop(key, None)

    def account(self, old: Workload | None, new: Workload | None) -> None:
        """Moves a Workload between the backlog, its quota and its slots, as its change demands."""
        self.revision += 1
        key = either(old, new).key
        self.backlog.update(old, new)
        self._update_slots(key, new)
        if node := self.backfill.update_waiting(key, new):
            node.root.holders_revision += 1
            self.announce(events.BackfillChanged(node.name))

        was_blocking = bool(self.reservations.unready)
        before, after = self.reservations.remove(key), self.reservations.add(new) if new else None
        if before or after:
            self._reservation_changed(before, after)
        blocks = self.store.settings.wait_for_pods_ready.block_admission
        if blocks and was_blocking and not self.reservations.unready:
            self.announce(events.AdmissionResumed())
        for listener in self.on_accounted:
            listener(old, new)

    def _update_slots(self, key: Key, workload: Workload | None) -> None:
        before = self.limits.held.get(key, ())
        for slot in self.limits.update_holder(key, workload):
            self.announce(events.SlotFreed(slot))
        if (after := self.limits.held.get(key, ())) != before:
            for _, slot in self.limits.full(after):
                self.announce(events.SlotFilled(slot))

    def _front_changed(self, group: Group) -> None:
        self._groups_changed(group.local_queue, (group,))

    def _groups_changed(self, key: Key, groups: Collection[Group], wakes: bool = False) -> None:
        if (queue := self.queue_name(key)) is not None:
            self.announce(events.GroupsChanged(queue, groups, wakes))

    def _reservation_changed(self, before: Holder | None, after: Holder | None) -> None:
        for holder, sign in ((before, -1), (after, 1)):
            if holder and (node := self.quota.queues.get(holder.cluster_queue)):
                node.charge(holder.usage, sign)
                node.root.holders_revision += 1
                self.borrowers.update(node, holder.usage)
                self.backfill.charge(node, holder, sign)
                self.shares.note_holders(node)
        old, new = before and before.workload, after and after.workload
        if self.knows_nodes and self.assumed_pods.update_workload(old, new):
            self.announce(events.NodesChanged())
        if not (before and after and _as_victim(before) == _as_victim(after)):
            for holder in (before, after):
                if holder and holder.cluster_queue:
                    freed = before is not None
                    self.announce(events.UsageChanged(holder.cluster_queue, holder.usage, freed))

    def _charge_entry(self, reserved: Workload, sign: int) -> None:
        """Charges a new reservation to its LocalQueue's fair share, or refunds one that failed."""
        key = reserved.local_queue
        if sharing := self.store.admission_fair_sharing(self.store.cluster_queue_of(key)):
            unsaved = self.unsaved_penalties.setdefault(key, Consumption())
            for resource, nanos in entry_penalty(reserved.usage, sharing).items():
                unsaved[resource] += sign * nanos
            self.reorder(key)


def reserves(old: Workload | None, new: Workload) -> bool:
    """Whether this change gives the Workload its quota."""
    return new.reservation is not None and not (old and old.reservation)


def _as_victim(holder: Holder) -> object:
    """All of a reservation that another Workload's verdict depends on."""
    workload, cluster_queue, usage, arrival, _, latest_end = holder
    orphaned = workload.when(ORPHANED)
    return cluster_queue, usage, arrival, workload.priority, workload.evicted, orphaned, latest_end
