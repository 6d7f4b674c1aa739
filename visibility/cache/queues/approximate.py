"""Finds the ClusterQueues whose order in observe mode depends on what only Kueue's memory holds."""

from visibility.cache.index import Index
from visibility.cache.store import Store
from visibility.cache.table import either
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key


class ApproximateQueues:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Kueue keeps its preemptor and its fair-sharing order after the spec stops asking for
        # them, and stores no trace of either. So a queue stays here until it is deleted.
        self._queues: set[str] = set()
        self._workloads = Index[Key, Key]()
        store.cluster_queues.subscribe(self._cluster_queue_changed)
        store.workloads.subscribe(self._workload_changed)

    def __contains__(self, name: str) -> bool:
        if not self._store.settings_known or name in self._queues:
            return True
        return any(self._workloads[key] for key in self._store.local_queues_of[name])

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old and (new is None or new.uid != old.uid):
            self._queues.discard(old.name)
        if new and _orders_from_memory(new):
            self._queues.add(new.name)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        self._workloads.move(either(old, new).key, _uncertain_in(old), _uncertain_in(new))


def _orders_from_memory(queue: ClusterQueue) -> bool:
    has_preemptor = queue.policy.preempts and not queue.policy.strict
    return queue.policy.usage_based or has_preemptor or "concurrent admission" in queue.unsupported


def _uncertain_in(workload: Workload | None) -> Key | None:
    """Its LocalQueue, if whether or where Kueue lists it depends on history or on devices."""
    if workload is None or workload.finished or workload.reservation or not workload.active:
        return None
    requeued = workload.condition(vocabulary.REQUEUED)
    refused = requeued and not requeued.true and requeued.reason == vocabulary.CLAIMS_REFUSED
    uncertain = (
        workload.requeue_at is not None
        or workload.awaits_victims
        or workload.when(vocabulary.WAITING_FOR_REPLACEMENT_PODS) is not None
        or any(pod_set.shape.claims_devices for pod_set in workload.pod_sets)
        # An extended resource may stand for devices too, which shows only once Kueue refuses it.
        or refused
    )
    return workload.local_queue if uncertain else None
