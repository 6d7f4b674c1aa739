"""Placement in the admission loop, in forks, and for Workloads that are admitted already."""

import pytest

from tests.insight.served import Served
from tests.support import objects, on_nodes
from tests.support.on_nodes import DEDICATED, job, node, node_pool, pod, pods_of, requiring, spread
from tests.support.world import World
from visibility.insight.insight import Insight
from visibility.model import names
from visibility.model.core.pods import parse_pod
from visibility.model.names import Mode
from visibility.scheduler import cycle
from visibility.scheduler.placement.results import in_slices
from visibility.scheduler.scheduler import Scheduler
from visibility.workload import transitions

PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}
HIGH = objects.priority_class("high", 10)


def required(*documents, **spec):
    return on_nodes.cluster(*documents, required=True, **spec)


def pool_flavors(*pools):
    return [objects.flavor(pool, nodeLabels={"pool": pool}) for pool in pools]


def test_a_job_that_fills_the_emptiest_zone_lets_an_earlier_one_spread():
    world = required(node("a1"), node("b1", 1))
    world.submit(job("wide", 4, spread()))
    assert world["wide"].waiting_reason == "WaitingForNodes"
    world.submit(
        job("filler", 1, spread(), cpu=0, pod_spec={"nodeSelector": {on_nodes.ZONE: "zone-b"}})
    )
    assert world.admitted() == ["filler", "wide"]


async def test_it_waits_for_nodes_and_says_so():
    world = required(node("a1"), node("b1"), node("c1", taints=[DEDICATED]))
    world.submit(job("it", 8, spread()), job("small", 1, pod_spec={"labels": {}}, cpu=0))

    assert (world.admitted(), world["it"].waiting_reason) == (["small"], "WaitingForNodes")
    position = await Served(world, world.fresh_cache()).position("it")
    assert position["message"] == (
        "Waiting for nodes: on flavor default, 2 of 8 pods fit: zone-c has no untainted node and "
        "maxSkew is 1; nodeTaintsPolicy: Honor would let all 8 start."
    )
    assert position["placement"]["required"]
    assert [(s["type"], s["count"]) for s in position["suggestions"]] == [("FewerPods", 2)]


async def test_without_the_annotation_it_is_admitted_and_only_told():
    world = on_nodes.cluster(node("a1"))
    status = await Served(world).preview(job("it", 8))
    world.submit(job("it", 8))

    assert (status["wouldStart"], status["placement"]["result"]) == (True, "DoesNotFit")
    assert world.admitted() == ["it"]


async def test_the_setting_is_live():
    world = required(node("a1"))
    world.submit(job("it", 8))
    assert world.admitted() == []

    world.configure("")
    assert "placement" not in await Served(world).position("it")
    world.settle()
    assert world.admitted() == ["it"]


async def test_observe_mode_tells_but_ignores_the_annotation():
    world = required(node("a1"))
    world.queue_job(job("it", 8))
    world._mode = Mode.OBSERVE
    position = await Served(world, world.fresh_cache()).position("it")

    assert position["reason"] == "PendingEvaluation"
    assert position["placement"]["message"].startswith("4 of 8 pods fit")


def test_nothing_is_admitted_blind():
    world = required(node("a1"))
    world.queue_job(job("it"))
    world.cache.know_nodes(False)
    world.settle()
    assert world["it"].waiting_reason == "WaitingForNodes"

    world.cache.know_nodes(True)
    world.settle()
    assert world.admitted() == ["it"]


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.create(node("a3")),
        lambda world: world.create(node_pool()),
        lambda world: world.delete("Pod", "x/squatter"),
        lambda world: world.patch("Node", "a2", {"spec": {"unschedulable": False}}),
    ],
)
def test_it_wakes(change, strategy):
    nodes = (node("a1"), node("a2", unschedulable=True), pod("squatter", "a1", 3, namespace="x"))
    world = required(*nodes, queueingStrategy=strategy)
    world.submit(job("it", 2))
    assert world.admitted() == []

    change(world)
    world.settle()
    assert world.admitted() == ["it"]


def test_a_pod_event_costs_only_those_that_wait_for_nodes_a_verdict(monkeypatch):
    world = required(node("a1"), cpu=10)
    world.submit(*(job(f"big-{n}", 11 + n) for n in range(20)), job("a", 5), job("b", 5))
    decided, asked = [], cycle.request_in
    monkeypatch.setattr(cycle, "request_in", lambda *case: decided.append(case[2]) or asked(*case))

    heartbeat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}
    world.patch("Node", "a1", {"status": {"conditions": [heartbeat]}})
    world.settle()
    assert decided == []
    world.create(*(pod(f"p{n}", "a1", 0) for n in range(50)))
    world.settle()
    assert [workload.owner.name for workload in decided] == ["a"]


