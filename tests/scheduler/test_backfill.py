"""Who passes a reservation, what is promised, and what moves a promise."""

import pytest

from tests.support import objects
from tests.support.backfill import ON, STOP, limited, promise, world_with
from visibility.model import names
from visibility.model.names import Mode
from visibility.model.vocabulary import BackfillBasis


@pytest.fixture
def world():
    """Of 10 CPUs, 6 are in use for 1,000 s, and 8 are reserved from then on."""
    world = world_with(10)
    world.submit(limited("running", 6, 1000), limited("large", 8, 500))
    return world


def end_of(world, name):
    return world.snapshot.reservations.holders["ns", name].latest_end


def test_the_first_that_waits_is_promised_the_earliest_time_that_limits_allow():
    world = world_with(10)
    world.submit(*(limited(f"r{n}", 3, n * 100) for n in (3, 1, 2)))
    world.submit(limited("never", 11), limited("large", 7), limited("next", 9))
    assert promise(world, "large") == world.now - 3 + 200 + STOP
    assert (world["never"].backfill, world["next"].backfill) == (None, None)


def test_others_pass_only_if_they_end_in_time_or_use_what_is_spare(world):
    world.submit(limited("long", 3, 2000), limited("endless", 3), limited("spare", 2))
    world.submit(limited("no-more-spare", 1), limited("short", 2, 900))
    assert world.admitted() == ["running", "short", "spare"]
    world.finish("short")
    world.finish("running")
    assert world.admitted() == ["large", "spare"]
    assert (world["large"].backfill, world["large"].promise_moved_by) == (None, "")


@pytest.mark.parametrize(("grace", "passes"), [(128, True), (129, False)])
def test_the_time_that_pods_may_take_to_stop_counts(world, grace, passes):
    template = objects.pod_template(3, terminationGracePeriodSeconds=grace)
    world.submit(limited("it", 3, 900, template=template))
    assert world["it"].admitted is passes


def test_a_jobs_deadline_is_a_limit_unless_another_controller_runs_it(world):
    ours = objects.job("ours", 3, activeDeadlineSeconds=900)
    world.submit(objects.job("theirs", 3, activeDeadlineSeconds=9, managedBy="example.com/x"), ours)
    assert world.admitted() == ["ours", "running"]


def test_a_limit_does_not_count_where_admission_checks_come_first():
    world = world_with(10, admissionChecksStrategy={"admissionChecks": [{"name": "check"}]})
    world.create(objects.admission_check("check"))
    world.submit(limited("running", 6, 1000), limited("large", 8), limited("short", 3, 1))
    assert world["large"].backfill.basis is BackfillBasis.RUN_TIMES
    assert world["short"].reservation is None


def test_a_reserved_flavor_is_passed_over_for_the_next():
    world = world_with(quotas={"default": {"cpu": 10}, "other": {"cpu": 4}})
    world.create(objects.flavor("other"))
    world.submit(limited("running", 6, 1000), limited("large", 9), limited("endless", 3))
    assert world["endless"].admission.flavors == {"other"}


def test_a_promise_moves_earlier_when_a_workload_ends_early():
    world = world_with(10)
    world.submit(limited("soon", 4, 100), limited("late", 4, 1000), limited("large", 10))
    world.finish("late")
    assert (promise(world, "large"), world["large"].promise_moved_by) == (end_of(world, "soon"), "")


def test_an_earlier_workload_that_returns_from_a_hold_does_not_take_it():
    world = world_with(10)
    world.submit(limited("running", 6, 1000), limited("held", 4, active=False), limited("large", 8))
    before = promise(world, "large")
    world.patch("Workload", "held", {"spec": {"active": True}})
    world.settle()
    assert (promise(world, "large"), world.admitted()) == (before, ["running"])


def _quota(cpu):
    return {"spec": {"resourceGroups": objects.resource_groups({"default": {"cpu": cpu}})}}


