"""Lists of positions, summaries, `admittedworkloads` and `detail=true`."""

import msgspec
import pytest

from apiservice import StatusError
from tests.insight.served import Served, names
from tests.support import objects
from tests.support.objects import job, workload
from tests.support.world import World
from visibility.api.lists import paging, selection
from visibility.api.models.members import AdmittedWorkloadsSummary
from visibility.api.models.summaries import ClusterQueueSummary, LocalQueueSummary


@pytest.fixture
def served():
    """Three run in cq, two of them on quota that `lender` lends. Three more wait."""
    world = World.with_queue(1, cohortName="leaf")
    side = objects.local_queue("side")
    side["metadata"]["labels"] = {"tier": "gold"}
    world.create(
        side,
        objects.cohort("leaf", parentName="root"),
        objects.cluster_queue("lender", 2, cohortName="root"),
        objects.local_queue(namespace="other"),
    )
    world.submit(
        workload("c-runs"),
        workload("a-runs", labels={"tier": "gold"}),
        workload("runs", namespace="other"),
        workload("waits", 2, namespace="other"),
        job("train", labels={"tier": "gold"}),
        workload("huge", 9, queue="side"),
        workload("lost", queue="nowhere"),
    )
    return Served(world)


def short(page):
    return [name.removeprefix("job-").split("-")[0] for name in names(page)]


@pytest.mark.parametrize(
    ("namespace", "query", "expected"),
    [
        ("ns", {}, "a c huge train lost"),
        ("", {}, "a c huge train lost runs waits"),
        ("", {"fieldSelector": "metadata.namespace=other"}, "runs waits"),
        ("ns", {"fieldSelector": "metadata.namespace=other"}, ""),
        ("", {"fieldSelector": "metadata.name=waits"}, "waits"),
        ("ns", {"fieldSelector": "phase=Admitted"}, "a c"),
        ("ns", {"fieldSelector": "phase!=Admitted,localQueueName!=side"}, "train lost"),
        ("", {"fieldSelector": "owner.name=train"}, "train"),
        ("ns", {"fieldSelector": "clusterQueueName="}, "lost"),
        ("", {"fieldSelector": "clusterQueueName=cq,phase=Waiting"}, "huge train waits"),
        ("", {"labelSelector": "tier=gold"}, "a train"),
        ("absent", {}, ""),
    ],
)
@pytest.mark.parametrize("limit", [0, 1, 2])
async def test_selectors_and_pages(served, namespace, query, expected, limit, monkeypatch):
    monkeypatch.setattr(selection, "_BATCH", 2)
    monkeypatch.setattr(paging, "_JOINED_AT_ONCE", 2)
    found, token = [], ""
    while token is not None:
        page = await served.list(namespace=namespace, limit=limit, continue_=token, **query)
        token = page["metadata"].get("continue")
        assert len(page["items"]) == limit or not token
        found += short(page)
    assert found == expected.split()


async def test_a_cluster_queue_is_listed_from_its_own_namespaces_only(served, monkeypatch):
    world, visited, names_in = served.world, set(), selection.Selection._names
    world.create(objects.local_queue("lq", "lender", "third"), workload("idle", namespace="third"))
    # What runs there still holds the quota of cq.
    world.delete("LocalQueue", "other/lq")

    def spy(self, namespace, after):
        visited.add(namespace)
        return names_in(self, namespace, after)

    monkeypatch.setattr(selection.Selection, "_names", spy)
    page = await served.list(namespace="", fieldSelector="clusterQueueName=cq")
    assert short(page) == ["a", "c", "huge", "train", "runs"]
    assert visited == {"ns", "other"}


async def test_cluster_queue_summaries(served):
    summary = await served.get("clusterqueuesummaries", "", "cq")
    msgspec.convert(summary, ClusterQueueSummary)
    figures = {"nominal": "1", "used": "3", "borrowed": "2", "lent": "0", "free": "0", "limit": "3"}
    assert summary["quotas"] == [{"flavor": "default", "resource": "cpu", **figures}]
    assert summary["cohortPath"] == ["root", "leaf"]
    assert summary["pending"] == {"count": 3, "requests": {"cpu": "12"}}
    assert summary["reasons"] == {"ExceedsMaxQuota": 1, "WaitingForQuota": 2}
    assert (summary["head"]["namespace"], summary["head"]["name"]) == ("other", "waits")
    assert summary["oldestPendingSince"] == summary["head"]["since"]
    assert (await served.get("clusterqueuesummaries", "", "lender"))["quotas"][0]["lent"] == "2"


