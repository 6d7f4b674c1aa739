"""Previews, suggestions and figures against what the admission loop then really does."""

import copy
import random
import re
from collections import Counter

import pytest

from tests.insight import clusters
from tests.insight.served import Served
from visibility.model import names
from visibility.model.quantity import parse_quantity, to_amount
from visibility.model.times import format_micros

# The last three have a preemptor that goes before LocalQueues of lower fair-sharing usage.
SEEDS = [*range(7, 21), 21, 28, 98]
SEEN = Counter()


@pytest.mark.parametrize("seed", SEEDS)
async def test_what_is_foretold_happens(seed):
    await run(seed)


async def test_the_clusters_reach_the_cases_that_matter():
    for seed in () if SEEN else SEEDS:
        await run(seed)
    wanted = (
        *("starts", "starts after preempting", "waits", "UnsatisfiedAdmissionChecks"),
        *("BehindStrictFIFOHead", "WaitingForPodsReady", "kept", "kept for another queue"),
        *("FewerPods", "SmallerRequests", "AddTolerations", "RemoveNodeSelector", "UseLocalQueue"),
    )
    assert [case for case in wanted if not SEEN[case]] == []


async def run(seed):
    rng = random.Random(seed)
    world = clusters.random_world(rng, blocks=seed % 8 == 7)
    served = Served(world)
    for number in range(24):
        await check_preview(served, clusters.random_job(rng, number))
        clusters.stir(rng, world)
        positions = (await served.list(namespace=""))["items"]
        check_figures(world, positions)
        await check_summaries(served, positions)
        suggested = [(p, s) for p in positions for s in p.get("suggestions", ())]
        for position, suggestion in rng.sample(suggested, min(2, len(suggested))):
            check_suggestion(world, position, suggestion)
        if number % 4 == 3:
            follower = Served(world, world.fresh_cache())
            assert stored_facts((await follower.list(namespace=""))["items"]) == stored_facts(
                positions
            )


def stored_facts(positions):
    """Estimates, which move the version too, and `passedBy` need a past that it may lack."""
    return [
        position
        | {
            "estimate": None,
            "passedBy": None,
            "blockers": [b for b in position.get("blockers", ()) if b["reason"] != "Starved"],
            "message": re.sub(
                r" \d+ later Workloads have passed .*", "", position.get("message", "")
            ),
            "metadata": position["metadata"] | {"resourceVersion": None},
        }
        for position in positions
    ]


async def check_preview(served, job):
    world, name = served.world, clusters.path(job)
    world.now += 1
    before = scheduler_state(world)
    status = await served.preview(job)
    assert scheduler_state(world) == before

    world.queue_job(job)
    reserved = settle(world, name)
    preempted = world[name].awaits_victims
    if not reserved:
        position = await served.position(name)
        if not (preempted or status["wouldStart"]):
            assert position["reason"] == status["reason"]
            assert position.get("ahead") == status.get("ahead")
    while not reserved and world[name].awaits_victims and clusters.stop_victims(world):
        reserved = settle(world, name)
    assert status["wouldStart"] == bool(reserved and reserved.admitted)
    if reserved:
        [assignment], [given] = status["assignments"], reserved.admission.assignments
        assert {assignment["flavors"]["cpu"]} == reserved.admission.flavors
        assert assignment["count"] == given.count
        assert preempted <= bool(status.get("victims"))

    started = "starts after preempting" if preempted else "starts"
    SEEN.update([started if status["wouldStart"] else "waits", status.get("reason")])
    SEEN["kept"] += "ahead of it" in status.get("message", "")
    SEEN["kept for another queue"] += "another ClusterQueue" in status.get("message", "")


def settle(world, name):
    """The Workload as it was when it got quota, if it did."""
    key, reserved = world[name].key, []
    world.settle(lambda step: reserved.extend(w for _, w in step.changes if w.key == key))
    return next((workload for workload in reserved if workload.reservation), None)


def scheduler_state(world):
    cache = world.cache
    return (
        world.scheduler.idle,
        dict(cache.snapshot.assumed),
        dict(cache.snapshot.reservations.holders),
        set(cache.snapshot.reservations.unready),
        {
            key: dict(account.reserved)
            for key, account in cache.snapshot.reservations.local_queues.items()
        },
        {name: +Counter(node.usage) for name, node in cache.snapshot.quota.queues.items()},
        {
            key: (len(lq_backlog), list(lq_backlog.fronts()))
            for key, lq_backlog in cache.snapshot.backlog.lq_backlogs.items()
        },
        dict(cache.snapshot.unsaved_penalties),
    )


def check_suggestion(original, position, suggestion):
    world = copy.copy(original)
    world.documents = dict(original.documents)
    world.restart()
    world.settle()
    namespace, job_name = position["metadata"]["namespace"], position["owner"]["name"]
    name = f"{namespace}/{job_name}"
    pod = copy.deepcopy(world.documents["Job", namespace, job_name]["spec"]["template"]["spec"])
    patch = {"spec": {"template": {"spec": pod}}}
    match suggestion["type"]:
        case "FewerPods":
            patch["spec"]["parallelism"] = suggestion["count"]
        case "SmallerRequests":
            resources = pod["containers"][suggestion["containerIndex"]]["resources"]
            resources["requests"] |= suggestion["requests"]
        case "AddTolerations":
            pod["tolerations"] = pod.get("tolerations", []) + suggestion["tolerations"]
        case "RemoveNodeSelector":
            pod["nodeSelector"] |= dict.fromkeys(suggestion["nodeSelectorKeys"])
        case "UseLocalQueue":
            stamp = format_micros(int(world.now * 1e6) + 1)
            patch["metadata"] = {
                "labels": {names.QUEUE_LABEL: suggestion["localQueueName"]},
                "annotations": {names.SUBMITTED_AT_ANNOTATION: stamp},
            }
    assert not world[name].reservation
    world.patch("Job", name, patch)
    reserved = settle(world, name)
    assert reserved and reserved.admitted, suggestion
    assert sorted(reserved.admission.flavors) == suggestion["flavors"]
    SEEN[suggestion["type"]] += 1


def cpu(requests):
    return to_amount("cpu", parse_quantity(requests.get("cpu", 0)))


def check_figures(world, positions):
    by_name = {(p["metadata"]["namespace"], p["metadata"]["name"]): p for p in positions}
    assert set(by_name) == {key for key, w in world.store.workloads.items() if not w.finished}
    assert "PendingEvaluation" not in {position.get("reason") for position in positions}
    for queue in world.cache.order.queues.values():
        ahead = 0
        for workload, whole, local in queue.walk(0):
            position = by_name[workload.key]
            places = (position["positionInClusterQueue"], position["positionInLocalQueue"])
            assert places == (whole, local)
            assert position["ahead"]["count"] == whole
            assert cpu(position["ahead"].get("requests", {})) == ahead
            assert (position["reason"] == "WaitingForPreemptedWorkloads") <= workload.awaits_victims
            ahead += cpu(position["requests"])


async def check_summaries(served, positions):
    for summary in (await served.list("clusterqueuesummaries", ""))["items"]:
        mine = [p for p in positions if p.get("clusterQueueName") == summary["metadata"]["name"]]
        waiting = [p for p in mine if p["phase"] == "Waiting"]
        assert summary.get("reasons", {}) == Counter(p["reason"] for p in waiting)
        assert summary["reserving"] == len(mine) - len(waiting)
        assert cpu(summary["pending"].get("requests", {})) == sum(
            cpu(p["requests"]) for p in waiting
        )
        oldest = min((p["since"] for p in waiting), default=None)
        assert summary.get("oldestPendingSince") == oldest
