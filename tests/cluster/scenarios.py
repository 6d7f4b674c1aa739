"""The image on a real kubelet. `make test-cluster` runs these in order, in the node's network."""

import contextlib
import itertools
import os
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.cluster.images import BUSYBOX, CURRENT, RELEASED
from tests.install.tools import helm_program, overlay
from tests.support import objects
from tests.support.cluster import Api, Kubectl, consistently, eventually
from tests.support.product import KUEUE_API, OUR_API, collection
from tests.support.team import is_true
from visibility.install.kinds import DEPLOYMENT
from visibility.install.manifests import deploy_directory
from visibility.model import kinds
from visibility.model.names import APP, NAMESPACE, QUEUE_LABEL

DIRECTORY = Path(os.environ["CLUSTER_DIRECTORY"])
KUBECONFIG = DIRECTORY / "super-admin.conf"
PENDING = f"{KUEUE_API}/clusterqueues/cq/pendingworkloads"
OURS = ("--namespace", NAMESPACE)
kubectl = Kubectl(
    SimpleNamespace(
        kubeconfig=KUBECONFIG,
        kubectl=DIRECTORY / "bin" / "kubectl",
        environment=lambda: os.environ | {"KUBECACHEDIR": str(DIRECTORY / "kubectl-cache")},
    )
)
tls = ssl.create_default_context(cafile=DIRECTORY / "pki" / "ca.crt")
tls.load_cert_chain(DIRECTORY / "admin.crt", DIRECTORY / "admin.key")
api = Api("https://10.77.0.1:6443", tls)


def create(*documents):
    return [api.create(collection(each), each) for each in documents][-1]


def pod_spec(script):
    container = {"name": "main", "image": BUSYBOX, "command": ["/bin/sh", "-c", script]}
    container["resources"] = {"requests": {"cpu": "100m"}}
    return {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]}


def submit(name, script="echo done"):
    """The queue has room for one at a time."""
    return create(objects.job(name, template={"spec": pod_spec(script)}))


def job(name):
    return api.get(kinds.JOB.path("ns", name))


def delete_jobs(*names):
    kubectl("-nns", "delete", "jobs", *(names or ["--all"]))


def waiting():
    return [each["metadata"]["ownerReferences"][0]["name"] for each in api.items(PENDING)]


def helm(*arguments):
    kubectl.run(helm_program(), *arguments, *OURS, timeout=400)


def servers():
    return api.items(kinds.POD.path(NAMESPACE), labelSelector=f"app.kubernetes.io/name={APP}")


def rolled_out():
    kubectl(*OURS, "rollout", "status", f"deployment/{APP}", "--timeout=280s", timeout=300)
    eventually(lambda: len(servers()), 2)
    eventually(lambda: api.status(OUR_API), 200)
    probe = objects.job("probe", namespace="default")
    eventually(lambda: api.create(kinds.JOB.path("default"), probe, dryRun="All"))


def assert_runs_a_job(name):
    submit(name, f"echo hello from {name}")
    kubectl("queue", "wait", "-nns", name, "--for=finished", "--timeout=100s")
    assert kubectl("-nns", "logs", f"job/{name}").stdout == f"hello from {name}\n"


def assert_gone():
    eventually(lambda: api.find(DEPLOYMENT.path(NAMESPACE, APP)), None)
    assert api.find(kinds.MUTATING_WEBHOOKS.path(name=APP)) is None
    assert "finalizers" not in api.get(kinds.CLUSTER_QUEUE.path(name="cq"))["metadata"]
    eventually(servers, [])


@contextlib.contextmanager
def repeating(action, pause):
    """Yields the list of its results. A failure is raised when the block ends."""
    results, stop = [], threading.Event()

    def repeat():
        for count in itertools.count():
            results.append(action(count))
            if stop.wait(pause):
                return

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield results
        finally:
            stop.set()
        running.result()


@pytest.fixture(autouse=True)
def servers_logs():
    """pytest shows them if the scenario fails."""
    yield
    print(kubectl("get", "pods,events", "--all-namespaces").stdout[-4000:])
    selector = f"--selector=app.kubernetes.io/name={APP}"
    logs = kubectl(*OURS, "logs", selector, "--tail=200", check=False).stdout
    print(logs)
    assert "Traceback" not in logs


