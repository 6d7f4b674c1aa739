"""Corrects a simulation's answer by the errors of earlier ones.

Errors are ratios, so all of this is in logarithms. The median comes from a running regression, the
bound from a histogram of what that regression still got wrong. Both forget slowly: errors come in
spells, and a quick learner would always be correcting the last spell.
"""

import bisect
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

COVERAGE = 0.9

# Added to each wait, so that 1 s against 5 s is no great error.
_SLACK = 10.0
_MEMORY = 2000
_FEATURES = 5
# How hard the regression is drawn towards no correction, and the most that it may make.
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

    @classmethod
    def of(cls, waits: Sequence[float], share: float) -> "Guess":
        logs = [_log(wait) for wait in waits]
        center = sum(logs) / len(logs)
        spread = math.sqrt(sum((log - center) ** 2 for log in logs) / len(logs))
        return cls(center, min(spread, _MOST_SPREAD), min(share, 1.0))

    @property
    def wait(self) -> float:
        return _wait(self.center)

    @property
    def features(self) -> tuple[float, ...]:
        # From seconds to days, the second runs from about -1.5 to 1.5.
        length = min((self.center - 7) / 3, 2)
        return (1, length, self.spread, math.sqrt(self.share), self.share**2)

    @property
    def large(self) -> bool:
        return self.share > _LARGE

    @property
    def uncertainty(self) -> float:
        return _SMALL_ERROR + self.spread


class Correction(NamedTuple):
    weights: Sequence[float] = (0.0,) * _FEATURES
    bounds: Sequence[float] = (_PRIOR_BOUND,) * 2

    def center(self, guess: Guess) -> float:
        shift: float = sum(map(operator.mul, self.weights, guess.features))
        return guess.center + max(-_MOST_CORRECTION, min(shift, _MOST_CORRECTION))

    def waits(self, guess: Guess) -> tuple[float, float]:
        """The median and the bound, in seconds."""
        center = self.center(guess)
        return _wait(center), _wait(center + self.bounds[guess.large] * guess.uncertainty)


class Calibration(msgspec.Struct, frozen=True):
    """All that is kept of one ClusterQueue's errors. Its size is fixed."""

    count: Annotated[int, Meta(ge=0, le=2**53)] = 0
    moments: Annotated[tuple[_Sum, ...], Meta(min_length=30, max_length=30)] = (0.0,) * 30
    """The normal equations, row by row, each with its right-hand side."""
    errors: tuple[_Histogram, _Histogram] = ((0.0,) * _BINS,) * 2
    """Of small Workloads and of large ones."""

    def after(self, guess: Guess, used: Correction, waited: float) -> "Calibration":
        features, actual, kept = guess.features, _log(waited), 1 - 1 / _MEMORY
        error = actual - used.center(guess)
        # Weighted like this, least squares finds the median, and no outlier drags it away.
        weight = 1 / max(abs(error), _SMALL_ERROR)
        terms = (weight * a * b for a in features for b in (*features, actual - guess.center))
        moments = [round(kept * old + new, 3) for old, new in zip(self.moments, terms, strict=True)]
        bins, errors = [round(kept * old, 5) for old in self.errors[guess.large]], list(self.errors)
        bins[max(0, min(math.ceil(error / guess.uncertainty / _BIN_WIDTH), _BINS - 1))] += 1
        errors[guess.large] = tuple(bins)
        return Calibration(self.count + 1, tuple(moments), (errors[0], errors[1]))

    def correction(self) -> Correction:
        if not self.count:
            return Correction()
        return Correction(_solve(self.moments), [_bound(bins) for bins in self.errors])


def _bound(bins: Sequence[float]) -> float:
    totals = list(itertools.accumulate(bins))
    seen = bisect.bisect_left(totals, COVERAGE * totals[-1]) * _BIN_WIDTH
    return (seen * totals[-1] + _PRIOR_BOUND * _PRIOR_WEIGHT) / (totals[-1] + _PRIOR_WEIGHT)


def _solve(moments: Sequence[float]) -> list[float]:
    width = _FEATURES + 1
    rows = [list(moments[start : start + width]) for start in range(0, len(moments), width)]
    for index, row in enumerate(rows):
        row[index] += _RIDGE
    for index, pivot in enumerate(rows):
        if pivot[index] < _RIDGE / 2:
            # No real outcomes lead here; edited ones may.
            return [0.0] * _FEATURES
        for row in rows:
            if row is not pivot:
                factor = row[index] / pivot[index]
                row[:] = [a - factor * b for a, b in zip(row, pivot, strict=True)]
    return [row[-1] / row[index] for index, row in enumerate(rows)]


def _log(wait: float) -> float:
    return math.log(max(wait, 0) + _SLACK)


def _wait(log: float) -> float:
    return max(0.0, math.exp(log) - _SLACK)
