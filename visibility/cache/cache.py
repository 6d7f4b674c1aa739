"""The Cache: the live state of the cluster, kept in step with the Store one change at a time."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from visibility.cache import events
from visibility.cache.index import Index
from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.cache.nodes.node_cache import NodeCache, NodeChanges
from visibility.cache.queues.approximate import ApproximateQueues
from visibility.cache.queues.order import Order
from visibility.cache.queues.ranking import Ranking
from visibility.cache.snapshot import Snapshot
from visibility.cache.store import COHORT_SPEC, Store
from visibility.cache.table import either
from visibility.cache.timelines.timelines import Timelines
from visibility.model import kinds
from visibility.model.kueue.catalog import Namespace
from visibility.model.kueue.limits import Limit
from visibility.model.kueue.queues import ClusterQueue, Cohort, LocalQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.names import Mode
from visibility.model.settings import Settings
from visibility.model.steps import Steps

_REINDEXED_AT_ONCE = 64


class Cache:
    """The stored objects, the scheduler's snapshot of them, and the order that readers see."""

    def __init__(self, mode: Mode = Mode.ADMIT, clock: Callable[[], float] | None = None) -> None:
        """`clock` dates the changes of Workloads that bear no time of their own."""
        self.store = store = Store(mode)
        self.snapshot = Snapshot(store)
        self.timelines = Timelines(store.workloads, clock or (lambda: self.snapshot.now))
        self.order = Order(self.snapshot.ranking)
        self.node_cache = self.snapshot.assumed_pods.node_cache
        self.unfinished = Index[Key, Key]()
        """Workloads by the LocalQueue they name."""
        self.on_settings: list[Callable[[], None]] = []
        self.on_nodes: list[Callable[[NodeChanges | None], None]] = []
        """Called with what has happened to nodes and pods, or with None once all is known anew."""
        self._approximate = ApproximateQueues(store) if mode is Mode.OBSERVE else None
        self._rank_may_change: set[Key] = set()

        # These keep the order and the backlog current, and wake only what a change may let in.
        handlers: dict[kinds.Kind, Callable[[Any, Any], None]] = {
            kinds.WORKLOAD: self._workload_changed,
            kinds.CLUSTER_QUEUE: self._cluster_queue_changed,
            kinds.LOCAL_QUEUE: self._local_queue_changed,
            kinds.COHORT: self._cohort_changed,
            kinds.NAMESPACE: self._namespace_changed,
            kinds.CONCURRENCY_LIMIT: self._limit_changed,
            kinds.CLUSTER_CONCURRENCY_LIMIT: self._limit_changed,
            kinds.LIMIT_RANGE: lambda old, new: self._wake_namespace(either(old, new).namespace),
            # A Workload carries its own priority.
            kinds.PRIORITY_CLASS: lambda old, new: None,
            kinds.WORKLOAD_PRIORITY_CLASS: lambda old, new: None,
        }
        for kind, registered in store.kinds.items():
            if kind in handlers:
                registered.table.subscribe(handlers[kind])
            elif registered.is_configuration:
                # Waking everything is always right, so a new kind needs no handler.
                registered.table.subscribe(lambda old, new: self._wake_all())

    @property
    def revision(self) -> int:
        """A number that rises whenever any answer may have changed."""
        return self.store.revision + self.snapshot.revision

    def order_doubts(self, name: str) -> tuple[str, ...]:
        """Why this ClusterQueue's order may not be Kueue's."""
        return self._approximate.reasons(name) if self._approximate else ()

    def configure(self, settings: Settings) -> None:
        old, ranking = self.store.settings, self.snapshot.ranking
        self.store.configure(settings)
        at_eviction = settings.wait_for_pods_ready.requeuing_strategy.timestamp == "Eviction"
        if at_eviction != ranking.requeues_at_eviction:
            with self._unindexed():
                ranking.requeues_at_eviction = at_eviction
        if settings.admission_fair_sharing != old.admission_fair_sharing:
            for key in self.store.local_queues:
                self._route(key)
        self._wake_all()
        for listener in self.on_settings:
            listener()

    def reindex_slots(self) -> Steps[None]:
        """Gives pending Workloads their slots anew, after the concurrency limits have changed."""
        old_rules = self.snapshot.limits.old_rules
        while old_rules:
            self.snapshot.reindex_slots(next(reversed(old_rules)))
            yield

    def apply_node_changes(self) -> Steps[None]:
        """Lets placement see what has happened to nodes and pods."""
        while self.node_cache.has_changes:
            changes = self.node_cache.apply_changes()
            if self.snapshot.knows_nodes:
                self.snapshot.assumed_pods.apply_changes(changes)
                self._nodes_changed(changes)
            yield

    def know_nodes(self, known: bool) -> None:
        if known != self.snapshot.knows_nodes:
            self._assume_anew(known)

    def forget_nodes(self) -> None:
        self.node_cache = NodeCache()
        self._assume_anew(known=False)

    def _assume_anew(self, known: bool) -> None:
        snapshot = self.snapshot
        snapshot.knows_nodes, epoch = known, snapshot.assumed_pods.epoch
        snapshot.assumed_pods = AssumedPods(self.node_cache)
        snapshot.assumed_pods.epoch = epoch + 1
        for holder in snapshot.reservations.holders.values() if known else ():
            snapshot.assumed_pods.update_workload(None, holder.workload)
        self._wake_all()
        self._nodes_changed(None)

    def _nodes_changed(self, changes: NodeChanges | None) -> None:
        self.snapshot.revision += 1
        self.snapshot.announce(events.NodesChanged())
        for listener in self.on_nodes:
            listener(changes)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        key = either(old, new).key
        self.order.update(old, new)
        self.unfinished.move(
            key,
            old.local_queue if old and not old.finished else None,
            new.local_queue if new and not new.finished else None,
        )
        if new and Ranking.depends_on_configuration(new):
            self._rank_may_change.add(key)
        else:
            self._rank_may_change.discard(key)
        stopping = self.snapshot.knows_nodes and old and old.evicted and old.reservation
        if stopping and not (new and new.reservation):
            # Its preemptor is decided next, and must not find the nodes still full.
            next(self.apply_node_changes(), None)

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old and new and _queue_spec(old) == _queue_spec(new):
            return
        name = either(old, new).name
        if old is None:
            self.order.open_queue(name)
        elif new is None:
            self.order.close_queue(name)
        for key in self.store.local_queues_of[name]:
            self._route(key)
        self.snapshot.set_cluster_queue(name, new)
        if bool(old and old.policy.backfill) != bool(new and new.policy.backfill):
            # Time limits begin or cease to tell Workloads apart.
            self._wake_all()

    def _cohort_changed(self, old: Cohort | None, new: Cohort | None) -> None:
        if not (old and new and COHORT_SPEC(old) == COHORT_SPEC(new)):
            self.snapshot.set_cohorts()

    def _local_queue_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        key = either(old, new).key
        if new is None:
            self.snapshot.unsaved_penalties.pop(key, None)
        # Ranking them anew replaces some groups, and the former ClusterQueue knows the old ones.
        before = list(self.snapshot.backlog.groups_of(key))
        self._route(key)
        if not (old and new and (old.cluster_queue, old.stop) == (new.cluster_queue, new.stop)):
            groups = [*before, *self.snapshot.backlog.groups_of(key)]
            for queue in filter(None, (old, new)):
                self.snapshot.announce(events.GroupsChanged(queue.cluster_queue, groups, True))
        elif (old.consumed, old.weight) != (new.consumed, new.weight):
            self.snapshot.reorder(key)

    def _limit_changed(self, old: Limit | None, new: Limit | None) -> None:
        limit = either(old, new)
        if not (old and new and _spec(old) == _spec(new)):
            self._renew_rules(limit.namespace)
            for key in self.snapshot.limits.local_queues.get(limit.key, ()):
                self.snapshot.wake(key)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if not (old and new and old.labels == new.labels):
            name = either(old, new).name
            self._renew_rules(name)
            self._wake_namespace(name)
            if new is None:
                # Also for namespaces that went earlier, before their Workloads were seen to go.
                busy, exists = {key[0] for key in self.unfinished}, self.store.namespaces.named
                self.snapshot.limits.forget_rules(lambda n: not (n in busy or exists(n)))

    def _renew_rules(self, only: str) -> None:
        """Takes up the limits that now apply in one namespace, or given none, in all."""
        limits, holders = self.snapshot.limits, self.snapshot.reservations.holders
        if limits.renew_rules(only, self.unfinished):
            # What runs must count at once. What waits may be too many for one step.
            for key in limits.old_rules.keys() & holders.keys():
                self.snapshot.reindex_slots(key)
        for _ in itertools.islice(self.reindex_slots(), _REINDEXED_AT_ONCE):
            pass

    def _wake_all(self) -> None:
        self.snapshot.announce(events.VerdictsVoided())

    def _wake_namespace(self, namespace: str) -> None:
        for key in self.snapshot.backlog.lq_backlogs:
            if key[0] == namespace:
                self.snapshot.wake(key)

    def _route(self, key: Key) -> None:
        """Makes a LocalQueue part of its ClusterQueue's order, or of none."""
        local, cluster = self.store.local_queues.find(key), self.store.cluster_queue_of(key)
        ranking, strict = self.snapshot.ranking, cluster is not None and cluster.policy.strict
        if strict != (key in ranking.strict_queues):
            with self._unindexed(key):
                ranking.strict_queues ^= {key}
        listed = cluster and local and not local.stopped
        usage = self.snapshot.fair_usage(key, with_unsaved=False)
        self.order.route(key, cluster.name if cluster and listed else None, usage)

    @contextlib.contextmanager
    def _unindexed(self, local_queue: Key | None = None) -> Iterator[None]:
        """Lets the ranking change. A rank is not stored, but computed again to find a Workload."""
        snapshot, keys = self.snapshot, self._rank_may_change | self.snapshot.assumed.keys()
        versions = ((self.store.workloads[key], snapshot.current(key)) for key in keys)
        moving = [pair for pair in versions if local_queue in (None, pair[0].local_queue)]
        for stored, current in moving:
            self.order.update(stored, None)
            snapshot.limits.update_waiter(stored, None)
            snapshot.backlog.update(current, None)
        yield
        for stored, current in moving:
            self.order.update(None, stored)
            snapshot.limits.update_waiter(None, stored)
            snapshot.backlog.update(None, current)


def _spec(limit: Limit) -> object:
    return limit.rule, limit.namespaces, limit.max_running, limit.problem


def _queue_spec(queue: ClusterQueue) -> object:
    return queue.policy, queue.deleting, queue.problem
