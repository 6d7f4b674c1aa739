"""The admission loop on a virtual clock: what the recordings do not reach."""

import pytest

from tests.support import objects
from tests.support.objects import cluster_queue, job, local_queue, workload
from tests.support.world import World
from visibility.controllers.scheduling.expectations import Expectations
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.model import names
from visibility.model.steps import run_to_end
from visibility.model.times import format_micros
from visibility.scheduler import cycle
from visibility.scheduler.scheduler import Scheduler
from visibility.workload.obstacles import cluster_queue_inactivity


@pytest.fixture
def verdicts(monkeypatch):
    """The name of each Workload that the decision function is asked about."""
    asked, request_in = [], cycle.request_in

    def counted(snapshot, queue, workload):
        asked.append(workload.name)
        return request_in(snapshot, queue, workload)

    monkeypatch.setattr(cycle, "request_in", counted)
    return asked


def run(world):
    """Cycles until rest, storing nothing. Returns the changes."""
    changes = []
    while not world.scheduler.idle:
        changes += world.scheduler.run_step(world.now).changes
    return changes


def test_a_freed_cpu_costs_two_verdicts_however_many_of_one_shape_wait(verdicts):
    world = World.with_queue(1)
    world.submit(workload("running"))
    world.create(*(workload(f"w{index}") for index in range(5000)))
    run(world)
    verdicts.clear()

    world.complete("running")
    assert len(run(world)) == 1
    assert len(verdicts) == 2


def test_a_change_in_one_cohort_costs_no_verdict_in_another(verdicts):
    world = World.with_queue(1)
    world.create(cluster_queue("other", 0), local_queue("side", "other"))
    world.submit(workload("running"), workload("elsewhere", queue="side"))
    verdicts.clear()
    world.finish("running")
    assert verdicts == []


def test_a_write_in_flight_holds_its_quota_and_its_place_until_it_is_retracted():
    world = World.with_queue(1)
    world.create(workload("a", priority=1), workload("b"))
    ((old, _),) = run(world)
    assert (old.name, world.pending()) == ("a", ["a", "b"])

    world.snapshot.retract(old.key)
    assert [change.old.name for change in run(world)] == ["a"]


def test_a_workload_updated_during_a_cycle_is_decided_as_it_is_now():
    world = World.with_queue(2)
    world.create(workload("w", 1))
    steps = world.scheduler.step(world.now)
    next(steps)
    world.patch("Workload", "w", {"spec": workload("w", 3)["spec"]})

    assert run_to_end(steps).changes == []
    assert (world.pending(), world.snapshot.reservations.holders) == (["w"], {})


def test_a_strict_head_that_cannot_fit_is_listed_first_and_blocks_the_rest():
    world = World.with_queue(2, queueingStrategy="StrictFIFO")
    world.submit(workload("big", 3), workload("small"))
    assert (world.pending(), world["big"].waiting_reason) == (["big", "small"], "ExceedsMaxQuota")
    world.delete("Workload", "big")
    world.settle()
    assert world.admitted() == ["small"]


def test_a_later_job_waits_for_the_workload_of_an_earlier_one():
    world = World.with_queue(1)
    expectations = Expectations(world.snapshot)
    world.simulation.scheduler = Scheduler(world.snapshot, expectations.precede)
    stamp = {names.SUBMITTED_AT_ANNOTATION: format_micros(int(world.now * 1e6))}
    earlier = BatchJob.parse(job("earlier", annotations=stamp))
    expectations.expect(earlier)
    world.submit(job("later"))
    assert world.admitted() == []

    expectations.settle(earlier.ref)
    world.settle()
    assert world.admitted() == ["later"]


def test_each_pod_set_counts_what_the_ones_before_it_took():
    quotas = {"default": {"cpu": 3}, "spare": {"cpu": 3}}
    world = World.with_queue(quotas=quotas)
    world.create(objects.flavor("spare"))
    document = workload("pair", 2)
    document["spec"]["podSets"].append(document["spec"]["podSets"][0] | {"name": "second"})
    world.submit(document)
    assert [
        assignment.usage[0][0].flavor for assignment in world["pair"].admission.assignments
    ] == [
        "default",
        "spare",
    ]


@pytest.mark.parametrize(
    ("template", "reason", "message"),
    [
        (objects.pod_template(2), "ExceedsMaxQuota", "at most 1 can ever be had"),
        (objects.pod_template(requests={"gpu": 1}), "NoMatchingFlavor", "no quota for gpu"),
        (
            objects.pod_template(nodeSelector={"pool": "b"}),
            "NoMatchingFlavor",
            "pool=a, not pool=b",
        ),
    ],
)
def test_the_stored_reason_says_what_is_in_the_way(template, reason, message):
    world = World.with_queue(1)
    world.patch("ResourceFlavor", "default", {"spec": {"nodeLabels": {"pool": "a"}}})
    world.submit(workload("w", template=template))
    stored = world["w"].condition("QuotaReserved")
    assert (stored.reason, message in stored.message) == (reason, True), stored.message


