"""Every reason, with its numbers."""

import re
from pathlib import Path

import msgspec
import pytest

from tests.insight.served import Served
from tests.support import objects, on_nodes
from tests.support.objects import job, pod_template, workload
from tests.support.world import World
from visibility.api.models.positions import QueuePosition
from visibility.model import names
from visibility.model.names import Mode
from visibility.model.vocabulary import Waiting
from visibility.scheduler.verdict import PERMANENT, Reason
from visibility.workload import transitions

CHECKED = {"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}
PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}
SPOT = {"key": "spot", "value": "true", "effect": "NoSchedule"}
CASES = {}


def case(reason, message, needs_change=False, **blocker):
    """Registers a function that builds a World in which `it` waits."""

    def register(build):
        CASES[build.__name__] = (build, reason, message, needs_change, blocker)
        return build

    return register


def settled(*documents, cpu=1, **spec):
    world = World.with_queue(cpu, **spec)
    world.slow_pods = True
    world.submit(*documents)
    return world


def with_condition(type_, status, reason):
    world = settled()
    condition = {"type": type_, "status": status, "reason": reason}
    world.create(workload("it") | {"status": {"conditions": [condition]}})
    return world


@case("WaitingForQuota", "Waiting for quota: needs 2 cpu.", requested="2", free="1", limit="3")
def no_quota():
    return settled(job("running", 2), job("it", 2), cpu=3)


@case("WaitingForQuota", "needs 4 cpu", free="1", nominal="4", lent="3")
def quota_lent():
    other = objects.cluster_queue("other", 0, cohortName="all")
    borrower = (other, objects.local_queue("other", "other"), job("borrower", 3, queue="other"))
    return settled(*borrower, job("it", 4), cpu=4, cohortName="all")


@case("WaitingForQuota", "needs 2 cpu", free="1", nominal="1", borrowed="2", limit="4")
def borrowing_already():
    lender = objects.cluster_queue("other", 3, cohortName="all")
    return settled(lender, job("running", 3), job("it", 2), cohortName="all")


@case("WaitingForQuota", "kept for a Workload in another ClusterQueue")
def kept_for_the_owner():
    owner = objects.cluster_queue("owner", 4, cohortName="all", queueingStrategy="StrictFIFO")
    theirs = (job("running", 2, queue="owner"), job("head", 4, queue="owner"))
    queues = (owner, objects.local_queue("owner", "owner"))
    return settled(*queues, *theirs, job("it"), cpu=0, cohortName="all")


@case("WaitingForQuota", "ahead of it, which asks for 3 cpu")
def behind_a_preemptor():
    high = objects.priority_class("high", 5)
    return settled(
        high, job("low", 2), job("big", 3, priority="high"), job("it"), cpu=3, **PREEMPTS
    )


@case("ExceedsMaxQuota", "It can never fit", True, requested="5", limit="2")
def too_large():
    return settled(job("it", 5), cpu=2)


@case("NoMatchingFlavor", "is not tolerated", True, taint="spot=true:NoSchedule", flavor="default")
def tainted():
    return settled(objects.flavor(nodeTaints=[SPOT]), job("it"))


@case("NoMatchingFlavor", "has zone=a, not zone=b", True, nodeLabel="zone=a")
def other_label():
    picky = job("it", template=pod_template(nodeSelector={"zone": "b"}))
    return settled(objects.flavor(nodeLabels={"zone": "a"}), picky)


@case("NoMatchingFlavor", "no quota for example.com/gpu", True, requested="2")
def uncovered_resource():
    return settled(job("it", template=pod_template(requests={"example.com/gpu": 2})))


@case("Misconfigured", "did you mean research?", True, didYouMean="research")
def mistyped_queue():
    return settled(objects.local_queue("research"), job("it", queue="reserach"))


@case("Misconfigured", "set spec.queueName", True)
def no_queue_name():
    return settled(workload("it", queue=""))


@case("Misconfigured", "WorkloadPriorityClass hihg does not exist", True, didYouMean="high")
def mistyped_priority_class():
    world = settled(objects.priority_class("high", 5))
    world.create(job("it", priority="hihg", suspend=True))
    return world


