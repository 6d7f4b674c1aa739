"""Placement with real Nodes, pods and kube-scheduler, as a user with rights in one namespace."""

import re
import subprocess

import pytest

from tests.support import objects, on_nodes
from tests.support.cluster import eventually, unique
from tests.support.on_nodes import DEDICATED, spread
from tests.support.product import OUR_API
from visibility.model import kinds, names
from visibility.sandbox.pods import FOREVER, RUN_SECONDS

NODE_POOLS = {
    "apiVersion": kinds.CRD.api_version,
    "kind": kinds.CRD.name,
    "metadata": {"name": "nodepools.karpenter.sh"},
    "spec": {
        "group": "karpenter.sh",
        "scope": "Cluster",
        "names": {"kind": "NodePool", "plural": "nodepools"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}
STUCK = (
    "zone-c has no untainted node and maxSkew is 1; nodeTaintsPolicy: Honor would let all 4 start"
)


@pytest.fixture
def site(product, make_team, settings):
    """A team whose flavor has a node in each of three zones. That in zone-c is tainted."""
    pool = unique("pool")
    nodes = [
        on_nodes.node(f"{zone}-{pool}", pool=pool, taints=[DEDICATED] * (zone == "c"))
        for zone in "abc"
    ]
    product.create(objects.flavor(pool, nodeLabels={"pool": pool}), *nodes)
    settings(on_nodes.ON)
    team = make_team(100, flavor=pool)
    eventually(lambda: known(team))
    yield team
    for node in nodes:
        product.api.delete(kinds.NODE.path(name=node["metadata"]["name"]))


def job(team, name, pods=4):
    constraint = spread(matchLabelKeys=[names.CONTROLLER_UID_LABEL])
    made = on_nodes.job(name, pods, constraint, namespace=team.name)
    forever = {"metadata": {"annotations": {RUN_SECONDS: FOREVER}}}
    return objects.merged(made, {"spec": {"template": forever}})


def preview(team, submitted):
    path = f"{OUR_API}/namespaces/{team.name}/queuepreviews"
    return team.api.create(path, {"spec": {"job": submitted}})["status"]


def known(team):
    return preview(team, job(team, "probe")).get("placement")


def require_placement(team):
    annotations = {names.REQUIRE_PLACEMENT_ANNOTATION: "true"}
    path = kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)
    team.api.patch(path, {"metadata": {"annotations": annotations}})
    return path


def untaint(team):
    team.api.patch(kinds.NODE.path(name=f"c-{team.flavor}"), {"spec": {"taints": []}})


def test_a_user_is_told_before_and_after_admission(product, site):
    kubeconfig = product.user(site.name)

    def queue(line, **options):
        return product.kubectl("queue", *line.split(), kubeconfig=kubeconfig, **options).stdout

    said = queue("preview -f -", input=job(site, "train"))
    assert "would be admitted" in said and "but not all its pods would start" in said
    assert f"2 of 4 pods fit: {STUCK}" in said
    assert "zone-a 1, zone-b 1, zone-c 0" in said

    product.create(job(site, "train"))
    eventually(lambda: f"2 of 4 pods are scheduled, and no more fit: {STUCK}" in queue("why train"))
    with subprocess.Popen(
        [product.sandbox.kubectl, "queue", "why", "train", "-w"],
        env=product.kubectl.environment(kubeconfig),
        stdout=subprocess.PIPE,
        text=True,
    ) as watch:
        try:
            assert "but not all its pods have a node" in watch.stdout.readline()
            untaint(site)
            assert any(" is running" in line for line in watch.stdout)
        finally:
            watch.terminate()


def test_a_queue_that_requires_placement_admits_when_the_nodes_change(product, site):
    require_placement(site)
    eventually(lambda: known(site).get("required"))
    product.create(job(site, "train"))
    eventually(lambda: site.condition("train", "QuotaReserved"), ("False", "WaitingForNodes"))
    said = product.kubectl("queue", "why", "train", "-n", site.name).stdout
    assert said.count(STUCK) == 1

    broken = on_nodes.template(spread(max_skew=0), cpu=0)
    site.add_workload("odd", template=broken)
    eventually(site.admitted, ["odd"])
    assert "maxSkew" in eventually(lambda: site.events("odd").get("MalformedConstraint"))

    untaint(site)
    eventually(lambda: [pod["status"]["phase"] for pod in site.pods("train")], ["Running"] * 4)


def test_node_pools_are_found_when_karpenter_is_installed_later(product, site):
    product.create(NODE_POOLS)
    try:
        pool = on_nodes.node_pool(zones=["zone-c"], labels={"pool": site.flavor})
        eventually(lambda: product.create(pool))
        eventually(lambda: known(site)["result"], "NeedsScaleUp")
        assert known(site)["podSets"][0]["nodePools"] == ["auto"]
    finally:
        product.api.delete(kinds.CRD.path(name=NODE_POOLS["metadata"]["name"]))
    eventually(lambda: known(site)["result"], "DoesNotFit")


def test_nodes_and_pods_are_watched_only_while_it_is_on(product, team, settings):
    def watches():
        metrics = product.api.request("GET", "/metrics").text
        series = r'^apiserver_longrunning_requests{{.*group="",resource="{}".*"WATCH".*}} (\d+)$'
        found = (re.findall(series.format(kind), metrics, re.M) for kind in ("nodes", "pods"))
        return [sum(map(int, counts)) for counts in found]

    def complaints():
        conditions = team.api.get(path).get("status", {}).get("conditions", ())
        return [c["message"] for c in conditions if c["type"] == "FullySupported"]

    path = require_placement(team)
    assert "placement.enabled" in eventually(complaints)[0]
    before = watches()
    settings(on_nodes.ON)
    eventually(watches, [count + 1 for count in before], interval=0.5)
    eventually(complaints, [])
    settings("waitForPodsReady: {timeout: 1h}")
    eventually(watches, before, interval=0.5)
    assert known(team) is None
