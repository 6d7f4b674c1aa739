"""What our CRDs accept, default and refuse, on a real kube-apiserver."""

import asyncio

import pytest

from tests.install.plane import Plane
from tests.support.cluster import HttpError, eventually, unique
from tests.support.objects import merged
from visibility.install.manifests import deploy_directory
from visibility.model.kinds import (
    ADMISSION_CHECK,
    CLUSTER_QUEUE,
    COHORT,
    LOCAL_QUEUE,
    RESOURCE_FLAVOR,
    WORKLOAD,
    Kind,
)

TOPOLOGY = Kind(WORKLOAD.api_version, "Topology", "topologies")
NOW = "2030-01-01T00:00:00Z"
TEMPLATE = {
    "metadata": {"labels": {"team": "a"}},
    "spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "1"}}}]},
}
LARGER = {"containers": [{"name": "c", "resources": {"requests": {"cpu": "2"}}}]}


def group(flavor="f", resource="cpu", **quota):
    resources = [{"name": resource, "nominalQuota": 4, **quota}]
    return {"coveredResources": [resource], "flavors": [{"name": flavor, "resources": resources}]}


def groups(*items, **spec):
    return {"resourceGroups": list(items), **spec}


def pod_set(**fields):
    return {"template": TEMPLATE, **fields}


def with_container(**fields):
    return {"podSets": [{"template": {"spec": {"containers": [{"name": "c", **fields}]}}}]}


def condition(name):
    return {
        "type": name,
        "status": "True",
        "reason": name,
        "message": "",
        "lastTransitionTime": NOW,
    }


def post(api, kind, spec, **params):
    namespace = "default" if kind in (WORKLOAD, LOCAL_QUEUE) else ""
    name = unique("x")
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}
    body |= {} if spec is None else {"spec": spec}
    response = api.request(
        "POST", kind.path(namespace), body, params={"fieldValidation": "Strict", **params}
    )
    return kind.path(namespace, name), response


def create(api, kind, spec):
    path, response = post(api, kind, spec)
    assert response.status == 201, response.text
    return path


@pytest.fixture(scope="module")
def plane(pytestconfig):
    plane = Plane.shared(pytestconfig)
    plane.wipe()
    asyncio.run(plane.install())
    overlent = groups(group(lendingLimit=5), cohortName="c")
    eventually(lambda: post(plane.api, CLUSTER_QUEUE, overlent, dryRun="All")[1].status, 422)
    yield plane
    plane.wipe()


@pytest.fixture
def api(plane):
    return plane.api


def test_the_examples_apply_and_print(plane):
    examples = deploy_directory() / "examples"
    plane.kubectl("apply", "-f", examples / "queues.yaml", "-f", examples / "users.yaml")
    table = plane.kubectl("get", "lq", "-n", "team").stdout.splitlines()
    assert table[0].split()[:4] == ["NAME", "CLUSTERQUEUE", "PENDING", "WORKLOADS"]
    assert table[1].split() == ["main", "shared"]


def test_defaults(api):
    assert api.get(create(api, CLUSTER_QUEUE, {}))["spec"] == {
        "queueingStrategy": "BestEffortFIFO",
        "stopPolicy": "None",
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
        "preemption": {
            "withinClusterQueue": "Never",
            "reclaimWithinCohort": "Never",
            "borrowWithinCohort": {"policy": "Never"},
        },
    }
    assert api.get(create(api, WORKLOAD, {"podSets": [pod_set()]}))["spec"] == {
        "active": True,
        "podSets": [{"name": "main", "count": 1, "template": TEMPLATE}],
    }


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        (RESOURCE_FLAVOR, None),
        (RESOURCE_FLAVOR, {"nodeLabels": {"example.com/gpu": "a100"}, "topologyName": "racks"}),
        (RESOURCE_FLAVOR, {"tolerations": [{"operator": "Exists"}, {"key": "k", "value": "v"}]}),
        (CLUSTER_QUEUE, None),
        (CLUSTER_QUEUE, groups(group(nominalQuota=0.5), fairSharing={"weight": 0.5})),
        (CLUSTER_QUEUE, groups(group(lendingLimit=1.5, borrowingLimit=1e-7), cohortName="c")),
        (CLUSTER_QUEUE, groups(group(nominalQuota=None))),
        (WORKLOAD, with_container(resources={"requests": {"cpu": 0.5, "memory": "1.5Gi"}})),
        (CLUSTER_QUEUE, groups(group(), group("g", "nvidia.com/gpu", nominalQuota="1e3"))),
        (CLUSTER_QUEUE, groups(group(lendingLimit="4000m", borrowingLimit=9), cohortName="c")),
        (
            CLUSTER_QUEUE,
            {"concurrentAdmissionPolicy": {"migration": {"mode": "TryPreferredFlavors"}}},
        ),
        (COHORT, groups(group(lendingLimit=9), parentName="p", fairSharing={"weight": "0.5"})),
        (WORKLOAD, {"podSets": [pod_set(count=0, topologyRequest={"required": "rack"})]}),
        (TOPOLOGY, {"levels": [{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}]}),
    ],
)
def test_accepts(api, kind, spec):
    _, response = post(api, kind, spec, dryRun="All")
    assert response.status == 201, response.text