@case("Misconfigured", "ClusterQueue gone does not exist", True)
def no_cluster_queue():
    return settled(objects.local_queue("orphan", "gone"), job("it", queue="orphan"))


@case("Misconfigured", "does not match namespace ns", True)
def unwelcome_namespace():
    return settled(job("it"), namespaceSelector={"matchLabels": {"team": "x"}})


@case("Misconfigured", "'lots' is not a quantity", True)
def unreadable_quantity():
    return settled(workload("it", "lots"))


@case("Suspended", "ClusterQueue cq is not active: its stopPolicy is Hold")
def held_cluster_queue():
    return settled(job("it"), stopPolicy="Hold")


@case("Suspended", "LocalQueue lq is stopped")
def held_local_queue():
    return settled(objects.local_queue(stopPolicy="Hold"), job("it"))


@case("Held", "until `kubectl queue release`")
def held():
    return settled(job("it", annotations={names.HOLD_ANNOTATION: "true"}))


@case("AdmissionGated", "gated by example.com/approval")
def gated():
    return settled(job("it", annotations={names.GATES_ANNOTATION: "example.com/approval"}))


@case("UnsatisfiedAdmissionChecks", "budget is Pending", admissionCheck="budget")
def unchecked():
    return settled(objects.admission_check("budget"), job("it"), **CHECKED)


@case("Deactivated", "due to AdmissionCheck", True)
def rejected():
    world = settled(objects.admission_check("budget"), workload("it"), **CHECKED)
    verdict = {"name": "budget", "state": "Rejected"}
    world.patch("Workload", "it", {"status": {"admissionChecks": [verdict]}})
    world.settle()
    return world


@case("RequeueBackoff", "after an eviction (PodsReadyTimeout) until 2027-01-15T08:0")
def backing_off():
    world = settled(job("it"), settings="waitForPodsReady: {timeout: 10s}")
    world.slow_pods = False
    world.wait(20)
    return world


@case("WaitingForPreemptedWorkloads", "Waiting for 2 preempted Workloads to stop.")
def preempting():
    high = objects.priority_class("high", 5)
    return settled(high, job("a"), job("b"), job("it", 2, priority="high"), cpu=2, **PREEMPTS)


@case("Evicted", "evicted (Preempted)")
def preempted():
    high = objects.priority_class("high", 5)
    return settled(high, job("it"), job("urgent", priority="high"), **PREEMPTS)


@case(
    "BehindStrictFIFOHead",
    "its head asks for 3 cpu",
    head={"priority": 0, "requests": {"cpu": "3"}, "reason": "WaitingForQuota"},
)
def behind_a_strict_head():
    return settled(job("running"), job("head", 3), job("it"), cpu=3, queueingStrategy="StrictFIFO")


@case("WaitingForPodsReady", "until the pods of admitted Workloads are ready")
def blocked_by_unready_pods():
    blocking = "waitForPodsReady: {blockAdmission: true}"
    return settled(job("unready"), job("it"), cpu=2, settings=blocking)


@case("PendingEvaluation", "waiting for its turn")
def not_reached_yet():
    world = settled(cpu=2)
    world.create(workload("first", priority=1), workload("it"))
    return world


@case("WaitingForConcurrencyLimit", "(1 running, at most 1)", concurrencyLimit="few")
def over_a_limit():
    return settled(objects.limit(selector={}), job("running"), job("it"), cpu=9)


@case("OnHold", "on hold")
def on_hold():
    return with_condition("QuotaReserved", "False", "OnHold")


@case("WaitingForReplacementPods", "to be replaced")
def short_of_pods():
    return with_condition("WaitingForReplacementPods", "True", "PodsFailed")


@case("Terminating", "being deleted")
def being_deleted():
    world = settled(job("running"), workload("it"))
    world.patch("Workload", "it", {"metadata": {"deletionTimestamp": "2027-01-15T08:00:00Z"}})
    return world


