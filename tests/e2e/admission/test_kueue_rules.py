"""What Kueue's webhooks refuse, our policies refuse too, on a real kube-apiserver."""

import asyncio

import pytest

from tests.install.plane import Plane
from tests.support import objects
from tests.support.cluster import eventually, unique
from tests.support.objects import merged
from tests.support.product import collection
from visibility.install.kinds import POLICY_BINDING
from visibility.install.manifests import load_all
from visibility.model import names

NOW = "2030-01-01T00:00:00Z"
GATES = names.GATES_ANNOTATION
OURS = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "low"}
PODS = {"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "low"}
POLICIES = [f"queue-visibility-{name}" for name in ("quotas", "workloads", "workload-status")]


def workload(**fields):
    return objects.workload("w", namespace="default", **({"count": 4} | fields))


def with_pod_set(**fields):
    document = workload()
    document["spec"]["podSets"][0] |= fields
    return document


def with_template(**patch):
    return workload(template=merged(objects.pod_template(), patch))


def conditions(status="True", reason="Test"):
    fields = {"status": status, "reason": reason, "message": "", "lastTransitionTime": NOW}
    return {"conditions": [{"type": "QuotaReserved", **fields}]}


def admission(queue="cq", **fields):
    entry = {"name": "main", "count": 4, "flavors": {"cpu": "f"}, "resourceUsage": {"cpu": "4"}}
    return {"admission": {"clusterQueue": queue, "podSetAssignments": [entry | fields]}}


def reclaimable(count, name="main"):
    return {"reclaimablePods": [{"name": name, "count": count}]}


def check(state="Ready", **update):
    entry = {"name": "c", "state": state, "message": "", "lastTransitionTime": NOW}
    return {"admissionChecks": [entry | {"podSetUpdates": [{"name": "main", **update}]}]}


def grid(groups, flavors, resources):
    quotas = {
        f"f{g}-{f}": {f"r{g}-{r}": 1 for r in range(resources)}
        for g in range(groups)
        for f in range(flavors)
    }
    return objects.cluster_queue(quotas=quotas)


RESERVED = conditions() | admission()
NEGATIVE = {"resources": {"limits": {"memory": "-1Gi"}}}
ON_FLAVOR = {"admissionChecks": [{"name": "c", "onFlavors": ["f"]}]}
INVALID_OBJECTS = [
    (workload(cpu=-1), "negative"),
    (workload(template=objects.pod_template(requests={"cpu": -0.5})), "negative"),
    (with_template(spec={"initContainers": [NEGATIVE]}), "negative"),
    (with_template(spec=NEGATIVE), "negative"),
    (workload(template=objects.pod_template(requests={"pods": 1})), "the resource pods"),
    (with_template(metadata={"labels": {"a b": "c"}}), "invalid label"),
    (with_template(metadata={"labels": {"a": "b c"}}), "invalid label"),
    (with_template(metadata={"annotations": {"a/b/c": ""}}), "invalid label"),
    (with_pod_set(topologyRequest={"podSetSliceSize": 2}), "need each other"),
    (workload(min_count=1, annotations={"kueue.x-k8s.io/elastic-job": "true"}), "elastic"),
    (workload(annotations={GATES: "plain"}), "distinct names"),
    (workload(annotations={GATES: "a.io/b, a.io/b"}), "distinct names"),
    (objects.cluster_queue(namespaceSelector={"matchLabels": {"a b": "c"}}), "matchLabels"),
    (objects.cluster_queue(fairSharing={"weight": "1n"}), "more than 1n"),
    (objects.cluster_queue(resourceGroups=[], admissionChecksStrategy=ON_FLAVOR), "onFlavors"),
    (grid(5, 52, 1), "at most 256"),
    (grid(5, 1, 52), "at most 256"),
    (grid(1, 27, 19), "at most 512"),
    (objects.cohort("c", fairSharing={"weight": "1n"}), "more than 1n"),
    (objects.flavor(tolerations=[{"key": "a b"}]), "valid label name"),
    (objects.flavor(nodeLabels={"a..b/c": "d"}), "valid label name"),
]
INVALID_STATUSES = [
    (conditions(), "must be set"),
    (conditions() | admission(name="other"), "must name a pod set"),
    (conditions() | admission(resourceUsage={"cpu": "1001m"}), "multiple"),
    (conditions() | admission(resourceUsage={"memory": 6}), "multiple"),
    (conditions("False", "two words"), "one word"),
    (reclaimable(1, "other"), "must name a pod set"),
    (reclaimable(5), "not exceed"),
    (check(name="other"), "must name pod sets"),
    (check(nodeSelector={"a b": "c"}), "valid labels"),
    (check(labels={"a": "b c"}), "valid labels"),
    (check(annotations={"a b": ""}), "valid labels"),
    (check(tolerations=[{"value": "v"}]), "valid labels"),
    (check(tolerations=[{"key": "k", "tolerationSeconds": 1}]), "valid labels"),
    ({"clusterName": "a"}, "nominatedClusterNames"),
]


def post(api, document, **params):
    document = merged(document, {"metadata": {"name": unique("x")}})
    return api.request("POST", collection(document), document, params=params)


def create(api, document, status=None):
    response = post(api, document)
    assert response.status == 201, response.text
    path = f"{collection(document)}/{response.json()['metadata']['name']}"
    if status:
        api.patch(f"{path}/status", {"status": status})
    return path


def refusal(api, path, patch):
    """Empty if the patch is accepted."""
    path += "/status" if "status" in patch else ""
    response = api.request("PATCH", path, patch, params={"dryRun": "All"})
    assert response.status in (200, 422), response.text
    return response.json()["message"] if response.status == 422 else ""


def wait_for_policies(api, in_force):
    path = create(api, workload())
    eventually(lambda: bool(refusal(api, path, {"status": conditions()})), in_force)
    for document in (workload(cpu=-1), objects.flavor(tolerations=[{"key": "a b"}])):
        eventually(lambda d=document: post(api, d, dryRun="All").status == 422, in_force)


@pytest.fixture(scope="module")
def plane(pytestconfig):
    plane = Plane.shared(pytestconfig)
    plane.wipe()
    asyncio.run(plane.install())
    wait_for_policies(plane.api, True)
    yield plane
    plane.wipe()


@pytest.fixture
def api(plane):
    return plane.api


@pytest.mark.parametrize(("document", "complaint"), INVALID_OBJECTS)
def test_refuses_an_object(api, document, complaint):
    response = post(api, document, dryRun="All")
    assert (response.status, complaint in response.text) == (422, True), response.text


@pytest.mark.parametrize(
    "document",
    [
        workload(cpu="-0"),
        workload(template=objects.pod_template(requests={"cpu": 0.5, "memory": 1, "a.io/b": None})),
        with_template(metadata={"labels": {"a.io/b": ""}, "annotations": {"A.io/b": "c d"}}),
        with_pod_set(template={}),
        workload(annotations={GATES: "a.io/b, a.io/c"}),
        objects.cluster_queue(namespaceSelector={"matchLabels": {"a.io/b": "c"}}),
        objects.cluster_queue(fairSharing={"weight": 0}),
        grid(4, 64, 8),
    ],
)
def test_accepts_an_object(api, document):
    response = post(api, document, dryRun="All")
    assert response.status == 201, response.text


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        *((None, status, complaint) for status, complaint in INVALID_STATUSES),
        (RESERVED, {"admission": None}, "must be set"),
        (RESERVED, admission("other"), "cannot change"),
        (RESERVED, admission(flavors={"cpu": "g"}), "cannot change"),
        (RESERVED, admission(resourceUsage={"cpu": "8"}), "cannot change"),
        (RESERVED, admission(resourceUsage={}), "cannot change"),
        (RESERVED, admission(count=2), "cannot change"),
        (RESERVED | reclaimable(2), reclaimable(1), "cannot be lowered"),
        (RESERVED | reclaimable(2), {"reclaimablePods": None}, "cannot be lowered"),
        (check(labels={"a": "b"}), check(labels={"a": "c"}), "while the check is Ready"),
    ],
)
def test_refuses_a_status(api, before, after, complaint):
    assert complaint in refusal(api, create(api, workload(), before), {"status": after})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, conditions() | admission(resourceUsage={"cpu": "1204m", "memory": "1.5Gi"})),
        (None, conditions() | admission(count=3, resourceUsage={"cpu": "300m", "memory": "3Pi"})),
        (RESERVED, admission(resourceUsage={"cpu": "4000m"})),
        (RESERVED, admission(delayedTopologyRequest="Ready")),
        (
            RESERVED,
            {"admission": {"concurrencySlots": [{"kind": "ConcurrencyLimit", "name": "a"}]}},
        ),
        (RESERVED | reclaimable(2), reclaimable(3)),
        (RESERVED | reclaimable(2), conditions("False") | reclaimable(1) | {"admission": None}),
        (conditions("False") | admission(), conditions() | admission("other")),
        (check("Pending", labels={"a": "b"}), check(tolerations=[{"operator": "Exists"}])),
        ({"nominatedClusterNames": ["a"]}, {"clusterName": "a", "nominatedClusterNames": None}),
    ],
)
def test_accepts_a_status(api, before, after):
    assert refusal(api, create(api, workload(), before), {"status": after}) == ""


