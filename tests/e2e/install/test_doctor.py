"""Breaks each hop of one real installation in turn, and reads what `visibility doctor` says.

The tests that stop the server or change the installation come last.
"""

import asyncio
import contextlib
import socket
import ssl
from base64 import b64decode

import pytest
from aiohttp import web

from tests.install.certificates import authority, provided_secret, self_signed_secret
from tests.install.clinic import CLUSTER_IP, ENDPOINTS, Clinic, as_new
from tests.install.plane import bare_sandbox
from tests.support import objects
from tests.support.cluster import Api, eventually
from tests.support.proxy import FaultyProxy
from visibility.errors import VisibilityError
from visibility.install.doctor import server as server_checks
from visibility.install.kinds import (
    CERTIFICATE,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    DEPLOYMENT,
    ISSUER,
    ROLE_BINDING,
    SERVICE,
    SERVICE_ACCOUNT,
)
from visibility.install.manifests import OWNER_LABEL
from visibility.install.state import SERVICE_PATH
from visibility.model import kinds
from visibility.model.names import APP, NAMESPACE, Mode
from visibility.sandbox import free_port

OUR_API = kinds.API_SERVICE.path(name="v1.queue-visibility.dev")
MUTATING = kinds.MUTATING_WEBHOOKS.path(name=APP)
VALIDATING = kinds.VALIDATING_WEBHOOKS.path(name=APP)
SERVER = DEPLOYMENT.path(NAMESPACE, APP)
LEASE = kinds.LEASE.path(NAMESPACE, "leader")
PROVIDED = kinds.SECRET.path(NAMESPACE, "provided-certificate")
AGAIN = "Run 'visibility install'"


@pytest.fixture(scope="module")
def clinic():
    with bare_sandbox() as sandbox, Api.from_kubeconfig(sandbox.kubeconfig) as api:
        clinic = Clinic(sandbox, api)
        clinic.set_up()
        clinic.is_healthy()
        yield clinic


@contextlib.contextmanager
def calling_port(clinic, port):
    ports = [*clinic.api.get(SERVICE_PATH)["spec"]["ports"], {"name": "other", "port": port}]
    with (
        clinic.patched(SERVICE_PATH, {"spec": {"ports": ports}}),
        clinic.patched(
            ENDPOINTS, {"ports": [{"name": x["name"], "port": x["port"]} for x in ports]}
        ),
        clinic.patched(OUR_API, {"spec": {"service": {"port": port}}}),
    ):
        yield


@contextlib.contextmanager
def webhook_with(clinic, path, change):
    """The server repairs the other entries from the first, and leaves that one to the installer."""
    shipped = clinic.api.get(path)["webhooks"][0]
    with clinic.patched(path, {"webhooks": [objects.merged(shipped, change)]}):
        yield


