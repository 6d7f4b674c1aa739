"""`Estimator` says when Workloads start. Reading is cheap; a forecast is work the caller paces."""

import bisect
import math
import statistics
from operator import attrgetter
from typing import NamedTuple

from visibility.cache.table import either
from visibility.insight.estimates.cohorts import CohortForecast, CohortForecasts
from visibility.insight.estimates.extrapolation import places
from visibility.insight.estimates.forecast import Basis, Forecast
from visibility.insight.estimates.inputs import capture, places_pods
from visibility.insight.estimates.learning import scoring
from visibility.insight.estimates.learning.calibration import Correction, Guess
from visibility.insight.estimates.learning.durations import Durations
from visibility.insight.estimates.learning.history import History, pool
from visibility.insight.estimates.learning.runs import run_of
from visibility.insight.estimates.learning.stored import Stored
from visibility.insight.estimates.profiles import Profiles, has_history, queue_of
from visibility.insight.estimates.rough import LEAST_AHEAD, RoughForecast
from visibility.insight.estimates.shortcut import VerdictCache
from visibility.insight.explain.backfill import promised_start
from visibility.insight.explain.causes import Why
from visibility.insight.insight import Insight
from visibility.insight.stand_ins import is_stored
from visibility.model.kueue.workload import Workload
from visibility.model.steps import Steps
from visibility.model.vocabulary import Waiting
from visibility.scheduler.verdict import PERMANENT, Reason

_NEVER_FITS = frozenset[str](
    {Waiting.EXCEEDS_MAX_QUOTA, Waiting.NO_MATCHING_FLAVOR, Waiting.TOPOLOGY, Reason.TOO_LARGE}
)
_HOLDS = frozenset[str](
    {Waiting.GATED, Waiting.SUSPENDED, Waiting.INVALID_SETTINGS, Waiting.ON_HOLD, Reason.BACKOFF}
)
# Times are rounded by at most a fiftieth of the wait, so that a new forecast mostly changes none.
_GRIDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_GRID_STEPS = 25
# If one in two lasts twice as long, one in ten lasts ten times as long.
_STARVED_BOUND = 9
_LONGEST_WAIT = 10 * 365 * 86400
# So that one sweep's estimates, which all err alike, do not make up the whole calibration.
_SCORED_PER_FORECAST = 16

_request = attrgetter(
    "admissible", "queue_name", "priority", "pod_sets", "submitted_at", "max_execution_seconds"
)


class Estimate(NamedTuple):
    basis: Basis
    p50: int | None = None
    p90: int | None = None
    latest: int | None = None


