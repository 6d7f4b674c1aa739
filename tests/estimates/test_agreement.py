"""Simulations against the admission loop itself, on random clusters."""

import random

import pytest

from tests.estimates.office import Office, finished
from tests.insight.clusters import path, random_job, random_world, stir
from tests.support import objects
from tests.support.world import World
from visibility.insight.estimates.inputs import capture
from visibility.insight.estimates.learning.durations import SCENARIOS
from visibility.insight.estimates.learning.history import pool
from visibility.insight.estimates.learning.runs import Run
from visibility.insight.estimates.playback import Playback
from visibility.insight.estimates.profiles import Profile
from visibility.insight.estimates.scenario import Scenario
from visibility.insight.estimates.shortcut import Shortcut, VerdictCache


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
    return finished(capture(world.cache, world.cache.quota.queues[queue].root))


def really(world, known):
    """When each Workload first gets quota, if each runs for its time."""
    began, starts, holders = world.now, {}, world.cache.reservations.holders
    running = set(holders)

    def note(old, new):
        if new.reservation and new.key not in running:
            starts.setdefault(new.uid, world.now - began)

    def end(holder):
        reserved = holder.workload.when("QuotaReserved").since
        return max(began, reserved) + known.seconds(holder.workload)

    world.cache.workloads.subscribe(note)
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
def test_the_shortcut_and_playback_both_foretell_the_loop(seed):
    rng = random.Random(seed)
    world, known = lone_queue(rng), Known(rng)
    inputs = inputs_of(world, "cq")
    slow, quick, cached = (Scenario(known, 0) for _ in range(3))
    finished(Playback(inputs, slow, world.now).play())
    shortcut = Shortcut(inputs, VerdictCache(world.cache).of(inputs))
    for steps in (shortcut.prepare(), shortcut.play(quick), shortcut.play(cached)):
        finished(steps)
    assert slow.starts == quick.starts == cached.starts == really(world, known)


def test_known_verdicts_do_not_outlive_the_configuration():
    o = Office().teach(600, 600, 600)
    o.add(*map(objects.workload, "abcd"))
    assert o.waits("d") == [pytest.approx(1800, rel=0.03)]
    o.world.patch("ClusterQueue", "cq", objects.cluster_queue(cpu=2))
    o.world.settle()
    assert o.waits("d") == [pytest.approx(600, rel=0.15)]


@pytest.mark.parametrize("seed", range(10))
def test_playback_foretells_a_cohort_that_borrows_and_preempts(seed):
    rng = random.Random(seed)
    world, known = random_world(rng), Known(rng)
    # In a World nobody samples usage, and no pod becomes ready.
    world.configure("waitForPodsReady: {enable: false}")
    world.slow_pods = False
    world.submit(*(random_job(rng, n) for n in range(25)))
    scenario = Scenario(known, 0)
    finished(Playback(inputs_of(world, "a"), scenario, world.now).play())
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
    for waiting in (w for w in world.cache.workloads.values() if w.in_line):
        name = "/".join(waiting.key)
        if o.read(name).basis == "Computing":
            o.forecast(name)
            o.forecast(name)
        basis, p50, p90 = o.read(name)
        assert basis != "Computing"
        assert p50 is None or p50 <= p90
