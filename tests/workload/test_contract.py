"""What other controllers expect of a Workload's status, and reservations whose queue goes away."""

import pytest

from tests.support import objects
from tests.support.objects import job, workload
from tests.support.world import World
from visibility.jobframework.job_workload import takes_priority_label
from visibility.model import names
from visibility.model.times import format_time
from visibility.workload import transitions

DELETED = {"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}


def state(world, name, type_):
    condition = world[name].condition(type_)
    return condition and (condition.status, condition.reason)


def status(world, name):
    return world.documents["Workload", *world[name].key]["status"]


def checked_world(*checks):
    rules = [{"name": name} for name in checks]
    world = World.with_queue(2, admissionChecksStrategy={"admissionChecks": rules})
    world.create(*map(objects.admission_check, checks))
    return world


def answer(world, name, check, **fields):
    fields["lastTransitionTime"] = format_time(world.now)
    checks = [
        c | fields if c["name"] == check else c for c in status(world, name)["admissionChecks"]
    ]
    world.patch("Workload", "/".join(world[name].key), {"status": {"admissionChecks": checks}})


@pytest.mark.parametrize("check", ["Pending", "Ready"])
@pytest.mark.parametrize(
    "remove",
    [
        lambda world: world.patch("ClusterQueue", "cq", DELETED),
        lambda world: world.delete("ClusterQueue", "cq"),
        lambda world: world.delete("LocalQueue", "lq"),
    ],
    ids=["ClusterQueue going", "ClusterQueue gone", "LocalQueue gone"],
)
def test_deleting_a_queue_cancels_only_what_is_not_admitted(remove, check):
    world = checked_world("ok")
    world.submit(job("runs"), job("reserved"))
    answer(world, "runs", "ok", state="Ready")
    world.settle()
    answer(world, "reserved", "ok", state=check)
    remove(world)
    world.settle()
    assert (world.admitted(), world["runs"].evicted) == (["runs"], False)
    assert (world["reserved"].admission, world["reserved"].checks[0].state) == (None, "Pending")
    assert state(world, "reserved", "QuotaReserved") == ("False", "Misconfigured")


def test_a_waiting_workload_says_what_it_would_be_charged_until_it_is():
    world = World.with_queue(3)
    world.submit(workload("first", 3), job("second", "500m", parallelism=3))
    assert state(world, "second", "Admitted") == ("False", "NoReservation")
    for pods, cpu in ((3, "1500m"), (4, "2")):
        world.patch("Job", "second", {"spec": {"parallelism": pods}})
        world.settle()
        expected = [{"name": "main", "resources": {"cpu": cpu}}]
        assert status(world, "second")["resourceRequests"] == expected
    world.finish("first")
    assert (world.admitted(), status(world, "second").get("resourceRequests")) == (["second"], None)


def test_a_workload_that_fits_is_written_once():
    world = World.with_queue()
    world.create(workload("a"))
    created = int(world["a"].resource_version)
    world.settle()
    assert (world.admitted(), int(world["a"].resource_version)) == (["a"], created + 1)


def test_a_check_keeps_its_delay_and_one_that_answers_late_gets_its_own():
    world = checked_world("early", "late")
    world.submit(workload("a"))
    answer(world, "a", "early", state="Retry", requeueAfterSeconds=10)
    world.settle()
    early = status(world, "a")["admissionChecks"][0]
    assert (early["state"], early.get("requeueAfterSeconds")) == ("Pending", 10)
    answer(world, "a", "late", state="Retry", requeueAfterSeconds=60)
    world.wait(59)
    assert world["a"].reservation is None
    world.wait(1)
    assert world["a"].reservation is not None


@pytest.mark.parametrize(
    ("evicted", "requeued"),
    [
        ("JobChanged", "JobChanged"),
        ("CannotShrink", "CannotShrink"),
        ("Deactivated", "Reactivated"),
        ("DeactivatedDueToAdmissionCheck", "Reactivated"),
    ],
)
def test_only_what_was_deactivated_is_reactivated(evicted, requeued):
    world = World.with_queue()
    world.submit(job("a"))
    world.write(world["a"], transitions.evict(world["a"], evicted, "", world.now))
    world.settle()
    assert state(world, "a", "Requeued") == ("True", requeued)


@pytest.mark.parametrize(("first", "at_once"), [("low", True), (None, False)])
def test_a_first_priority_class_waits_for_the_reservation_to_end(first, at_once):
    world = World.with_queue()
    world.create(objects.priority_class("low", 1), objects.priority_class("high", 2))
    world.submit(job("holds", priority=first), job("waits", priority=first))
    for name, expected in (("holds", at_once), ("waits", True)):
        world.patch("Job", name, {"metadata": {"labels": {names.PRIORITY_CLASS_LABEL: "high"}}})
        assert (
            takes_priority_label(world[name], world.store.jobs["batch/job", "ns", name]) is expected
        )