ON_UNKNOWN_FLAVOR = {"admissionChecks": [{"name": "c", "onFlavors": ["other"]}]}
NO_VALUES = {"matchExpressions": [{"key": "k", "operator": "In"}]}
MIXED_UP = {"group": "kueue.x-k8s.io", "kind": "PriorityClass", "name": "p"}


@pytest.mark.parametrize(
    ("kind", "spec", "complaint"),
    [
        (CLUSTER_QUEUE, {"cohort": "c"}, "unknown field"),
        (CLUSTER_QUEUE, groups(group(borrowingLimit=1)), "need a cohortName"),
        (CLUSTER_QUEUE, groups(group(lendingLimit=1)), "need a cohortName"),
        (CLUSTER_QUEUE, groups(group(lendingLimit="4001m"), cohortName="c"), "must not exceed"),
        (CLUSTER_QUEUE, groups(group(lendingLimit=4.5), cohortName="c"), "must not exceed"),
        *(
            (CLUSTER_QUEUE, groups(group(nominalQuota=value)), "nominalQuota")
            for value in (-1, -0.5, True, False, [], [1], {}, {"cpu": 1}, "1e" + "9" * 20)
        ),
        (CLUSTER_QUEUE, groups(group(nominalQuota="-1Gi")), "nominalQuota"),
        (CLUSTER_QUEUE, groups(group(nominalQuota="4GB")), "nominalQuota"),
        (CLUSTER_QUEUE, groups(group(name="memory")), "exactly the coveredResources"),
        (CLUSTER_QUEUE, groups(group(), group("g")), "covered by only one group"),
        (CLUSTER_QUEUE, groups(group(), group(resource="memory")), "listed in only one group"),
        (CLUSTER_QUEUE, groups(group(), admissionChecksStrategy=ON_UNKNOWN_FLAVOR), "onFlavors"),
        (CLUSTER_QUEUE, {"namespaceSelector": NO_VALUES}, "need values"),
        (CLUSTER_QUEUE, {"flavorFungibility": {"preference": "BorrowingOverPreemption"}}, "both"),
        (
            CLUSTER_QUEUE,
            {"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}},
            "needs",
        ),
        (COHORT, groups(group(borrowingLimit=1)), "need a parentName"),
        (RESOURCE_FLAVOR, {"nodeLabels": {"no spaces": "v"}}, "valid label name"),
        (RESOURCE_FLAVOR, {"nodeTaints": [{"key": "k", "effect": "NoSchedule"}] * 2}, "same key"),
        (RESOURCE_FLAVOR, {"tolerations": [{"value": "v"}]}, "needs operator Exists"),
        (RESOURCE_FLAVOR, {"topologyName": "t"}, "nodeLabels"),
        (WORKLOAD, None, "spec: Required"),
        (WORKLOAD, with_container(env=[{"name": "EPOCHS", "value": 3}]), "must be of type string"),
        (WORKLOAD, with_container(args=["sleep", 60]), "must be of type string"),
        (WORKLOAD, with_container(ports=[{"containerPort": "80"}]), "must be of type integer"),
        (WORKLOAD, {"podSets": [pod_set(minCount=2)]}, "must not exceed count"),
        (WORKLOAD, {"podSets": [pod_set(name=n, minCount=1) for n in "ab"]}, "only one pod set"),
        (WORKLOAD, {"podSets": [pod_set()], "priority": 1, "priorityClassRef": MIXED_UP}, "is in"),
        (TOPOLOGY, {"levels": [{"nodeLabel": "rack"}] * 2}, "listed twice"),
    ],
)
def test_refuses(api, kind, spec, complaint):
    _, response = post(api, kind, spec, dryRun="All")
    assert response.status in (400, 422)
    assert complaint in response.json()["message"]


@pytest.mark.parametrize(
    ("kind", "spec", "change"),
    [
        (LOCAL_QUEUE, {"clusterQueue": "a"}, {"clusterQueue": "b"}),
        (LOCAL_QUEUE, {"clusterQueue": "a"}, {"clusterQueue": None}),
        (ADMISSION_CHECK, {"controllerName": "a"}, {"controllerName": "b"}),
        (RESOURCE_FLAVOR, {"nodeLabels": {"k": "v"}, "topologyName": "a"}, {"topologyName": None}),
    ],
)
def test_immutable_fields(api, kind, spec, change):
    path = create(api, kind, spec)
    with pytest.raises(HttpError, match="cannot change"):
        api.patch(path, {"spec": change})


@pytest.fixture
def admitted(api):
    path = create(api, WORKLOAD, {"queueName": "q", "podSets": [pod_set(count=3)]})
    assignment = {
        "name": "main",
        "count": 3,
        "flavors": {"cpu": "f"},
        "resourceUsage": {"cpu": "3"},
    }
    status = {
        "admission": {"clusterQueue": "cq", "podSetAssignments": [assignment]},
        "conditions": [condition("QuotaReserved"), condition("Admitted")],
        "admissionChecks": [
            {"name": "c", "state": "Ready", "message": "", "lastTransitionTime": NOW}
        ],
        "requeueState": {"count": 1, "requeueAt": NOW},
        "reclaimablePods": [{"name": "main", "count": 1}],
        "resourceRequests": [{"name": "main", "resources": {"cpu": "3"}}],
        "accumulatedPastExecutionTimeSeconds": 5,
    }
    assert api.patch(f"{path}/status", {"status": status})["status"] == status
    return path


@pytest.mark.parametrize(
    "change",
    [
        {"queueName": "other"},
        {"queueName": None},
        {"podSets": [pod_set(count=4)]},
        {"podSets": [pod_set(count=3, name="other")]},
        {"podSets": [pod_set(count=3, template={**TEMPLATE, "spec": {"containers": []}})]},
        {"podSets": [pod_set(count=3, template=merged(TEMPLATE, {"spec": {"overhead": {}}}))]},
        {"podSets": [pod_set(count=3, template=merged(TEMPLATE, {"spec": LARGER}))]},
        {"maximumExecutionTimeSeconds": 5},
    ],
)
def test_a_reservation_freezes_until_it_ends(api, admitted, change):
    with pytest.raises(HttpError, match="cannot change while"):
        api.patch(admitted, {"spec": change})
    api.patch(f"{admitted}/status", {"status": {"admission": None, "conditions": []}})
    assert api.patch(admitted, {"spec": change})["metadata"]["generation"] == 2


def test_a_reservation_allows_fewer_pods_and_any_priority(api, admitted):
    change = {
        "podSets": [pod_set(name="main", count=2)],
        "priority": 7,
        "active": False,
    }
    assert api.patch(admitted, {"spec": change})["spec"] == {"queueName": "q", **change}


def test_queue_statuses_keep_every_field(api):
    def status(**amounts):
        usage = [{"name": "f", "resources": [{"name": "cpu", **amounts}]}]
        counts = {"pendingWorkloads": 1, "reservingWorkloads": 2, "admittedWorkloads": 3}
        conditions = [condition("Active")]
        return {
            "flavorsReservation": usage,
            "flavorsUsage": usage,
            "conditions": conditions,
        } | counts

    consumed = {"consumedResources": {"cpu": "1500m"}, "lastUpdate": NOW}
    sharing = {"weightedShare": 0, "admissionFairSharingStatus": consumed}
    for kind, written in (
        (CLUSTER_QUEUE, status(total="2", borrowed="0") | {"fairSharing": {"weightedShare": 9}}),
        (LOCAL_QUEUE, status(total="2") | {"fairSharing": sharing}),
    ):
        path = create(api, kind, {})
        assert api.patch(f"{path}/status", {"status": written})["status"] == written
