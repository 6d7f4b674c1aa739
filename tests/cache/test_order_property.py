"""The incremental order equals a plain sort of the stored objects, after any sequence of events."""

import random
from datetime import datetime

import pytest

from tests.support import objects
from tests.support.depth import share
from tests.support.world import World
from visibility.model import names
from visibility.model.names import Mode
from visibility.model.times import format_micros, format_time

CLUSTER_QUEUES = ["a", "b"]
LOCAL_QUEUES = [(namespace, name) for namespace in ("x", "y") for name in ("p", "q")]
SETTINGS = [
    "",
    "admissionFairSharing: {usageHalfLifeTime: 1h}",
    "waitForPodsReady: {requeuingStrategy: {timestamp: Creation}}",
]
START = 1_800_000_000


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("seed", share(range(25), one_in=3))
def test_incremental_order_equals_a_plain_sort(seed, mode):
    rng, world, settings = random.Random(seed), World(mode=mode, seed=seed), ""
    longest = 0
    for _ in range(300):
        if rng.random() < 0.02:
            world.configure(settings := rng.choice(SETTINGS))
        rng.choices(EVENTS, WEIGHTS)[0](rng, world)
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


def put_workload(rng, world):
    """Creates one, replaces it with another UID, or changes any of its fields."""
    namespace, queue = rng.choice(LOCAL_QUEUES)
    name = f"w{rng.randrange(30)}"
    annotations = {}
    if rng.random() < 0.6:
        stamp = (START + rng.randrange(3)) * 10**6 + rng.randrange(4)
        annotations[names.SUBMITTED_AT_ANNOTATION] = format_micros(stamp)
    if rng.random() < 0.05:
        annotations[names.GATES_ANNOTATION] = "example.com/gate"
    document = objects.workload(
        name,
        namespace=namespace,
        queue=queue,
        annotations=annotations,
        priority=rng.choice([None, 0, 0, 7, -(2**31), 2**31 - 1]),
        active=rng.random() < 0.95,
    )
    kinds = [
        ("QuotaReserved", "False", "WaitingForQuota"),
        ("QuotaReserved", "False", "WaitingForPreemptedWorkloads"),
        ("QuotaReserved", "False", "OnHold"),
        ("QuotaReserved", "True", "QuotaReserved"),
        ("Finished", "True", "Succeeded"),
        ("Evicted", "True", "Preempted"),
        ("Evicted", "True", "PodsReadyTimeout"),
        ("Evicted", "True", "AdmissionCheck"),
        ("Evicted", "False", "PodsReadyTimeout"),
    ]
    when = format_time(START + rng.randrange(2, 5))
    conditions = {
        type_: {"type": type_, "status": status, "reason": reason, "lastTransitionTime": when}
        for type_, status, reason in rng.sample(kinds, rng.choice([0, 0, 1, 1, 2]))
    }
    document["status"] = {"conditions": list(conditions.values())}
    if rng.random() < 0.05:
        document["status"]["requeueState"] = {"count": 1, "requeueAt": format_time(START + 60)}
    document["metadata"]["creationTimestamp"] = format_time(START + rng.randrange(3))
    if (old := world.documents.get(("Workload", namespace, name))) and rng.random() < 0.8:
        document["metadata"]["uid"] = old["metadata"]["uid"]
    world.create(document)


def put_local_queue(rng, world):
    namespace, name = rng.choice(LOCAL_QUEUES)
    document = objects.local_queue(
        name,
        rng.choice(["a", "a", "b"]),
        namespace,
        stopPolicy=rng.choice(["None"] * 6 + ["Hold", "HoldAndDrain"]),
        fairSharing={"weight": rng.choice([1, 1, 2, 0])},
    )
    consumed = {"consumedResources": {"cpu": rng.randrange(3)}}
    document["status"] = {"fairSharing": {"admissionFairSharingStatus": consumed}}
    document["metadata"]["uid"] = rng.choice(["same"] * 4 + ["other"])
    world.create(document)


def put_cluster_queue(rng, world):
    document = objects.cluster_queue(
        rng.choice(CLUSTER_QUEUES),
        queueingStrategy=rng.choice(["StrictFIFO", "BestEffortFIFO"]),
        stopPolicy=rng.choice(["None", "Hold"]),
    )
    if rng.random() < 0.7:
        document["spec"]["admissionScope"] = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    document["metadata"]["uid"] = rng.choice(["same"] * 4 + ["other"])
    world.create(document)


def delete_something(rng, world):
    if world.documents:
        kind, namespace, name = rng.choice(list(world.documents))
        world.delete(kind, f"{namespace}/{name}")


EVENTS = (put_workload, put_local_queue, put_cluster_queue, delete_something)
WEIGHTS = (60, 15, 8, 12)
