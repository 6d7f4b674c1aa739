"""The tables of records, and everything derived from them, kept in step one change at a time."""

import itertools
from collections.abc import Callable, Iterable

from visibility.cache.index import Index
from visibility.cache.limits import Limits
from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.cache.nodes.node_cache import NodeCache
from visibility.cache.queues.approximate import ApproximateQueues
from visibility.cache.queues.backlog import Backlog
from visibility.cache.queues.dirty import DirtyQueues
from visibility.cache.queues.fair_sharing import Consumption, entry_penalty, weighted_usage
from visibility.cache.queues.order import Order
from visibility.cache.queues.ranking import Ranking
from visibility.cache.quota.reservations import Holder, Reservations
from visibility.cache.quota.tree import QuotaTree
from visibility.cache.table import Table, either
from visibility.model.job import Job
from visibility.model.kueue.catalog import (
    AdmissionCheck,
    Flavor,
    LimitRange,
    Namespace,
    PriorityClass,
    RuntimeClass,
)
from visibility.model.kueue.limits import ConcurrencySlot, Limit
from visibility.model.kueue.queues import ClusterQueue, Cohort, LocalQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.names import Mode
from visibility.model.settings import AdmissionFairSharing, Settings, UnknownSettings
from visibility.model.vocabulary import ORPHANED

_REINDEXED_AT_ONCE = 64


