"""Simulations against the admission loop itself, on random clusters."""

import random

import pytest

from tests.estimates.office import Office
from tests.insight.clusters import path, random_job, random_world, stir
from tests.support import objects
from tests.support.world import World
from visibility.insight.estimates.inputs import capture
from visibility.insight.estimates.learning.durations import SCENARIOS
from visibility.insight.estimates.learning.history import pool
from visibility.insight.estimates.learning.runs import Run
from visibility.insight.estimates.profiles import Profile
from visibility.insight.estimates.scenario import Scenario
from visibility.insight.estimates.shortcut import Shortcut, VerdictCache
from visibility.model.steps import run_to_end


class Known:
    """Profiles of Workloads whose run times are known."""

    def __init__(self, rng):
        self._rng, self._seconds = rng, {}

    def seconds(self, workload):
        return self._seconds.setdefault(workload.uid, self._rng.randrange(10, 10**6))

    def of(self, workload):
        return Profile([self.seconds(workload)] * SCENARIOS, 1, ())

    anew = of


def inputs_of(world, queue):
    return run_to_end(capture(world.cache, world.snapshot.quota.queues[queue].root))


def really(world, known):
    """When each Workload first gets quota, if each runs for its time."""
    began, starts, holders = world.now, {}, world.snapshot.reservations.holders
    running = set(holders)

    def note(old, new):
        if new.reservation and new.key not in running:
            starts.setdefault(new.uid, world.now - began)

    def end(holder):
        reserved = holder.workload.when("QuotaReserved").since
        return max(began, reserved) + known.seconds(holder.workload)

    world.store.workloads.subscribe(note)
    while holders:
        first = min(holders.values(), key=end)
        world.now = end(first)
        world.finish("/".join(first.workload.key))
    return starts


def lone_queue(rng):
    quotas = {f: {"cpu": rng.randrange(3, 9), "memory": rng.randrange(3, 9)} for f in ("a", "b")}
    strategy = rng.choice(["StrictFIFO", "BestEffortFIFO"])
    world = World(
        *map(objects.flavor, quotas),
        objects.namespace("ns"),
        objects.cluster_queue(quotas=quotas, queueingStrategy=strategy),
        *map(objects.local_queue, ("lq", "side")),
        seed=rng.random(),
    )
    for n in range(25):
        requests = {"cpu": str(rng.choice([1, 1, 2, 4])), "memory": str(rng.choice([1, 3]))}
        fields = {"queue": rng.choice(["lq", "side"]), "priority": rng.randrange(2)}
        size = {"count": 2, "min_count": rng.choice([None, 1])} if rng.random() < 0.2 else {}
        template = objects.pod_template(requests=requests)
        world.create(objects.workload(f"w{n}", template=template, **fields, **size))
    world.settle()
    return world


@pytest.mark.parametrize("seed", range(12))
def test_the_shortcut_and_the_simulation_both_foretell_the_loop(seed):
    rng = random.Random(seed)
    world, known = lone_queue(rng), Known(rng)
    inputs = inputs_of(world, "cq")
    slow, quick, cached = (Scenario(known, 0) for _ in range(3))
    run_to_end(slow.simulate(inputs, world.now))
    shortcut = Shortcut(inputs, VerdictCache(world.store).of(inputs))
    for steps in (shortcut.prepare(), shortcut.play(quick), shortcut.play(cached)):
        run_to_end(steps)
    assert slow.starts == quick.starts == cached.starts == really(world, known)


def crowded(running, waiting, **spec):
    """Thousands of Workloads of 1 CPU fill the queue, and the nth of them ends after n seconds."""
    world, known = World.with_queue(running, **spec), Known(random.Random(0))
    world.create(*(objects.workload(f"r{n}") for n in range(running)))
    world.settle()
    for n, cpu in enumerate(waiting):
        world.now += 1
        world.create(objects.workload(f"w{n}", cpu))
    for workload in world.store.workloads.values():
        number = int(workload.name[1:]) + 1
        known._seconds[workload.uid] = number if workload.reservation else 10**6 + number
    return world, known


