"""Today's server takes over a cluster as commit 02fae10 left it.

record_objects.py has the scenario. No Job controller runs here, so every change is the server's or
a test's. Each test that changes something has a queue to itself.
"""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.released.restore import IN_FLIGHT, restore
from tests.support import objects
from tests.support.cluster import eventually
from tests.support.product import KUEUE_API, OUR_API, Product, collection
from tests.support.team import condition, is_running
from visibility.sandbox import Sandbox

RECORDED = Path(__file__).parents[1] / "fixtures/released/02fae10/objects.jsonl"
# These change with any write, or with the clock.
MOVING = (".metadata.resourceVersion", ".metadata.managedFields", ".status.fairSharing")


class Upgraded:
    def __init__(self, product, restored):
        self.product, self.api, self.restored = product, product.api, restored

    def before(self, kind, name):
        """As it was restored. A Workload goes by its Job's name."""
        [found] = [each for each in self.restored if (each["kind"], name_of(each)) == (kind, name)]
        return found

    def now(self, kind, name):
        return self.api.get(path_of(self.before(kind, name)))

    def patch(self, kind, name, patch, subresource=""):
        return self.api.patch(path_of(self.before(kind, name)) + subresource, patch)

    def pending(self, queue):
        items = self.api.items(f"{KUEUE_API}/clusterqueues/{queue}/pendingworkloads")
        return [name_of(item) for item in items]

    def position(self, job):
        path = f"{OUR_API}/namespaces/team/queuepositions"
        found = self.api.items(path, fieldSelector=f"owner.name={job}")
        assert len(found) == 1
        return found[0]

    def running(self, *jobs):
        return [job for job in jobs if is_running(self.now("Job", job))]

    def history(self):
        return json.loads(self.now("ConfigMap", "history")["data"]["history.json"])

    def complete(self, job):
        """As the Job controller would."""
        now = datetime.now(UTC).strftime("%FT%TZ")
        started = self.api.get(path_of(job))["status"].get("startTime", now)
        conditions = [{"type": t, "status": "True"} for t in ("SuccessCriteriaMet", "Complete")]
        status = {"active": 0, "ready": 0, "succeeded": 1, "conditions": conditions}
        times = {"startTime": started, "completionTime": max(started, now)}
        self.api.patch(f"{path_of(job)}/status", {"status": status | times})


def name_of(document):
    metadata = document["metadata"]
    return metadata.get("ownerReferences", [metadata])[0]["name"]


def path_of(document):
    return f"{collection(document)}/{document['metadata']['name']}"


@pytest.fixture(scope="module")
def cluster():
    recorded = [json.loads(line) for line in RECORDED.read_text().splitlines()]
    parts = {"controller_manager": False, "scheduler": False, "kubelet": False}
    with Sandbox(**parts, etcd_json_api=True) as sandbox:
        restored = restore(sandbox, recorded)
        with Product(sandbox) as product:
            upgraded = Upgraded(product, restored)
            # This one has quota to start, which shows that the server leads and has looked.
            eventually(lambda: upgraded.running("in-flight"))
            yield upgraded
        assert "Traceback" not in product.server.output()


@pytest.fixture(scope="module", autouse=True)
def taken_over(cluster):
    """Every restored object a moment after the takeover, before any test has changed it."""
    time.sleep(1)
    return [cluster.api.get(path_of(document)) for document in cluster.restored]


def test_running_jobs_keep_running_and_nothing_is_lost(cluster, taken_over):
    jobs = [each for each in taken_over if each["kind"] == "Job"]
    running = sorted(name_of(job) for job in jobs if is_running(job))
    assert running == ["export-c", "heavy-1", "in-flight", "partial", "urgent"]
    for before, after in zip(cluster.restored, taken_over, strict=True):
        if name_of(before) not in ("in-flight", "late", "leader"):
            assert values(before) - values(after) == set(), path_of(before)
    workloads = cluster.api.items(collection(cluster.before("Workload", "urgent")))
    owners = [name_of(each) for each in workloads if not name_of(each).startswith("report-")]
    assert sorted(owners) == sorted(map(name_of, jobs))


def values(node, path=""):
    """Each value in an object, with its path. A condition's path has its type, not its index."""
    if isinstance(node, dict):
        children = [(key, child) for key, child in node.items() if f"{path}.{key}" not in MOVING]
    elif isinstance(node, list) and path == ".status.conditions":
        children = [(each["type"], each | {"message": ""}) for each in node]
    elif isinstance(node, list):
        children = enumerate(node)
    else:
        return {(path, node)}
    return {value for key, child in children for value in values(child, f"{path}.{key}")}


