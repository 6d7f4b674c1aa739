"""Whether a Job that is not submitted yet could be shrunk, going by those that were.

Only a stored Job can be tried out in a dry run, so the marks on Workloads are all there is.
"""

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.cache.table import either
from visibility.jobframework.job import Job
from visibility.model.core.resizing import GATE_IS_OFF
from visibility.model.kueue.workload import SHRINKABLE, Workload
from visibility.model.meta import Key


class ResizeSupport:
    def __init__(self, snapshot: Snapshot) -> None:
        self._store = snapshot.store
        self._allowed: set[Key] = set()
        self._refused: set[Key] = set()
        snapshot.store.workloads.subscribe(self._workload_changed)
        for workload in snapshot.store.workloads.values():
            self._workload_changed(None, workload)

    @property
    def mark(self) -> str:
        """What a new Workload would be marked with; empty if nothing tells."""
        return GATE_IS_OFF if self._refused else SHRINKABLE if self._allowed else ""

    @property
    def in_place(self) -> bool:
        """Whether a waiting Job's requests can be changed. A trial outweighs the version."""
        return self.mark == SHRINKABLE if self.mark else self._store.mutable_job_resources

    def applied(self, workload: Workload, job: Job) -> Workload:
        (pod_set,) = workload.pod_sets
        if self.mark == SHRINKABLE:
            pod_set = replace(pod_set, minimums=job.minimums)
        return replace(
            workload, min_requests=job.min_requests, shrinkable=self.mark, pod_sets=(pod_set,)
        )

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        key = either(old, new).key
        self._allowed.discard(key)
        self._refused.discard(key)
        if new and new.shrinkable == SHRINKABLE:
            self._allowed.add(key)
        # A refusal is checked again only while the Workload waits, so others may be out of date.
        elif new and new.cannot_shrink == GATE_IS_OFF and not (new.reservation or new.finished):
            self._refused.add(key)
