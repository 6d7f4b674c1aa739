"""A scratch copy of one cohort tree, for the admission loop to run on without consequence."""

import copy

from visibility.cache.cache import Cache
from visibility.cache.queues.fair_sharing import Consumption
from visibility.cache.quota.reservations import QueueUsage, Reservations
from visibility.cache.quota.tree import QuotaNode, QuotaTree
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload

# What admission reads and never writes. Anything not named here starts out empty in a snapshot.
_SHARED = (
    "admission_checks",
    "cluster_queues",
    "cohorts",
    "flavors",
    "limit_ranges",
    "limit_ranges_in",
    "local_queues",
    "local_queues_of",
    "namespaces",
    "runtime_classes",
    "settings",
)


class Snapshot(Cache):
    """Has the tree's reservations, and only those waiting Workloads that are put into it.

    It is valid until the original changes. Without `placing`, it decides on quota alone.
    """

    def __init__(self, original: Cache, root: QuotaNode, placing: bool = True) -> None:
        super().__init__(original.mode)
        for name in _SHARED:
            setattr(self, name, getattr(original, name))
        self.limits.copy_from(original.limits)
        vars(self.ranking).update(vars(original.ranking))
        self.unsaved_penalties = {
            key: Consumption(unsaved) for key, unsaved in original.unsaved_penalties.items()
        }
        names = [node.name for node in root.queues()]
        self.reservations = _reservations_for(original.reservations, names)
        self._quota = QuotaTree((self.cluster_queues["", n] for n in names), self.cohorts.values())
        for name, node in self._quota.queues.items():
            node.charge(self.reservations.of_cluster_queue(name).reserved)
        self._placing = placing
        if original.knows_nodes and any(
            self.requires_placement(self.cluster_queues["", name]) for name in names
        ):
            self.assumed_pods, self.knows_nodes = original.assumed_pods.copy(), True
            self.assumed_pods.lasting = False

    def requires_placement(self, queue: ClusterQueue) -> bool:
        return (
            queue.policy.requires_placement and self._placing and super().requires_placement(queue)
        )

    def _follow_on_nodes(self, old: Workload | None, new: Workload | None) -> None:
        """No pod event will come, so pods leave with their Workload's quota."""
        freed = self.assumed_pods.follow(old, new)
        if old and not new:
            self.assumed_pods.vacate([old])
        if freed or not new:
            self.wake_for_nodes()


def _reservations_for(original: Reservations, cluster_queues: list[str]) -> Reservations:
    reservations = Reservations()
    reservations.unready = set(original.unready)
    for name in cluster_queues:
        if account := original.cluster_queues.get(name):
            reservations.cluster_queues[name] = _copy(account)
            reservations.holders |= account.holders
    for key, account in original.local_queues.items():
        if not account.holders.keys().isdisjoint(reservations.holders.keys()):
            reservations.local_queues[key] = _copy(account)
    return reservations


def _copy(account: QueueUsage) -> QueueUsage:
    twin = QueueUsage()
    vars(twin).update({name: copy.copy(value) for name, value in vars(account).items()})
    return twin
