import pytest

from tests.support import objects
from tests.support.objects import job, workload
from tests.support.world import World
from visibility.model import names
from visibility.model.times import format_time


def reason(world, name, type_):
    condition = world[name].condition(type_)
    return condition and (condition.status, condition.reason)


def ready(world, name, pods):
    world.patch("Job", name, {"spec": {"suspend": False}, "status": {"ready": pods}})
    world.settle()


def test_back_off_doubles_up_to_its_cap_and_takes_the_workload_out_of_the_order():
    world = World.with_queue(
        settings="waitForPodsReady: {requeuingStrategy: {backoffMaxSeconds: 99}}"
    )
    world.submit(job("slow"))
    for count, delay in ((1, 60), (2, 99), (3, 99)):
        world.wait(1800)
        assert world.admitted() == ["slow"]
        world.wait(1)
        assert (world["slow"].requeue_count, world["slow"].requeue_at - world.now) == (count, delay)
        assert (world.admitted(), world.pending()) == ([], [])
        world.wait(delay)


@pytest.mark.parametrize(
    ("timestamp", "order"), [("Eviction", ["c", "a"]), ("Creation", ["a", "c"])]
)
def test_where_a_timed_out_job_rejoins(timestamp, order):
    settings = f"waitForPodsReady: {{timeout: 10s, requeuingStrategy: {{timestamp: {timestamp}}}}}"
    world = World.with_queue(settings=settings)
    world.submit(job("a"), workload("b"), workload("c"))
    world.wait(10)
    world.wait(60)
    assert (world.admitted(), world.pending()) == (["b"], order)


def test_a_job_that_loses_a_pod_has_the_recovery_timeout():
    world = World.with_queue(settings="waitForPodsReady: {timeout: 1h, recoveryTimeout: 1m}")
    world.submit(job("a"))
    ready(world, "a", 1)
    world.wait(7200)
    ready(world, "a", 0)
    assert reason(world, "a", "PodsReady") == ("False", "WaitForRecovery")
    world.wait(61)
    assert reason(world, "a", "Evicted") == ("True", "PodsReadyTimeout")


@pytest.mark.parametrize(
    ("settings", "document"),
    [("waitForPodsReady: {enable: false}", job("a")), ("", workload("a"))],
    ids=["turned off", "nobody reports on its pods"],
)
def test_no_timeout_applies(settings, document):
    world = World.with_queue(settings=settings)
    world.submit(document)
    world.wait(10**6)
    assert (world.admitted(), world["a"].evicted) == (["a"], False)


def test_execution_time_adds_up_across_preemptions():
    world = World.with_queue(preemption={"withinClusterQueue": "LowerPriority"})
    world.submit(job("a", labels={names.MAX_EXECUTION_TIME_LABEL: "100"}))
    world.wait(59)
    world.submit(workload("urgent", priority=1))
    world.wait(500)
    world.finish("urgent")
    world.wait(40)
    assert (world.admitted(), world["a"].past_execution_seconds) == (["a"], 60)
    world.wait(1)
    assert reason(world, "a", "Evicted") == ("True", "DeactivatedDueToMaximumExecutionTimeExceeded")
    assert (world["a"].active, world["a"].past_execution_seconds) == (False, 0)


def checked_world(**rule):
    world = World.with_queue(
        2, admissionChecksStrategy={"admissionChecks": [{"name": "ok", **rule}]}
    )
    world.create(objects.admission_check("ok"))
    return world


def answer(world, name, state, **fields):
    entry = {"name": "ok", "state": state, "lastTransitionTime": format_time(world.now), **fields}
    world.patch("Workload", name, {"status": {"admissionChecks": [entry]}})
    world.settle()


def test_a_check_for_another_flavor_does_not_apply():
    world = checked_world(onFlavors=["other"])
    world.submit(workload("a"))
    assert (world.admitted(), world["a"].checks) == (["a"], ())


def test_dropping_a_check_from_the_queue_admits_what_waited_for_it():
    world = checked_world()
    world.submit(workload("a"))
    assert world.admitted() == []
    world.patch("ClusterQueue", "cq", {"spec": {"admissionChecksStrategy": None}})
    world.settle()
    assert world.admitted() == ["a"]


def test_a_retry_gives_up_the_quota_for_as_long_as_it_asks():
    world = checked_world()
    world.submit(workload("a"))
    answer(world, "a", "Retry", requeueAfterSeconds=30)
    world.wait(29)
    assert world["a"].reservation is None
    world.wait(1)
    assert (bool(world["a"].reservation), world["a"].checks[0].state) == (True, "Pending")


@pytest.mark.parametrize(("kind", "name"), [("ClusterQueue", "cq"), ("LocalQueue", "lq")])
def test_hold_cancels_a_reservation_but_only_draining_evicts_what_runs(kind, name):
    world = checked_world()
    world.submit(workload("runs"), workload("reserved"))
    answer(world, "runs", "Ready")
    for policy, holders in (
        ("Hold", ["runs"]),
        ("HoldAndDrain", []),
        ("None", ["reserved", "runs"]),
    ):
        world.patch(kind, name, {"spec": {"stopPolicy": policy}})
        world.settle()
        assert sorted(key[1] for key in world.snapshot.reservations.holders) == holders
    assert reason(world, "runs", "Requeued") == ("True", f"{kind}Restarted")


def test_another_frameworks_workload_keeps_its_quota_until_that_framework_releases_it():
    world = World.with_queue()
    document = workload("w")
    owner = {"apiVersion": "example.com/v1", "kind": "Run", "name": "w", "uid": "1"}
    document["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    world.submit(document, workload("next"))
    world.patch("Workload", "w", {"spec": {"active": False}})
    world.settle()
    assert (world["w"].evicted, world.pending()) == (True, ["next"])
    world.stop_pods("w")
    world.settle()
    assert world.admitted() == ["next"]


def test_quota_is_not_given_back_for_pods_that_still_run():
    world = World.with_queue(4)
    world.submit(job("a", parallelism=4), job("b", 2))
    running = {"suspend": False, "parallelism": 0}
    world.patch("Job", "a", {"spec": running, "status": {"succeeded": 1, "active": 3}})
    world.settle()
    assert (world.admitted(), world["a"].reclaimable) == (["a"], (("main", 1),))


def test_an_index_that_has_failed_for_good_is_not_waited_for():
    world = World.with_queue(4)
    world.submit(job("a", parallelism=4, completions=4))
    world.patch("Job", "a", {"status": {"active": 3, "failedIndexes": "2"}})
    ready(world, "a", 3)
    world.wait(3600)
    assert (reason(world, "a", "PodsReady"), world["a"].evicted) == (("True", "Started"), False)
