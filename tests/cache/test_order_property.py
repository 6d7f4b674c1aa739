"""The incremental order equals a plain sort of the stored objects, after any sequence of events."""

import random
from datetime import datetime

import pytest

from tests.cache.random_events import CLUSTER_QUEUES, random_event
from tests.support.depth import share
from tests.support.world import World
from visibility.model import names
from visibility.model.names import Mode

SETTINGS = [
    "",
    "admissionFairSharing: {usageHalfLifeTime: 1h}",
    "waitForPodsReady: {requeuingStrategy: {timestamp: Creation}}",
]


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("seed", share(range(25), one_in=3))
def test_incremental_order_equals_a_plain_sort(seed, mode):
    rng, world, settings = random.Random(seed), World(mode=mode, seed=seed), ""
    longest = 0
    for _ in range(300):
        if rng.random() < 0.02:
            world.configure(settings := rng.choice(SETTINGS))
        random_event(rng, world)
        for name in CLUSTER_QUEUES:
            expected = plain_sort(world.documents, name, settings, mode)
            check(world.cache, name, expected, rng)
            longest = max(longest, len(expected or ()))
    assert longest >= 5


def check(cache, name, expected, rng):
    order = cache.order.queues.get(name)
    if expected is None:
        assert order is None
        return
    offset = rng.randrange(len(expected) + 2)
    assert len(order) == len(expected)
    assert plain(order.walk(0)) == expected
    assert plain(order.walk(offset)) == expected[offset:]
    assert plain(cache.order.place(cache.store.workloads[e[0]]) for e in expected) == expected
    for key in {queue for _, queue, _, _ in expected}:
        own = [entry for entry in expected if entry[1] == key]
        assert (
            plain(order.walk_local_queue(cache.order.lq_orders[key], offset // 2))
            == own[offset // 2 :]
        )


def plain(placed):
    return [(w.key, w.local_queue, whole, local) for w, whole, local in placed]


def plain_sort(documents, name, settings, mode):
    """Written from the documented rules, on the raw objects."""
    queue = documents.get(("ClusterQueue", "", name))
    if queue is None:
        return None
    rows = []
    for (kind, namespace, own_name), workload in documents.items():
        if kind != "Workload":
            continue
        metadata, spec, status = workload["metadata"], workload["spec"], workload["status"]
        local = documents.get(("LocalQueue", namespace, spec["queueName"]))
        true = {c["type"]: c for c in status["conditions"] if c["status"] == "True"}
        reasons = {c["reason"] for c in status["conditions"] if c["type"] == "QuotaReserved"}
        if (
            local is None
            or local["spec"]["clusterQueue"] != name
            or local["spec"]["stopPolicy"] != "None"
            or not spec["active"]
            or true.keys() & {"Finished", "QuotaReserved"}
            or "OnHold" in reasons
            or status.get("requeueState")
            or names.GATES_ANNOTATION in metadata["annotations"]
        ):
            continue
        usage = 0
        if "FairSharing" in settings and "admissionScope" in queue["spec"]:
            consumed = local["status"]["fairSharing"]["admissionFairSharingStatus"]
            weight = local["spec"]["fairSharing"]["weight"]
            usage = consumed["consumedResources"]["cpu"] / weight if weight else float("inf")
        stamp = metadata["annotations"].get(names.SUBMITTED_AT_ANNOTATION)
        stamp = stamp if mode is Mode.ADMIT else None
        second = seconds(stamp or metadata["creationTimestamp"])
        moving = {"AdmissionCheck"} | (set() if "Creation" in settings else {"PodsReadyTimeout"})
        if "Evicted" in true and true["Evicted"]["reason"] in moving:
            second = seconds(true["Evicted"]["lastTransitionTime"])
        sticky = "WaitingForPreemptedWorkloads" in reasons
        sticky &= queue["spec"]["queueingStrategy"] == "BestEffortFIFO"
        key = (usage, not sticky, -(spec["priority"] or 0), second, stamp or "~", metadata["uid"])
        rows.append((key, (namespace, own_name), (namespace, spec["queueName"])))
    rows.sort()
    return [
        (key, queue, index, sum(earlier[2] == queue for earlier in rows[:index]))
        for index, (_, key, queue) in enumerate(rows)
    ]


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())
