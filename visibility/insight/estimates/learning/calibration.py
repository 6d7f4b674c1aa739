"""Corrects a simulation's answer by the errors of earlier ones.

Errors are ratios, so all of this is in logarithms. The median comes from a running regression, the
bound from a histogram of what that regression still got wrong. Both forget slowly: errors come in
spells, and a quick learner would always be correcting the last spell. For the same reason the
regression counts Workloads that waited together as one.
"""

import bisect
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

COVERAGE = 0.9

# Added to each wait, so that 1 s against 5 s is no great error.
_SLACK = 10.0
_MEMORY = 2000
_FEATURES = 6
# Before anything is scored, the more the scenarios differ, the more the rate of ends is trusted.
_PRIOR = (0.0, 0.0, 0.0, 0.0, 0.0, 1 / 3)
_MOST_DIFFERENCE = 3.0
# How hard the regression is drawn towards that, and the most that it may make.
_RIDGE, _MOST_CORRECTION = 20.0, math.log(16)
# Errors below this all count alike.
_SMALL_ERROR = 0.2
_MOST_SPREAD = 2.0
# Few Workloads ask for more than this share, and their errors would be lost among the rest.
_LARGE = 0.25
# The histogram measures errors in units of a guess's own uncertainty.
_BINS, _BIN_WIDTH = 80, 0.1
# The bound before anything is scored, and how many outcomes that is worth.
_PRIOR_BOUND, _PRIOR_WEIGHT = 1.5, 10

_Sum = Annotated[float, Meta(ge=-1e9, le=1e9)]
_Weight = Annotated[float, Meta(ge=0, le=1e9)]
_Histogram = Annotated[tuple[_Weight, ...], Meta(min_length=_BINS, max_length=_BINS)]


class Guess(NamedTuple):
    """What the scenarios say of one Workload."""

    center: float
    spread: float
    share: float
    """How much of its queue it asks for. The larger it is, the more later arrivals overtake it."""
    by_rate: float = 0.0
    """How much longer it would wait by its position and the rate at which Workloads have ended."""

    @classmethod
    def of(cls, waits: Sequence[float], share: float, by_rate: float | None = None) -> "Guess":
        logs = [_log(wait) for wait in waits]
        center = sum(logs) / len(logs)
        spread = math.sqrt(sum((log - center) ** 2 for log in logs) / len(logs))
        difference = 0.0 if by_rate is None else _log(by_rate) - center
        difference = max(-_MOST_DIFFERENCE, min(difference, _MOST_DIFFERENCE))
        return cls(center, min(spread, _MOST_SPREAD), min(share, 1.0), difference)

    @property
    def wait(self) -> float:
        return _wait(self.center)

    @property
    def features(self) -> tuple[float, ...]:
        # From seconds to days, the second runs from about -1.5 to 1.5.
        length = min((self.center - 7) / 3, 2)
        share = (math.sqrt(self.share), self.share**2)
        return (1, length, self.spread, *share, self.by_rate * self.spread)

    @property
    def large(self) -> bool:
        return self.share > _LARGE

    @property
    def uncertainty(self) -> float:
        return _SMALL_ERROR + self.spread


class Correction(NamedTuple):
    weights: Sequence[float] = _PRIOR
    bounds: Sequence[float] = (_PRIOR_BOUND,) * 2

    def center(self, guess: Guess) -> float:
        shift: float = sum(map(operator.mul, self.weights, guess.features))
        return guess.center + max(-_MOST_CORRECTION, min(shift, _MOST_CORRECTION))

    def waits(self, guess: Guess) -> tuple[float, float]:
        """The median and the bound, in seconds."""
        center = self.center(guess)
        return _wait(center), _wait(center + self.bounds[guess.large] * guess.uncertainty)


class Calibration(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is kept of one ClusterQueue's errors. Its size is fixed."""

    count: Annotated[int, Meta(ge=0, le=2**53)] = 0
    moments: Annotated[tuple[_Sum, ...], Meta(min_length=30, max_length=30)] = (0.0,) * 30
    """The normal equations of the first five features, each row with its right-hand side."""
    errors: tuple[_Histogram, _Histogram] = ((0.0,) * _BINS,) * 2
    """Of small Workloads and of large ones."""
    rate_moments: Annotated[tuple[_Sum, ...], Meta(min_length=7, max_length=7)] = (0.0,) * 7
    """The row of the last feature, and so its column. A stored history may lack it."""

    def after(
        self, guess: Guess, used: Correction, waited: float, together: int = 1
    ) -> "Calibration":
        """`together` is how many estimates were open in the ClusterQueue, with this one."""
        features, actual = guess.features, _log(waited)
        error, missed = actual - used.center(guess), actual - guess.center
        # Weighted like this, least squares finds the median, and no outlier drags it away.
        weight, kept = 1 / together / max(abs(error), _SMALL_ERROR), 1 - 1 / together / _MEMORY

        def added(sums: Sequence[float], terms: Iterable[float]) -> tuple[float, ...]:
            pairs = zip(sums, terms, strict=True)
            return tuple(round(kept * old + weight * new, 4) for old, new in pairs)

        *first, last = features
        moments = added(self.moments, (a * b for a in first for b in (*first, missed)))
        rate_moments = added(self.rate_moments, (last * b for b in (*features, missed)))
        errors = list(self.errors)
        bins = [round((1 - 1 / _MEMORY) * old, 5) for old in errors[guess.large]]
        bins[max(0, min(math.ceil(error / guess.uncertainty / _BIN_WIDTH), _BINS - 1))] += 1
        errors[guess.large] = tuple(bins)
        return Calibration(self.count + 1, moments, (errors[0], errors[1]), rate_moments)

    def correction(self) -> Correction:
        if not self.count:
            return Correction()
        rows = [list(self.moments[n : n + _FEATURES]) for n in range(0, 30, _FEATURES)]
        for row, moment in zip(rows, self.rate_moments, strict=False):
            row.insert(-1, moment)
        weights = _solve([*rows, list(self.rate_moments)])
        return Correction(weights, [_bound(bins) for bins in self.errors])


def _bound(bins: Sequence[float]) -> float:
    totals = list(itertools.accumulate(bins))
    seen = bisect.bisect_left(totals, COVERAGE * totals[-1]) * _BIN_WIDTH
    return (seen * totals[-1] + _PRIOR_BOUND * _PRIOR_WEIGHT) / (totals[-1] + _PRIOR_WEIGHT)


def _solve(rows: list[list[float]]) -> Sequence[float]:
    for index, row in enumerate(rows):
        row[index] += _RIDGE
        row[-1] += _RIDGE * _PRIOR[index]
    for index, pivot in enumerate(rows):
        if pivot[index] < _RIDGE / 2:
            # No real outcomes lead here; edited ones may.
            return _PRIOR
        for row in rows:
            if row is not pivot:
                factor = row[index] / pivot[index]
                row[:] = [a - factor * b for a, b in zip(row, pivot, strict=True)]
    return [row[-1] / row[index] for index, row in enumerate(rows)]


def _log(wait: float) -> float:
    return math.log(max(wait, 0) + _SLACK)


def _wait(log: float) -> float:
    return max(0.0, math.exp(log) - _SLACK)
