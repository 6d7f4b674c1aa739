"""Copies the cache in steps, with or without a change to its queues."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from visibility.cache.cache import Cache
from visibility.cache.store import Store
from visibility.model.kueue.catalog import Flavor
from visibility.model.kueue.manifests import QueueObject, kind_of
from visibility.model.kueue.queues import ClusterQueue, Cohort, LocalQueue
from visibility.model.steps import Steps


class Original:
    """The cache at one moment. Making it takes no longer than copying a list of its Workloads."""

    def __init__(self, cache: Cache) -> None:
        self.store = Store(cache.store.mode, cache.store)
        self._workloads = list(cache.store.workloads.values())
        snapshot = cache.snapshot
        self._assumed_pods = snapshot.assumed_pods.copy() if snapshot.knows_nodes else None
        # In observe mode, what is assumed is only our own reading of Kueue's refusals.
        self._decided = {key: w for key, w in snapshot.assumed.items() if w.reservation}

    def configured(self, changes: Sequence[QueueObject]) -> Steps[Cache]:
        """A cache that has the configuration with these changes, and no Workloads yet."""
        cache = Cache(self.store.mode)
        cache.configure(self.store.settings)
        for kind, registered in self.store.kinds.items():
            for record in registered.table.values() if registered.is_configuration else ():
                cache.store.kinds[kind].table.put(record)
                yield
        for change in changes:
            table = cache.store.kinds[kind_of(change)].table
            table.put(_applied(table.find(change.key), change))
            yield
        return cache

    def limited_queues(self, cache: Cache) -> Steps[set[str]]:
        """Those in which Workloads wait for a slot, which any other ClusterQueue might free."""
        found = set[str]()
        for workload in self._workloads:
            if workload.admissible and cache.snapshot.limits.slots(workload):
                found.add(cache.snapshot.queue_name(workload.local_queue) or "")
            yield
        return found

    def fill(self, cache: Cache, queues: Collection[str]) -> Steps[None]:
        """Adds those that wait in these ClusterQueues, and all holders, for their slots."""
        for stored in self._workloads:
            workload = self._decided.get(stored.key, stored)
            is_ours = cache.snapshot.queue_name(workload.local_queue) in queues
            if workload.reservation or (is_ours and not workload.finished):
                cache.store.workloads.put(workload)
            yield
        if self._assumed_pods:
            cache.snapshot.assumed_pods = self._assumed_pods.copy()
            cache.snapshot.assumed_pods.live, cache.snapshot.knows_nodes = False, True
            cache.node_cache = self._assumed_pods.node_cache


def affected_queues(
    caches: Sequence[Cache], changes: Sequence[QueueObject], others: set[str]
) -> set[str]:
    """The ClusterQueues that share a cohort tree with a change or `others`, before or after."""
    flavors = {change.name for change in changes if isinstance(change, Flavor)}
    cohorts = {change.name for change in changes if isinstance(change, Cohort)}
    found = others | {change.name for change in changes if isinstance(change, ClusterQueue)}
    found |= {change.cluster_queue for change in changes if isinstance(change, LocalQueue)}
    for cache in caches:
        for queue in cache.store.cluster_queues.values() if flavors else ():
            if not flavors.isdisjoint(queue.policy.flavors):
                found.add(queue.name)
        for node in filter(None, map(cache.snapshot.quota.cohorts.get, cohorts)):
            found.update(each.name for each in node.root.queues())
    while True:
        roots = {n.root for c in caches for n in map(c.snapshot.quota.queues.get, found) if n}
        members = {node.name for root in roots for node in root.queues()}
        if members <= found:
            return members
        found |= members


def _applied(old: QueueObject | None, new: QueueObject) -> QueueObject:
    """A manifest has no identity and no status, so the object keeps its own."""
    if old is None:
        return new
    if isinstance(old, LocalQueue):
        new = replace(new, consumed=old.consumed, sampled_at=old.sampled_at)
    return replace(new, uid=old.uid, deleting=old.deleting)