def test_a_cohort_cycle_halts_its_own_tree_only():
    world = World.with_queue(1)
    world.create(objects.cohort("x", parentName="y"), objects.cohort("y", parentName="x"))
    world.create(cluster_queue("looped", cohortName="x"), local_queue("side", "looped"))
    world.submit(workload("stuck", queue="side"), workload("fine"))
    looped = world.store.cluster_queues.named("looped")
    assert (world.admitted(), cluster_queue_inactivity(world.snapshot, looped).reason) == (
        ["fine"],
        "CohortCycle",
    )

    world.delete("Cohort", "y")
    world.settle()
    assert world.admitted() == ["fine", "stuck"]


def test_nobody_is_evicted_when_that_would_not_make_room():
    world = World.with_queue(4, preemption={"withinClusterQueue": "LowerPriority"})
    world.submit(workload("low", 1), workload("top", 3, priority=9), workload("mid", 2, priority=5))
    assert (world.admitted(), world["low"].evicted) == (["low", "top"], False)


def test_a_small_victim_is_spared_when_a_large_one_has_to_go_anyway():
    world = World.with_queue(4, preemption={"withinClusterQueue": "LowerPriority"})
    world.submit(
        workload("small", 1), workload("large", 3, priority=1), workload("top", 3, priority=9)
    )
    assert (world.admitted(), world["small"].condition("Evicted")) == (["small", "top"], None)


def test_block_admission_lets_one_job_start_at_a_time():
    world = World.with_queue(9, settings="waitForPodsReady: {blockAdmission: true}")
    world.submit(job("a"), job("b"))
    assert (world.admitted(), world["b"].waiting_reason) == (["a"], "WaitingForPodsReady")
    world.patch("Job", "a", {"spec": {"suspend": False}, "status": {"ready": 1}})
    world.settle()
    assert world.admitted() == ["a", "b"]


def test_fair_sharing_alternates_by_weight_before_priority():
    world = World.with_queue(
        6,
        settings="admissionFairSharing: {usageHalfLifeTime: 1h}",
        admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"},
    )
    world.create(local_queue("heavy", fairSharing={"weight": 2}))
    world.create(*(workload(f"light{index}", priority=9) for index in range(6)))
    world.create(*(workload(f"heavy{index}", queue="heavy") for index in range(6)))
    world.settle()
    assert [name[:5] for name in world.admitted()] == ["heavy"] * 4 + ["light"] * 2


def test_reclaiming_and_preempting_in_order_to_borrow_do_not_go_round_for_ever():
    policy = {
        "reclaimWithinCohort": "Any",
        "withinClusterQueue": "LowerPriority",
        "borrowWithinCohort": {"policy": "LowerPriority"},
    }
    world = World(objects.flavor())
    for team in "abc":
        queue = objects.cluster_queue(team, 4, cohortName="all", preemption=policy)
        world.create(objects.namespace(team), queue, objects.local_queue("lq", team, team))
    asked = zip("abacabb", (4, 2, 2, 2, 2, 5, 2), (0, 2, 0, 2, 2, 1, 0), strict=True)
    for number, (team, cpu, priority) in enumerate(asked):
        world.submit(objects.workload(f"w{number}", cpu, namespace=team, priority=priority))
    assert {"b/w1", "c/w3", "a/w4"} <= set(world.admitted())


@pytest.mark.parametrize("failure", ["retracted", "overtaken by another write"])
def test_a_reservation_that_is_never_stored_costs_no_fair_share(failure):
    world = World.with_queue(
        settings="admissionFairSharing: {usageHalfLifeTime: 1h}",
        admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"},
    )
    world.create(workload("w"))
    run(world)
    assert world.snapshot.fair_usage(("ns", "lq")) > 0
    if failure == "retracted":
        world.snapshot.retract(("ns", "w"))
    else:
        world.patch("Workload", "w", {"metadata": {"labels": {"a": "b"}}})
    assert world.snapshot.fair_usage(("ns", "lq")) == 0


def test_a_preemptor_with_two_pod_sets_takes_the_room_that_it_evicted_for():
    """With `near` free, its first pod set would go there, where only the second can run."""
    quotas = {"near": {"cpu": 2}, "far": {"cpu": 2}}
    world = World.with_queue(quotas=quotas, preemption={"withinClusterQueue": "LowerPriority"})
    world.create(*(objects.flavor(name, nodeLabels={"pool": name}) for name in quotas))
    pair = workload("pair", 2, priority=1)
    near = objects.pod_template(2, nodeSelector={"pool": "near"})
    pair["spec"]["podSets"].append({"name": "second", "count": 1, "template": near})
    world.submit(workload("low", template=near), pair)
    assert world.admitted() == ["pair"]


def test_a_flavor_that_fits_in_one_resource_and_needs_victims_for_another_preempts():
    quotas = {"default": {"cpu": 0, "memory": 2}}
    world = World.with_queue(
        quotas=quotas,
        cohortName="all",
        preemption={"withinClusterQueue": "LowerPriority"},
        flavorFungibility={
            "whenCanBorrow": "TryNextFlavor",
            "preference": "PreemptionOverBorrowing",
        },
    )
    world.create(cluster_queue("lender", 9, cohortName="all"))
    template = objects.pod_template(requests={"cpu": 1, "memory": 2})
    world.submit(
        workload("low", template=template), workload("high", template=template, priority=1)
    )
    assert world.admitted() == ["high"]
