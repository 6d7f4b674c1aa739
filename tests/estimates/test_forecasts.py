"""Where every run takes the same time, the right estimate can be worked out by hand."""

import pytest

from tests.estimates.office import Office
from tests.support import objects
from tests.support.objects import job, workload
from tests.support.world import World
from visibility.insight.estimates import extrapolation, inputs, scenario
from visibility.model import names
from visibility.model.steps import run_to_end

FAIR = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}
PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def about(*waits, rel=0.03):
    return [w if isinstance(w, str) else pytest.approx(w, rel=rel, abs=2) for w in waits]


def office(cpu=1, **spec):
    return Office(cpu=cpu, **spec).teach(600, 600, 600)


def test_each_waits_for_those_before_it_less_what_has_run():
    o = office()
    o.add(*map(workload, "abc"))
    assert o.waits("b", "c") == about(600, 1200)
    o.world.wait(400)
    assert o.waits("b", "c") == about(200, 800)
    basis, p50, p90, _ = o.read("c")
    assert basis == "Simulated"
    assert p50 < p90 < p50 + 600


@pytest.mark.parametrize(
    ("strategy", "waits"), [("StrictFIFO", (600, 1200)), ("BestEffortFIFO", (900, 300))]
)
def test_a_small_one_passes_only_where_the_queue_lets_it(strategy, waits):
    o = office(2, queueingStrategy=strategy)
    o.add(workload("early"))
    o.world.wait(300)
    o.add(workload("late"), workload("large", 2), workload("small"))
    assert o.waits("large", "small") == about(*waits)


def test_the_bound_is_wider_where_run_times_vary():
    def width(*durations):
        o = Office().teach(*durations)
        o.add(workload("a"), workload("b"))
        o.forecast("b")
        return (o.read("b").p90 - o.world.now) / (o.read("b").p50 - o.world.now)

    assert width(600, 600, 600, 600) < 1.5 < 3 < width(60, 6000, 200, 2000)


@pytest.mark.parametrize(
    ("slow", "quick"),
    [
        ({"name": "train"}, {"name": "lint"}),
        ({"name": "job", "cpu": 2}, {"name": "job", "cpu": "1500m"}),
        ({"name": "job", "queue": "lq"}, {"name": "job", "queue": "side"}),
    ],
    ids=["owner", "shape", "LocalQueue"],
)
def test_run_times_are_told_apart_by(slow, quick):
    o = Office(cpu=2)
    o.world.create(objects.local_queue("side"))
    for _ in range(4):
        o.teach(3000, **slow).teach(100, **quick)
    for fields, low, high in ((slow, 1000, 3100), (quick, 90, 500)):
        name = f"{fields['name']}-x7k2p"
        o.add(workload(**fields | {"name": name}), workload("next", 2))
        assert low < o.waits("next")[0] < high
        for done in ("next", name):
            o.world.delete("Workload", done)


@pytest.mark.parametrize(
    "limit",
    [{"activeDeadlineSeconds": 100}, {"labels": {names.MAX_EXECUTION_TIME_LABEL: "100"}}],
    ids=["deadline", "maximum"],
)
def test_a_time_limit_caps_the_run(limit):
    o = office()
    o.add(job("a", **limit), job("b"))
    o.world.wait(30)
    assert o.waits("b") == about(70)


def test_one_that_outlasts_every_run_is_not_expected_to_end_at_once():
    o = office()
    o.add(workload("a"), workload("b"))
    o.world.wait(36_000)
    assert 18_000 < o.waits("b")[0] < 72_000


def test_a_run_that_is_stopped_at_its_limit_is_learned_and_a_preempted_one_is_not():
    o = Office(**PREEMPTS)
    o.add(workload("victim"))
    o.world.wait(20)
    o.add(workload("urgent", priority=9, maximumExecutionTimeSeconds=50))
    o.world.wait(51)
    assert [run.seconds for run in o.estimator.history.of(("ns", "lq"))] == [51]


def test_no_time_is_given_without_history():
    o = Office().teach(600, 600)
    o.add(workload("a", maximumExecutionTimeSeconds=600), workload("b"), workload("c"))
    assert o.read("b") == ("NotEnoughHistory", None, None, None)
    o.world.wait(600)
    o.world.finish("a")
    assert o.waits("c") == about(600)


@pytest.mark.parametrize(
    ("fields", "basis"),
    [
        ({"cpu": 2}, "NeverFits"),
        ({"template": objects.pod_template(requests={"example.com/gpu": "1"})}, "NeverFits"),
        ({"active": False}, "Held"),
        ({"queue": "missing"}, "Held"),
        ({"queue": "held"}, "Held"),
        ({"annotations": {names.GATES_ANNOTATION: "example.com/gate"}}, "Held"),
    ],
)
def test_no_time_is_given_where_waiting_does_not_help(fields, basis):
    o = office()
    o.world.create(objects.local_queue("held", stopPolicy="Hold"))
    o.add(workload("a"), workload("odd", **fields), workload("b"))
    assert o.waits("b", "odd") == about(600, basis)


def test_nothing_starts_behind_a_strict_head_that_never_fits():
    o = office(queueingStrategy="StrictFIFO")
    o.add(workload("a"), workload("b"), workload("huge", 2), workload("c"), workload("d"))
    assert o.waits("b", "huge", "c", "d") == about(600, "NeverFits", "Blocked", "Blocked")


