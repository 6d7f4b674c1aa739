"""What `objectRetentionPolicies` deletes, and what it must spare."""

import pytest
from msgspec.structs import replace

from tests.support.objects import job, workload
from tests.support.world import World
from visibility.jobframework.retention import expiry
from visibility.model import names

BOTH = "objectRetentionPolicies: {workloads: {afterFinished: 1m, afterDeactivatedByKueue: 1h}}"


def out_of_time(settings=BOTH):
    """A World whose Job `it` has just been deactivated for running too long."""
    world = World.with_queue(settings=settings)
    world.submit(job("it", labels={names.MAX_EXECUTION_TIME_LABEL: "5"}))
    world.wait(10)
    assert not world["it"].active
    return world


def set_active(world, active):
    stored = world["it"]
    edit = {"metadata": {"generation": stored.generation + 1}, "spec": {"active": active}}
    world.patch("Workload", stored.name, edit)
    world.wait(1)


@pytest.mark.parametrize(("period", "after"), [("1m", 61), ("0s", 0)])
def test_a_finished_workload_expires_and_its_job_does_not(period, after):
    world = World.with_queue(settings=BOTH.replace("1m", period))
    world.submit(job("it"))
    assert expiry(world.snapshot, world["it"]) is None
    world.wait(500)
    world.finish("it")
    assert expiry(world.snapshot, world["it"]) == (world.now + after, world["it"])


def test_the_job_of_a_workload_that_we_deactivated_expires():
    world = out_of_time()
    assert expiry(world.snapshot, world["it"]) == (
        world.now + 3601,
        world.store.jobs["batch/job", "ns", "it"],
    )


def test_nothing_expires_without_its_own_setting():
    world = out_of_time("objectRetentionPolicies: {workloads: {afterFinished: 0s}}")
    assert expiry(world.snapshot, world["it"]) is None
    world.configure("objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 0s}}")
    world.finish("it")
    assert expiry(world.snapshot, world["it"]) is None


def test_a_job_that_a_person_deactivated_is_kept():
    world = World.with_queue(settings=BOTH)
    world.submit(job("it"))
    set_active(world, False)
    assert world["it"].evicted
    assert expiry(world.snapshot, world["it"]) is None


def test_a_reactivated_job_is_kept_even_if_a_person_deactivates_it_again():
    world = out_of_time()
    world.submit(workload("holder"))
    for active in (True, False):
        set_active(world, active)
        assert world["it"].condition("Evicted").reason.startswith("DeactivatedDueTo")
        assert expiry(world.snapshot, world["it"]) is None


def test_only_a_managed_jobs_own_workload_can_have_it_deleted():
    world = out_of_time()
    assert expiry(world.snapshot, replace(world["it"], name="other")) is None
    assert expiry(world.snapshot, replace(world["it"], job_uid="of-an-earlier-job")) is None
    assert expiry(world.snapshot, replace(world["it"], owner=None, job_uid="")) is None
    world.configure(BOTH + "\nmanagedJobsNamespaceSelector: {matchLabels: {a: b}}")
    assert expiry(world.snapshot, world["it"]) is None