@case("PodsUnschedulable", "1 of 2 pods are scheduled, and no more fit")
def admitted_without_room(*pools):
    world = on_nodes.cluster(on_nodes.node("a1", cpu=1), *pools)
    world.submit(on_nodes.job("it", 2))
    world.create(*on_nodes.pods_of(world, "it", "a1", None))
    return world


@case("StartRefused", "The cluster refuses to start the Job: not on Fridays.")
def start_refused():
    world = settled(job("it"))
    world.write(world["it"], transitions.refuse_start(world["it"], "not on Fridays", world.now))
    return world


@case("NeedsScaleUp", "1 on new nodes from NodePool auto")
def admitted_before_its_node_exists():
    return admitted_without_room(on_nodes.node_pool())


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("name", CASES)
async def test_reason(name, mode):
    build, reason, message, needs_change, blocker = CASES[name]
    world = build()
    world._mode = mode
    position = await Served(world, world.fresh_cache()).position("it")

    msgspec.convert(position, QueuePosition)
    assert (position["reason"], position.get("needsChange", False)) == (reason, needs_change)
    assert message.lower() in position["message"].lower()
    assert position["blockers"][0].items() >= (blocker | {"reason": reason}).items()


def test_every_reason_is_tested_and_documented():
    every = {*Waiting, *Reason}
    # Only a preview can be refused; test_previews.py has that. CannotShrink never comes first.
    # Only admit mode waits for nodes; test_placement.py has that.
    # Nor does observe mode wait for settings; see test_unknown_settings.py.
    elsewhere = {Reason.REFUSED, Reason.CANNOT_SHRINK, Waiting.FOR_NODES, Waiting.INVALID_SETTINGS}
    # This needs nodes; tests/topology has it.
    elsewhere.add(Waiting.TOPOLOGY)
    # This needs Pods; tests/jobframework has it.
    elsewhere.add(Reason.INCOMPLETE)
    # This needs the Job controller; tests/e2e/jobs/test_true_state.py has it.
    elsewhere.add(Reason.PODS_REFUSED)
    # test_backfill.py has these.
    elsewhere |= {Reason.RESERVED, Reason.STARVED, Reason.TOO_LARGE}
    assert {reason for _, reason, *_ in CASES.values()} == every - elsewhere
    manual = (Path(__file__).parents[2] / "docs/reference/reasons.md").read_text()
    assert every <= set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE))
    assert set(re.findall(r"^\| `(\w+)` \|.*\| yes \|$", manual, re.MULTILINE)) == PERMANENT


async def test_every_answer_says_which_reasons_are_permanent():
    served = Served(settled(job("running", 4), job("next", 4), job("it", 9), cpu=4))
    blockers = [(await served.position(name))["blockers"][0] for name in ("next", "it")]
    assert [blocker.get("permanent") for blocker in blockers] == [None, True]
    page = await served.members("pendingworkloads", "", "cq", detail="true")
    assert [item.get("needsChange") for item in page["items"]] == [None, True]
    summary = await served.get("clusterqueuesummaries", "", "cq")
    assert summary["reasons"] == {"ExceedsMaxQuota": 1, "WaitingForQuota": 1}
    assert summary["permanentReasons"] == ["ExceedsMaxQuota"]


async def test_blockers_list_all_that_apply():
    gated = job("it", 5, annotations={names.GATES_ANNOTATION: "example.com/approval"})
    position = await Served(settled(gated, stopPolicy="Hold")).position("it")
    reasons = [blocker["reason"] for blocker in position["blockers"]]
    assert reasons == ["AdmissionGated", "Suspended", "ExceedsMaxQuota"]
    assert position["needsChange"]
    assert "positionInClusterQueue" not in position


