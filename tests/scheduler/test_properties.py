"""Invariants of admission over seeded random clusters and event sequences."""

import random
from collections import Counter

import pytest

from tests.support import objects
from tests.support.depth import share
from tests.support.world import World, verdict_on
from visibility.model.kueue.workload import Admission
from visibility.model.vocabulary import PREEMPTED, Waiting
from visibility.scheduler.scheduler import Scheduler
from visibility.scheduler.verdict import Fit
from visibility.workload.obstacles import obstacles

FLAVORS = ("near", "far")
QUEUES = ("a", "b", "c", "d")
# The last three once led to endless preemption, or to a restart that changed the outcome.
SEEDS = [*share(range(120), one_in=10), 155, 267, 476]
SEEN = Counter()


@pytest.mark.parametrize("seed", SEEDS)
def test_invariants_hold_over_random_events(seed):
    run(seed)


def test_the_events_reach_the_cases_that_matter():
    """Or the invariants would hold for want of anything to check."""
    if not SEEN:
        for seed in SEEDS:
            run(seed)
    wanted = ("InClusterQueue", "InCohortReclamation", "InCohortReclaimWhileBorrowing")
    assert all(SEEN[case] for case in (*wanted, "borrowed", "partial", "several victims")), SEEN


def run(seed):
    rng = random.Random(seed)
    world = random_world(rng, seed)
    for number in range(50):
        rng.choices(EVENTS, WEIGHTS)[0](rng, world, number)
        world.now += rng.choice([0, 0, 1])
        world.settle(lambda outcome: check_cycle(world, outcome))
        check_nothing_could_start(world)
        check_restart(world)
        if rng.random() < 0.1:
            world.restart()


# The invariants.


def check_cycle(world, outcome):
    stored = {key: w for key, w in world.store.workloads.items() if w.reservation}
    admitted = [new for old, new in outcome.changes if new.reservation and not old.reservation]
    for index, workload in enumerate(admitted):
        assert allowed(
            world, [*stored.values(), *admitted[:index]], workload.admission, workload.usage
        )
        SEEN["partial"] += workload.admission.assignments[0].count < workload.pod_sets[0].count
    victims = [new for old, new in outcome.changes if new.evicted and not old.evicted]
    SEEN.update(victim.when(PREEMPTED).reason for victim in victims)
    if victims:
        check_victims(world, victims)


def allowed(world, holders, admission, wanted, borrowing=True):
    """The quota rules, recomputed from the raw objects: may this be added to these holders?"""
    nodes = {
        (kind, name): document["spec"]
        for (kind, _, name), document in world.documents.items()
        if kind in ("ClusterQueue", "Cohort")
    }
    reserved = [(w.admission.cluster_queue, w.usage) for w in holders]

    def parent(node):
        name = nodes[node].get("cohortName") or nodes[node].get("parentName")
        return ("Cohort", name) if name else None

    def figures(node, fr, usages):
        """Capacity, the part of it that is not lent, usage, and the borrowing limit."""
        flavors = [f for group in nodes[node]["resourceGroups"] for f in group["flavors"]]
        entry = next((f["resources"][0] for f in flavors if f["name"] == fr.flavor), {})
        capacity = entry.get("nominalQuota", 0) * 1000
        used = sum(u.get(fr, 0) for queue, u in usages if ("ClusterQueue", queue) == node)
        for child in (other for other in nodes if parent(other) == node):
            child_capacity, child_kept, child_used, _ = figures(child, fr, usages)
            capacity += child_capacity - child_kept
            used += max(0, child_used - child_kept)
        kept = max(0, capacity - entry["lendingLimit"] * 1000) if "lendingLimit" in entry else 0
        return capacity, kept, used, entry.get("borrowingLimit", float("inf")) * 1000

    def free(node, fr):
        capacity, kept, used, limit = figures(node, fr, reserved)
        if parent(node) is None:
            return capacity - used
        within_limit = capacity - kept - max(0, used - kept) + limit
        return max(0, kept - used) + min(free(parent(node), fr), within_limit)

    queue = ("ClusterQueue", admission.cluster_queue)
    for fr, amount in wanted.items():
        capacity, _, used, _ = figures(queue, fr, reserved)
        if amount > free(queue, fr) or (not borrowing and used + amount > capacity):
            return False
        SEEN["borrowed"] += used + amount > capacity
    return True


