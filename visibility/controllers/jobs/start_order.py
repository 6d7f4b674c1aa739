"""Jobs that are admitted together are resumed one by one, in the order they were admitted.

Their reservations are written side by side, and so are stored in any order.
"""

import time
from collections.abc import Callable

from visibility.controllers.scheduling.expectations import QueueOrLimit
from visibility.model.kueue.workload import JobRef, Workload

PATIENCE = 2.0
"""How many seconds the first job may keep the others waiting."""


class StartOrder:
    def __init__(self, on_turn: Callable[[JobRef], None]) -> None:
        self._on_turn = on_turn
        self._queues: dict[QueueOrLimit, dict[JobRef, None]] = {}
        self._queue_of: dict[JobRef, QueueOrLimit] = {}
        self._first_since: dict[QueueOrLimit, float] = {}

    def join(self, job: JobRef, workload: Workload) -> None:
        admission = workload.admission
        if admission is None or job in self._queue_of:
            return
        queue = admission.cluster_queue or next((slot.limit for slot in admission.slots), "")
        self._queue_of[job] = queue
        self._queues.setdefault(queue, {})[job] = None
        self._first_since.setdefault(queue, time.monotonic())

    def leave(self, job: JobRef) -> None:
        if (queue := self._queue_of.pop(job, None)) is None:
            return
        jobs = self._queues[queue]
        was_first = next(iter(jobs)) == job
        del jobs[job]
        if not jobs:
            del self._queues[queue], self._first_since[queue]
        elif was_first:
            self._first_since[queue] = time.monotonic()
            self._on_turn(next(iter(jobs)))

    def may_start(self, job: JobRef) -> bool:
        if (queue := self._queue_of.get(job)) is None:
            return True
        first = next(iter(self._queues[queue]))
        if first != job and time.monotonic() > self._first_since[queue] + PATIENCE:
            self.leave(first)
        return next(iter(self._queues[queue])) == job
