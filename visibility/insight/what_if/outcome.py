"""Lets the scheduler come to rest on a copy of the cache, and forecasts the waits that remain."""

import math
import statistics
from collections.abc import Callable, Sequence

from visibility.cache.cache import Cache
from visibility.cache.snapshot import reserves
from visibility.insight.estimates.cohorts import CohortForecast
from visibility.insight.estimates.estimator import Estimator
from visibility.insight.estimates.learning.history import History
from visibility.insight.insight import Insight
from visibility.model import vocabulary
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
from visibility.simulation.simulation import Simulation
from visibility.workload.lifecycle import advance


class OutOfTimeError(Exception):
    """The question has had all the time that it may."""


class Outcome:
    def __init__(
        self, cache: Cache, history: History, now: float, is_late: Callable[[], bool]
    ) -> None:
        """`cache` has no Workloads yet, so that what follows them is built up as they come."""
        self.cache = cache
        self.insight = Insight(cache)
        self._estimator = Estimator(self.insight)
        self._estimator.history.copy_from(history)
        self._now = cache.snapshot.now = now
        self._is_late = is_late
        self._forecasts: set[CohortForecast] = set()
        self.started: dict[Key, Workload] = {}
        """Those that waited, and now have quota."""
        self.evicted: dict[Key, tuple[Workload, str]] = {}
        """Those that had quota, as they were then, and why they lost it."""
        self.moved_reservations = False
        """Whether any backfill reservation in a cohort has changed."""

    def settle(self) -> Steps[None]:
        """Raises OutOfTimeError."""
        snapshot, workloads = self.cache.snapshot, self.cache.store.workloads
        held = {key: holder.workload for key, holder in snapshot.reservations.holders.items()}
        for workload in list(workloads.values()):
            # A stop policy evicts, and lifting one lets the evicted return.
            if (after := advance(snapshot, workload, self._now).workload) is not workload:
                workloads.put(after)
                self._note_eviction(held, after)
            yield
        simulation = Simulation(snapshot, began=self._now)
        for update in simulation.settle():
            if update and reserves(*update) and update.new.key not in held:
                self.started[update.new.key] = update.new
            elif update and update.new.evicted:
                self.started.pop(update.new.key, None)
                self._note_eviction(held, update.new)
            elif update and update.old.backfill != update.new.backfill:
                queue = snapshot.store.cluster_queue_of(update.new.local_queue)
                self.moved_reservations |= bool(queue and queue.policy.cohort)
            if self._is_late():
                raise OutOfTimeError
            yield
        simulation.scheduler.close()

    def median_wait(self, sample: Sequence[Key]) -> Steps[int | None]:
        """None if half of them have no time. Raises OutOfTimeError."""
        waits = []
        for key in sample:
            waits.append((yield from self._wait(key)))
        median = statistics.median_high(waits) if waits else math.inf
        return round(median) if median < math.inf else None

    def _wait(self, key: Key) -> Steps[float]:
        estimator, workload = self._estimator, self.cache.store.workloads.find(key)
        if workload is None or workload.reservation:
            return 0 if workload else math.inf
        yield from self.insight.request_totals.catch_up()
        why = yield from self.insight.evaluations.ask(lambda: self.insight.why(workload))
        if (estimate := estimator.without_time(workload, why)) is None:
            if (tree := estimator.trees.of(workload)) not in self._forecasts:
                self._forecasts.add(tree)
                for _ in estimator.forecast(tree, self._now):
                    if self._is_late():
                        raise OutOfTimeError
                    yield
            estimate = estimator.estimate(tree, workload)
        start = estimator.bounded(estimate, workload, why).p50
        return math.inf if start is None else max(0, start - self._now)

    def _note_eviction(self, held: dict[Key, Workload], new: Workload) -> None:
        old, cause = (
            held.get(new.key),
            new.when(vocabulary.PREEMPTED) or new.when(vocabulary.EVICTED),
        )
        if old and cause and not old.evicted:
            self.evicted.setdefault(new.key, (old, cause.reason))
