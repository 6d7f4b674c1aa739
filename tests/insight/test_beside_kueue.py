"""Observe mode never contradicts Kueue, and says where it may be wrong."""

from pathlib import Path

import pytest
import yaml

from tests import peer
from tests.insight.served import Served
from tests.peer.scenarios import PRIORITIES
from tests.support import objects
from tests.support.depth import share
from tests.support.recordings import FAIR_SHARING
from tests.support.world import World, name_of, verdict_on
from visibility.insight.beside_kueue.agreement import Decision
from visibility.model.kueue.catalog import ConfigMap
from visibility.model.kueue.workload import Admission
from visibility.model.names import Mode
from visibility.model.settings import Settings, parse_settings
from visibility.model.settings.of_kueue import KEY, overridden, read_kueue_settings
from visibility.model.steps import run_to_end
from visibility.sandbox import Node
from visibility.workload import transitions

CASES = Path(__file__).parents[1] / "cases" / "beside-kueue"
RECORDED = peer.load()
CLASSES = [objects.priority_class(*each) for each in PRIORITIES.items()]


def observed(*documents, cpu=2, settings="", **spec):
    basics = (objects.namespace("ns"), objects.flavor(), objects.local_queue())
    queue = objects.cluster_queue(cpu=cpu, **spec)
    world = World(*basics, queue, *documents, mode=Mode.OBSERVE, settings=settings)
    return world, Served(world)


def refused(name, cpu=2, reason="WaitingForQuota", message="no room on the moon", **spec):
    condition = {"type": "QuotaReserved", "status": "False", "reason": reason, "message": message}
    return objects.workload(name, cpu, **spec) | {"status": {"conditions": [condition]}}


async def review(served, *times):
    for now in times:
        run_to_end((await served.source.insight()).refusals.review(now))


async def test_kueues_refusal_wins_and_holds_up_no_other():
    world, served = observed(refused("odd", priority=9), objects.workload("next", 2))
    await review(served, 0, 1)
    odd, following = await served.position("odd"), await served.position("next")
    assert (odd["reason"], odd["positionInClusterQueue"]) == ("WaitingForQuota", 0)
    assert odd["message"] == "Kueue has refused it: no room on the moon."
    assert (odd["estimate"], "approximate" in odd) == ({"basis": "Blocked"}, False)
    assert following["reason"] == "PendingEvaluation"
    assert "Kueue refuses others here" in following["approximateReasons"][0]

    world.delete("Workload", "next")
    assert (await served.preview(objects.job("new", 2)))["wouldStart"]
    world.patch("ClusterQueue", "cq", {"spec": objects.cluster_queue(cpu=1)["spec"]})
    await review(served, 2)
    assert world.snapshot.assumed == {}
    assert (await served.position("odd"))["reason"] == "ExceedsMaxQuota"


async def test_a_refusal_counts_at_once_for_itself_but_not_against_kueue():
    world, served = observed(refused("odd", reason="TopologyPlacementFailed"))
    await review(served, 0, 0.5)
    position = await served.position("odd")
    assert (position["reason"], position["needsChange"]) == ("TopologyPlacementFailed", True)
    assert (world.snapshot.assumed, (await served.source.insight()).agreement.totals) == ({}, {})


async def test_in_a_strict_queue_a_refused_head_does_block():
    documents = (refused("odd", 1, priority=9), objects.workload("next"))
    _, served = observed(*documents, queueingStrategy="StrictFIFO")
    await review(served, 0, 1)
    position = await served.position("next")
    assert (position["reason"], position["estimate"]) == (
        "BehindStrictFIFOHead",
        {"basis": "Blocked"},
    )


async def test_an_older_kueues_news_of_a_preemption_is_no_refusal():
    message = "Pending the preemption of 1 workload(s)"
    _, served = observed(refused("it", reason="Pending", message=message))
    position = await served.position("it")
    assert position["reason"] == "PendingEvaluation"
    assert "preemptor" in position["approximateReasons"][0]


async def test_a_checks_time_to_retry_is_shown():
    world, served = observed(objects.workload("it"))
    retry = {"name": "budget", "state": "Retry", "message": "spent", "requeueAfterSeconds": 60}
    status = {"admissionChecks": [retry], "requeueState": {"requeueAt": "2100-01-01T00:00:00Z"}}
    world.patch("Workload", "it", {"status": status})
    backoff, check = (await served.position("it"))["blockers"][:2]
    assert backoff["until"] == check["until"] == "2100-01-01T00:00:00Z"
    assert check["message"] == "admission check budget is Retry until 2100-01-01T00:00:00Z: spent"


async def test_a_queue_that_keeps_surprising_us_says_so():
    world, served = observed(cpu=1)
    agreement = (await served.source.insight()).agreement
    queue = world.store.cluster_queues.named("cq")
    world.create(objects.workload("first"))
    admission = Admission("cq", verdict_on(world.snapshot, queue, world["first"]).assignments)
    world.write(world["first"], transitions.reserve(world["first"], admission, [], world.now))
    for number in range(3):
        assert (await served.preview(objects.job("new"))).get("approximateReasons") is None
        world.create(objects.workload(name := f"beyond-{number}"))
        assert not verdict_on(world.snapshot, queue, world[name]).viable
        world.write(world[name], transitions.reserve(world[name], admission, [], world.now))
    (reason,) = (await served.preview(objects.job("new")))["approximateReasons"]
    assert reason.startswith("3 of Kueue's last 4 decisions in this ClusterQueue were not as")
    world.write(world["first"], transitions.preempt(world["first"], "InClusterQueue", world.now))
    assert agreement.totals[Decision.PREEMPTION, False] == 1