async def test_a_gpu_job_is_told_of_each_flavor_and_of_ways_to_start():
    quotas = {"default": {"gpu": 16}, "spot": {"gpu": 8}}

    def asking(name, gpus, pods=1):
        return job(name, template=pod_template(requests={"gpu": gpus}), parallelism=pods)

    spot = objects.flavor("spot", nodeTaints=[SPOT])
    waiting = (asking("first", 9), asking("second", 3), asking("it", 2, pods=4))
    world = settled(spot, asking("running", 14), *waiting, quotas=quotas)
    position = await Served(world).position("it")

    assert position["ahead"] == {"count": 2, "requests": {"gpu": "12"}}
    assert [blocker["message"] for blocker in position["blockers"]] == [
        "needs 8 gpu of flavor default, where 2 of 16 are free",
        "taint spot=true:NoSchedule of flavor spot is not tolerated",
    ]
    assert [suggestion["message"] for suggestion in position["suggestions"]] == [
        "It would start now with a toleration for spot=true:NoSchedule.",
        "It would start now with 1 pod instead of 4.",
    ]


async def test_a_job_without_a_workload_keeps_its_position_object_when_it_gets_one():
    world = mistyped_priority_class()
    served = Served(world)
    before = await served.position("it")
    assert [s["priorityClassName"] for s in before["suggestions"]] == ["high"]

    stored = world.documents["Job", "ns", "it"]
    world.submit(
        objects.merged(stored, {"metadata": {"labels": {names.PRIORITY_CLASS_LABEL: "high"}}})
    )
    after = await served.position("it")
    assert (after["phase"], after["metadata"]["uid"]) == ("Admitted", before["metadata"]["uid"])
    assert len((await served.list())["items"]) == 1


async def test_a_reservation_that_is_still_being_written_is_not_held_against_its_workload():
    world = settled()
    served = Served(world)
    world.create(workload("it"), workload("next", priority=-1))
    assert (await served.position("it"))["reason"] == "PendingEvaluation"
    assert world.scheduler.run_step(world.now).changes
    assert (await served.position("it"))["reason"] == "PendingEvaluation"
    assert (await served.position("next"))["blockers"][0]["free"] == "0"


async def test_work_ahead_follows_what_a_pod_costs():
    bare = pod_template(requests={"memory": "1Gi"})
    world = settled(*(job(name, template=bare) for name in ("a", "b", "it")))
    served = Served(world)

    async def ahead():
        return (await served.position("it"))["ahead"].get("requests")

    assert await ahead() is None
    groups = objects.resource_groups({"default": {"cpu": 0, "memory": 0, "pods": 0}})
    world.patch("ClusterQueue", "cq", {"spec": {"resourceGroups": groups}})
    assert await ahead() == {"memory": "2Gi", "pods": "2"}
    limits = [{"type": "Container", "defaultRequest": {"cpu": "250m"}}]
    metadata = {"name": "defaults", "namespace": "ns"}
    world.create({"kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}})
    assert await ahead() == {"cpu": "500m", "memory": "2Gi", "pods": "2"}
    world.configure("resources: {excludeResourcePrefixes: [mem]}")
    assert await ahead() == {"cpu": "500m", "pods": "2"}


async def test_a_full_limit_does_not_hide_that_a_job_can_never_fit():
    world = settled(objects.limit(selector={}), job("running"), job("it", 9), cpu=4)
    position = await Served(world).position("it")
    reasons = [blocker["reason"] for blocker in position["blockers"]]
    assert (reasons, position["needsChange"]) == (
        ["WaitingForConcurrencyLimit", "ExceedsMaxQuota"],
        True,
    )


async def test_a_job_whose_limit_is_deleted_is_not_told_to_name_a_queue():
    world = settled(objects.limit(max_running=0, selector={}), job("it", queue=None))
    world.delete("ConcurrencyLimit", "few")
    position = await Served(world).position("it")
    assert (position["reason"], "needsChange" in position) == ("PendingEvaluation", False)


async def test_the_head_of_a_strict_queue_is_the_workload_that_blocks_it():
    held = job("held", labels={"app": "batch"})
    limit = objects.limit(max_running=0)
    world = settled(limit, held, job("big", 9), job("small"), cpu=4, queueingStrategy="StrictFIFO")
    head = (await Served(world).get("clusterqueuesummaries", "", "cq"))["head"]
    assert (head["owner"]["name"], head["positionInClusterQueue"]) == ("big", 1)
