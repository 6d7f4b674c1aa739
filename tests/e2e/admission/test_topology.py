"""Topology and fair sharing with real pods, the real Job controller and kube-scheduler."""

import pytest

from tests.support import objects, racks
from tests.support.cluster import eventually, unique
from tests.support.recordings import FAIR_SHARING
from visibility.model import kinds, names
from visibility.model.kueue.topology import parse_assignment


@pytest.fixture
def site(product, make_team):
    """A team whose flavor has nodes of two CPUs: three in rack 1, and one in rack 2."""
    pool = unique("pool")
    nodes = [racks.node(f"{name}-{pool}", 2, pool) for name in ("a1x", "a1y", "a1z", "a2x")]
    flavor = objects.flavor(pool, nodeLabels={"pool": pool}, topologyName=pool)
    product.create(objects.topology(pool), flavor, *nodes)
    names_ = [node["metadata"]["name"] for node in nodes]
    for name in names_:
        eventually(
            lambda name=name: product.api.get(kinds.NODE.path(name=name))["spec"].get("taints"),
            None,
        )
    team = make_team(99, flavor=pool)
    yield team
    for job in product.api.items(kinds.JOB.path(team.name)):
        product.kubectl("delete", "job", "-n", team.name, job["metadata"]["name"], "--wait=false")
    product.kubectl("delete", "clusterqueue", team.name)
    product.kubectl("delete", "resourceflavor", pool)
    product.kubectl("delete", "node", *names_, "--ignore-not-found")


def assigned(team, job):
    """The node of each rank."""
    admission = team.workloads().get(job, {}).get("status", {}).get("admission")
    if admission:
        domains = parse_assignment(admission["podSetAssignments"][0]["topologyAssignment"]).domains
        return [host for (host,), count in domains for _ in range(count)]
    return None


def bound(team, job):
    live = [pod for pod in team.pods(job) if "deletionTimestamp" not in pod["metadata"]]
    live.sort(key=lambda pod: pod["metadata"]["labels"][names.COMPLETION_INDEX_LABEL])
    return [pod["spec"].get("nodeName") for pod in live if pod["status"]["phase"] != "Failed"]


def test_pods_land_in_their_domains_by_rank_and_a_failed_node_is_replaced(product, site):
    def submit(name, pods):
        counts = {"parallelism": pods, "completions": pods, "completionMode": "Indexed"}
        site.submit(name, pod_annotations=racks.request(required="rack"), **counts)

    def lose(verb, node):
        product.kubectl(*verb.split(), node)
        for pod in site.pods("train"):
            if pod["spec"].get("nodeName") == node:
                name = pod["metadata"]["name"]
                product.kubectl("delete", "pod", name, "-n", site.name, "--force", check=False)

    submit("train", 4)
    submit("never", 7)
    first = eventually(lambda: assigned(site, "train"))
    assert [host[:3] for host in first] == ["a1x", "a1x", "a1y", "a1y"]
    eventually(lambda: bound(site, "train"), first)
    waited = product.kubectl("queue", "wait", "never", "-n", site.name, check=False)
    assert waited.returncode == 4
    assert "needs room for 7 pods in one rack; the largest rack holds 6" in waited.stdout

    lose("cordon", first[0])
    replaced = [first[0].replace("a1x", "a1z")] * 2 + first[2:]
    eventually(lambda: assigned(site, "train"), replaced)
    eventually(lambda: bound(site, "train"), replaced, timeout=90)

    lose("delete node", replaced[0])
    eventually(lambda: site.condition("train", "Evicted"), ("True", "NodeFailures"))
    eventually(lambda: "schedulingGates" not in site.job("train")["spec"]["template"]["spec"])


def test_fair_sharing_preempts_and_shows_its_figures(product, make_team, settings):
    settings(FAIR_SHARING)
    lab, top = unique("lab"), unique("top")
    product.create(objects.flavor(lab), objects.cohort(top, {lab: {"cpu": 4}}))
    product.create(objects.cohort(lab, parentName=top, fairSharing={"weight": 2}))
    spec = {"flavor": lab, "cohortName": lab, "preemption": {"reclaimWithinCohort": "Any"}}
    hog, idle = make_team(0, **spec), make_team(0, **spec)
    for number in range(4):
        hog.add_workload(f"sweep-{number}")
    eventually(lambda: len(hog.admitted()), 4)
    idle.add_workload("one")
    eventually(idle.admitted, ["one"])

    def share(kind, name):
        return product.api.get(kind.path(name=name)).get("status", {}).get("fairSharing")

    eventually(lambda: share(kinds.CLUSTER_QUEUE, hog.name), {"weightedShare": 750})
    eventually(lambda: share(kinds.COHORT, lab), {"weightedShare": 500})
    shown = " ".join(product.kubectl("queue", "top", f"cohort/{lab}").stdout.split())
    assert f"{lab} cpu (total) 0 4 4 4" in shown
    assert f"{hog.name} has borrowed 3 cpu at weight 1, and {idle.name} has borrowed 1 cpu" in shown
    scraped = product.scrape()
    assert f'kueue_cohort_weighted_share{{cohort="{lab}",replica_role="leader"}} 500.0' in scraped
    assert f'weighted_share{{cluster_queue="{hog.name}",cohort="{lab}"' in scraped