class Cache:
    """The tables and `order` show stored objects only. `backlog`, `reservations` and `quota` also show
    what the leader has decided and is still writing (see `assume`).
    """

    def __init__(self, mode: Mode = Mode.ADMIT) -> None:
        self.mode = mode
        self.settings = Settings()

        self.workloads = Table[Workload]()
        self.jobs = Table[Job]()
        self.cluster_queues = Table[ClusterQueue]()
        self.local_queues = Table[LocalQueue]()
        self.cohorts = Table[Cohort]()
        self.flavors = Table[Flavor]()
        self.admission_checks = Table[AdmissionCheck]()
        self.workload_priority_classes = Table[PriorityClass]()
        self.priority_classes = Table[PriorityClass]()
        self.namespaces = Table[Namespace]()
        self.limit_ranges = Table[LimitRange]()
        self.runtime_classes = Table[RuntimeClass]()

        self.ranking = Ranking(mode)
        self.order = Order(self.ranking)
        self.limits = Limits(self.namespaces, self.ranking.rank)
        self.backlog = Backlog(self.ranking, self.limits.slots)
        self.reservations = Reservations()
        self.node_cache = NodeCache()
        self.assumed_pods = AssumedPods(self.node_cache)
        self.knows_nodes = False
        """Whether placement is on, and `node_cache` is complete and current."""
        self.dirty = DirtyQueues()
        self.unfinished = Index[Key, Key]()
        """Workloads by the LocalQueue they name."""
        self.approximate_queues = (
            ApproximateQueues(self.cluster_queues, self.workloads) if mode is Mode.OBSERVE else None
        )
        self.local_queues_of = Index[str, Key]()
        self.limit_ranges_in = Index[str, Key]()
        self.assumed: dict[Key, Workload] = {}
        self.unsaved_penalties: dict[Key, Consumption] = {}
        """Fair-sharing penalties that have not reached their LocalQueue's status yet."""
        self.on_settings: list[Callable[[], None]] = []
        self.on_accounted: list[Callable[[Workload | None, Workload | None], None]] = []
        """Told of each change to `backlog` and `reservations`, stored or assumed."""
        self.on_nodes: list[Callable[[], None]] = []
        """Told of each batch of changes to `node_cache`."""

        self._quota: QuotaTree | None = None
        self._rank_may_change: set[Key] = set()

        self.workloads.subscribe(self._workload_changed)
        self.cluster_queues.subscribe(self._cluster_queue_changed)
        self.local_queues.subscribe(self._local_queue_changed)
        self.cohorts.subscribe(self._cohort_changed)
        self.namespaces.subscribe(self._namespace_changed)
        self.limits.namespaced.subscribe(self._limit_changed)
        self.limits.cluster_wide.subscribe(self._limit_changed)
        self.limit_ranges.subscribe(self._limit_range_changed)
        for table in (self.flavors, self.admission_checks, self.runtime_classes):
            table.subscribe(lambda old, new: self.dirty.all())

    @property
    def settings_known(self) -> bool:
        """False while the stored settings are invalid and no good ones are known."""
        return not isinstance(self.settings, UnknownSettings)

    @property
    def admission_paused(self) -> bool:
        """Whether nothing is admitted for want of settings. In observe mode, Kueue has its own."""
        return not self.settings_known and self.mode is Mode.ADMIT

    @property
    def quota(self) -> QuotaTree:
        # Built on demand, so that listing n queues does not build it n times.
        if self._quota is None:
            self._quota = QuotaTree(self.cluster_queues.values(), self.cohorts.values())
            for name, node in self._quota.queues.items():
                node.charge(self.reservations.of_cluster_queue(name).reserved)
        return self._quota

    def cluster_queue_of(self, local_queue: Key) -> ClusterQueue | None:
        queue = self.local_queues.find(local_queue)
        return self.cluster_queues.named(queue.cluster_queue) if queue else None

    def is_approximate(self, name: str) -> bool:
        """Whether this ClusterQueue's order may depend on what only Kueue knows."""
        if self.mode is Mode.OBSERVE and not self.settings_known:
            return True
        return self.approximate_queues is not None and self.approximate_queues.about(
            name, self.local_queues_of[name]
        )

    def requires_placement(self, queue: ClusterQueue) -> bool:
        return (
            queue.policy.requires_placement
            and self.settings.placement.enabled
            and self.mode is Mode.ADMIT
        )

    def apply_node_changes(self) -> bool:
        """Lets placement see what has happened to nodes and pods. Returns whether more is left."""
        if self.node_cache.has_changes:
            batch = self.node_cache.apply_changes()
            if self.knows_nodes:
                self.assumed_pods.take_in(batch)
                self._nodes_changed()
        return self.node_cache.has_changes

    def know_nodes(self, known: bool) -> None:
        if known == self.knows_nodes:
            return
        self.knows_nodes, epoch = known, self.assumed_pods.epoch
        self.assumed_pods = AssumedPods(self.node_cache)
        self.assumed_pods.epoch = epoch + 1
        for holder in self.reservations.holders.values() if known else ():
            self.assumed_pods.follow(None, holder.workload)
        self.dirty.all()
        self._nodes_changed()

    def forget_nodes(self) -> None:
        self.know_nodes(False)
        self.assumed_pods.node_cache = self.node_cache = NodeCache()

    def _nodes_changed(self) -> None:
        self.wake_for_nodes()
        for listener in self.on_nodes:
            listener()

    def wake_for_nodes(self) -> None:
        for key in self.backlog.wake_for_nodes():
            self.mark_head_dirty(key)

    def _follow_on_nodes(self, old: Workload | None, new: Workload | None) -> None:
        if self.assumed_pods.follow(old, new):
            self.wake_for_nodes()
        if old and old.evicted and not (new and new.reservation):
            # Its preemptor is decided next, and must not find the nodes still full.
            self.apply_node_changes()

    def fair_sharing(self, queue: ClusterQueue | None) -> AdmissionFairSharing | None:
        return self.settings.admission_fair_sharing if queue and queue.policy.usage_based else None

    def fair_usage(self, local_queue: Key, with_unsaved: bool = True) -> float:
        """0 wherever fair sharing is off."""
        if self.settings.admission_fair_sharing is None:
            return 0.0
        if (sharing := self.fair_sharing(self.cluster_queue_of(local_queue))) is None:
            return 0.0
        unsaved = self.unsaved_penalties.get(local_queue) if with_unsaved else None
        return weighted_usage(self.local_queues[local_queue], unsaved or {}, sharing)

    def _charge_entry(self, reserved: Workload, sign: int) -> None:
        """Charges a new reservation to its LocalQueue's fair share, or refunds one that failed."""
        key = reserved.local_queue
        if sharing := self.fair_sharing(self.cluster_queue_of(key)):
            unsaved = self.unsaved_penalties.setdefault(key, Consumption())
            for resource, nanos in entry_penalty(reserved.usage, sharing).items():
                unsaved[resource] += sign * nanos

    def current(self, key: Key) -> Workload | None:
        """The Workload as it will be once the write under way has landed."""
        return self.assumed.get(key) or self.workloads.find(key)

    def assume(self, workload: Workload) -> None:
        """Counts a change before it is stored.

        Its write is conditional on the stored version. So as soon as any other version is seen,
        the write has either landed or never can, and the assumption is dropped.
        """
        before = self.current(workload.key)
        self.assumed[workload.key] = workload
        if reserves(before, workload):
            self._charge_entry(workload, 1)
        self._account(before, workload)

    def retract(self, key: Key) -> None:
        if assumed := self.assumed.pop(key, None):
            if reserves(self.workloads[key], assumed):
                self._charge_entry(assumed, -1)
            self._account(assumed, self.workloads[key])

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        at_eviction = settings.wait_for_pods_ready.requeuing_strategy.timestamp == "Eviction"
        moving = list(self._rank_may_change)
        self._unindex(moving)
        self.ranking.requeues_at_eviction = at_eviction
        self._reindex(moving)
        for key in self.local_queues:
            self._route(key)
        self.dirty.all()
        for listener in self.on_settings:
            listener()

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        key = either(old, new).key
        if old and (assumed := self.assumed.get(key)):
            if reserves(old, assumed) and not (new and new.admission):
                self._charge_entry(assumed, -1)
            # A cycle may have held something back until this write was seen.
            self.mark_head_dirty(old.local_queue)
        self.order.update(old, new)
        self.limits.update_waiter(old, new)
        self.unfinished.move(
            key,
            old.local_queue if old and not old.finished else None,
            new.local_queue if new and not new.finished else None,
        )
        self._account(self.assumed.pop(key, old), new)
        if new is None:
            self.limits.old_rules.pop(key, None)

    def _account(self, old: Workload | None, new: Workload | None) -> None:
        key = either(old, new).key
        versions = filter(None, (new, self.workloads.find(key)))
        if any(map(Ranking.depends_on_configuration, versions)):
            self._rank_may_change.add(key)
        else:
            self._rank_may_change.discard(key)
        if self.backlog.update(old, new):
            for workload in filter(None, (old, new)):
                self.mark_head_dirty(workload.local_queue)
        for slot in self.limits.update_holder(key, new):
            self.wake_limit(slot.limit, slot)
        was_blocking = bool(self.reservations.unready)
        before, after = self.reservations.remove(key), self.reservations.add(new) if new else None
        self._charge(before, -1)
        self._charge(after, 1)
        if self.knows_nodes and (before or after):
            self._follow_on_nodes(before and before.workload, after and after.workload)
        for listener in self.on_accounted:
            listener(old, new)
        if before and (after is None or _as_victim(before) != _as_victim(after)):
            self._free(before.cluster_queue)
        if after and before is None and self.cluster_queues.named(after.cluster_queue):
            self.dirty.head(after.cluster_queue)
        blocks = self.settings.wait_for_pods_ready.block_admission
        if blocks and was_blocking and not self.reservations.unready:
            self.dirty.all()

    def _charge(self, holder: Holder | None, sign: int) -> None:
        if holder and self._quota and (node := self._quota.queues.get(holder.cluster_queue)):
            node.charge(holder.usage, sign)

    def _free(self, cluster_queue: str) -> None:
        if self.cluster_queues.named(cluster_queue):
            self.dirty.free(cluster_queue)

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old and new and (old.policy, old.deleting) == (new.policy, new.deleting):
            return
        name = either(old, new).name
        if old is None:
            self.order.open_queue(name)
        elif new is None:
            self.order.close_queue(name)
            self.dirty.forget(name)
        for key in self.local_queues_of[name]:
            self._route(key)
        self._quota = None
        self.dirty.all()

    def _local_queue_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        key = either(old, new).key
        self.local_queues_of.move(
            key, old.cluster_queue if old else None, new.cluster_queue if new else None
        )
        if new is None:
            self.unsaved_penalties.pop(key, None)
        self._route(key)
        if not (old and new and (old.cluster_queue, old.stop) == (new.cluster_queue, new.stop)):
            for queue in filter(None, (old, new)):
                self._free(queue.cluster_queue)
        elif (old.consumed, old.weight) != (new.consumed, new.weight):
            self.mark_head_dirty(key)

    def mark_head_dirty(self, local_queue: Key) -> None:
        if queue := self.cluster_queue_of(local_queue):
            self.dirty.head(queue.name)
        elif not local_queue[1]:
            self.dirty.head("")

    def wake_limit(self, limit: Key, slot: ConcurrencySlot | None = None) -> None:
        # The queue of the Workload that is first in line for the slot gets the first cycle.
        ranks = self.limits.waiting_for.get(slot) if slot else None
        first = self.order.find(ranks[0]) if ranks else None
        for key in (
            *([first.local_queue] if first else ()),
            *self.limits.lq_backlogs.get(limit, ()),
        ):
            if lq_backlog := self.backlog.lq_backlogs.get(key):
                lq_backlog.wake()
                self.mark_head_dirty(key)

    def _limit_changed(self, old: Limit | None, new: Limit | None) -> None:
        limit = either(old, new)
        if not (old and new and _spec(old) == _spec(new)):
            self._renew_rules(limit.namespace)
            self.wake_limit(limit.key)

    def _renew_rules(self, only: str) -> None:
        """For one namespace, or given none, for all."""
        renewed = self.limits.outdated_rules(only)
        for line in [line for line in self.unfinished if line[0] in renewed]:
            self.limits.keep_rules(line[0], self.unfinished[line])
        for namespace, rules in renewed.items():
            self.limits.set_rules(namespace, rules)
        # What runs must count at once. What waits may be too many for one step.
        for key in (
            self.limits.old_rules.keys() & self.reservations.holders.keys() if renewed else ()
        ):
            self.reindex_slots(key)
        self.reindex_some()

    def reindex_some(self) -> bool:
        """Brings a few more Workloads under changed limits. Returns whether any are left."""
        for key in list(itertools.islice(reversed(self.limits.old_rules), _REINDEXED_AT_ONCE)):
            self.reindex_slots(key)
        return bool(self.limits.old_rules)

    def reindex_slots(self, key: Key) -> None:
        stored, current = self.workloads[key], self.current(key)
        self.limits.update_waiter(stored, None)
        self.backlog.update(current, None)
        del self.limits.old_rules[key]
        self.limits.update_waiter(None, stored)
        self.backlog.update(None, current)
        for slot in self.limits.update_holder(key, current):
            self.wake_limit(slot.limit, slot)
        self.mark_head_dirty(stored.local_queue)
        for listener in self.on_accounted:
            listener(current, current)

    def _cohort_changed(self, old: Cohort | None, new: Cohort | None) -> None:
        self._quota = None
        self.dirty.all()

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if not (old and new and old.labels == new.labels):
            name = either(old, new).name
            self._renew_rules(name)
            self._wake_namespace(name)
            if new is None:
                # Also of those that went earlier, whose Workloads were seen to go only after them.
                busy = {namespace for namespace, _ in self.unfinished}
                self.limits.forget_rules(lambda n: not (n in busy or self.namespaces.named(n)))

    def _limit_range_changed(self, old: LimitRange | None, new: LimitRange | None) -> None:
        record = either(old, new)
        self.limit_ranges_in.move(
            record.key, old.namespace if old else None, new.namespace if new else None
        )
        self._wake_namespace(record.namespace)

    def _wake_namespace(self, namespace: str) -> None:
        for key, lq_backlog in self.backlog.lq_backlogs.items():
            if key[0] == namespace:
                lq_backlog.wake()
                self.mark_head_dirty(key)

    def _route(self, key: Key) -> None:
        local, cluster = self.local_queues.find(key), self.cluster_queue_of(key)
        strict = cluster is not None and cluster.policy.strict
        if strict != (key in self.ranking.strict_queues):
            moving = [k for k in self._rank_may_change if self.workloads[k].local_queue == key]
            self._unindex(moving)
            self.ranking.strict_queues ^= {key}
            self._reindex(moving)
        listed = local is not None and not local.stopped
        self.order.route(
            key,
            cluster.name if cluster and listed else None,
            self.fair_usage(key, with_unsaved=False),
        )

    # A rank is not stored but computed again to find a Workload, so the ranking may change only
    # while the Workloads that it affects are lifted out.
    def _unindex(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.order.update(self.workloads[key], None)
            self.limits.update_waiter(self.workloads[key], None)
            self.backlog.update(self.current(key), None)

    def _reindex(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.order.update(None, self.workloads[key])
            self.limits.update_waiter(None, self.workloads[key])
            self.backlog.update(None, self.current(key))


def reserves(old: Workload | None, new: Workload) -> bool:
    return new.reservation is not None and not (old and old.reservation)


def _spec(limit: Limit) -> object:
    return limit.rule, limit.namespaces, limit.max_running, limit.problem


def _as_victim(holder: Holder) -> object:
    """All of a reservation that another Workload's verdict depends on."""
    workload, cluster_queue, usage = holder
    return cluster_queue, usage, workload.priority, workload.evicted, workload.when(ORPHANED)