@contextlib.contextmanager
def answering(clinic, suffix, document, status=200):
    """For what only another kube-apiserver would say. Yields a kubeconfig."""

    async def answer(request):
        return web.json_response(document, status=status)

    with FaultyProxy(clinic.sandbox, clinic.server_kubeconfig) as proxy:
        proxy.fault = lambda call: answer if call.path.endswith(suffix) else None
        subject = {"kind": "ServiceAccount", "name": APP, "namespace": NAMESPACE}
        binding = {
            "metadata": {"name": "examiner"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [subject],
        }
        with clinic.added(CLUSTER_ROLE_BINDING, binding):
            yield proxy.kubeconfig


def test_the_command_says_so_when_all_is_well_and_changes_nothing(clinic):
    before = clinic.versions()
    assert clinic.kubectl.visibility("doctor").stdout.endswith("Every hop works.\n")
    assert clinic.versions() == before
    assert clinic.api.items(kinds.JOB.path()) == []


def test_a_cluster_that_is_out_of_reach_or_too_old(clinic, tmp_path):
    closed = f"https://127.0.0.1:{free_port()}"
    kubeconfig = tmp_path / "closed"
    kubeconfig.write_text(clinic.sandbox.kubeconfig.read_text().replace(clinic.sandbox.url, closed))
    result = clinic.kubectl.visibility("doctor", kubeconfig=kubeconfig, check=False)
    assert (result.returncode, result.stderr) == (1, "error: the first hop that fails is Cluster\n")
    assert f"cannot reach {closed}" in result.stdout
    with answering(clinic, "/version", {"gitVersion": "v1.29.9"}) as kubeconfig:
        clinic.diagnoses("Cluster", "v1.29.9", "1.30 or later", kubeconfig)


def test_a_hop_that_the_user_may_not_check_is_not_called_broken_or_well(clinic):
    nobody = clinic.sandbox.kubeconfig_for("nobody")
    clinic.diagnoses("Installation", "forbidden", "administrator's kubeconfig", nobody)
    text = asyncio.run(clinic.examine(clinic.server_kubeconfig))
    assert "You lack a permission" in text
    assert "error: found no fault, but could not check CRDs" in text


def test_crds(clinic):
    path = kinds.CRD.path(name="topologies.kueue.x-k8s.io")
    (version,) = clinic.api.get(path)["spec"]["versions"]
    with clinic.patched(path, {"spec": {"versions": [version | {"served": False}]}}):
        clinic.diagnoses("CRDs", "does not serve v1beta2", AGAIN)
    with clinic.without(path) as crd:
        clinic.diagnoses("CRDs", "topologies.kueue.x-k8s.io does not exist", AGAIN)
        clash = objects.merged(as_new(crd), {"spec": {"names": {"shortNames": ["cq"]}}})
        with clinic.added(kinds.CRD, clash):
            clinic.diagnoses("CRDs", "already in use", "has taken its name")
            clinic.api.patch(path, {"metadata": {"finalizers": ["example.com/hold"]}})
            clinic.api.delete(path)
            clinic.diagnoses("CRDs", "is being deleted", "Save the objects")
            clinic.api.patch(path, {"metadata": {"finalizers": None}})
        eventually(lambda: clinic.api.find(path) is None)


def test_a_rival_kueue(clinic):
    path = kinds.CRD.path(name="workloads.kueue.x-k8s.io")
    with clinic.patched(path, {"metadata": {"labels": {OWNER_LABEL: "kueue"}}}):
        clinic.diagnoses("Kueue", "the same quota twice", "observe mode")


@pytest.mark.parametrize(
    ("path", "problem", "fix"),
    [
        (CLUSTER_ROLE_BINDING.path(name=f"{APP}-auth-delegator"), "create tokenreviews", AGAIN),
        (ROLE_BINDING.path("kube-system", f"{APP}-auth-reader"), "in kube-system", AGAIN),
        (CLUSTER_ROLE.path(name=f"{APP}-server-admit"), "may not get jobs", AGAIN),
        (CLUSTER_ROLE_BINDING.path(name="system:discovery"), "discovery", "system:authenticated"),
    ],
)
def test_rbac(clinic, path, problem, fix):
    with clinic.without(path):
        clinic.diagnoses("RBAC", problem, fix)


def test_no_front_proxy(clinic):
    with answering(clinic, "/extension-apiserver-authentication", {"data": {}}) as kubeconfig:
        clinic.diagnoses("Front proxy", "requestheader-client-ca", "--requestheader", kubeconfig)


def server_status(**status):
    known = {"name": "server", "image": APP, "imageID": "", "ready": False, "restartCount": 1}
    return {"containerStatuses": [known | status]}


def crashed(**ended):
    return server_status(
        state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState={"terminated": ended}
    )


UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "message": "0/3 nodes"}


@pytest.mark.parametrize(
    ("status", "problem", "fix"),
    [
        ({"conditions": [UNSCHEDULABLE]}, "finds no node: 0/3 nodes", "tolerations"),
        (server_status(state={"waiting": {"reason": "ErrImagePull"}}), "cannot pull", "Build one"),
        (crashed(exitCode=137, reason="OOMKilled"), "out of memory", "memory limit"),
        (crashed(exitCode=1, message="hello\nerror: why\n"), "status 1: error: why", "--previous"),
        (server_status(state={"running": {}}), "runs but is not ready", "log"),
        ({"conditions": [{"type": "Ready", "status": "True"}]}, "selector", AGAIN),
        (None, "has not started", "describe pod replica"),
    ],
)
def test_pods_that_do_not_serve(clinic, status, problem, fix):
    with clinic.patched(ENDPOINTS, {"endpoints": []}), clinic.pod(status):
        clinic.diagnoses("Service", problem, fix)


