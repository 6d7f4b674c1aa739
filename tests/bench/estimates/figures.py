"""Scores the outcomes of a replay."""

import statistics
from typing import NamedTuple

from visibility.insight.estimates.learning.scoring import SLACK, Score

LEAST_WAIT = 60


class Figures(NamedTuple):
    """Shares are of all Jobs that waited long enough: one that was given no time is a miss."""

    jobs: int
    unanswered: int
    naive_within_2x: float
    within_2x: float
    within_bound: float
    width: float
    """The median ratio of the bound to the median."""
    width_seconds: float


def scored(outcomes):
    return [outcome for outcome in outcomes if outcome.waited > LEAST_WAIT]


def figures(outcomes):
    """None if no Job waited long enough and was given a time."""
    outcomes = scored(outcomes)
    answered = [outcome for outcome in outcomes if outcome.p50 is not None]
    if not answered:
        return None
    ours, naive = Score(), Score()
    for outcome in answered:
        ours.add(outcome.waited, outcome.p50, outcome.p90)
    for outcome in outcomes:
        if outcome.naive is not None:
            naive.add(outcome.waited, outcome.naive, outcome.naive)
    return Figures(
        len(outcomes),
        len(outcomes) - len(answered),
        naive.within_2x / len(outcomes),
        ours.within_2x / len(outcomes),
        ours.within_bound / len(outcomes),
        statistics.median((o.p90 + SLACK) / (o.p50 + SLACK) for o in answered),
        statistics.median(o.p90 - o.p50 for o in answered),
    )


def breakdown(outcomes):
    """The outcomes again, in parts that are known at submission."""
    outcomes = [outcome for outcome in outcomes if outcome.p50 is not None]
    parts = {
        "first 500 that waited": outcomes[:500],
        "told under 10m": [o for o in outcomes if o.p50 < 600],
        "told 10m to 3h": [o for o in outcomes if 600 <= o.p50 < 10800],
        "told over 3h": [o for o in outcomes if o.p50 >= 10800],
        "up to 1/4 of the quota": [o for o in outcomes if o.share <= 0.25],
        "over 1/4 of the quota": [o for o in outcomes if o.share > 0.25],
    }
    return parts.items()