def test_a_preemptor_waits_only_for_those_it_may_not_evict():
    o = office(2, **PREEMPTS)
    o.add(workload("equal", priority=9))
    o.world.wait(500)
    o.add(workload("low"), workload("urgent", 2, priority=9), workload("last", 2))
    # The victim runs again from its beginning, before the last one.
    assert o.waits("urgent", "last") == about(100, 1300)


def test_quota_that_a_cohort_frees_counts():
    queues = [objects.cluster_queue(name, cohortName="all") for name in ("cq", "other")]
    lq_backlogs = [objects.local_queue(), objects.local_queue("side", "other")]
    o = Office(World(objects.namespace("ns"), objects.flavor(), *queues, *lq_backlogs))
    o.teach(600, 600, 600).teach(50, 50, 50, queue="side")
    o.add(workload("a"), workload("theirs", queue="side"), workload("b"))
    assert o.waits("b") == about(50)

    o.world.patch("ClusterQueue", "other", {"spec": {"cohortName": None}})
    o.forecast("b")
    assert o.waits("b") == about(600)


def test_local_queues_take_turns_under_fair_sharing():
    o = office(settings="admissionFairSharing: {usageHalfLifeTime: 1h}", **FAIR)
    o.world.create(objects.local_queue("side"))
    o.world.set_consumed("lq", {"cpu": "0"})
    o.add(*(workload(f"mine-{n}") for n in range(4)))
    o.add(*(workload(f"theirs-{n}", queue="side") for n in range(3)))
    assert o.world.pending()[:3] == ["theirs-0", "theirs-1", "theirs-2"]
    first, mine, last = o.waits("theirs-0", "mine-1", "theirs-2")
    assert first < mine < last


@pytest.mark.parametrize("queue", ["lq", None])
def test_a_concurrency_limit_counts_with_or_without_a_queue(queue):
    o, fields = Office(cpu=9), {"queue": queue, "labels": {"app": "batch"}}
    o.world.create(objects.limit(max_running=2))
    o.teach(600, 600, 600, make=job, **fields)
    o.add(*(job(name, **fields) for name in "abcde"))
    assert o.waits("c", "d", "e") == about(600, 600, 1200)


@pytest.fixture
def near_horizon(monkeypatch):
    for module in (inputs, scenario):
        monkeypatch.setattr(module, "MOST_STARTS", 20)
    monkeypatch.setattr(extrapolation, "_STARVING_AFTER", 10)


@pytest.mark.parametrize("spec", [{}, PREEMPTS], ids=["shortcut", "simulation"])
def test_past_the_horizon_it_goes_by_the_work_ahead(near_horizon, spec):
    o = Office(cpu=2, queueingStrategy="StrictFIFO", **spec)
    o.teach(*[100] * 8, name="quick").teach(*[1000] * 8, name="slow", cpu=2)
    o.add(*(workload(f"quick-{n}") for n in range(100)))
    o.add(*(workload(f"slow-{n}", 2) for n in range(100)))
    # Position divided by the rate so far would say 10,000 s for the last.
    near, far = o.waits("quick-10", "slow-99")
    assert (o.read("quick-10").basis, o.read("slow-99").basis) == ("Simulated", "Extrapolated")
    assert [near, far] == about(500, 104_000, rel=0.35)


def test_past_the_horizon_a_limit_still_sets_the_pace(near_horizon):
    o = office(10)
    o.world.create(objects.limit())
    o.add(*(job(f"limited-{n}", labels={"app": "batch"}) for n in range(40)))
    o.add(*(workload(f"free-{n}") for n in range(60)))
    assert o.waits("limited-39") == about(39 * 600, rel=0.1)


def test_one_that_is_always_overtaken_waits_for_the_whole_queue(near_horizon):
    o = office(2)
    o.add(workload("early"))
    o.world.wait(300)
    o.add(workload("late"), workload("large", 2), *(workload(f"small-{n}") for n in range(80)))
    assert o.waits("large") == about(41 * 600, rel=0.1)


def test_a_newcomer_has_no_time_until_the_next_forecast_unless_it_is_far_back():
    o = office()
    o.add(*(workload(f"w-{n}") for n in range(50)))
    o.forecast("w-1")
    o.add(workload("first", priority=9), workload("last"))
    assert o.read("first") == ("Computing", None, None, None)
    assert [o.read("last").p50 - o.world.now] == about(51 * 600, rel=0.05)


def test_one_workload_alone_gets_the_answer_of_the_whole_forecast():
    o = Office(cpu=3).teach(60, 900, 200, 2000, 20)
    o.add(*(workload(f"w-{n}", 1 + n % 3) for n in range(12)))
    o.forecast("w-5")
    for name in o.world.pending():
        tree = o.estimator.trees.of(o.world[name])
        assert run_to_end(o.estimator.single(tree, o.world[name], o.world.now)) == o.read(name)


def test_estimates_are_scored_when_their_workloads_start_and_not_when_they_change():
    o = office()
    o.add(*map(workload, "abcd"))
    o.forecast("b")
    o.world.patch("Workload", "d", {"spec": {"priority": -1}})
    for name, seconds in (("a", 600), ("b", 6000), ("c", 1)):
        o.world.wait(seconds)
        o.world.finish(name)
    assert o.world.admitted() == ["d"]
    assert vars(o.estimator.score) == {"scored": 2, "within_2x": 1, "within_bound": 1}
    assert o.estimator.history.calibration("cq").count == 2