def check_victims(world, victims):
    """Each was needed by some Workload that now waits for it, and none of its fellows was spare."""
    before = world.fresh_cache().snapshot
    holders = [w for w in before.store.workloads.values() if w.reservation]
    justified = set()
    for workload in before.store.workloads.values():
        current = world.snapshot.current(workload.key)
        if not (current.awaits_victims and workload.admissible):
            continue
        if (queue := before.store.cluster_queue_of(workload.local_queue)) is None:
            continue
        verdict = verdict_on(before, queue, workload)
        chosen = {victim.holder.workload.key for victim in verdict.victims}
        if not chosen:
            continue
        admission = Admission(queue.name, verdict.assignments)

        def fits(gone, borrowing, admission=admission, usage=verdict.usage):
            rest = [holder for holder in holders if holder.key not in gone]
            return allowed(world, rest, admission, usage, borrowing)

        assert any(
            fits(chosen, borrowing) and not any(fits(chosen - {key}, borrowing) for key in chosen)
            for borrowing in (True, False)
        )
        assert not fits(set(), True)
        SEEN["several victims"] += len(chosen) > 1
        justified |= chosen
    assert {victim.key for victim in victims} <= justified


def check_nothing_could_start(world):
    """Asks about every waiting Workload, with none of the grouping and parking."""
    cache = world.fresh_cache()
    verdicts = {}
    for name, order in cache.order.queues.items():
        queue = cache.store.cluster_queues.named(name)
        for workload, _, _ in order.walk(0):
            if workload.admissible and not any(obstacles(cache.snapshot, workload)):
                verdicts[workload.key] = (queue, verdict_on(cache.snapshot, queue, workload))
                if queue.policy.strict:
                    break
    # A head that waits for quota it is entitled to keeps that quota from the rest of its cohort.
    keeping = {
        cache.snapshot.quota.queues[queue.name].root
        for key, (queue, verdict) in verdicts.items()
        if (queue.policy.strict and verdict.fit is Fit.ENTITLED)
        or (verdict.victims and all(v.holder.workload.evicted for v in verdict.victims))
    }
    for key, (queue, verdict) in verdicts.items():
        if cache.snapshot.quota.queues[queue.name].root not in keeping:
            assert not verdict.viable, f"{key} could start"
            assert world.store.workloads[key].waiting_reason not in ("", Waiting.FOR_VICTIMS)


def check_restart(world):
    restarted = world.fresh_cache()
    assert positions(restarted) == positions(world.cache)
    assert usage(restarted) == usage(world.cache)
    scheduler = Scheduler(restarted.snapshot)
    while not scheduler.idle:
        assert scheduler.run_step(world.now).changes == []


def positions(cache):
    return {
        name: [(w.key, whole, local) for w, whole, local in order.walk(0)]
        for name, order in cache.order.queues.items()
    }


def usage(cache):
    nodes = [*cache.snapshot.quota.queues.values(), *cache.snapshot.quota.cohorts.values()]
    return {(node.name, fr): n for node in nodes for fr, n in node.usage.items() if n}


# The clusters and the events.


def random_world(rng, seed):
    sharing = "admissionFairSharing: {usageHalfLifeTime: 10m}" if seed % 4 == 0 else ""
    world = World(*map(objects.flavor, FLAVORS), settings=sharing, seed=seed)
    world.slow_pods = seed % 2 == 0
    world.create(objects.cohort("top", random_quotas(rng, limits=False) if seed % 3 == 0 else {}))
    for name in ("left", "right"):
        quotas = random_quotas(rng, limits=True) if rng.random() < 0.4 else {}
        world.create(objects.cohort(name, quotas, parentName="top"))
    for name in QUEUES:
        world.create(random_queue(rng, name), objects.namespace(name))
        world.create(*(objects.local_queue(local, name, name) for local in ("p", "q")))
    for value in range(3):
        world.create(objects.priority_class(f"p{value}", value))
    return world


