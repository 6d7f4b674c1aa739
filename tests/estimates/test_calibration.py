import math
import random

import pytest

from visibility.insight.estimates.learning.calibration import Calibration, Guess


def trained(outcome, count=1200):
    """Returns the correction, and how often the median and the bound held in the later half."""
    rng, calibration, held = random.Random(0), Calibration(), []
    for _ in range(count):
        wait, share = rng.uniform(600, 6000), rng.choice([0.01, 0.9])
        guess, used = Guess.of([wait], share), calibration.correction()
        waited = outcome(wait, share) * rng.lognormvariate(0, 0.5)
        held.append([waited <= told for told in used.waits(guess)])
        calibration = calibration.after(guess, used, waited)
    later = held[count // 2 :]
    return calibration.correction(), [sum(part) / len(later) for part in zip(*later, strict=True)]


def test_it_learns_that_large_ones_are_overtaken():
    correction, (median, bound) = trained(lambda wait, share: wait * (3 if share > 0.5 else 1))
    assert correction.waits(Guess.of([2000], 0.01))[0] == pytest.approx(2000, rel=0.12)
    assert correction.waits(Guess.of([2000], 0.9))[0] == pytest.approx(6000, rel=0.12)
    assert 0.44 < median < 0.56
    assert 0.86 < bound < 0.94


def test_one_wild_outcome_moves_little():
    guess = Guess.of([600], 0.1)
    calibration = Calibration().after(guess, Calibration().correction(), 10**7)
    assert calibration.correction().waits(guess)[0] < 700


@pytest.mark.parametrize("seed", range(20))
def test_edited_figures_still_give_finite_times(seed):
    rng = random.Random(seed)
    moments = tuple(rng.choice([0, -20, 1e9, -1e9, 1e-300]) for _ in range(30))
    errors = tuple(rng.choice([0, 1e9]) if seed else 0 for _ in range(80))
    median, bound = (
        Calibration(5, moments, (errors, errors)).correction().waits(Guess.of([1, 1e9], 1))
    )
    assert 0 <= median <= bound < math.inf


def test_many_that_waited_together_teach_no_more_than_one():
    guess, fresh = Guess.of([600], 0.1), Calibration()
    alone, spell = fresh.after(guess, fresh.correction(), 6000), fresh
    for _ in range(100):
        spell = spell.after(guess, fresh.correction(), 6000, together=100)
    medians = [each.correction().waits(guess)[0] for each in (alone, spell)]
    assert medians[0] == pytest.approx(medians[1], rel=0.01)
    assert medians[0] > 601


@pytest.mark.parametrize("is_rate_right", [True, False])
def test_it_leans_on_the_rate_of_ends_as_far_as_that_has_been_right(is_rate_right):
    rng, calibration = random.Random(0), Calibration()
    for _ in range(600):
        by_rate = 2000 * rng.lognormvariate(0, 1)
        guess = Guess.of([1000, 4000], 0.1, by_rate)
        waited = by_rate if is_rate_right else 2000
        calibration = calibration.after(guess, calibration.correction(), waited)
    median, _ = calibration.correction().waits(Guess.of([1000, 4000], 0.1, 6000))
    assert median == pytest.approx(6000 if is_rate_right else 2000, rel=0.1)
