"""The short form of `make chaos`: each fault once."""

import pytest

from tests.chaos.run import plan, run


@pytest.mark.timeout(900)
def test_everything_holds_through_every_fault():
    verdicts = run(seed=1, steps=plan(seed=1, rounds=1))
    assert {claim: violations[:3] for claim, _, violations in verdicts if violations} == {}


def test_the_seed_decides_the_order():
    assert plan(1, rounds=2) == plan(1, rounds=2) != plan(2, rounds=2)