async def test_local_queue_summaries(served):
    summary = await served.get("localqueuesummaries", "ns", "lq")
    msgspec.convert(summary, LocalQueueSummary)
    assert (summary["pending"]["count"], summary["pendingInClusterQueue"]) == (1, 3)
    assert (summary["admitted"], summary["quotas"][0]["usedByLocalQueue"]) == (2, "2")
    assert (summary["head"]["owner"]["name"], summary["head"]["positionInClusterQueue"]) == (
        "train",
        1,
    )

    served.world.patch("LocalQueue", "lq", {"spec": {"stopPolicy": "Hold"}})
    held = await served.get("localqueuesummaries", "ns", "lq")
    assert (held["active"], held["reason"], held["reasons"]) == (False, "Stopped", {"Suspended": 1})
    assert (held["pending"], held.get("head")) == ({"count": 0}, None)


async def test_lists_of_summaries(served):
    first = await served.list("localqueuesummaries", "", limit=2)
    rest = await served.list("localqueuesummaries", "", continue_=first["metadata"]["continue"])
    assert (names(first), names(rest)) == (["lq", "side"], ["lq"])
    assert names(await served.list("localqueuesummaries", labelSelector="tier")) == ["side"]
    served.world.delete("ClusterQueue", "cq")
    assert names(await served.list("clusterqueuesummaries", "")) == ["lender"]
    assert not (await served.get("localqueuesummaries", "ns", "lq"))["active"]


async def test_admitted_workloads(served):
    async def page(namespace="", **query):
        return await served.members(
            "admittedworkloads", namespace, "lq" if namespace else "cq", **query
        )

    whole = await page()
    msgspec.convert(whole, AdmittedWorkloadsSummary)
    assert (names(whole), whole["total"]) == (["c-runs", "a-runs", "runs"], 3)
    assert (whole["items"][0]["flavors"], whole["items"][0]["usage"]) == (["default"], {"cpu": "1"})
    assert names(await page("other")) == ["runs"]
    assert names(await page(labelSelector="tier")) == ["a-runs"]
    assert names(await page(labelSelector="!tier", offset=1)) == ["runs"]
    assert names(await page(offset=1, limit=1)) == ["a-runs"]
    assert names(await page(offset=2**62)) == names(await page(limit=-1)) == []
    token = (await page(limit=1))["metadata"]["continue"]
    served.world.delete("Workload", "c-runs")
    assert names(await page(continue_=token)) == ["a-runs", "runs"]


async def test_detail(served):
    items = (await served.members("pendingworkloads", "", "cq", detail="true"))["items"]
    assert [(item["requests"]["cpu"], item["reason"]) for item in items] == [
        ("2", "WaitingForQuota"),
        ("1", "WaitingForQuota"),
        ("9", "ExceedsMaxQuota"),
    ]
    assert "reason" not in (await served.members("pendingworkloads", "", "cq"))["items"][0]


async def test_bad_requests(served):
    theirs = (await served.list(namespace="other", limit=1))["metadata"]["continue"]
    for code, call in [
        (404, lambda: served.position("absent")),
        (404, lambda: served.get("localqueuesummaries", "other", "side")),
        (404, lambda: served.members("admittedworkloads", "", "absent")),
        (400, lambda: served.list(limit="many")),
        (400, lambda: served.list(labelSelector="a in (")),
        (400, lambda: served.list(continue_="é")),
        (400, lambda: served.list(continue_=theirs)),
        (400, lambda: served.list("localqueuesummaries", continue_=theirs)),
        (400, lambda: served.members("admittedworkloads", "ns", "lq", continue_=theirs)),
        (410, lambda: served.list(resourceVersion="1", resourceVersionMatch="Exact")),
    ]:
        with pytest.raises(StatusError) as refusal:
            await call()
        assert refusal.value.code == code


async def test_every_route_gets_503_while_the_cache_is_stale(served):
    served.fresh = False
    for call in [
        lambda: served.position("train"),
        served.list,
        lambda: served.preview(job("new")),
        lambda: served.list("clusterqueuesummaries", ""),
        lambda: served.get("localqueuesummaries", "ns", "lq"),
        lambda: served.members("admittedworkloads", "ns", "lq"),
    ]:
        with pytest.raises(StatusError) as refusal:
            await call()
        assert refusal.value.code == 503
