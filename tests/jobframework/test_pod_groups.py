"""Groups of pods under deletion, failure, eviction and restart."""

import itertools
import random

import pytest

from tests.jobframework.pod_world import GRACE, PodWorld
from tests.support import objects
from tests.support.depth import THOROUGH
from tests.support.frameworks import pod
from visibility.insight.insight import Insight
from visibility.jobframework.pods.lifecycle import REPLACEMENT_SECONDS
from visibility.model import names

QUOTA = 6
# The cpu of each member. None stands for Pods that are in no group.
GROUPS = {"pair": (1, 1), "mixed": (2, 1, 1), "one": (3,), None: (2,)}


def cpu_of(document):
    return int(document["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def reserved(world, name=None):
    workloads = (w for w in world.store.workloads.values() if name in (None, w.name))
    return sum(sum(each.usage.values()) for each in workloads) // 1000


def check_that_every_pod_is_paid_for(world):
    used = {}
    for name in world.running():
        workload = world.pods[name]["metadata"]["annotations"][names.WORKLOAD_ANNOTATION]
        used[workload] = used.get(workload, 0) + cpu_of(world.pods[name])
    assert all(cpu <= reserved(world, workload) for workload, cpu in used.items()), used
    assert reserved(world) <= QUOTA


def add(world, group, cpu, counter=itertools.count(), **options):  # noqa: B008
    world.add_pod(pod(name := f"p{next(counter)}", cpu, group, len(GROUPS[group]), **options))
    return name


def disturb(world, rng):
    group, pods, running = rng.choice(list(GROUPS)), sorted(world.pods), world.running()
    workloads = sorted(name for _, name in world.store.workloads)
    match rng.randrange(14):
        case 0 | 1:
            for cpu in GROUPS[group]:
                add(world, group, cpu)
        case 2 | 3:
            last = {names.RETRIABLE_ANNOTATION: "false"} if rng.random() < 0.1 else {}
            add(world, group, rng.choice((*GROUPS[group], 5)), annotations=last)
        case 4 if pods:
            world.delete_pod(rng.choice(pods))
        case 5 | 6 | 7 if running:
            world.end_pod(rng.choice(running), rng.choice(("Succeeded", "Failed")))
        case 8 if "urgent" in workloads:
            world.delete("Workload", "urgent")
        case 8:
            world.create(objects.workload("urgent", rng.randint(2, QUOTA), priority=10))
        case 9 if workloads:
            world.delete_workload(rng.choice(workloads))
        case 10:
            world.restart()
        case 11:
            stop_terminating(world)
            world.now += rng.choice((1, REPLACEMENT_SECONDS))


def stop_terminating(world):
    for name in world.terminating():
        world.end_pod(name, "Failed")


def groups_of(world, pods):
    return {world.pods[name]["metadata"]["labels"].get(names.POD_GROUP_LABEL) for name in pods}


@pytest.mark.parametrize("seed", range(2000 if THOROUGH else 120))
def test_no_pod_runs_unpaid_no_quota_leaks_and_no_pod_stays_gated(seed):
    rng, world = random.Random(seed), PodWorld(QUOTA)

    def check():
        check_that_every_pod_is_paid_for(world)

    for _ in range(80):
        disturb(world, rng)
        for _ in range(rng.randrange(4)):
            if keys := world.keys():
                world.step(rng.choice(keys), most_pods=rng.choice((1, None)))
            check()
            world.settle()
        check()

    if ("ns", "urgent") in world.store.workloads:
        world.delete("Workload", "urgent")
    for _ in range(40):
        world.come_to_rest(check)
        for name in world.running():
            world.end_pod(name, "Succeeded")
        world.come_to_rest(check)
        if world.running():
            continue
        world.now += REPLACEMENT_SECONDS
        world.come_to_rest(check)
        if not (world.gated() or world.running()):
            break
        # What is left must lack pods or be too large for the queue, and its user can mend both.
        for key in world.keys() if not world.running() else ():
            mend(world, key)
    assert (world.gated(), world.running(), reserved(world)) == ([], [], 0)

    for name in list(world.pods):
        world.delete_pod(name)
    world.come_to_rest(check)
    assert (world.pods, dict(world.store.workloads)) == ({}, {})


def mend(world, key):
    group, workload = world.store.jobs.get(("pod", *key)), world.store.workloads.find(key)
    gated = [each.name for each in group.members if each.is_gated] if group else []
    if not gated:
        return
    if workload and workload.waiting_reason == "ExceedsMaxQuota":
        for name in gated:
            world.delete_pod(name)
    elif workload is None:
        assert group.awaits
        add(world, key[1], 1)
    elif workload.when("WaitingForReplacementPods"):
        for each in workload.pod_sets:
            add(world, key[1], dict(each.shape.demand.containers[0].requests)["cpu"] // 10**9)
    else:
        # The quota is held by a group that awaits replacements, and is mended in this round.
        assert workload.waiting_reason == "WaitingForQuota" and reserved(world)


@pytest.fixture
def world():
    return PodWorld(QUOTA)


def start(world, group):
    members = [add(world, group, cpu) for cpu in GROUPS[group]]
    world.come_to_rest()
    return members


def why(world, name):
    insight = Insight(world.cache)
    (cause, *_) = insight.position(insight.position_index.find(("ns", name)), world.now).why.causes
    return cause.reason, cause.message, cause.permanent


def test_a_group_starts_whole_or_not_at_all_and_says_what_it_lacks(world):
    add(world, "mixed", 2)
    world.come_to_rest()
    reason, message, permanent = why(world, "mixed")
    assert (reason, permanent, world.running()) == ("IncompletePodGroup", False, [])
    assert message.startswith("2 of the 3 Pods of its group are missing")

    start(world, "one")
    add(world, "mixed", 1)
    add(world, "mixed", 1)
    world.come_to_rest()
    assert (groups_of(world, world.running()), why(world, "mixed")[0]) == (
        {"one"},
        "WaitingForQuota",
    )
    assert sorted(each.count for each in world["mixed"].pod_sets) == [1, 2]


def test_a_group_takes_its_place_when_its_last_pod_arrives(world):
    world.create(objects.workload("urgent", QUOTA))
    world.settle()
    add(world, "pair", 1)
    add(world, "one", 3)
    add(world, "pair", 1)
    world.come_to_rest()
    assert world["one"].submitted_at < world["pair"].submitted_at


def test_a_failed_member_is_replaced_on_the_same_quota_but_not_by_a_larger_one(world):
    first, second = start(world, "pair")
    world.end_pod(first, "Failed")
    larger = add(world, "pair", 2)
    world.come_to_rest()
    assert larger not in world.pods
    assert world["pair"].when("WaitingForReplacementPods").message.startswith("1 of the 2 Pods")

    replacement = add(world, "pair", 1)
    world.come_to_rest()
    assert (world.running(), reserved(world)) == ([second, replacement], 2)
    assert not world.pods[first]["metadata"]["finalizers"]


def test_a_member_that_succeeds_gives_back_its_quota(world):
    for name, left in zip(start(world, "mixed"), (2, 1, 0), strict=True):
        world.end_pod(name, "Succeeded")
        world.come_to_rest()
        assert reserved(world) == left
    assert world["mixed"].when("Finished").message == "Pods succeeded: 3/3"


def test_an_evicted_group_holds_quota_until_its_pods_stop_and_keeps_its_place(world):
    members = start(world, "pair")
    uid = world["pair"].uid
    world.create(objects.workload("urgent", QUOTA, priority=10))
    world.come_to_rest()
    assert (world.terminating(), world["urgent"].admitted) == (members, False)
    stop_terminating(world)
    world.come_to_rest()
    assert world["urgent"].admitted

    world.finish("urgent")
    add(world, "pair", 1)
    world.come_to_rest()
    assert (world.running(), why(world, "pair")[0]) == ([], "WaitingForReplacementPods")
    add(world, "pair", 1)
    world.come_to_rest()
    assert (len(world.running()), world["pair"].uid, members[0] in world.pods) == (2, uid, False)


def test_a_pod_on_a_dead_node_holds_quota_only_for_its_grace_period(world):
    (name,) = start(world, "one")
    world.delete_pod(name)
    world.come_to_rest()
    assert reserved(world) == 3
    world.now += GRACE + 1
    world.come_to_rest()
    assert reserved(world) == 0


def test_a_name_can_be_used_again_while_the_last_groups_pods_are_kept(world):
    for name in start(world, "pair"):
        world.end_pod(name, "Succeeded")
    world.come_to_rest()
    assert start(world, "pair") == world.running()