def kueue_with(text):
    return read_kueue_settings(ConfigMap(namespace="kueue", name="config", data={KEY: text}))


def test_kueues_configuration_fills_in_what_ours_leaves_out():
    kueue = kueue_with(
        f"{FAIR_SHARING}\nresources: {{excludeResourcePrefixes: [a]}}\nfuture: {{x: 1}}\n"
        "integrations: {frameworks: [batch/job, pod, ray.io/rayservice]}\n"
        "featureGates: {TASBalancedPlacement: true, PartialAdmission: true, TLSOptions: false}"
    )
    assert kueue.gates == ("TASBalancedPlacement=true",)
    assert kueue.unmodelled == ("the unknown key future", "previews of ray.io/rayservice")
    text = "fairSharing: {enable: false}"
    merged = overridden(kueue, parse_settings(text)[0], text)
    assert (merged.fair_sharing, merged.resources.exclude_resource_prefixes) == (None, ("a",))
    assert overridden(kueue, Settings(), "").fair_sharing


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("{}", None),
        ("featureGates: {TASBalancedPlacement: true}", None),
        ("featureGates: {PriorityBoost: true}", "Not modelled: Kueue's feature gate PriorityBoost"),
        ("fairSharing: [", "Kueue's configuration cannot be read"),
    ],
)
async def test_no_doubt_no_flag(text, doubt):
    world, served = observed(preemption={"withinClusterQueue": "LowerPriority"})
    world.store.kueue = kueue_with(text)
    preview = await served.preview(objects.job("new"))
    assert preview.get("approximate", False) == bool(doubt)
    reasons = [each[: len(doubt)] for each in preview.get("approximateReasons", ())]
    assert reasons == ([doubt] if doubt else [])


async def test_the_cases_that_once_got_confident_wrong_answers():
    def load(name):
        documents = filter(None, yaml.safe_load_all((CASES / f"{name}.yaml").read_text()))
        return [each for each in documents if each["kind"] != "RoleBinding"]

    nodes = [Node(f"a{n}", pool="a100", gpus=8, labels={"rack": f"r{n // 2}"}) for n in range(4)]
    manifests = (node.manifest() for node in nodes)
    world = World(*load("cluster"), *manifests, mode=Mode.OBSERVE, settings=FAIR_SHARING)
    served, (rack3,), (two,), (fair,) = Served(world), load("rack3"), load("two"), load("fair")

    never = await served.preview(rack3)
    assert (never["wouldStart"], never["needsChange"]) == (False, True)
    assert never["message"].endswith("needs 3 nodes in one rack; the largest rack has 2.")
    world.submit(rack3)
    assert (await served.preview(two))["wouldStart"]
    world.submit(*load("hog"))
    preempting = await served.preview(fair)
    assert (preempting["wouldStart"], preempting["victims"]) == (True, 1)
    assert "approximate" not in never | preempting


async def test_previews_agree_with_what_a_running_kueue_did():
    checked, wrong = 0, []
    for name, recording in RECORDED.items():
        world = World(*CLASSES, *recording["objects"], mode=Mode.OBSERVE, settings=FAIR_SHARING)
        served = Served(world)
        for step in recording["steps"]:
            world.now += 5
            if job := step.get("submit"):
                preview, checked = await served.preview(job), checked + 1
                (stored,) = (w for w in step["workloads"] if _is_of(w, job))
                if not peer.agrees(preview, stored):
                    wrong.append((name, job["metadata"]["name"], preview.get("approximateReasons")))
            world.create(*step["workloads"])
    assert checked >= 1000
    assert len(wrong) <= checked // 100
    assert [each for each in wrong if not each[2]] == []


def test_from_each_recorded_state_we_admit_as_kueue_did():
    """The same Workloads run, on the same flavors, with their pods on the same nodes.

    When several contend for what is freed, the winner in Kueue depends on its timing.
    """
    steps = [each for name in share(list(RECORDED), one_in=5) for each in _replayed(name)]
    differing = [(where, moved) for where, moved, is_same in steps if not is_same]
    assert [where for where, moved in differing if moved <= 1] == []
    assert len(differing) <= len(steps) * 0.03


def _replayed(name):
    """For each step: how many Workloads either side has changed, and whether both end alike."""
    recording = RECORDED[name]
    theirs = World(*CLASSES, *recording["objects"], mode=Mode.OBSERVE)
    for index, step in enumerate(recording["steps"]):
        ours = World(*theirs.documents.values(), settings=FAIR_SHARING)
        before = _running(theirs)
        theirs.create(*step["workloads"])
        stored = list(theirs.store.workloads.values())
        ours.now = 1 + max(c.since for w in stored for c in w.conditions)
        if job := step.get("submit"):
            ours.create(*(w | {"status": {}} for w in step["workloads"] if _is_of(w, job)))
        else:
            ours.complete("/".join(next(w.key for w in stored if name_of(w) == step["finish"])))
        ours.settle()
        moved = max(len(step["workloads"]), len(before.keys() ^ _running(ours).keys()))
        yield f"{name} step {index}", moved, _running(ours) == _running(theirs)


def _is_of(workload, job):
    metadata = workload["metadata"]
    theirs = (metadata["namespace"], metadata["ownerReferences"][0]["name"])
    return theirs == (job["metadata"]["namespace"], job["metadata"]["name"])


def _running(world):
    workloads = world.store.workloads.values()
    return {name_of(w): w.admission.assignments for w in workloads if w.admitted}
