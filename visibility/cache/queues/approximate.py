"""Where Kueue's order depends on what only its memory holds."""

from collections.abc import Iterable

from visibility.cache.index import Index
from visibility.cache.table import Table, either
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key


class ApproximateQueues:
    def __init__(self, cluster_queues: Table[ClusterQueue], workloads: Table[Workload]) -> None:
        # Kueue keeps its preemptor and its fair-sharing order after the spec stops asking for
        # them, and stores no trace of either. So a queue stays here until it is deleted.
        self._queues: set[str] = set()
        self._workloads = Index[Key, Key]()
        cluster_queues.subscribe(self._cluster_queue_changed)
        workloads.subscribe(self._workload_changed)

    def about(self, cluster_queue: str, local_queues: Iterable[Key]) -> bool:
        return cluster_queue in self._queues or any(self._workloads[key] for key in local_queues)

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old and (new is None or new.uid != old.uid):
            self._queues.discard(old.name)
        if new and _orders_from_memory(new):
            self._queues.add(new.name)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        self._workloads.move(either(old, new).key, _uncertain_in(old), _uncertain_in(new))


def _orders_from_memory(queue: ClusterQueue) -> bool:
    policy = queue.policy
    return (
        policy.usage_based
        or (policy.preempts and not policy.strict)
        or "concurrent admission" in queue.unsupported
    )


def _uncertain_in(workload: Workload | None) -> Key | None:
    """Its LocalQueue, if whether or where Kueue lists it depends on history or on devices."""
    if workload is None or workload.finished or workload.reservation or not workload.active:
        return None
    requeued = workload.condition(vocabulary.REQUEUED)
    uncertain = (
        workload.requeue_at is not None
        or workload.awaits_victims
        or workload.when(vocabulary.WAITING_FOR_REPLACEMENT_PODS) is not None
        or any(pod_set.shape.claims_devices for pod_set in workload.pod_sets)
        # An extended resource may stand for devices too, which shows only once Kueue refuses it.
        or (
            requeued is not None
            and not requeued.true
            and requeued.reason == vocabulary.CLAIMS_REFUSED
        )
    )
    return workload.local_queue if uncertain else None