class Estimator:
    def __init__(self, insight: Insight, use_shortcut: bool = True) -> None:
        self._insight = insight
        self._cache = insight.cache
        self.history = History()
        self._durations = Durations(self.history)
        self._issued = scoring.IssuedEstimates(self.history)
        self.score = self._issued.score
        self.trees = CohortForecasts(insight)
        self._verdicts = VerdictCache(self._cache.store) if use_shortcut else None
        self._listed = False
        self._cache.snapshot.backfill.run_times = self.remaining_run
        self._cache.store.workloads.subscribe(self._workload_changed)

    def learn_from_finished(self) -> Steps[None]:
        """Learns from the Workloads that were listed at start. Their Jobs must be known by now."""
        self._listed = True
        for workload in list(self._cache.store.workloads.values()):
            self._learn(workload)
            yield
        self.trees.touch_all()

    def restore(self, stored: Stored) -> Steps[None]:
        for queue in stored.queues:
            if self.history.add((queue.namespace, queue.name), queue.runs + queue.earlier):
                self.trees.touch_all()
            yield
        for name, calibration in stored.calibrations.items():
            self.history.calibrate(name, calibration)

    def without_time(self, workload: Workload, why: Why) -> Estimate | None:
        """The answer for a waiting Workload, if that takes no forecast."""
        if why.needs_change and any(
            cause.reason in _NEVER_FITS or cause.is_closed for cause in why.causes
        ):
            return Estimate(Basis.NEVER_FITS)
        if why.needs_change or why.reason in _HOLDS or not workload.admissible:
            return Estimate(Basis.HELD)
        heads = (cause.head for cause in why.causes if cause.head)
        if why.is_refused or any(head.is_refused or head.reason in PERMANENT for head in heads):
            return Estimate(Basis.BLOCKED)
        if why.reason == Waiting.FOR_NODES and not places_pods(self._cache):
            return Estimate(Basis.BLOCKED)
        if not has_history(self.history, queue_of(self._cache.snapshot, workload)):
            return Estimate(Basis.NOT_ENOUGH_HISTORY)
        return None

    def bounded(self, estimate: Estimate, workload: Workload, why: Why) -> Estimate:
        """The estimate as it is served: no later than a promise, and no sooner than is credible."""
        snapshot = self._cache.snapshot
        if latest := promised_start(snapshot, workload):
            p50, p90 = (moment and min(moment, latest) for moment in (estimate.p50, estimate.p90))
            return Estimate(estimate.basis, p50, p90, latest)
        if why.starved_since and estimate.p50 and estimate.p90:
            # What has gone on for so long is as likely as not to go on as long again.
            so_far = max(snapshot.now - why.starved_since, 1)
            _, p50, p90, _ = _timed(estimate.basis, snapshot.now, so_far, _STARVED_BOUND * so_far)
            return Estimate(
                estimate.basis, max(estimate.p50, p50 or 0), max(estimate.p90, p90 or 0)
            )
        return estimate

    def estimate(self, tree: CohortForecast, workload: Workload) -> Estimate:
        """Reads the tree's latest forecast, for a Workload that `without_time` lets through."""
        stored = is_stored(workload)
        if tree.forecast is None or (stored and not self._is_waiting(workload)):
            return Estimate(Basis.COMPUTING)
        return self._read(tree.forecast, workload, stored and self.trees.is_current(tree))

    def lacks_rough(self, tree: CohortForecast, workload: Workload, now: float) -> bool:
        """Whether `make_rough` might give it a time."""
        rough = tree.rough.get(queue_of(self._cache.snapshot, workload))
        return (rough is None or now >= rough.expires) and self.ahead_of(workload) >= LEAST_AHEAD

    def make_rough(self, tree: CohortForecast, workload: Workload, now: float) -> None:
        """Gives its ClusterQueue a rough forecast, which takes about a slice."""
        if queue := self._cache.store.cluster_queue_of(workload.local_queue):
            profiles = self._profiles((queue.name,), now)
            tree.rough[queue.name] = RoughForecast(self._cache, profiles, queue, now)

    def rough_estimate(self, tree: CohortForecast, workload: Workload, now: float) -> Estimate:
        rough = tree.rough.get(queue_of(self._cache.snapshot, workload))
        waits = not is_stored(workload) or self._is_waiting(workload)
        if not (waits and rough and now < rough.expires and (guess := rough.guess(workload))):
            return Estimate(Basis.COMPUTING)
        # The calibration is of the errors of simulations, and says nothing of these.
        return _timed(Basis.EXTRAPOLATED, rough.made, *Correction().waits(guess))

    def ahead_of(self, workload: Workload) -> float:
        """How many go first, in the longest of the queues and limits that it waits in."""
        return max((position for _, position in places(self._cache, workload)), default=0)

    def forecast(self, tree: CohortForecast, now: float) -> Steps[None]:
        """Gives the tree a new forecast. The cache may change at any pause."""
        quietly = self.trees.is_begun(tree)
        if (root := self.trees.begin(tree, now)) is None:
            return
        forecast = self._blank(tree, now)
        inputs = yield from capture(self._cache, root)

        def on_first() -> None:
            if tree.forecast is None:
                self.trees.publish(tree, forecast, quietly)

        verdicts = self._verdicts.of(inputs) if self._verdicts else None
        yield from forecast.play(inputs, verdicts, on_first)
        self.trees.publish(tree, forecast, quietly)
        # Estimates that nobody has read are as good to learn from.
        fresh = [w for uid, w in forecast.workloads.items() if uid not in self._issued]
        for workload in fresh[:: math.ceil(len(fresh) / _SCORED_PER_FORECAST) or 1]:
            if has_history(self.history, queue_of(self._cache.snapshot, workload)):
                self._read(forecast, workload, current=True)
            yield

    def single(self, tree: CohortForecast, workload: Workload, now: float) -> Steps[Estimate]:
        """What a new forecast would say of this one Workload, which need not be stored."""
        if (root := self.trees.root(tree)) is None:
            return Estimate(Basis.COMPUTING)
        forecast, stored = self._blank(tree, now), is_stored(workload)
        inputs = yield from capture(self._cache, root, None if stored else workload)
        verdicts = self._verdicts.of(inputs) if self._verdicts else None
        yield from forecast.play(inputs, verdicts, lambda: None, only=workload)
        return self._read(forecast, workload, current=True)

    def remaining_run(self, workload: Workload, now: float) -> float | None:
        """The median of the seconds that it has yet to run. None without history."""
        queue = queue_of(self._cache.snapshot, workload)
        if not has_history(self.history, queue):
            return None
        return statistics.median(self._profiles((queue,), now).anew(workload).seconds)

    def _blank(self, tree: CohortForecast, now: float) -> Forecast:
        return Forecast(self._cache, self._profiles(tree.queues, now), self.history, now)

    def _profiles(self, queues: tuple[str, ...], now: float) -> Profiles:
        return Profiles(self._insight, self.history, self._durations, queues, now)

    def _read(self, forecast: Forecast, workload: Workload, current: bool) -> Estimate:
        queue = queue_of(self._cache.snapshot, workload)
        basis, guess = forecast.guess(workload, queue, current)
        if guess is None:
            return Estimate(basis)
        if guess.wait < 1e-6:
            # Its turn has come, and there is nothing to be wrong about.
            return Estimate(basis, *(math.ceil(forecast.made),) * 2)
        estimate = _timed(basis, forecast.made, *forecast.correction(queue).waits(guess))
        self._issue(forecast, workload, queue, guess, estimate)
        return estimate

    def _issue(
        self, forecast: Forecast, workload: Workload, queue: str, guess: Guess, estimate: Estimate
    ) -> None:
        # Far ones are settled late, and must leave room for the rest.
        room = scoring.MOST_ISSUED // (1 if estimate.basis is Basis.SIMULATED else 2)
        if (
            forecast.issued < _SCORED_PER_FORECAST
            and len(self._issued) < room
            and workload.uid not in self._issued
            and self._is_waiting(workload)
        ):
            assert estimate.p50 is not None and estimate.p90 is not None
            forecast.issued += 1
            issued = scoring.IssuedEstimate(
                queue, guess, forecast.correction(queue), forecast.made, estimate.p50, estimate.p90
            )
            self._issued.add(workload.uid, issued)

    def _is_waiting(self, workload: Workload) -> bool:
        stored = self._cache.snapshot.current(workload.key)
        return stored is not None and stored.uid == workload.uid and stored.admissible

    def _learn(self, workload: Workload) -> None:
        if workload.admission and (run := run_of(self._cache.snapshot, workload)):
            self.history.add(workload.local_queue, (run,))
            self.history.add(pool(workload.admission.cluster_queue), (run,))

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        workload = either(old, new)
        # One that is listed at start is left until its Job, which has its deadline, is too.
        if new and new.admission and (old or self._listed):
            self._learn(new)
        is_issued = workload.uid in self._issued
        if not (is_issued or self.trees.any_current):
            return
        if not (old and new and _request(old) == _request(new)):
            for version in filter(None, (old, new)):
                self.trees.touch(queue_of(self._cache.snapshot, version))
            if is_issued:
                self._issued.settle(workload)


def _timed(basis: Basis, now: float, median: float, bound: float) -> Estimate:
    p50 = _rounded(now, median)
    return Estimate(basis, p50, max(p50, _rounded(now, bound)))


def _rounded(now: float, wait: float) -> int:
    wait = min(wait, _LONGEST_WAIT)
    grid = _GRIDS[max(0, bisect.bisect_right(_GRIDS, wait / _GRID_STEPS) - 1)]
    return max(math.ceil(now), round((now + wait) / grid) * grid)