@pytest.mark.parametrize(
    ("before", "after", "allowed"),
    [
        (None, OURS, False),
        (OURS, None, False),
        (PODS, OURS, False),
        (PODS, PODS | {"name": "high"}, False),
        (OURS, OURS | {"name": "high"}, True),
        (PODS, PODS, True),
    ],
)
def test_the_priority_class_while_quota_is_reserved(api, before, after, allowed):
    document = merged(workload(priority=1), {"spec": {"priorityClassRef": before}})
    change = {"spec": {"priority": 2, "priorityClassRef": after}}
    assert refusal(api, create(api, document), change) == ""
    complaint = refusal(api, create(api, document, RESERVED), change)
    assert complaint == "" if allowed else "priorityClassRef: cannot change" in complaint


def test_a_replica_of_an_earlier_release_may_add_a_priority_class(plane):
    path = create(plane.api, workload(), RESERVED)

    async def relabel():
        async with plane.server_client() as client:
            return await client.patch(path, {"spec": {"priority": 1, "priorityClassRef": OURS}})

    assert asyncio.run(relabel())["spec"]["priorityClassRef"] == OURS


def test_other_changes(api):
    gated = create(api, workload(annotations={GATES: "a.io/b,a.io/c"}), RESERVED)
    assert refusal(api, gated, {"metadata": {"annotations": {GATES: "a.io/c"}}}) == ""
    assert "only be removed" in refusal(
        api, gated, {"metadata": {"annotations": {GATES: "a.io/d"}}}
    )
    assert "cannot change" in refusal(api, gated, {"spec": workload(min_count=1)["spec"]})
    reclaiming = create(api, workload(), reclaimable(3))
    assert refusal(api, reclaiming, {"spec": workload(count=3)["spec"]}) == ""
    assert "below" in refusal(api, reclaiming, {"spec": workload(count=2)["spec"]})
    policy = {"concurrentAdmissionPolicy": {"migration": {"mode": "TryPreferredFlavors"}}}
    assert "cannot change" in refusal(api, create(api, objects.cluster_queue()), {"spec": policy})


def test_what_was_stored_before_the_rules_stays_writable(api):
    bindings = [m for m in load_all() if m.kind == POLICY_BINDING and m.name in POLICIES]
    for binding in bindings:
        api.delete(binding.path)
    wait_for_policies(api, False)
    stored = [(document["kind"], create(api, document)) for document, _ in INVALID_OBJECTS]
    stored += [("Workload", create(api, workload(), status)) for status, _ in INVALID_STATUSES]
    for binding in bindings:
        api.create(POLICY_BINDING.path(), binding.body)
    wait_for_policies(api, True)
    edits = {
        "Workload": [{"spec": {"active": False}}, {"status": {"requeueState": {"count": 1}}}],
        "ClusterQueue": [{"spec": {"stopPolicy": "Hold"}}],
        "Cohort": [{"spec": {"parentName": "p"}}],
        "ResourceFlavor": [{"spec": {"nodeTaints": []}}],
    }
    for kind, path in stored:
        for edit in (*edits[kind], {"metadata": {"finalizers": [names.IN_USE_FINALIZER]}}):
            assert refusal(api, path, edit) == ""
        api.delete(path)