def test_an_upgrade_from_the_release_fails_no_request_and_loses_nothing(capsys):
    released = DIRECTORY / "released" / "deploy"
    helm("install", APP, released, "--create-namespace", f"--set=image={RELEASED}")
    rolled_out()
    create(objects.namespace("ns"), objects.flavor(), objects.cluster_queue(cpu="100m"))
    create(objects.local_queue())
    submit("holder", "sleep inf")
    eventually(lambda: job("holder")["status"].get("ready"), 1)
    before = [submit(name)["metadata"]["name"] for name in ("first", "second")]
    eventually(lambda: len(api.items(kinds.WORKLOAD.path())), 3)
    eventually(waiting, before)
    consistently(waiting, before)

    def stored():
        found = [*api.items(kinds.WORKLOAD.path()), *api.items(kinds.POD.path("ns"))]
        return {each["metadata"]["uid"] for each in found}

    kept = stored()
    with (
        repeating(lambda count: waiting()[:2], 0.1) as reads,
        repeating(lambda count: submit(f"during-{count}")["metadata"]["name"], 0.5) as submitted,
    ):
        values = ("--reset-then-reuse-values", f"--set=image={CURRENT}")
        helm("upgrade", APP, deploy_directory(), *values)
        rolled_out()
    assert {pod["spec"]["containers"][0]["image"] for pod in servers()} == {CURRENT}
    assert all(read == before for read in reads)
    eventually(waiting, before + submitted)
    assert kept <= stored()
    assert job("holder")["status"]["ready"] == 1
    with capsys.disabled():
        print(f" {len(reads)} reads and {len(submitted)} submissions ", end="")
    delete_jobs(*submitted, "holder")
    eventually(lambda: is_true(job("second"), "Complete"))
    assert job("first")["status"]["completionTime"] <= job("second")["status"]["startTime"]


def test_a_gated_pod_waits_for_quota_and_then_runs():
    settings = "integrations: {frameworks: [batch/job, pod]}"
    api.patch(kinds.CONFIG_MAP.path(NAMESPACE, "config"), {"data": {"config.yaml": settings}})
    submit("holder", "sleep inf")
    eventually(lambda: job("holder")["status"].get("ready"), 1)
    pod = {"metadata": {"name": "gated", "labels": {QUEUE_LABEL: "lq"}}, "spec": pod_spec("echo")}
    pods, path = kinds.POD.path("ns"), kinds.POD.path("ns", "gated")
    eventually(lambda: api.create(pods, pod, dryRun="All")["spec"].get("schedulingGates"))
    eventually(lambda: api.create(pods, pod)["spec"]["schedulingGates"])
    eventually(waiting, ["gated"])
    consistently(lambda: api.get(path)["spec"].get("nodeName"), None, duration=3)
    delete_jobs("holder")
    eventually(lambda: api.get(path)["status"]["phase"], "Succeeded")


def test_another_replica_leads_when_the_leaders_pod_is_lost():
    def holder():
        (lease,) = api.items(kinds.LEASE.path(NAMESPACE))
        return lease["spec"].get("holderIdentity") or ""

    former = holder()
    (leader,) = (name for pod in servers() if (name := pod["metadata"]["name"]) in former)
    kubectl(*OURS, "delete", "pod", leader, "--grace-period=0", "--force")
    eventually(lambda: holder() not in ("", former))
    rolled_out()
    assert_runs_a_job("after-the-loss")


def test_it_runs_as_any_user():
    anyone = {"securityContext": {"runAsUser": 60123, "runAsGroup": 0}}
    api.patch(DEPLOYMENT.path(NAMESPACE, APP), {"spec": {"template": {"spec": anyone}}})
    rolled_out()
    assert kubectl(*OURS, "exec", f"deployment/{APP}", "--", "id", "-u").stdout == "60123\n"
    assert_runs_a_job("as-anyone")
    eventually(lambda: "as-anyone" in kubectl("queue", "history", "-nns").stdout)


def test_helms_hook_refuses_while_jobs_wait_and_then_uninstalls():
    submit("holder", "sleep inf")
    submit("waits")
    eventually(waiting, ["waits"])
    with pytest.raises(AssertionError, match="would never start"):
        helm("uninstall", APP)
    assert waiting() == ["waits"]
    delete_jobs()
    helm("uninstall", APP)
    assert_gone()
    kubectl("delete", "namespace", NAMESPACE)


def test_visibility_install_and_then_on_the_hosts_network():
    kubectl.visibility("install", "--image", CURRENT, timeout=400)
    kubectl.visibility("doctor")
    assert_runs_a_job("installed")
    kubectl.visibility("uninstall", timeout=400)
    assert_gone()

    # One node has the port only once, so the second replica would never start.
    def one_replica(count):
        if api.find(path := DEPLOYMENT.path(NAMESPACE, APP)):
            api.patch(path, {"spec": {"replicas": 1}})

    with repeating(one_replica, 1):
        flags = ("--host-network", "--port=10260")
        kubectl.visibility("install", "--image", CURRENT, *flags, timeout=400)
    for address in ("127.0.0.1", "::1"):
        socket.create_connection((address, 10260)).close()
    assert_runs_a_job("on-the-hosts-network")
    kubectl.visibility("uninstall", timeout=400)
    assert_gone()


def test_kustomize(tmp_path):
    # Unlike `visibility install`, kubectl does not wait for a namespace that is being deleted.
    eventually(lambda: api.find(kinds.NAMESPACE.path(name=NAMESPACE)), None)
    site = overlay(tmp_path, "admit", image=CURRENT)
    kubectl("apply", "--server-side", "--force-conflicts", "-k", site)
    rolled_out()
    eventually(lambda: kubectl.visibility("doctor"))
    assert_runs_a_job("kustomized")
    kubectl.visibility("uninstall", timeout=400)
    assert_gone()
