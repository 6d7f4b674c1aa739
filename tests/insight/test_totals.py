"""Each unfinished Workload is in exactly one total, and can be listed from it."""

import random
from collections import Counter

import pytest

from apiservice import StatusError
from tests.insight.served import Served, names
from tests.support import objects
from tests.support.depth import THOROUGH
from tests.support.world import World
from visibility.insight.explain.states import State
from visibility.model.names import HOLD_ANNOTATION

LOCAL = [(namespace, f"lq{n}") for namespace in ("a", "b") for n in range(3)]


def troubled_world(rng):
    world = World(objects.flavor(), objects.admission_check("check"), *map(objects.namespace, "ab"))
    oddities = [
        {},
        {"queueingStrategy": "StrictFIFO"},
        {"flavor": "missing"},
        {"admissionChecksStrategy": {"admissionChecks": [{"name": "check"}]}},
    ]
    world.create(*(objects.cluster_queue(f"cq{n}", 3, **rng.choice(oddities)) for n in range(3)))
    world.create(*(objects.local_queue(name, f"cq{rng.randrange(4)}", ns) for ns, name in LOCAL))
    world.create(objects.limit(max_running=rng.randrange(3), namespace="a"))
    for n in range(120):
        fields = {
            "namespace": rng.choice("ab"),
            "queue": rng.choice(["lq0", "lq1", "lq2", "lq2", "mistyped", None]),
            "labels": rng.choice([{}, {}, {"app": "batch"}]),
            "annotations": {HOLD_ANNOTATION: "true"} if rng.random() < 0.1 else {},
        }
        world.submit(objects.job(f"job-{n}", rng.choice([1, 1, 2, 9]), **fields))
    stop = {"spec": {"stopPolicy": rng.choice(["Hold", "HoldAndDrain"])}}
    first, second = map("/".join, rng.sample(LOCAL, 2))
    world.patch("LocalQueue", first, stop)
    world.delete("LocalQueue", second)
    world.patch("ClusterQueue", "cq1", stop if rng.random() < 0.3 else {})
    if rng.random() < 0.5:
        world.delete("ClusterQueue", "cq2")
    return world


@pytest.mark.parametrize("seed", range(200 if THOROUGH else 12))
@pytest.mark.parametrize(
    ("kind", "namespace"), [("ClusterQueue", ""), ("LocalQueue", ""), ("LocalQueue", "a")]
)
async def test_totals_add_up_and_lead_to_their_workloads(seed, kind, namespace):
    served = Served(troubled_world(random.Random(seed)))
    everyone = (await served.list(namespace=namespace))["items"]
    summaries = await served.list(f"{kind.lower()}summaries", namespace)
    field = f"{kind[0].lower()}{kind[1:]}Name"
    totals = [(summaries["withoutQueue"], namespace, {"withoutQueue": kind})]
    for each in summaries["items"]:
        selector = {"fieldSelector": f"{field}={each['metadata']['name']}"}
        totals.append((each, each["metadata"].get("namespace", ""), selector))

    reached = Counter()
    for total, where, scope in totals:
        for state in State:
            page = await served.list(namespace=where, orderBy="queue", state=state, **scope)
            assert page["total"] == total.get("states", {}).get(state, 0), (scope, state)
            assert {item["state"] for item in page["items"]} <= {state}
            reached.update(item["metadata"]["uid"] for item in page["items"])
    assert reached == Counter(item["metadata"]["uid"] for item in everyone)


async def test_queue_order_pages_by_offset_with_the_very_name_first():
    world = World.with_queue()
    world.submit(*(objects.workload(name) for name in ("runs-a", "z-a", "b-a", "a", "m-a")))
    served = Served(world)
    assert names(await served.list(orderBy="queue")) == ["z-a", "b-a", "a", "m-a", "runs-a"]
    page = await served.list(orderBy="queue", offset=1, limit=2)
    assert (names(page), page["total"]) == (["b-a", "a"], 5)
    assert names(await served.list(orderBy="queue", nameContains="a"))[:2] == ["a", "z-a"]


@pytest.mark.parametrize(
    "query",
    [
        {"orderBy": "name"},
        {"state": "Stuck"},
        {"orderBy": "queue", "state": "stuck"},
        {"orderBy": "queue", "withoutQueue": "Cohort"},
        {"orderBy": "queue", "continue_": "x"},
    ],
)
async def test_what_cannot_be_honoured_is_refused(query):
    with pytest.raises(StatusError) as refusal:
        await Served(World.with_queue()).list(**query)
    assert refusal.value.code == 400


async def test_a_position_has_an_owner_and_a_lasting_uid_of_its_own():
    world = World.with_queue()
    world.submit(objects.job("train"), objects.workload("bare"))
    for name, kind in (("train", "Job"), ("bare", "Workload")):
        metadata = (await Served(world).position(name))["metadata"]
        (owner,) = metadata["ownerReferences"]
        workload = world[name]
        assert (owner["kind"], owner["name"]) == (kind, name)
        assert owner["uid"] == (workload.job_uid or workload.uid)
        assert metadata["uid"] not in (workload.job_uid, workload.uid)
        assert metadata == (await Served(world, world.fresh_cache()).position(name))["metadata"]