def test_the_next_flavor_is_tried():
    nodes = (node("a1", 2, pool="first"), node("a2", 8, pool="second"))
    quotas = {"first": {"cpu": 99}, "second": {"cpu": 99}}
    world = required(*pool_flavors("first", "second"), *nodes, quotas=quotas)
    world.submit(job("big", 4), job("small", 2))
    assert [world[name].admission.flavors for name in ("big", "small")] == [{"second"}, {"first"}]


def test_flavors_of_two_groups_must_meet_on_one_node():
    zones = [objects.flavor(z, nodeLabels={on_nodes.ZONE: z}) for z in ("zone-a", "zone-b")]
    quotas = {"zone-a": {"cpu": 9}, "zone-b": {"cpu": 9}, "big": {"memory": "9Gi"}}
    world = required(
        *zones, *pool_flavors("big"), node("a1"), node("b1", pool="big"), quotas=quotas
    )
    world.submit(objects.job("it", template=objects.pod_template(requests={"cpu": 1, "memory": 1})))
    assert world["it"].admission.flavors == {"zone-b", "big"}


def test_pod_sets_share_the_room():
    def two_sets(name, count):
        sets = [{"name": n, "count": count, "template": objects.pod_template()} for n in "ab"]
        return objects.workload(name, podSets=sets)

    world = required(node("a1"))
    world.submit(two_sets("six", 3), two_sets("four", 2))
    assert world.admitted() == ["four"]


def test_it_is_admitted_in_part_as_far_as_the_nodes_allow():
    world = required(node("a1"), node("b1", 1))
    world.submit(job("it", 8, spread(), annotations={names.MIN_PARALLELISM_ANNOTATION: "2"}))
    assert world["it"].admission.assignments[0].count == 3


def test_it_is_shrunk_as_far_as_the_nodes_need():
    world = required(node("a1", 3))
    world.queue_job(job("it", cpu=8, annotations={names.MIN_REQUESTS_ANNOTATION: "cpu=1"}))
    mark = {"metadata": {"annotations": {names.SHRINKABLE_ANNOTATION: "true"}}}
    world.patch("Workload", world["it"].name, mark)
    world.settle()
    assert [size.amount for size in world["it"].sizes] == [3000]


def test_quota_rules_do_not_change_what_a_node_is_asked_for():
    world = required(node("a1"))
    world.configure(on_nodes.ON + "\nresources: {excludeResourcePrefixes: [cpu]}")
    world.submit(job("it", cpu=5))
    assert world["it"].waiting_reason == "WaitingForNodes"


def test_admitted_pods_take_room_once_whether_bound_or_not():
    world = required(node("a1"))
    world.submit(job("first", 3), job("second", 2))
    assert world.admitted() == ["first"]

    world.create(*pods_of(world, "first", "a1", "a1", None))
    world.restart()
    world.submit(job("third", 1))
    assert world.admitted() == ["first", "third"]

    world.finish("first")
    assert world.admitted() == ["third"]
    world.delete("Pod", "first-0")
    world.settle()
    assert world.admitted() == ["second", "third"]


def test_unbound_pods_count_for_spread_and_against_a_pools_limit():
    world = required(node("a1"), node("b1", taints=[DEDICATED]))
    world.submit(job("first", 1, spread()), job("second", 1, spread()))
    assert world.admitted() == ["first"]

    world = required(node_pool(limits={"cpu": 3}))
    world.submit(job("first", 2), job("second", 2))
    assert world.admitted() == ["first"]


def test_a_booking_moves_when_its_node_is_taken():
    world = required(node("a1", 4), node("b1", 3))
    world.submit(job("first", cpu=3), job("never", cpu=9))
    world.create(pod("squatter", "a1", 4))
    world.submit(job("second", cpu=3))
    assert world.admitted() == ["first"]


@pytest.mark.parametrize("cohort", [{}, {"cohortName": "all"}])
def test_two_queues_do_not_get_the_same_room(cohort):
    other = requiring(objects.cluster_queue("other", 99, **cohort))
    world = required(node("a1"), other, objects.local_queue("other", "other"), **cohort)
    world.queue_job(job("one", 3))
    world.queue_job(job("two", 3, queue="other"))
    world.settle()
    [winner] = world.admitted()

    world.finish(winner)
    assert world.admitted() == [{"one": "two", "two": "one"}[winner]]


def test_victims_make_room_on_their_nodes():
    world = required(node("a1"), HIGH, cpu=4, **PREEMPTS)
    world.slow_pods = True
    world.submit(job("low", 2, cpu=2))
    world.create(*pods_of(world, "low", "a1", "a1", cpu=2))
    world.submit(job("high", 4, priority="high"))
    assert world["low"].evicted

    world.cache.know_nodes(False)
    world.settle()
    assert world["high"].awaits_victims
    world.cache.know_nodes(True)

    # The pods' deletion has come in, but the next batch is not due yet.
    for name in ("low-0", "low-1"):
        world.cache.node_cache.pods.remove(("ns", name))
    world.stop_pods("low")
    world.settle()
    assert world.admitted() == ["high"]


