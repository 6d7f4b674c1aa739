"""How long a Workload will hold its quota, judging by earlier ones that were like it."""

import bisect
import itertools
from collections.abc import Iterator

from cachetools import FIFOCache

from visibility.insight.estimates.learning.history import RUNS_PER_QUEUE, History, Runs
from visibility.insight.estimates.learning.runs import Traits
from visibility.model.meta import Key

SCENARIOS = 5
"""A prime, so that any stride visits them all."""

# A run counts for less with each trait that it does not share, and with each later run.
_OTHER_OWNER, _OTHER_SHAPE, _OTHER_LIMIT = 1 / 8, 1 / 4, 1 / 8
_RECENCY = [place**-0.5 for place in range(1, RUNS_PER_QUEUE + 1)]
# What all the runs of the ClusterQueue count for together.
_POOL = 0.05
# What has outlasted every run is as likely as not to last as long again.
_OUTLASTING = 0.005
_OUTLASTING_FACTORS = [1 / (1 - (n + 0.5) / SCENARIOS) for n in range(SCENARIOS)]
_SHORTEST = 1.0


class Distribution:
    def __init__(self, weighted: list[tuple[float, float]]) -> None:
        self._weighted = sorted(weighted)
        self._total = sum(weight for _, weight in weighted)
        self.mean = sum(seconds * weight for seconds, weight in weighted) / self._total
        self.quantiles = _quantiles(self._weighted)

    def remaining(self, elapsed: float, most: float) -> list[float]:
        """One time for each scenario, all equally likely. `most` includes what has elapsed."""
        quantiles = self.quantiles
        if elapsed > 0:
            longer = self._weighted[bisect.bisect_left(self._weighted, (elapsed,)) :]
            weight = self._total * _OUTLASTING / SCENARIOS
            longer += [(elapsed * factor, weight) for factor in _OUTLASTING_FACTORS]
            quantiles = _quantiles(sorted(longer))
        return [max(_SHORTEST, min(seconds, most) - elapsed) for seconds in quantiles]


class Durations:
    def __init__(self, history: History) -> None:
        self._history = history
        self._known = FIFOCache[tuple[Key, Key, Traits], tuple[Runs, Runs, Distribution]](2048)

    def of(self, local_queue: Key, pool: Key, traits: Traits) -> Distribution:
        """The run times to expect of a Workload with these traits. The pool must have runs."""
        own, pooled = self._history.of(local_queue), self._history.of(pool)
        key = (local_queue, pool, traits)
        known = self._known.get(key)
        if known is None or known[0] is not own or known[1] is not pooled:
            weighted = [
                *_weigh(own, traits, _RECENCY),
                *_weigh(pooled, traits, [_POOL / len(pooled)] * len(pooled)),
            ]
            known = self._known[key] = (own, pooled, Distribution(weighted))
        return known[2]


def _weigh(runs: Runs, traits: Traits, weights: list[float]) -> Iterator[tuple[float, float]]:
    owner, shape, limit = traits
    for run, weight in zip(runs, weights, strict=False):
        seconds = run.seconds or _SHORTEST
        if run.owner != owner:
            weight *= _OTHER_OWNER
        if run.shape != shape:
            weight *= _OTHER_SHAPE
        if run.limit != limit:
            weight *= _OTHER_LIMIT
            if run.limit and limit:
                # People use about the same part of whatever time they ask for.
                seconds *= limit / run.limit
        yield (limit if 0 < limit < seconds else seconds), weight


def _quantiles(weighted: list[tuple[float, float]]) -> list[float]:
    totals = list(itertools.accumulate([weight for _, weight in weighted]))
    step = totals[-1] / SCENARIOS
    return [weighted[bisect.bisect_left(totals, (n + 0.5) * step)][0] for n in range(SCENARIOS)]
