import pytest

from tests.support import objects
from tests.support.world import World
from visibility.model.names import Mode

PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
USAGE_BASED = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}
CLAIMING = objects.pod_template(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])


def world_with(mode=Mode.OBSERVE, **spec):
    other = (objects.cluster_queue("other"), objects.local_queue("other", "other"))
    return World(objects.cluster_queue(**spec), objects.local_queue(), *other, mode=mode)


def with_condition(type_, status, reason):
    return {"status": {"conditions": [{"type": type_, "status": status, "reason": reason}]}}


@pytest.mark.parametrize(
    ("spec", "approximate"),
    [
        ({}, False),
        (PREEMPTING, False),
        (USAGE_BASED | {"queueingStrategy": "StrictFIFO"}, True),
        ({"concurrentAdmissionPolicy": {"migration": {"mode": "TryPreferredFlavors"}}}, True),
    ],
)
def test_by_policy(spec, approximate):
    assert bool(world_with(**spec).cache.order_doubts("cq")) == approximate
    assert not world_with(Mode.ADMIT, **spec).cache.order_doubts("cq")


def test_a_doubt_outlives_the_policy_but_not_the_queue():
    world = world_with(**USAGE_BASED)
    world.patch("ClusterQueue", "cq", {"spec": dict.fromkeys(USAGE_BASED)})
    assert world.cache.order_doubts("cq")
    world.delete("ClusterQueue", "cq")
    world.create(objects.cluster_queue())
    assert not world.cache.order_doubts("cq")


@pytest.mark.parametrize(
    "change",
    [
        {"status": {"requeueState": {"requeueAt": "2100-01-01T00:00:00Z"}}},
        {"spec": objects.workload("w", template=CLAIMING)["spec"]},
        with_condition("WaitingForReplacementPods", "True", "PodsFailed"),
        with_condition("QuotaReserved", "False", "WaitingForPreemptedWorkloads"),
        with_condition("Requeued", "False", "Inadmissible"),
    ],
)
def test_one_workload_puts_its_own_queue_in_doubt_while_it_waits(change):
    world = world_with()
    world.create(objects.workload("w"))
    assert not world.cache.order_doubts("cq")
    world.patch("Workload", "w", change)
    assert world.cache.order_doubts("cq")
    assert not world.cache.order_doubts("other")
    world.patch("Workload", "w", {"spec": {"active": False}})
    assert not world.cache.order_doubts("cq")


@pytest.mark.parametrize(
    "request_",
    [
        {"podIndexLabel": "batch.kubernetes.io/job-completion-index"},
        {"podIndexLabel": "index", "subGroupIndexLabel": "group", "subGroupCount": 2},
    ],
)
def test_the_numbering_of_pods_is_no_topology_request(request_):
    world, document = world_with(), objects.workload("w")
    document["spec"]["podSets"][0]["topologyRequest"] = request_
    world.create(document)
    assert world["w"].pod_sets[0].topology is None