def test_nobody_is_evicted_for_pods_that_would_not_fit():
    world = required(node("a1", 3), HIGH, cpu=4, **PREEMPTS)
    world.submit(job("low", 2), job("high", 4, priority="high"))
    assert not world["low"].evicted
    assert world["high"].waiting_reason == "WaitingForNodes"


@pytest.mark.parametrize("bound", [(), ("a1", "a1", "a1")])
def test_in_a_snapshot_pods_leave_with_their_workload(bound):
    world = required(node("a1"))
    world.submit(job("first", 3), job("second", 3))
    world.create(*pods_of(world, "first", *bound))
    snapshot = world.snapshot.copy(world.snapshot.quota.queues["cq"].root)
    scheduler = Scheduler(snapshot)

    def admitted():
        while not scheduler.idle:
            scheduler.run_step(0)
        return snapshot.current(world["second"].key).admitted

    snapshot.store.workloads.put(world["second"])
    assert not admitted()
    snapshot.store.workloads.put(transitions.finish(world["first"], "Succeeded", "", 0))
    assert admitted()
    world.restart()
    world.settle()
    assert world.admitted() == ["first"]


async def test_verdicts_are_not_shared_across_namespaces_that_count_other_pods():
    others = (objects.namespace("x"), objects.local_queue(namespace="x"))
    nodes = (node("a1"), node("b1", taints=[DEDICATED]), pod("p", "a1", labels=on_nodes.APP))
    served = Served(required(*others, *nodes))
    previews = [await served.preview(job("it", 1, spread(), namespace=n)) for n in ("ns", "x")]
    assert [status["wouldStart"] for status in previews] == [False, True]


async def test_an_admitted_job_says_why_its_pods_have_no_node():
    world = on_nodes.cluster(node("a1"), node("b1"), node("c1", taints=[DEDICATED]))
    served = Served(world)
    world.submit(job("it", 4, spread(matchLabelKeys=[names.CONTROLLER_UID_LABEL])))
    assert not {"reason", "placement"} & (await served.position("it")).keys()

    world.create(*pods_of(world, "it", "a1", "b1", None, None))
    position = await served.position("it")
    assert (position["phase"], position["reason"]) == ("Admitted", "PodsUnschedulable")
    assert position["message"] == (
        "2 of 4 pods are scheduled, and no more fit: zone-c has no untainted node and "
        "maxSkew is 1; nodeTaintsPolicy: Honor would let all 4 start."
    )

    world.patch("Node", "c1", {"spec": {"taints": []}})
    assert "though the nodes have room" in (await served.position("it"))["message"]
    world.create(*pods_of(world, "it", "a1", "b1", "c1", "c1"))
    assert "reason" not in await served.position("it")


async def test_another_frameworks_pods_are_found_by_their_annotation():
    world = on_nodes.cluster(node("a1", 1))
    owner = {"kind": "RayJob", "name": "ray", "uid": "1", "controller": True}
    workload = objects.workload("it", count=2)
    world.submit(objects.merged(workload, {"metadata": {"ownerReferences": [owner]}}))
    marks = {"annotations": {names.WORKLOAD_ANNOTATION: "it"}}
    world.create(pod("p0", "a1", **marks), pod("p1", **marks))
    assert (await Served(world).position("it"))["message"].startswith("1 of 2 pods are scheduled")


@pytest.mark.parametrize("disturbed", [False, True])
def test_a_sliced_answer_is_of_one_moment(disturbed):
    world = required(*(node(f"{'abc'[n % 3]}{n}", 1) for n in range(300)))
    world.queue_job(job("it", 400, spread()))
    insight = Insight(world.cache)
    steps, pauses = in_slices(world.snapshot, lambda: insight.position(world["it"], 0)), 0
    with pytest.raises(StopIteration) as done:
        while True:
            next(steps)
            pauses += 1
            if disturbed:
                world.create(pod(f"p{pauses}", f"a{pauses * 3}"))

    assert pauses >= (3 if disturbed else 10)
    assert (
        done.value.value.placement_status
        == Insight(world.fresh_cache()).position(world["it"], 0).placement_status
    )


def test_a_pod_that_is_being_resized_takes_the_larger_size():
    resized = pod("p", "a1", 1)
    resized["status"] = {"containerStatuses": [{"resources": {"requests": {"cpu": "3"}}}]}
    assert dict(parse_pod(resized).pod_class.amounts) == {"cpu": 3000, "pods": 1}


def test_an_odd_annotation_is_reported():
    odd = {"metadata": {"annotations": {names.REQUIRE_PLACEMENT_ANNOTATION: "yes"}}}
    world = World(objects.merged(objects.cluster_queue(), odd))
    assert "other than true or false" in world.store.cluster_queues.named("cq").unsupported[0]
