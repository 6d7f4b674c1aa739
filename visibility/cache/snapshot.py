"""What the scheduler reads and changes: who waits, who holds quota, and what is free."""

import copy
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from visibility.cache.limits import Limits
from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.cache.nodes.node_cache import NodeCache
from visibility.cache.queues.admission_fair_sharing import (
    Consumption,
    entry_penalty,
    weighted_usage,
)
from visibility.cache.queues.backlog import Backlog
from visibility.cache.queues.dirty import DirtyQueues
from visibility.cache.queues.ranking import Ranking
from visibility.cache.quota.reservations import Holder, Reservations
from visibility.cache.quota.tree import QuotaNode, QuotaTree
from visibility.cache.store import Store
from visibility.cache.table import either
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.settings import Placement
from visibility.model.vocabulary import ORPHANED


class Snapshot:
    """The scheduler's state: the stored Workloads, plus the decisions that are still being written.

    The cache has one that is live. `copy` makes one that a simulation may change as it likes.
    """

    def __init__(self, store: Store, ranking: Ranking | None = None) -> None:
        self.store = store
        self.ranking = ranking or Ranking(store.mode)
        self.limits = Limits(store, self.ranking.rank)
        self.backlog = Backlog(self.ranking, self.limits.slots)
        self.reservations = Reservations()
        self.assumed_pods = AssumedPods(NodeCache())
        self.knows_nodes = False
        """Whether placement is on, and what it knows of the nodes is complete and current."""
        self.dirty = DirtyQueues()
        self.assumed: dict[Key, Workload] = {}
        self.unsaved_penalties: dict[Key, Consumption] = {}
        """Fair-sharing penalties that have not reached their LocalQueue's status yet."""
        self.revision = 0
        """Rises with each change of a Workload, stored or assumed, and of the nodes."""
        self.on_accounted: list[Callable[[Workload | None, Workload | None], None]] = []
        """Called with each change of a Workload, stored or assumed."""
        self._quota: QuotaTree | None = None
        store.workloads.subscribe(self._workload_changed)

    def copy(self, root: QuotaNode, placing: bool = True) -> "Snapshot":
        """A copy of one cohort tree, with its reservations and none of its pending Workloads.

        Without `placing`, it decides on quota alone.
        """
        store, names = Store(self.store.mode, self.store), [node.name for node in root.queues()]
        if not placing:
            store.configure(replace(store.settings, placement=Placement(enabled=False)))
        clone = Snapshot(store, copy.copy(self.ranking))
        clone.limits.copy_holders(self.limits)
        clone.reservations = self.reservations.copy(names)
        clone.unsaved_penalties = {key: n.copy() for key, n in self.unsaved_penalties.items()}
        queues = [store.cluster_queues["", name] for name in names]
        clone._quota = clone._build_quota(queues)
        if self.knows_nodes and any(map(store.requires_placement, queues)):
            clone.assumed_pods, clone.knows_nodes = self.assumed_pods.copy(), True
            clone.assumed_pods.live = False
        return clone

    @property
    def quota(self) -> QuotaTree:
        # Built on demand, so that listing n queues does not build it n times.
        if self._quota is None:
            self._quota = self._build_quota(self.store.cluster_queues.values())
        return self._quota

    def quotas_changed(self) -> None:
        self._quota = None
        self.dirty.all()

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

    def mark_head_dirty(self, local_queue: Key) -> None:
        if queue := self.store.cluster_queue_of(local_queue):
            self.dirty.head(queue.name)
        elif not local_queue[1]:
            self.dirty.head("")

    def mark_freed(self, cluster_queue: str) -> None:
        if self.store.cluster_queues.named(cluster_queue):
            self.dirty.free(cluster_queue)

    def wake(self, local_queue: Key) -> None:
        """Lets the inadmissible Workloads of a LocalQueue be tried again."""
        if lq_backlog := self.backlog.lq_backlogs.get(local_queue):
            lq_backlog.wake()
            self.mark_head_dirty(local_queue)

    def wake_for_nodes(self) -> None:
        for key in self.backlog.wake_for_nodes():
            self.mark_head_dirty(key)

    def wake_limit(self, limit: Key, slot: ConcurrencySlot | None = None) -> None:
        keys = list(self.limits.local_queues.get(limit, ()))
        if ranks := self.limits.waiting_for.get(slot) if slot else None:
            # The queue of the Workload that is first in order for the slot gets the first cycle.
            first = ranks[0]
            keys.sort(key=lambda key: first not in self.backlog.lq_backlogs.get(key, ()))
        for key in keys:
            self.wake(key)

    def reindex_slots(self, key: Key) -> None:
        """Brings one of `limits.old_rules` under the limits as they are now."""
        stored, current = self.store.workloads[key], self.current(key)
        self.limits.update_waiter(stored, None)
        self.backlog.update(current, None)
        del self.limits.old_rules[key]
        self.limits.update_waiter(None, stored)
        self.backlog.update(None, current)
        for slot in self.limits.update_holder(key, current):
            self.wake_limit(slot.limit, slot)
        self.mark_head_dirty(stored.local_queue)
        self._revise_heads(stored)
        self.revision += 1

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        key = either(old, new).key
        if old and (assumed := self.assumed.get(key)):
            if reserves(old, assumed) and not (new and new.admission):
                self._charge_entry(assumed, -1)
            # A cycle may have held something back until this write was seen.
            self.mark_head_dirty(old.local_queue)
        self.limits.update_waiter(old, new)
        self.account(self.assumed.pop(key, old), new)
        if new is None:
            self.limits.old_rules.pop(key, None)

    def account(self, old: Workload | None, new: Workload | None) -> None:
        """Moves a Workload between the backlog, its quota and its slots, as its change demands."""
        self.revision += 1
        key, fronts = either(old, new).key, self.backlog.fronts_revision
        changed = self.backlog.update(old, new)
        for workload in filter(None, (old, new)):
            if changed:
                self.mark_head_dirty(workload.local_queue)
            if self.backlog.fronts_revision != fronts:
                self._revise_heads(workload)
        for slot in self.limits.update_holder(key, new):
            self.wake_limit(slot.limit, slot)

        was_blocking = bool(self.reservations.unready)
        before, after = self.reservations.remove(key), self.reservations.add(new) if new else None
        if before or after:
            self._reservation_changed(before, after)
        blocks = self.store.settings.wait_for_pods_ready.block_admission
        if blocks and was_blocking and not self.reservations.unready:
            self.dirty.all()
        for listener in self.on_accounted:
            listener(old, new)

    def _reservation_changed(self, before: Holder | None, after: Holder | None) -> None:
        for holder, sign in ((before, -1), (after, 1)):
            if holder and self._quota and (node := self._quota.queues.get(holder.cluster_queue)):
                node.charge(holder.usage, sign)
                node.root.holders_revision += 1
        old, new = before and before.workload, after and after.workload
        if self.knows_nodes and self.assumed_pods.update_workload(old, new):
            self.wake_for_nodes()
        if before and (after is None or _as_victim(before) != _as_victim(after)):
            self.mark_freed(before.cluster_queue)
        if after and before is None and self.store.cluster_queues.named(after.cluster_queue):
            self.dirty.head(after.cluster_queue)

    def _revise_heads(self, workload: Workload) -> None:
        local = self.store.local_queues.find(workload.local_queue)
        if local and self._quota and (node := self._quota.queues.get(local.cluster_queue)):
            node.heads_revision = node.root.heads_revision = self.backlog.fronts_revision

    def _charge_entry(self, reserved: Workload, sign: int) -> None:
        """Charges a new reservation to its LocalQueue's fair share, or refunds one that failed."""
        key = reserved.local_queue
        if sharing := self.store.admission_fair_sharing(self.store.cluster_queue_of(key)):
            unsaved = self.unsaved_penalties.setdefault(key, Consumption())
            for resource, nanos in entry_penalty(reserved.usage, sharing).items():
                unsaved[resource] += sign * nanos

    def _build_quota(self, queues: Iterable[ClusterQueue]) -> QuotaTree:
        tree = QuotaTree(queues, self.store.cohorts.values())
        for name, node in tree.queues.items():
            node.charge(self.reservations.of_cluster_queue(name).reserved)
        return tree


def reserves(old: Workload | None, new: Workload) -> bool:
    """Whether this change gives the Workload its quota."""
    return new.reservation is not None and not (old and old.reservation)


def _as_victim(holder: Holder) -> object:
    """All of a reservation that another Workload's verdict depends on."""
    workload, cluster_queue, usage = holder
    return cluster_queue, usage, workload.priority, workload.evicted, workload.when(ORPHANED)
