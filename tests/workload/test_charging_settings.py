"""What `resources.quotaCheckStrategy` and negative transformation outputs do to a charge."""

import pytest

from tests.insight.served import Served
from tests.support.objects import job, pod_template
from tests.support.world import World
from visibility.model.kueue.workload import FlavorResource

IGNORE = "resources: {quotaCheckStrategy: IgnoreUndeclared}"


def asking(name, **requests):
    return job(name, template=pod_template(requests=requests))


async def test_undeclared_resources_are_free_and_declared_ones_still_count():
    world = World.with_queue(quotas={"default": {"chip": 4}}, settings=IGNORE)
    world.submit(asking("a", chip=4, cpu=1), asking("b", chip=1, cpu=1), asking("c", cpu=9))
    assert world.admitted() == ["a", "c"]
    assert (world["a"].usage, world["c"].usage) == ({FlavorResource("default", "chip"): 4}, {})
    position = await Served(world).position("b")
    assert (position["reason"], position["requests"]) == ("WaitingForQuota", {"chip": "1"})


def test_a_change_of_strategy_reaches_what_waits():
    block = "resources: {quotaCheckStrategy: BlockUndeclared}"
    world = World.with_queue(quotas={"default": {"chip": 4}}, settings=block)
    world.submit(asking("a", chip=4, cpu=1))
    assert world["a"].waiting_reason == "NoMatchingFlavor"
    world.configure(IGNORE)
    world.settle()
    assert world.admitted() == ["a"]


def test_preemption_counts_only_what_is_declared():
    preemption = {"withinClusterQueue": "LowerPriority"}
    world = World.with_queue(1, settings=IGNORE, preemption=preemption)
    world.submit(asking("low", cpu=1, chip=1))
    world.create({"kind": "WorkloadPriorityClass", "metadata": {"name": "high"}, "value": 9})
    world.submit(job("high", priority="high", template=pod_template(requests={"cpu": 1, "x": 2})))
    assert world.admitted() == ["high"]


@pytest.mark.parametrize(("gpus", "charged"), [(1, 7000), (5, 3000)])
def test_a_negative_output_offsets_other_outputs_but_never_a_request(gpus, charged):
    settings = """
        resources:
          transformations:
          - {input: license, strategy: Replace, outputs: {cpu: 6}}
          - {input: gpu, strategy: Replace, outputs: {cpu: -2}}
    """
    world = World.with_queue(10, settings=settings)
    world.submit(asking("a", cpu=3, license=1, gpu=gpus))
    assert world["a"].usage == {FlavorResource("default", "cpu"): charged}
