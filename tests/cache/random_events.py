"""Random changes to a World's Workloads and queues, on few names so that they collide."""

from tests.support import objects
from visibility.model import names
from visibility.model.times import format_micros, format_time

CLUSTER_QUEUES = ["a", "b"]
LOCAL_QUEUES = [(namespace, name) for namespace in ("x", "y") for name in ("p", "q")]
START = 1_800_000_000


def random_event(rng, world):
    events = (put_workload, put_local_queue, put_cluster_queue, delete_something)
    rng.choices(events, (60, 15, 8, 12))[0](rng, world)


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