@pytest.mark.parametrize(
    ("strategy", "waiting", "starts"),
    [
        ("BestEffortFIFO", [1] * 200, list(range(1, 201))),
        ("BestEffortFIFO", [1500, 200, 1, 7], [1708, 208, 1, 8]),
        ("StrictFIFO", [1500, 200, 1, 7], [1500, 1700, 1701, 1708]),
    ],
)
def test_with_thousands_running_starts_are_exact_whether_or_not_preemption_is_on(
    strategy, waiting, starts
):
    world, known = crowded(2000, waiting, queueingStrategy=strategy)
    expected = {world[f"w{n}"].uid: start for n, start in enumerate(starts)}
    quick, slow, preempting = (Scenario(known, 0) for _ in range(3))
    inputs = inputs_of(world, "cq")
    shortcut = Shortcut(inputs, VerdictCache(world.store).of(inputs))
    for steps in (shortcut.prepare(), shortcut.play(quick), slow.simulate(inputs, world.now)):
        run_to_end(steps)
    preemption = {"preemption": {"withinClusterQueue": "LowerPriority"}}
    world.patch("ClusterQueue", "cq", {"spec": preemption})
    run_to_end(preempting.simulate(inputs_of(world, "cq"), world.now))
    assert quick.starts == slow.starts == preempting.starts == expected


@pytest.mark.parametrize("seed", range(6))
def test_large_workloads_start_in_time_after_many_small_ends_where_they_preempt(seed):
    rng = random.Random(seed)
    preemption = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    world = World.with_queue(60, cohortName="all", preemption=preemption)
    other = objects.cluster_queue("other", 40, cohortName="all", queueingStrategy="StrictFIFO")
    world.create(other, objects.local_queue("other", "other"))
    for n, cpu in enumerate([1] * 100 + [rng.randrange(20, 70) for _ in range(6)]):
        fields = {"queue": rng.choice(["lq", "other"]), "priority": rng.randrange(3)}
        world.submit(objects.workload(f"w{n}", cpu, **fields))
    known = Known(rng)
    scenario = Scenario(known, 0)
    run_to_end(scenario.simulate(inputs_of(world, "cq"), world.now))
    assert scenario.starts == really(world, known) != {}


def test_known_verdicts_do_not_outlive_the_configuration():
    o = Office().teach(600, 600, 600)
    o.add(*map(objects.workload, "abcd"))
    assert o.waits("d") == [pytest.approx(1800, rel=0.03)]
    o.world.patch("ClusterQueue", "cq", objects.cluster_queue(cpu=2))
    o.world.settle()
    assert o.waits("d") == [pytest.approx(600, rel=0.15)]


@pytest.mark.parametrize("seed", range(10))
def test_the_simulation_foretells_a_cohort_that_borrows_and_preempts(seed):
    rng = random.Random(seed)
    world, known = random_world(rng), Known(rng)
    # In a World nobody samples usage, and no pod becomes ready.
    world.configure("waitForPodsReady: {enable: false}")
    world.slow_pods = False
    world.submit(*(random_job(rng, n) for n in range(25)))
    scenario = Scenario(known, 0)
    run_to_end(scenario.simulate(inputs_of(world, "a"), world.now))
    assert scenario.starts == really(world, known)


@pytest.mark.parametrize("seed", range(10))
def test_a_forecast_survives_any_change_between_its_slices(seed):
    rng = random.Random(seed)
    o = Office(random_world(rng, blocks=bool(seed % 2)))
    world, jobs = o.world, [random_job(rng, n) for n in range(40)]
    for queue in "abc":
        o.estimator.history.add(pool(queue), tuple(Run(9 - n, n, 600, 0, 0, 0) for n in range(3)))
    world.submit(*jobs[:20])
    changes = [
        lambda: world.delete("ClusterQueue", "b"),
        lambda: world.delete("LocalQueue", "ns/queue-c"),
        lambda: world.delete("ResourceFlavor", "spot"),
        lambda: world.patch("ClusterQueue", "c", {"spec": {"cohortName": "new"}}),
        lambda: world.patch("ClusterQueue", "a", {"spec": {"queueingStrategy": "StrictFIFO"}}),
        lambda: world.create(objects.limit(selector={})),
        *(lambda job=job: world.submit(job) for job in jobs[20:]),
        *[lambda: stir(rng, world)] * 20,
    ]
    rng.shuffle(changes)
    asked = world[path(next(j for j in jobs if "queue-a" in j["metadata"]["labels"].values()))]
    while changes:
        for _ in o.estimator.forecast(o.estimator.trees.of(asked), world.now):
            if changes and rng.random() < 0.1:
                changes.pop()()
    for waiting in (w for w in world.store.workloads.values() if w.is_queued):
        name = "/".join(waiting.key)
        if o.read(name).basis == "Computing":
            o.forecast(name)
            o.forecast(name)
        basis, p50, p90, _ = o.read(name)
        assert basis != "Computing"
        assert p50 is None or p50 <= p90
