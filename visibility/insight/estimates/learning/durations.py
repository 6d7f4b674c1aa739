"""How long a Workload will hold its quota, judging by earlier ones that were like it."""

import bisect
import itertools
import math
import operator
from array import array
from collections.abc import Iterator

from cachetools import FIFOCache

from visibility.insight.estimates.learning.history import MOST_RUNS, History, Runs
from visibility.insight.estimates.learning.runs import Traits
from visibility.model.meta import Key

SCENARIOS = 5
"""A prime, so that any stride visits them all."""

# A run counts for less with each trait that it does not share, and with each later run.
_OTHER_OWNER, _OTHER_SHAPE, _OTHER_LIMIT = 1 / 8, 1 / 4, 1 / 8
_RECENCY = [place**-0.25 for place in range(1, MOST_RUNS + 1)]
# What all the runs of the ClusterQueue count for together.
_POOL = 0.05
# What has outlasted most runs is as likely as not to last as long again.
_OUTLASTING = 0.05
_PARTS = [(n + 0.5) / SCENARIOS for n in range(SCENARIOS)]
_OUTLASTING_FACTORS = [1 / (1 - part) for part in _PARTS]
_SHORTEST = 1.0


class Distribution:
    def __init__(self, weighted: list[tuple[float, float]]) -> None:
        weighted.sort()
        self._seconds = array("d", [seconds for seconds, _ in weighted])
        self._totals = array("d", itertools.accumulate([w for _, w in weighted], initial=0))
        """The weight of the runs before each index."""
        self.mean = sum(itertools.starmap(operator.mul, weighted)) / self._totals[-1]
        self.quantiles = [self._reaching(part * self._totals[-1]) for part in _PARTS]

    def remaining(self, elapsed: float, most: float) -> list[float]:
        """One time for each scenario, all equally likely. `most` includes what has elapsed."""
        quantiles = self._outlasting(elapsed) if elapsed > 0 else self.quantiles
        return [max(_SHORTEST, min(seconds, most) - elapsed) for seconds in quantiles]

    def _outlasting(self, elapsed: float) -> Iterator[float]:
        """The quantiles of the runs that were longer, together with multiples of `elapsed`."""
        total, shorter = self._totals[-1], self._totals[bisect.bisect_left(self._seconds, elapsed)]
        each, multiples = total * _OUTLASTING / SCENARIOS, 0
        for part in _PARTS:
            wanted = shorter + part * (total - shorter + each * SCENARIOS)
            while True:
                seconds = self._reaching(wanted - multiples * each)
                if multiples == SCENARIOS or seconds <= elapsed * _OUTLASTING_FACTORS[multiples]:
                    break
                multiples += 1
            yield max(seconds, elapsed * _OUTLASTING_FACTORS[multiples - 1] if multiples else 0)

    def _reaching(self, weight: float) -> float:
        """The shortest run that has this much weight together with those before it."""
        index = bisect.bisect_left(self._totals, weight, 1)
        return self._seconds[index - 1] if index < len(self._totals) else math.inf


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
