"""Runs a release on a sandbox, and prints what it has stored when it stops.

tests/fixtures/released/README.md says how to run it.
"""

import base64
import json
import re

from cryptography import x509

from tests.support import objects
from tests.support.cluster import eventually
from tests.support.product import OUR_API, Product, collection
from tests.support.team import is_running, is_true
from visibility.sandbox import Sandbox

SETTINGS = """\
queueVisibility:
  clusterQueues: {maxCount: 2}
  updateIntervalSeconds: 1
admissionFairSharing: {usageHalfLifeTime: 1h}
waitForPodsReady: {timeout: 10m}
resources:
  excludeResourcePrefixes: [memory]
"""
OURS = "/api/v1/namespaces/queue-visibility"
JOBS = "/apis/batch/v1/namespaces/team/jobs"
WORKLOADS = f"/apis/{objects.KUEUE}/namespaces/team/workloads"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/queue-visibility/leases/leader"
POLICY = "admissionregistration.k8s.io/v1"
SINGLE = (
    *("/api/v1/namespaces/team", OURS, LEASE),
    *(f"{OURS}/configmaps/config", f"{OURS}/configmaps/history", f"{OURS}/secrets/certificate"),
)


class Scenario:
    """Each ClusterQueue has a LocalQueue of the same name in the namespace `team`."""

    def __init__(self, product):
        self.product, self.api = product, product.api

    def queue(self, name, cpu, **spec):
        self.product.create(
            objects.cluster_queue(name, cpu, flavor="spot", **spec),
            objects.local_queue(name, name, "team"),
        )

    def submit(self, name, queue, cpu=1, seconds="forever", **fields):
        behaviour = {"sandbox.queue-visibility.dev/run-seconds": str(seconds)}
        requests = {"cpu": str(cpu), "memory": "1Mi"}
        template = objects.pod_template(requests=requests, annotations=behaviour)
        job = objects.job(name, queue=queue, namespace="team", template=template, **fields)
        self.product.create(job)

    def workload(self, job):
        owned = self.api.items(WORKLOADS)
        return next((w for w in owned if w["metadata"]["ownerReferences"][0]["name"] == job), {})

    def start(self, name, queue, cpu=1, **fields):
        self.submit(name, queue, cpu, **fields)
        eventually(lambda: is_running(self.api.get(f"{JOBS}/{name}")))
        eventually(lambda: self.api.get(f"{JOBS}/{name}")["status"].get("ready"))

    def history(self):
        self.api.items(f"{OUR_API}/namespaces/team/queuepositions")
        return json.loads(self.api.get(f"{OURS}/configmaps/history")["data"]["history.json"])

    def play(self):
        self.product.configure(SETTINGS)
        self.product.create(
            objects.namespace("team"),
            objects.flavor("spot", nodeLabels={"pool": "spot"}),
            objects.priority_class("high", 100),
            objects.cohort("lab"),
            objects.limit("exports", 1, "team"),
            objects.limit("everywhere", 5, None),
        )
        # These Jobs are deleted as they end, so only the history knows of them.
        self.queue("reports", 1)
        for number in range(7):
            self.submit(f"report-{number}", "reports", seconds=3, ttlSecondsAfterFinished=0)

        self.queue("main", 2, cohortName="lab", preemption={"withinClusterQueue": "LowerPriority"})
        self.submit("finished", "main", seconds=1)
        eventually(lambda: is_true(self.workload("finished"), "Finished"))
        self.start("evicted", "main", 2)
        self.start("urgent", "main", 2, priority="high")
        self.submit("waits-b", "main")
        self.submit("waits-a", "main")
        self.submit("waits-high", "main", priority="high")

        self.queue("elastic", 2)
        smallest = {"kueue.x-k8s.io/job-min-parallelism": "1"}
        self.start("partial", "elastic", parallelism=4, completions=4, annotations=smallest)

        self.queue("fair", 1, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
        self.product.create(objects.local_queue("idle", "fair", "team"))
        self.start("heavy-1", "fair")
        self.submit("heavy-2", "fair")
        self.submit("light", "idle")

        self.start("export-c", None, labels={"app": "batch"})
        self.submit("export-b", None, labels={"app": "batch"})
        self.submit("export-a", None, labels={"app": "batch"})

        eventually(lambda: max(len(q["runs"]) for q in self.history()["queues"]), 7, timeout=180)
        assert self.history()["calibrations"]["reports"]["count"]
        eventually(lambda: not self.workload("report-6"))
        self.leave_a_reservation_in_flight()

    def leave_a_reservation_in_flight(self):
        """The cluster refuses the write, so it stays on the Lease as one that may yet land."""
        self.queue("late", 0)
        self.submit("in-flight", "late")
        eventually(lambda: self.workload("in-flight").get("status"))
        name = self.workload("in-flight")["metadata"]["name"]
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"]}
        policy = {
            "matchConstraints": {"resourceRules": [rule | {"resources": ["workloads/status"]}]},
            "validations": [{"expression": f"object.metadata.name != '{name}'"}],
        }
        binding = {"policyName": "refuse", "validationActions": ["Deny"]}
        for plural, spec in (("policies", policy), ("policybindings", binding)):
            body = {"metadata": {"name": "refuse"}, "spec": spec}
            self.api.create(f"/apis/{POLICY}/validatingadmission{plural}", body)
        probe = f"{WORKLOADS}/{name}/status?dryRun=All"
        eventually(lambda: self.api.request("PATCH", probe, {}).status, 422)
        queue = objects.cluster_queue("late", 1, flavor="spot")
        self.api.patch(f"{collection(queue)}/late", {"spec": queue["spec"]})
        eventually(lambda: name in json.dumps(self.api.get(LEASE)["metadata"]["annotations"]))


def stored(product):
    """Everything but the installation, which an upgrade replaces."""
    crds = product.api.items("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
    kinds = ",".join(["jobs", "pods", *(crd["metadata"]["name"] for crd in crds)])
    listed = product.kubectl.json("get", kinds, "--all-namespaces", "--show-managed-fields")
    for document in (*map(product.api.get, SINGLE), *listed["items"]):
        if document["kind"] == "Secret":
            document["data"] = {key: _layout(text) for key, text in document["data"].items()}
        yield document


def _layout(encoded):
    """The types of a value's PEM blocks and a certificate's hosts, in place of key material."""
    pem = base64.b64decode(encoded)
    layout = {"blocks": re.findall("-----BEGIN (.*)-----", pem.decode())}
    if layout["blocks"] == ["CERTIFICATE"]:
        for extension in x509.load_pem_x509_certificate(pem).extensions:
            if isinstance(extension.value, x509.SubjectAlternativeName):
                layout["hosts"] = extension.value.get_values_for_type(x509.DNSName)
    return layout


if __name__ == "__main__":
    with Sandbox() as sandbox, Product(sandbox) as product:
        Scenario(product).play()
        product.server.stop()
        for document in stored(product):
            print(json.dumps(document, separators=(",", ":")))
