"""Jobs that have been submitted but have no Workload yet.

Workloads are created in parallel, so a later Job's may appear first. It must not start first.
"""

from sortedcontainers import SortedList

from visibility.model.job import Job
from visibility.model.meta import Key
from visibility.model.queues import ClusterQueue
from visibility.model.workload import Workload
from visibility.snapshot.snapshot import Snapshot


class Arrivals:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._expected: dict[Key, tuple[str, int]] = {}
        self._stamps: dict[str, SortedList[int]] = {}

    def expect(self, job: Job) -> None:
        queue = self._snapshot.cluster_queue_of((job.namespace, job.queue_name))
        if queue and job.submitted_at is not None and job.key not in self._expected:
            self._expected[job.key] = (queue.name, job.submitted_at)
            self._stamps.setdefault(queue.name, SortedList()).add(job.submitted_at)

    def settle(self, job: Key) -> None:
        """Its Workload is there, or will not be there soon. Either way, nobody waits for it."""
        if expected := self._expected.pop(job, None):
            queue, stamp = expected
            self._stamps[queue].remove(stamp)
            if not self._stamps[queue]:
                del self._stamps[queue]
            if self._snapshot.cluster_queues.named(queue):
                self._snapshot.stirred.head(queue)

    def precede(self, queue: ClusterQueue, head: Workload) -> bool:
        stamps = self._stamps.get(queue.name)
        return bool(stamps and head.submitted_at is not None and stamps[0] < head.submitted_at)
