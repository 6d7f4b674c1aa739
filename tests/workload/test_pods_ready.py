"""Which Jobs are really short of pods, and what becomes of one that cannot be started."""

import pytest

from tests.support.objects import job
from tests.support.world import World
from visibility.workload import transitions


def running(world, **status):
    world.patch("Job", "a", {"spec": {"suspend": False}, "status": status})
    world.settle()


def condition(type_):
    return {"conditions": [{"type": type_, "status": "True"}]}


@pytest.mark.parametrize("was_ready", [True, False])
@pytest.mark.parametrize(
    ("completions", "status", "evicted"),
    [
        (None, {"succeeded": 1, "failed": 1}, False),
        (None, {"uncountedTerminatedPods": {"succeeded": ["x"]}, "failed": 1}, False),
        (3, condition("FailureTarget"), False),
        (3, condition("SuccessCriteriaMet"), False),
        (3, {"succeeded": 1, "failedIndexes": "0"}, False),
        (None, {"failed": 2}, True),
        (3, {"succeeded": 1, "failed": 1}, True),
    ],
)
def test_a_job_is_evicted_only_for_pods_that_would_be_replaced(
    completions, status, evicted, was_ready
):
    world = World.with_queue(3)
    world.slow_pods = True
    world.submit(job("a", parallelism=3, completions=completions))
    running(world, active=3, ready=3 if was_ready else 2)
    running(world, active=1, ready=1, **status)
    world.wait(3600)
    assert world["a"].evicted is evicted


def test_a_job_admitted_without_the_condition_has_the_full_timeout_from_then_on():
    world = World.with_queue()
    world.slow_pods = True
    world.submit(job("a"))
    world.write(world["a"], transitions.without_condition(world["a"], "PodsReady"))
    world.wait(86_400)
    running(world, active=1, ready=0)
    world.wait(1800)
    assert not world["a"].evicted
    world.wait(1)
    assert world["a"].when("Evicted").reason == "PodsReadyTimeout"


def test_a_job_that_is_refused_for_a_minute_backs_off_and_keeps_its_place():
    world = World.with_queue(settings="waitForPodsReady: {enable: false}")
    world.submit(job("a"), job("b"), job("c"))
    world.write(world["a"], transitions.refuse_start(world["a"], "not on Fridays", world.now))
    world.wait(60)
    assert world.admitted() == ["a"]
    world.wait(1)
    assert (world.admitted(), world.pending()) == (["b"], ["c"])
    assert "not on Fridays" in world["a"].when("Evicted").message
    world.wait(60)
    assert (world.pending(), world["a"].condition("StartRefused")) == (["a", "c"], None)


def test_a_refusal_is_forgotten_once_the_job_runs():
    world = World.with_queue()
    world.submit(job("a"))
    world.write(world["a"], transitions.refuse_start(world["a"], "not yet", world.now))
    running(world, active=1, ready=1)
    world.wait(3600)
    assert (world.admitted(), world["a"].condition("StartRefused")) == (["a"], None)
