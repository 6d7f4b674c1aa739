"""Tracks the jobs that have been submitted but have no Workload yet.

Workloads are created in parallel, so a later job's may appear first. It must not start first.
"""

import asyncio

from sortedcontainers import SortedList

from visibility.cache.events import AdmissionResumed, GroupsChanged
from visibility.cache.snapshot import Snapshot
from visibility.jobframework.job import Job
from visibility.model.kueue.workload import JobRef, Workload
from visibility.model.meta import Key

QueueOrLimit = str | Key
"""What Jobs compete for: a ClusterQueue by name, or a limit by key."""

_UPDATE_SECONDS = 5.0


class Expectations:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._expected: dict[JobRef, tuple[list[QueueOrLimit], int]] = {}
        self._stamps: dict[QueueOrLimit, SortedList[int]] = {}
        self._held_under: dict[Key, set[Key]] = {}
        """By limit, the LocalQueues whose head waits for a job that is expected under it."""
        self._outdated: dict[Key, asyncio.TimerHandle] = {}
        self._complete = True
        self._has_held_all = False

    def mark_incomplete(self) -> None:
        """Holds back every job's Workload until `complete`, since any job may be on its way."""
        self._complete = False

    def complete(self) -> None:
        if self._has_held_all:
            self._snapshot.announce(AdmissionResumed())
        self._complete, self._has_held_all = True, False

    def expect(self, job: Job) -> None:
        """Awaits a job's Workload. A job without a stamp may be running already: it goes first."""
        queues = self._queues((job.namespace, job.queue_name), job.labels)
        if queues and job.ref not in self._expected:
            self._expected[job.ref] = (queues, job.submitted_at or 0)
            for queue in queues:
                self._stamps.setdefault(queue, SortedList()).add(job.submitted_at or 0)

    def settle(self, job: JobRef) -> None:
        """Stops awaiting a job's Workload, because it is there or will not be there soon."""
        queues, stamp = self._expected.pop(job, ([], 0))
        for queue in queues:
            self._stamps[queue].remove(stamp)
            if not self._stamps[queue]:
                del self._stamps[queue]
            if isinstance(queue, str):
                self._snapshot.announce(GroupsChanged(queue))
            else:
                for local_queue in self._held_under.pop(queue, ()):
                    self._snapshot.retry_head(local_queue)

    def expect_update(self, workload: Workload) -> None:
        """Holds a requeued Workload for a few seconds, until it matches its changed job."""
        if workload.key not in self._outdated:
            later = asyncio.get_running_loop().call_later
            self._outdated[workload.key] = later(_UPDATE_SECONDS, self.settle_update, workload)

    def settle_update(self, workload: Workload) -> None:
        if timer := self._outdated.pop(workload.key, None):
            timer.cancel()
            self._snapshot.retry_head(workload.local_queue)

    def precede(self, head: Workload) -> bool:
        """Whether the head of a queue must wait for something that is expected."""
        if self._outdated and head.key in self._outdated:
            return True
        if not self._complete and head.submitted_at is not None:
            self._has_held_all = True
            return True
        if not self._stamps or head.submitted_at is None:
            return False
        for queue in self._queues(head.local_queue, head.labels):
            if (stamps := self._stamps.get(queue)) and stamps[0] < head.submitted_at:
                if not isinstance(queue, str):
                    self._held_under.setdefault(queue, set()).add(head.local_queue)
                return True
        return False

    def _queues(self, local_queue: Key, labels: dict[str, str]) -> list[QueueOrLimit]:
        queue = self._snapshot.store.cluster_queue_of(local_queue)
        slots = self._snapshot.limits.matching(local_queue[0], labels)
        return [*([queue.name] if queue else ()), *(slot.limit for slot in slots)]
