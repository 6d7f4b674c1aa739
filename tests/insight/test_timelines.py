"""What a QueuePosition tells of a Workload's past, its state, and preemption."""

import random

import pytest

from tests.insight import clusters
from tests.insight.served import Served
from tests.support import objects
from tests.support.objects import job, workload
from tests.support.world import World
from visibility.cache.timelines.extension import MOST_EVENTS, counted
from visibility.jobframework.documents import hold_annotations
from visibility.model import names
from visibility.model.names import Mode
from visibility.model.times import parse_time
from visibility.workload import transitions

OWN = {"withinClusterQueue": "LowerPriority"}


@pytest.fixture
def world():
    world = World.with_queue(2, preemption=OWN, settings="waitForPodsReady: {enable: false}")
    world.create(objects.priority_class("high", 10), objects.local_queue(namespace="other"))
    world.create(objects.namespace("other"))
    return world


def types(position):
    return [event["type"] for event in position["timeline"]]


def hold(world, name, held=True):
    annotations = hold_annotations(world[name], held, world.now)
    world.patch("Workload", world[name].name, {"metadata": {"annotations": annotations}})
    world.settle()


async def on_both_replicas(world, name):
    live, new = [await Served(world, c).position(name) for c in (None, world.fresh_cache())]
    assert live == new
    return live


async def test_a_preempted_job_tells_how_long_it_ran_and_waited_and_for_whom(world):
    world.submit(job("first", 2), job("low", 2))
    world.wait(300)
    world.finish("first")
    world.wait(7199)
    world.slow_pods = True
    world.submit(job("urgent", 2, priority="high", annotations={names.SUBMITTER_ANNOTATION: "bo"}))
    assert (await on_both_replicas(world, "low"))["state"] == "Stopping"
    [victim] = (await on_both_replicas(world, "urgent"))["victimWorkloads"]
    assert victim["owner"] == {"kind": "Job", "name": "low"}

    world.now += 30
    world.stop_pods("low")
    world.wait(240)
    position = await on_both_replicas(world, "low")
    assert types(position) == ["Submitted", "Admitted", "Evicted", "QuotaReleased"]
    evicted = position["timeline"][2]
    assert (evicted["reason"], evicted["ranSeconds"]) == ("Preempted", 7200)
    assert evicted["message"] == "for a Job of higher priority"
    assert (evicted["preemptor"]["owner"]["name"], evicted["preemptor"]["submitter"]) == (
        "urgent",
        "bo",
    )
    spent = position["timeSpent"]
    assert (spent["waitedSeconds"], spent["ranSeconds"], spent["evictions"]) == (300, 7200, 1)
    assert world.now - parse_time(spent["asOf"]) == 240

    world.finish("urgent")
    again = await on_both_replicas(world, "low")
    assert (types(again)[-1], again["timeSpent"]["waitedSeconds"]) == ("Admitted", 540)


async def test_only_an_admin_who_asks_learns_the_names_of_another_namespace(world):
    world.submit(job("low", 2))
    theirs = job("secret", 2, priority="high", namespace="other")

    async def is_admin(user):
        return admin

    served = Served(world, is_admin=is_admin)
    for admin, asks in ((False, "true"), (True, "false"), (True, "true")):
        [victim] = (await served.preview(theirs, showOthers=asks))["victimWorkloads"]
        assert ("name" in victim) == (admin and asks == "true")
    world.submit(theirs)
    assert "secret" not in str(world.documents["Workload", *world["low"].key])
    world.finish("other/secret")
    world.delete("Workload", "/".join(world["other/secret"].key))
    for admin, asks in ((False, "true"), (True, "false"), (True, "true")):
        [position] = (await served.list(showOthers=asks))["items"]
        preemptor = position["timeline"][2]["preemptor"]
        if admin and asks == "true":
            assert (preemptor["namespace"], preemptor["owner"]["name"]) == ("other", "secret")
        else:
            assert preemptor == {"priority": 10}


