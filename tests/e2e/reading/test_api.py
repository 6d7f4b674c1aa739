"""The API as clients see it through the real aggregator."""

import pytest
import yaml

from tests.support import objects
from tests.support.cluster import eventually
from tests.support.health import check_cluster_health
from tests.support.product import KUEUE_API, OUR_API
from tests.support.team import Team
from visibility.model import kinds


@pytest.fixture(scope="module")
def waiting(product):
    """Workloads w0 to w5, in that order; the odd ones are labelled."""
    team = Team(product, 0)
    for index in range(6):
        team.add_workload(f"w{index}", priority=-index, labels={"odd": "yes"} if index % 2 else {})
    eventually(lambda: len(team.pending()), 6)
    yield team
    team.close()


def names(summary):
    return [item["metadata"]["name"] for item in summary["items"]]


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
def test_an_item_is_kueues_field_for_field(make_team, version):
    team = make_team(0)
    job = team.submit("j3")
    eventually(team.pending, ["j3"])
    stored = team.workloads()["j3"]["metadata"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j3", "uid": job["metadata"]["uid"]}
    metadata = {key: stored[key] for key in ("name", "namespace", "creationTimestamp")}
    for path in (team.cluster_path, team.local_path):
        assert team.api.get(
            f"/apis/visibility.kueue.x-k8s.io/{version}/{path}/pendingworkloads"
        ) == {
            "kind": "PendingWorkloadsSummary",
            "apiVersion": f"visibility.kueue.x-k8s.io/{version}",
            "metadata": {},
            "items": [
                {
                    "metadata": metadata | {"ownerReferences": [owner]},
                    "priority": 0,
                    "localQueueName": "lq",
                    "positionInClusterQueue": 0,
                    "positionInLocalQueue": 0,
                }
            ],
        }


@pytest.mark.parametrize("group", [KUEUE_API, OUR_API])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("limit=0&unknown=1&watch=true", "012345"),
        ("limit=2&offset=3", "34"),
        ("limit=1&limit=5", "0"),
        ("offset=-1&limit=2", "01"),
        ("limit=-1", ""),
        (f"offset={2**63 - 1}&limit={2**63 - 1}", ""),
        ("limit=abc", 400),
        ("limit=1.5", 400),
        ("limit=", 400),
        (f"offset={2**63}", 400),
    ],
)
def test_query_parameters(waiting, group, query, expected):
    for path in (waiting.cluster_path, waiting.local_path):
        answer = waiting.api.request("GET", f"{group}/{path}/pendingworkloads?{query}")
        if expected == 400:
            assert (answer.status, answer.json()["reason"]) == (400, "BadRequest")
        else:
            assert names(answer.json()) == [f"w{digit}" for digit in expected]


def test_our_group_adds_total_selector_and_continue(waiting):
    path = f"{OUR_API}/{waiting.cluster_path}/pendingworkloads"
    first = waiting.api.get(path, limit=2, labelSelector="odd")
    rest = waiting.api.get(path, labelSelector="odd", **first["metadata"])
    assert (names(first), names(rest), rest["total"], rest["metadata"]) == (
        ["w1", "w3"],
        ["w5"],
        6,
        {},
    )
    assert rest["items"][0]["positionInClusterQueue"] == 5


def test_other_requests(waiting):
    api, path = waiting.api, f"{KUEUE_API}/{waiting.cluster_path}/pendingworkloads"
    missing = api.request("GET", f"{KUEUE_API}/clusterqueues/nowhere/pendingworkloads")
    details = {"name": "nowhere", "group": "visibility.kueue.x-k8s.io", "kind": "clusterqueue"}
    assert (missing.status, missing.json()["details"]) == (404, details)
    assert api.status(f"{KUEUE_API}/clusterqueues") == 404
    assert api.status(f"{KUEUE_API}/{waiting.cluster_path}") == 404
    assert api.request("POST", path, {}).status == 405
    assert api.request("GET", path, headers={"Accept": "text/html"}).status == 406
    as_yaml = api.request("GET", path, headers={"Accept": "application/yaml"})
    assert not as_yaml.text.startswith("{")
    assert yaml.safe_load(as_yaml.text) == api.get(path)


def test_a_held_local_queue_is_not_found_and_one_without_a_cluster_queue_is_empty(product, team):
    product.create(objects.local_queue("loose", "nowhere", team.name))
    team.add_workload("w", queue="loose")
    loose = f"{KUEUE_API}/namespaces/{team.name}/localqueues/loose/pendingworkloads"
    stored = kinds.LOCAL_QUEUE.path(team.name, "loose")
    eventually(lambda: team.api.get(stored).get("status", {}).get("pendingWorkloads"), 1)
    assert team.api.get(loose)["items"] == []
    team.api.patch(stored, {"spec": {"stopPolicy": "Hold"}})
    eventually(lambda: team.api.status(loose), 404)


def test_discovery_is_kueues(product):
    resources = {
        r["name"]: (r["verbs"], r["kind"]) for r in product.api.get(KUEUE_API)["resources"]
    }
    assert resources == {
        "clusterqueues": ([], "PendingWorkloadsSummary"),
        "clusterqueues/pendingworkloads": (["get"], "PendingWorkloadsSummary"),
        "localqueues": ([], "PendingWorkloadsSummary"),
        "localqueues/pendingworkloads": (["get"], "PendingWorkloadsSummary"),
    }


def test_the_cluster_stays_healthy(waiting, kubectl):
    def ours():
        return [
            p for p in waiting.api.get("/openapi/v2")["paths"] if p.endswith("/pendingworkloads")
        ]

    eventually(lambda: len(ours()), 8, timeout=120, interval=1)
    definitions = check_cluster_health(waiting.api, kubectl)
    assert any(name.endswith(".PendingWorkloadsSummary") for name in definitions)
    # The short names still reach the stored queues, not our resources of the same name.
    assert waiting.cluster_queue in kubectl("get", "clusterqueues").stdout
    assert "lq" in kubectl("get", "localqueues", "-n", waiting.name).stdout
    assert "queueingStrategy" in kubectl("explain", "clusterqueue.spec").stdout
