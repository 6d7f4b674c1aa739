"""Finds the ClusterQueues whose order in observe mode depends on what only Kueue's memory holds."""

from collections import Counter

from visibility.cache.index import add_count
from visibility.cache.store import Store
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key

_UNKNOWN_SETTINGS = "The settings are invalid, so any part of this answer may be wrong."
_USAGE = "Kueue orders this queue by usage that only its memory holds, so positions may differ."
_VARIANTS = "Concurrent admission is not modelled, so positions may differ."
_BACKOFF = "A Workload backs off, and Kueue may list it before that ends, so positions may differ."
_PREEMPTOR = "Only Kueue's memory says if a preemptor holds the head, so positions may differ."
_REPLACEMENT = (
    "A group of Pods awaits replacements, and Kueue may list it, so positions may differ."
)
_DEVICES = "Kueue lists a Workload with device claims once they resolve, so positions may differ."


class ApproximateQueues:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Kueue keeps such an order after the spec stops asking for it, and stores no trace of
        # that. So a queue stays here until it is deleted.
        self._queues: dict[str, str] = {}
        self._workloads: dict[Key, Counter[str]] = {}
        store.cluster_queues.subscribe(self._cluster_queue_changed)
        store.workloads.subscribe(self._workload_changed)

    def reasons(self, name: str) -> tuple[str, ...]:
        found = [] if self._store.settings_known else [_UNKNOWN_SETTINGS]
        found += filter(None, [self._queues.get(name)])
        for key in self._store.local_queues_of[name] if self._workloads else ():
            found += self._workloads.get(key, ())
        return tuple(sorted(set(found)))

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old and (new is None or new.uid != old.uid):
            self._queues.pop(old.name, None)
        if new and (new.policy.usage_based or "concurrent admission" in new.unsupported):
            self._queues[new.name] = _USAGE if new.policy.usage_based else _VARIANTS

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload, sign in ((old, -1), (new, 1)):
            if workload and (reason := _doubt(workload)):
                add_count(self._workloads.setdefault(workload.local_queue, Counter()), reason, sign)
                if not self._workloads[workload.local_queue]:
                    del self._workloads[workload.local_queue]


def _doubt(workload: Workload) -> str:
    """Why its place in Kueue's list depends on history or on devices; empty if it does not."""
    if workload.finished or workload.reservation or not workload.active:
        return ""
    requeued = workload.condition(vocabulary.REQUEUED)
    # An extended resource may stand for devices too, which shows only once Kueue refuses it.
    refused = requeued and not requeued.true and requeued.reason == vocabulary.CLAIMS_REFUSED
    if refused or any(pod_set.shape.claims_devices for pod_set in workload.pod_sets):
        return _DEVICES
    if workload.requeue_at is not None:
        return _BACKOFF
    if workload.when(vocabulary.WAITING_FOR_REPLACEMENT_PODS):
        return _REPLACEMENT
    return _PREEMPTOR if workload.announces_preemption else ""