async def test_a_workload_that_is_admitted_once_stores_nothing_more(world):
    world.submit(job("plain", 2))
    world.wait(10)
    world.finish("plain")
    assert "timeline" not in world.documents["Workload", *world["plain"].key]["status"]


async def test_a_long_timeline_is_cut_and_its_totals_are_not(world):
    world.submit(job("low", 2))
    for number in range(30):
        world.wait(9)
        world.submit(job(f"urgent{number}", 2, priority="high"))
        world.wait(5)
        world.finish(f"urgent{number}")
    position = await on_both_replicas(world, "low")
    assert (len(position["timeline"]), types(position)[0]) == (MOST_EVENTS, "Submitted")
    spent = position["timeSpent"]
    assert (spent["evictions"], spent["ranSeconds"], spent["waitedSeconds"]) == (30, 300, 150)
    assert spent["omittedEvents"] == 2 + 30 * 3 - MOST_EVENTS
    allocations = world.cache.timelines.of(world["low"]).allocations
    assert sum(c.amount_seconds for each in allocations for c in each.charges) == 2000 * 300


async def test_resizing_shows(world):
    world.submit(job("runs", 2), job("it", 1, parallelism=2, completions=2))
    world.wait(50)
    world.patch("Job", "it", {"spec": {"parallelism": 1}})
    world.settle()
    resized = (await on_both_replicas(world, "it"))["timeline"][1]
    assert resized["message"] == "from 2 pods (2 cpu) to 1 pod (1 cpu)"
    assert parse_time(resized["time"]) == world.now


@pytest.mark.parametrize("strategy", ["StrictFIFO", "BestEffortFIFO"])
async def test_a_held_job_blocks_nobody_and_gains_no_place(strategy):
    world = World.with_queue(2, queueingStrategy=strategy)
    world.submit(job("runs"), job("large", 2))
    world.wait(20)
    hold(world, "large")
    world.submit(job("small"), job("later", 2))
    assert (world.admitted(), world.pending()) == (["runs", "small"], ["later"])
    assert (await on_both_replicas(world, "large"))["state"] == "Held"

    world.wait(98)
    hold(world, "large", False)
    assert world.pending() == ["later", "large"]
    position = await on_both_replicas(world, "large")
    assert types(position) == ["Submitted", "Held", "Released"]
    assert (position["timeSpent"]["waitedSeconds"], position["timeSpent"]["heldSeconds"]) == (
        20,
        100,
    )


async def test_a_hold_gives_back_quota_that_awaits_a_check_and_spares_what_runs():
    strategy = {"admissionChecks": [{"name": "budget"}]}
    world = World.with_queue(1, admissionChecksStrategy=strategy)
    world.create(objects.admission_check("budget"))
    world.submit(job("first"), job("second"))
    summary = await Served(world).get("localqueuesummaries", "ns", "lq")
    assert summary["states"] == {"AwaitingChecks": 1, "Waiting": 1}
    hold(world, "first")
    assert (world["first"].reservation, bool(world["second"].reservation)) == (None, True)

    plain = World.with_queue(1)
    plain.submit(job("runs"))
    hold(plain, "runs")
    assert plain.admitted() == ["runs"]


async def test_a_job_that_ran_out_of_time_is_stopped():
    world = World.with_queue(1)
    world.submit(job("slow", labels={names.MAX_EXECUTION_TIME_LABEL: "60"}))
    world.wait(61)
    position = await on_both_replicas(world, "slow")
    assert (position["state"], position["reason"]) == ("Stopped", "Deactivated")
    assert "stopped at its time limit of 60s" in position["message"]


async def test_a_running_job_is_told_when_it_can_be_preempted():
    world = World.with_queue(1, cohortName="lab")
    reclaims = {"reclaimWithinCohort": "Any"}
    world.submit(job("first"))
    assert "preemption" not in await Served(world).position("first")
    world.create(objects.cluster_queue("lender", 1, cohortName="lab", preemption=reclaims))
    served = Served(world)
    safe = (await served.position("first"))["preemption"]
    assert "preemptible" not in safe
    assert "only while its ClusterQueue borrows" in safe["message"]
    world.submit(job("second"))
    exposed = (await served.position("second"))["preemption"]
    assert (exposed["preemptible"], exposed["borrowing"]) == (True, True)
    assert "borrowed quota" in exposed["message"]