def test_no_pods(clinic):
    refusal = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
    with clinic.patched(ENDPOINTS, {"endpoints": []}):
        with clinic.patched(f"{SERVER}/status", {"status": {"conditions": [refusal]}}):
            clinic.diagnoses("Service", "no pods: exceeded quota", "quota or policy")
        clinic.diagnoses("Service", "has no pods.", "get events")
        with clinic.patched(SERVER, {"spec": {"replicas": 0}}):
            clinic.diagnoses("Service", "scaled to 0", "--replicas=2")
        helms = {"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}}
        with clinic.without(SERVER), clinic.patched(SERVICE_PATH, helms):
            clinic.diagnoses("Service", "does not exist", "helm upgrade")


@pytest.mark.parametrize(
    ("service", "problem"), [({"port": 1}, "port 1"), ({"name": "other"}, "does not name our")]
)
def test_an_api_service_that_points_elsewhere(clinic, service, problem):
    with clinic.patched(OUR_API, {"spec": {"service": service}}):
        clinic.diagnoses("APIService", problem, AGAIN)


def test_a_missing_api_service(clinic):
    with clinic.without(kinds.API_SERVICE.path(name="v1beta1.visibility.kueue.x-k8s.io")):
        clinic.diagnoses("APIService", "v1beta1.visibility.kueue.x-k8s.io does not exist", AGAIN)


def test_a_port_that_swallows_connections_as_a_firewall_does(clinic):
    with (
        socket.create_server((CLUSTER_IP, 0)) as silent,
        calling_port(clinic, silent.getsockname()[1]),
    ):
        clinic.diagnoses("APIService", "no namespace can finish deleting", "firewall")


@pytest.mark.parametrize(
    ("status", "hop", "problem", "fix"),
    [
        (401, "APIService", "401", "--requestheader-allowed-names"),
        # kube-apiserver calls this one Available.
        (200, "Proxied request", "x509", "does not match caBundle"),
    ],
)
async def test_another_program_answers(clinic, status, hop, problem, fix):
    async with clinic.impostor(status) as port:
        with calling_port(clinic, port):
            await asyncio.to_thread(clinic.diagnoses, hop, problem, fix)


@pytest.mark.parametrize(
    ("status", "message", "fix"),
    [
        (401, "Unauthorized", "--requestheader-allowed-names"),
        (503, "dial tcp: lookup gateway.example: no such host", "cannot resolve"),
        (503, 'unsupported service type "ExternalName"', "--enable-aggregator-routing"),
        (503, "something new", "Read the server's log"),
    ],
)
def test_failures_that_need_another_network(clinic, status, message, fix):
    with answering(clinic, "/queue-visibility.dev/v1", {"message": message}, status) as kubeconfig:
        clinic.diagnoses("Proxied request", message, fix, kubeconfig)


def test_a_trial_job_that_a_quota_refuses_is_not_blamed_on_the_webhook(clinic):
    with clinic.none_allowed("jobs.batch", "default"):
        eventually(lambda: asyncio.run(clinic.examine()).endswith("could not check Webhook"))


def test_verification_that_is_turned_off(clinic):
    with clinic.patched(OUR_API, {"spec": {"insecureSkipTLSVerify": True, "caBundle": None}}):
        clinic.diagnoses("Proxied request", "insecureSkipTLSVerify", "Remove that field")


@pytest.mark.parametrize(
    ("path", "change", "problem", "fix"),
    [
        (MUTATING, {"failurePolicy": "Ignore"}, "ignores failures", AGAIN),
        (MUTATING, {"name": "other.example.com"}, "has no entry mutate-jobs", AGAIN),
        (VALIDATING, {"clientConfig": {"service": {"port": 1}}}, "are refused", AGAIN),
    ],
)
def test_an_altered_webhook(clinic, path, change, problem, fix):
    with webhook_with(clinic, path, change):
        clinic.diagnoses("Webhook", problem, fix)


def test_webhooks_that_are_missing_or_select_nothing(clinic):
    never = {"matchConditions": [{"name": "never", "expression": "false"}]}
    with webhook_with(clinic, MUTATING, never), webhook_with(clinic, VALIDATING, never):
        clinic.diagnoses("Webhook", "would start at once", AGAIN)
    with clinic.without(VALIDATING):
        clinic.diagnoses("Webhook", "does not exist", AGAIN)


@pytest.mark.parametrize(
    ("data", "problem"),
    [({"config.yaml": "waitForPods: 1"}, "waitForPods"), ({"config.yml": ""}, "no key")],
)
def test_bad_settings(clinic, data, problem):
    with clinic.patched(kinds.CONFIG_MAP.path(NAMESPACE, "config"), {"data": data}):
        clinic.diagnoses("Settings", problem, "edit configmap")


def test_a_lease_that_is_stuck_and_its_cure(clinic, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(server_checks, "RENEWAL_SECONDS", 0.3)
        clinic.server.stop()
        stuck = {"renewTime": "2020-01-01T00:00:00.000000Z", "leaseDurationSeconds": 3600}
        clinic.api.patch(LEASE, {"spec": {"holderIdentity": "gone", **stuck}})
        clinic.serve()
        clinic.diagnoses("Leader", "gone has not renewed", "delete lease leader")

        with clinic.none_allowed("leases.coordination.k8s.io", NAMESPACE):
            clinic.api.delete(LEASE)
            clinic.diagnoses("Leader", "No replica holds the Lease", "log")
    clinic.is_healthy()


def test_a_server_that_cannot_catch_up(clinic):
    def is_list(call):
        return call.path.endswith("/workloads") and call.query.get("limit") != "1"

    clinic.server.stop()
    with FaultyProxy(clinic.sandbox, clinic.server_kubeconfig) as proxy:
        proxy.fault = lambda call: "hold" if is_list(call) else None
        clinic.serve(proxy.kubeconfig, until="serving")
        clinic.diagnoses("Sync", "has not caught up", "one of its watches fails")
        clinic.server.stop()


def test_a_service_that_is_headless_or_gone(clinic):
    clinic.server.stop()
    with clinic.without(SERVICE_PATH) as service:
        clinic.diagnoses("Installation", "no namespace can finish deleting", "Install again")
        with clinic.without(OUR_API):
            clinic.diagnoses("Installation", "is not installed", AGAIN)
        headless = {"spec": {"clusterIP": "None", "clusterIPs": None}}
        with clinic.added(SERVICE, objects.merged(as_new(service), headless), NAMESPACE):
            clinic.diagnoses("Service", "headless", "delete service")


async def test_cert_manager_from_request_to_removal(clinic):
    """cert-manager itself does not run: its CRDs are stand-ins, and the test writes the Secret."""
    api = clinic.api

    def wait(probe, *arguments):
        return asyncio.to_thread(probe, *arguments)

    def works_with(secret):
        """A new server has no connection from before, so kube-apiserver must verify it anew."""
        clinic.server.stop()
        api.delete(PROVIDED, missing_ok=True)
        secret["metadata"]["labels"] = {OWNER_LABEL: APP}
        api.create(kinds.SECRET.path(NAMESPACE), secret)
        clinic.serve(address="127.0.0.1")
        served = ssl.get_server_certificate(("127.0.0.1", clinic.external.port))
        assert b64decode(secret["data"]["tls.crt"]).decode().startswith(served)
        assert "from Secret provided-certificate" in clinic.is_healthy()

    clinic.server.stop()
    with pytest.raises(VisibilityError, match="Install cert-manager first"):
        await clinic.install(cert_manager=True)
    for kind in (CERTIFICATE, ISSUER):
        api.create(kinds.CRD.path(), any_crd(kind))
        eventually(lambda kind=kind: api.status(kind.path()), 200)
    await clinic.install(cert_manager=True)
    await wait(clinic.diagnoses, "APIService", "refused", "Start 'visibility serve' on localhost")
    clinic.serve(address="127.0.0.1")
    await wait(clinic.diagnoses, "Certificate", "has issued none", "cert-manager runs")

    root = authority()
    with clinic.added(kinds.SECRET, provided_secret(root, root, "other.example"), NAMESPACE):
        await wait(clinic.diagnoses, "Certificate", "DNS names", "issued again")
    await wait(works_with, provided_secret(root.create_child_ca()))
    await wait(works_with, self_signed_secret())

    await clinic.install()
    assert (api.items(CERTIFICATE.path()), api.find(PROVIDED)) == ([], None)
    assert "its own" in await wait(clinic.is_healthy)


def any_crd(kind):
    group, version = kind.api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def test_observe_mode(clinic):
    clinic.server.stop()
    asyncio.run(clinic.install(Mode.OBSERVE))
    clinic.serve(mode=Mode.OBSERVE, address="127.0.0.1")
    clinic.diagnoses("Kueue", "nothing admits", "Install Kueue")
    path = kinds.CRD.path(name="workloads.kueue.x-k8s.io")
    clinic.api.patch(path, {"metadata": {"labels": {OWNER_LABEL: "kueue"}}})
    assert "observe mode has none" in clinic.is_healthy()
    clinic.api.delete(SERVICE_ACCOUNT.path(NAMESPACE, APP))
    clinic.diagnoses("RBAC", "ServiceAccount queue-visibility/queue-visibility does not", AGAIN)
    clinic.api.delete(path)
    clinic.diagnoses("CRDs", "to observe", "Install Kueue")
