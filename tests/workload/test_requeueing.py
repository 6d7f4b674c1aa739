"""The order told is the order served, by every way back into a queue."""

import pytest

from tests.support.objects import job
from tests.support.world import World
from visibility.workload import transitions


def stop_policy(kind, name):
    def edit(world, policy):
        world.patch(kind, name, {"spec": {"stopPolicy": policy}})

    return lambda world: edit(world, "HoldAndDrain"), lambda world: edit(world, "None")


def deactivation():
    def edit(world, active):
        world.patch("Workload", world["a"].name, {"spec": {"active": active}})

    return lambda world: edit(world, False), lambda world: edit(world, True)


def eviction(reason):
    def evict(world):
        world.write(world["a"], transitions.evict(world["a"], reason, "", world.now))

    return evict, lambda world: None


@pytest.mark.parametrize("strategy", ["StrictFIFO", "BestEffortFIFO"])
@pytest.mark.parametrize(
    ("leave", "come_back"),
    [
        stop_policy("ClusterQueue", "cq"),
        stop_policy("LocalQueue", "lq"),
        deactivation(),
        eviction("CannotShrink"),
        eviction("PodsReadyTimeout"),
    ],
    ids=["ClusterQueue", "LocalQueue", "active", "CannotShrink", "PodsReadyTimeout"],
)
def test_the_first_listed_is_admitted_before_any_other_write(leave, come_back, strategy):
    settings = "waitForPodsReady: {requeuingStrategy: {timestamp: Creation}}"
    world = World.with_queue(queueingStrategy=strategy, settings=settings)
    world.slow_pods = True
    world.submit(job("a"), job("b"))
    leave(world)
    world.settle()
    world.stop_pods("a")
    come_back(world)

    assert world.pending() == ["a", "b"]
    ((_, admitted),) = world.scheduler.run_step(world.now).changes
    assert (admitted.owner.name, admitted.condition("Requeued").status) == ("a", "True")
