"""Positions, previews and summaries through kubectl, as a user with one namespace."""

import subprocess

import pytest

from tests.support.cluster import Api, Kubectl, eventually
from tests.support.product import OUR_API


@pytest.fixture
def kubeconfig(product, team):
    """Job `first` runs; `second` and `third` wait."""
    for name in ("first", "second", "third"):
        team.submit(name)
    eventually(team.pending, ["second", "third"])
    return product.user(team.name)


def rows(table):
    return [line.split() for line in table.splitlines()]


def test_a_user_follows_a_job_to_its_start(product, team, kubeconfig, tmp_path):
    kubectl = Kubectl(product.sandbox, kubeconfig)
    header, *listed = rows(kubectl("get", "qp").stdout)
    assert header == ["NAME", "OWNER", "QUEUE", "PHASE", "POSITION", "REASON", "SINCE", "STARTS"]
    assert [row[1:6] for row in listed] == [
        ["job/first", "lq", "Admitted", "<none>", "<none>"],
        ["job/second", "lq", "Waiting", "1/2", "WaitingForQuota"],
        ["job/third", "lq", "Waiting", "2/2", "WaitingForQuota"],
    ]
    second, third = listed[1][0], listed[2][0]
    position = kubectl.json("get", "qp", third)
    assert position["ahead"] == {"count": 1, "requests": {"cpu": "1"}}

    def start(name, *arguments):
        with (tmp_path / name).open("w") as output:
            command = [product.sandbox.kubectl, *arguments]
            environment = kubectl.environment()
            return subprocess.Popen(command, env=environment, stdout=output, stderr=output)

    def watched():
        return [
            [row[0], *row[2:3], *row[4:6]] for row in rows((tmp_path / "watch").read_text())[1:]
        ]

    # A change between kubectl's list and its watch would have every object sent again.
    first = f"{OUR_API}/namespaces/{team.name}/queuepositions/{listed[0][0]}"
    eventually(lambda: product.api.get(first).get("podsReady"))
    watch = start("watch", "get", "qp", "--watch", "--output-watch-events")
    admitted = "--for=jsonpath={.phase}=Admitted"
    wait = start("wait", "wait", f"qp/{second}", admitted, "--timeout=60s", "-v=6")
    try:
        eventually(lambda: len(watched()), 3)
        eventually(lambda: "watch=true" in (tmp_path / "wait").read_text())
        assert wait.poll() is None
        team.complete("first")
        assert wait.wait(60) == 0, (tmp_path / "wait").read_text()
        eventually(lambda: ["MODIFIED", "job/third", "Waiting", "1/1"] in watched())
        assert ["DELETED", "job/first", "Admitted", "<none>"] in watched()
        assert ["MODIFIED", "job/second", "Admitted", "<none>"] in watched()
    finally:
        for process in (watch, wait):
            process.kill()
            process.wait()


def test_a_user_previews_and_sums_up_within_their_namespace(product, team, kubeconfig):
    kubectl = Kubectl(product.sandbox, kubeconfig)
    preview = {
        "apiVersion": "queue-visibility.dev/v1",
        "kind": "QueuePreview",
        "spec": {"job": team.job_document("fourth")},
    }
    status = kubectl.json("create", "--validate=false", "-f", "-", input=preview)["status"]
    assert (status["wouldStart"], status["positionInClusterQueue"]) == (False, 2)

    _, row = rows(kubectl("get", "localqueuesummaries", "-o", "wide").stdout)
    assert row[:5] == ["lq", team.cluster_queue, "true", "2", "1"]
    assert row[-1] == "WaitingForQuota=2"
    table = product.kubectl("get", "clusterqueuesummaries", team.cluster_queue).stdout
    assert rows(table)[1][:5] == [team.cluster_queue, "<none>", "true", "2", "1"]
    assert "Everything in its way" in kubectl("explain", "qp.blockers").stdout

    with Api.from_kubeconfig(kubeconfig) as api:
        [holder] = api.items(f"{OUR_API}/{team.local_path}/admittedworkloads")
        assert holder["flavors"] == [team.flavor]
        for path in (
            "queuepositions",
            "namespaces/default/queuepositions",
            "clusterqueuesummaries",
        ):
            assert api.status(f"{OUR_API}/{path}") == 403
        previews = f"{OUR_API}/namespaces/{team.name}/queuepreviews"
        assert api.request("POST", previews, {"spec": {"job": []}}).status == 422
        assert api.request("POST", previews, {"padding": "x" * (3 << 20)}).status == 413
