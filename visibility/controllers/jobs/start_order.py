"""Jobs that are admitted together are resumed one by one, in the order they were admitted.

Their reservations are written side by side, and so are stored in any order.
"""

import time
from collections.abc import Callable

from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key

PATIENCE = 2.0
"""How many seconds the first in line may keep the others waiting."""

QueueOrLimit = str | Key
"""A ClusterQueue by name, or for Jobs without one, a limit by key."""


class StartOrder:
    def __init__(self, on_turn: Callable[[Key], None]) -> None:
        self._on_turn = on_turn
        self._lineups: dict[QueueOrLimit, dict[Key, None]] = {}
        self._lineup_of: dict[Key, QueueOrLimit] = {}
        self._first_since: dict[QueueOrLimit, float] = {}

    def join(self, job: Key, workload: Workload) -> None:
        admission = workload.admission
        if admission is None or job in self._lineup_of:
            return
        lineup = admission.cluster_queue or next((seat.limit for seat in admission.seats), "")
        self._lineup_of[job] = lineup
        self._lineups.setdefault(lineup, {})[job] = None
        self._first_since.setdefault(lineup, time.monotonic())

    def leave(self, job: Key) -> None:
        if (lineup := self._lineup_of.pop(job, None)) is None:
            return
        jobs = self._lineups[lineup]
        was_first = next(iter(jobs)) == job
        del jobs[job]
        if not jobs:
            del self._lineups[lineup], self._first_since[lineup]
        elif was_first:
            self._first_since[lineup] = time.monotonic()
            self._on_turn(next(iter(jobs)))

    def may_start(self, job: Key) -> bool:
        if (lineup := self._lineup_of.get(job)) is None:
            return True
        first = next(iter(self._lineups[lineup]))
        if first != job and time.monotonic() > self._first_since[lineup] + PATIENCE:
            self.leave(first)
        return next(iter(self._lineups[lineup])) == job