_MOVES = {
    "HigherPriority, starting": lambda w: w.submit(limited("urgent", 4, 5000, priority=1)),
    "HigherPriority, waiting": lambda w: w.submit(limited("urgent", 9, 5000, priority=1)),
    "LessQuota": lambda w: w.patch("ClusterQueue", "cq", _quota(7)),
    "Hold, of the Workload": lambda w: w.patch("Workload", "large", {"spec": {"active": False}}),
    "Hold, of its queue": lambda w: w.patch("LocalQueue", "lq", {"spec": {"stopPolicy": "Hold"}}),
    "Hold, of backfill": lambda w: w.patch(
        "ClusterQueue", "cq", {"metadata": {"annotations": {names.BACKFILL_ANNOTATION: None}}}
    ),
    "WorkloadChanged": lambda w: w.patch(
        "Workload",
        "large",
        {"metadata": {"generation": 2}, "spec": limited("large", 11)["spec"]},
    ),
}


@pytest.mark.parametrize("case", _MOVES)
def test_a_promise_that_no_longer_holds_names_the_cause(world, case):
    before = promise(world, "large")
    _MOVES[case](world)
    world.settle()
    assert (promise(world, "large") or 2 * before) > before
    assert world["large"].promise_moved_by == case.partition(",")[0]


def test_pods_that_outstay_their_limit_end_the_promise_but_not_the_reservation():
    world = world_with(10)
    world.slow_pods = True
    world.submit(objects.job("stuck", 6, activeDeadlineSeconds=100), limited("large", 8))
    world.now = promise(world, "large") + 1
    world.scheduler.note_time(world.now)
    world.submit(limited("endless", 3))
    assert (promise(world, "large"), world["large"].promise_moved_by) == (None, "LateStop")
    assert world.admitted() == ["stuck"]


def test_without_limits_nothing_is_promised_and_nothing_starves():
    world = world_with(16)
    world.submit(*(limited(f"s{n}", 2) for n in range(8)), limited("large", 16))
    assert world["large"].backfill.basis is BackfillBasis.RUN_TIMES
    for n in range(8):
        world.submit(limited(f"later{n}", 2))
        world.wait(1000)
        world.finish(f"s{n}")
    assert world.admitted() == ["large"]


def test_quota_that_is_expected_to_be_spare_is_used_until_the_expectation_fails():
    world = world_with(16)
    world.submit(limited("running", 10), limited("large", 12), limited("first", 2))
    assert world.admitted() == ["first", "running"]
    world.now = world["large"].backfill.start + 1
    world.submit(limited("second", 2))
    assert world.admitted() == ["first", "running"]


@pytest.mark.parametrize(
    ("own", "cpu", "seconds", "starts"),
    [
        (0, 3, None, False),
        (0, 2, None, True),
        (0, 3, 900, True),
        (3, 3, None, True),
        (1, 4, None, False),
    ],
)
def test_a_sibling_is_held_back_only_from_borrowing_what_is_reserved(own, cpu, seconds, starts):
    world = world_with(10, cohortName="all")
    world.create(
        objects.cluster_queue("other", own, cohortName="all"),
        objects.local_queue("theirs", "other"),
    )
    world.submit(limited("running", 6, 1000), limited("blocker", own, 1, queue="theirs"))
    world.submit(limited("large", 8))
    world.finish("blocker")
    world.submit(limited("it", cpu, seconds, queue="theirs"))
    assert (world["it"].admitted, promise(world, "large")) == (starts, end_of(world, "running"))


def test_two_that_both_have_to_borrow_go_one_after_the_other_without_a_promise():
    world = world_with(5, cohortName="all")
    other = objects.merged(objects.cluster_queue("other", 5, cohortName="all"), ON)
    world.create(other, objects.local_queue("theirs", "other"))
    world.submit(limited("running", 5, 100), limited("a", 10), limited("b", 10, queue="theirs"))
    assert (promise(world, "a"), promise(world, "b")) == (None, None)
    world.finish("running")
    assert world.admitted() == ["a"]
    world.finish("a")
    assert world.admitted() == ["b"]


def test_a_new_leader_keeps_the_promise_and_writes_nothing(world):
    before = dict(world.documents)
    world.now += 500
    world.restart()
    world.settle()
    assert world.documents == before
    world.submit(limited("too-long-by-now", 3, 900))
    assert world.admitted() == ["running"]


@pytest.mark.parametrize("how", [{"mode": Mode.OBSERVE}, {"queueingStrategy": "StrictFIFO"}])
def test_it_has_no_effect_beside_kueue_or_in_a_strict_queue(how):
    world = world_with(10, **how)
    world.submit(limited("running", 6, 1000), limited("large", 8))
    assert world["large"].backfill is None