def test_the_order_is_kept_and_admission_goes_on_from_it(cluster):
    order = ["waits-high", "evicted", "waits-b", "waits-a"]
    assert cluster.pending("main") == order
    assert [cluster.position(job)["positionInClusterQueue"] for job in order] == [0, 1, 2, 3]
    assert cluster.position("urgent")["phase"] == "Admitted"

    # The finished Job holds nothing, so 3 more CPUs are just enough for the first two.
    queue = objects.cluster_queue("main", 5, flavor="spot")
    cluster.patch("ClusterQueue", "main", {"spec": queue["spec"]})
    eventually(lambda: cluster.running("urgent", *order), ["urgent", "waits-high", "evicted"])
    assert cluster.pending("main") == ["waits-b", "waits-a"]


def test_a_job_that_was_admitted_in_part_gets_its_full_size_back(cluster):
    assert cluster.now("Job", "partial")["spec"]["parallelism"] == 2
    cluster.patch("Workload", "partial", {"spec": {"active": False}})
    eventually(lambda: cluster.running("partial"), [])
    # The Job controller would end the pods, and say so.
    for pod in cluster.restored:
        if (pod["kind"], name_of(pod)) == ("Pod", "partial"):
            cluster.api.patch(path_of(pod), {"metadata": {"finalizers": None}})
            cluster.api.delete(path_of(pod), gracePeriodSeconds=0)
    suspended = [{"type": "Suspended", "status": "True"}]
    stopped = {"active": 0, "ready": 0, "conditions": suspended}
    cluster.patch("Job", "partial", {"status": stopped}, "/status")

    eventually(lambda: cluster.now("Job", "partial")["spec"]["parallelism"], 4)
    assert "nodeSelector" not in cluster.now("Job", "partial")["spec"]["template"]["spec"]
    eventually(lambda: condition(cluster.now("Workload", "partial"), "QuotaReserved")[0], "False")


def test_a_slot_under_a_limit_stays_taken_until_its_job_ends(cluster):
    limits = cluster.position("export-a")["limits"]
    standing = {each["name"]: (each["running"], each["waiting"]) for each in limits}
    assert standing == {"exports": (1, 2), "everywhere": (1, 2)}
    cluster.complete(cluster.before("Job", "export-c"))
    eventually(lambda: cluster.running("export-a", "export-b"), ["export-b"])


def test_stored_usage_still_puts_the_idle_queue_first(cluster):
    assert cluster.pending("fair") == ["light", "heavy-2"]


def test_the_settings_are_in_force(cluster):
    assert cluster.position("heavy-2")["requests"] == {"cpu": "1"}, "memory is excluded"


def test_the_reservation_on_the_lease_is_fenced(cluster):
    note = json.loads(cluster.before("Lease", "leader")["metadata"]["annotations"][IN_FLIGHT])
    [(_, name, version)] = note["writing"]
    metadata = cluster.now("Workload", "in-flight")["metadata"]
    assert metadata["name"] == name
    assert metadata["annotations"]["queue-visibility.dev/fence"] == version
    assert cluster.now("Lease", "leader")["spec"]["leaseTransitions"] == 2


def test_the_stored_certificate_is_served(cluster):
    """kube-apiserver trusts this CA alone, and reaches the server."""
    service = cluster.api.get("/apis/apiregistration.k8s.io/v1/apiservices/v1.queue-visibility.dev")
    assert service["spec"]["caBundle"] == cluster.before("Secret", "certificate")["data"]["ca.crt"]
    assert cluster.api.status(OUR_API) == 200


def test_estimates_use_the_history_and_add_to_it(cluster):
    """Only the history knows the seven earlier reports, which took 4 or 5 seconds each."""
    before = json.loads(cluster.before("ConfigMap", "history")["data"]["history.json"])
    template = objects.pod_template(requests={"cpu": "1", "memory": "1Mi"})
    began = time.time()
    first, second = (
        cluster.product.create(objects.job(n, queue="reports", namespace="team", template=template))
        for n in ("report-7", "report-8")
    )
    eventually(lambda: cluster.pending("reports"), ["report-8"])
    told = eventually(lambda: cluster.position("report-8")["estimate"].get("p50StartTime"))
    assert began + 1 < datetime.fromisoformat(told).timestamp() < time.time() + 60

    # Were it to start, the calibration would learn from that.
    cluster.api.delete(path_of(second))
    eventually(lambda: cluster.pending("reports"), [])
    cluster.complete(first)
    old = runs(before)["team", "reports"]
    [new] = eventually(lambda: runs(cluster.history())["team", "reports"] - old)
    # Its owner and shape have the digests of the earlier ones, so those count as alike.
    assert {run[3:] for run in old} == {new[3:]}
    after = cluster.history()
    assert runs(after)["", "reports"] == runs(after)["team", "reports"] == old | {new}
    assert runs(after)["team", "main"] == runs(before)["team", "main"]
    assert after["calibrations"]["reports"] == before["calibrations"]["reports"]


def runs(history):
    return {(q["namespace"], q["name"]): set(map(tuple, q["runs"])) for q in history["queues"]}