def random_quotas(rng, limits):
    def quota():
        entry = {"nominalQuota": rng.randrange(5)}
        if limits and rng.random() < 0.3:
            entry["borrowingLimit"] = rng.randrange(4)
        if limits and rng.random() < 0.3:
            entry["lendingLimit"] = rng.randint(0, entry["nominalQuota"])
        return entry

    return {flavor: {"cpu": quota()} for flavor in rng.sample(FLAVORS, rng.choice([1, 2]))}


def random_queue(rng, name):
    cohort = rng.choice(["top", "left", "left", "right", ""])
    reclaim = rng.choice(["Never", "LowerPriority", "Any"])
    borrow = "Never" if reclaim == "Never" else rng.choice(["Never", "LowerPriority"])
    either = ["MayStopSearch", "TryNextFlavor"]
    queue = objects.cluster_queue(
        name,
        quotas=random_quotas(rng, limits=bool(cohort)),
        cohortName=cohort,
        queueingStrategy=rng.choice(["StrictFIFO", "BestEffortFIFO", "BestEffortFIFO"]),
        flavorFungibility={
            "whenCanBorrow": rng.choice(either),
            "whenCanPreempt": rng.choice(either),
        },
        preemption={
            "withinClusterQueue": rng.choice(
                ["Never", "LowerPriority", "LowerOrNewerEqualPriority"]
            ),
            "reclaimWithinCohort": reclaim,
            "borrowWithinCohort": {"policy": borrow, "maxPriorityThreshold": rng.choice([None, 0])},
        },
        admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"},
    )
    queue["metadata"]["uid"] = name
    return queue


def submit(rng, world, number):
    parallelism = rng.choice([1, 1, 2, 3])
    partial = parallelism > 1 and rng.random() < 0.3
    world.queue_job(
        objects.job(
            f"job{number}",
            rng.choice([1, 1, 2]),
            namespace=rng.choice(QUEUES),
            queue=rng.choice("pq"),
            priority=f"p{rng.randrange(3)}",
            parallelism=parallelism,
            annotations={"kueue.x-k8s.io/job-min-parallelism": "1"} if partial else {},
        )
    )


def pick(rng, world, wanted=lambda workload: True):
    """`namespace/name` of an unfinished Workload, in a list that is empty if there is none."""
    found = sorted(k for k, w in world.store.workloads.items() if not w.finished and wanted(w))
    return ["/".join(rng.choice(found))] if found else []


def finish(rng, world, number):
    for name in pick(rng, world, lambda workload: workload.admitted):
        world.complete(name)


def delete(rng, world, number):
    for name in pick(rng, world):
        world.delete("Workload", name)


def stop_pods(rng, world, number):
    world.stop_pods(*pick(rng, world, lambda workload: workload.evicted and workload.reservation))


def edit_workload(rng, world, number):
    edit = rng.choice([{"priority": rng.randrange(3)}, {"active": rng.random() < 0.5}])
    for name in pick(rng, world):
        world.patch("Workload", name, {"spec": edit})


def edit_queue(rng, world, number):
    world.create(random_queue(rng, rng.choice(QUEUES)))


def hold(rng, world, number):
    name = rng.choice(QUEUES)
    target = rng.choice([("ClusterQueue", name), ("LocalQueue", f"{name}/p")])
    policy = rng.choice(["None", "None", "Hold", "HoldAndDrain"])
    world.patch(*target, {"spec": {"stopPolicy": policy}})


EVENTS = (submit, finish, delete, stop_pods, edit_workload, edit_queue, hold)
WEIGHTS = (55, 12, 4, 15, 6, 4, 4)