@pytest.mark.parametrize(
    ("preemption", "cpu", "priority", "words"),
    [
        ({}, 1, "high", "has no preemption policy"),
        (OWN, 1, None, "nothing of a priority below 0 holds"),
        (OWN, 2, "high", "those of lower priority would not make room"),
        (OWN, 3, "high", "more than ClusterQueue cq has of its own"),
        ({"reclaimWithinCohort": "Any"}, 1, "high", "does not preempt its own Workloads"),
    ],
)
async def test_a_waiting_job_is_told_why_it_does_not_preempt(preemption, cpu, priority, words):
    world = World.with_queue(2, preemption=preemption, cohortName="lab")
    world.create(
        objects.priority_class("high", 10), objects.cluster_queue("b", 1, cohortName="lab")
    )
    world.create(objects.local_queue("b", "b"))
    world.submit(job("theirs", queue="b"), job("low"), job("high", priority="high"))
    world.submit(job("it", cpu, priority=priority))
    assert words in (await Served(world).position("it"))["preemption"]["message"]


async def test_beside_kueue_the_timeline_comes_from_the_watch_and_the_submitter_from_a_label(world):
    world.submit(workload("low", 2, labels={"owner": "ana"}))
    settings = "submitter: {label: owner}"
    observed = World(*world.documents.values(), mode=Mode.OBSERVE, settings=settings)
    observed.now = world.now + 100
    observed.create(workload("urgent", 2, priority=10))
    uid, low = observed["urgent"].uid, observed["low"]
    message = f"Preempted to accommodate a workload (UID: {uid}, JobUID: x); path: /private"
    observed.write(low, transitions.evict(low, "Preempted", message, observed.now))
    observed.write(observed["low"], transitions.release(observed["low"], observed.now + 5))
    urgent = observed["urgent"]
    observed.write(urgent, transitions.reserve(urgent, low.admission, [], observed.now + 6))

    position = await Served(observed).position("low")
    assert (position["submitter"], types(position)[-1]) == ("ana", "QuotaReleased")
    evicted = position["timeline"][2]
    assert (evicted["ranSeconds"], evicted["preemptor"]["name"]) == (100, "urgent")
    assert "private" not in str(position)
    later = await Served(observed, observed.fresh_cache()).position("low")
    assert (later["timeSpent"]["incomplete"], later["timeSpent"]["ranSeconds"]) == (True, 100)


@pytest.mark.parametrize("seed", range(8))
async def test_states_and_times_add_up(seed):
    """Also, each Workload's CPU-seconds equal what the scheduler had charged, second by second."""
    rng = random.Random(seed)
    world = clusters.random_world(rng)
    charged, last = {}, [world.now]

    def tick(*_):
        for holder in held:
            cpu = sum(n for fr, n in holder.usage.items() if fr.resource == "cpu")
            uid = holder.uid
            charged[uid] = charged.get(uid, 0) + cpu * (int(world.now) - int(last[0]))
        last[0], held[:] = world.now, [w for w in world.store.workloads.values() if w.reservation]

    held = []
    world.store.workloads.subscribe(tick)
    for number in range(40):
        world.submit(clusters.random_job(rng, number))
        clusters.stir(rng, world)
    tick()
    for each in world.store.workloads.values():
        timeline = world.cache.timelines.of(each)
        timeline = timeline if each.finished else counted(timeline, int(world.now))
        charges = (c for a in timeline.allocations for c in a.charges if c.resource == "cpu")
        assert sum(c.amount_seconds for c in charges) == charged.get(each.uid, 0)

    served = Served(world)
    positions = (await served.list(namespace=""))["items"]
    for summary in (await served.list("clusterqueuesummaries", ""))["items"]:
        name = summary["metadata"]["name"]
        states = [p["state"] for p in positions if p.get("clusterQueueName") == name]
        assert summary.get("states", {}) == {state: states.count(state) for state in states}
