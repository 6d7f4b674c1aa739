"""install, uninstall and the certificate keeper, on a real kube-apiserver."""

import asyncio
import contextlib
import ssl
from datetime import UTC, datetime

import pytest
import yaml
from aiohttp import web

from tests.install.plane import Plane
from tests.support.cluster import HttpError, admin_with_a_token, eventually, unique
from tests.support.proxy import FaultyProxy
from visibility.errors import VisibilityError
from visibility.install import waiting
from visibility.install.find_kueue import KUEUE_LEASE, sign_of_kueue
from visibility.install.kinds import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    DEPLOYMENT,
    FLOW_SCHEMA,
    PRIORITY_LEVEL,
    REGISTRATIONS,
)
from visibility.install.manifests import OWNER_LABEL, deploy_directory, load, render
from visibility.install.state import SERVICE_PATH, require_installation
from visibility.install.target import Image
from visibility.install.uninstall import WaitingJobs
from visibility.kube.errors import ApiError
from visibility.model import kinds
from visibility.model.names import APP, IN_USE_FINALIZER, NAMESPACE, QUEUE_LABEL, Mode
from visibility.server.certificates import CertificateRotator

WORKLOADS_CRD = kinds.CRD.path(name="workloads.kueue.x-k8s.io")
SETTINGS = kinds.CONFIG_MAP.path(NAMESPACE, "config")
SERVER = DEPLOYMENT.path(NAMESPACE, APP)


@pytest.fixture
def plane(pytestconfig):
    plane = Plane.shared(pytestconfig)
    yield plane
    plane.wipe()


@pytest.fixture
def api(plane):
    return plane.api


def soon(probe, *expected):
    return asyncio.to_thread(eventually, probe, *expected)


def names(manifests):
    return {str(manifest) for manifest in manifests}


def job(*, queue="main", suspend=True, **metadata):
    example = yaml.safe_load((deploy_directory() / "examples" / "job.yaml").read_text())
    labels = {QUEUE_LABEL: queue} if queue else {}
    return {
        "metadata": {"name": unique("job"), "labels": labels, **metadata},
        "spec": {**example["spec"], "suspend": suspend},
    }


def create(api, kind, body, namespace=""):
    body = {"apiVersion": kind.api_version, "kind": kind.name, **body}
    return kind.path(namespace, api.create(kind.path(namespace), body)["metadata"]["name"])


def held_lease(name, seconds):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": "pod-1", "renewTime": now, "leaseDurationSeconds": seconds}
    return {"metadata": {"name": name}, "spec": spec}


def finalized_flavor(api):
    metadata = {"name": unique("flavor"), "finalizers": [IN_USE_FINALIZER]}
    return create(api, kinds.RESOURCE_FLAVOR, {"metadata": metadata})


def finalizers(api, path):
    return api.get(path)["metadata"].get("finalizers", [])


@contextlib.contextmanager
def crd_of_kueue(api):
    api.patch(WORKLOADS_CRD, {"metadata": {"labels": {OWNER_LABEL: "kueue"}}})
    try:
        yield
    finally:
        api.patch(WORKLOADS_CRD, {"metadata": {"labels": {OWNER_LABEL: APP}}})


async def test_an_empty_cluster_stays_empty_unless_install_can_finish(plane, api):
    plane.wipe(crds=True)
    assert "ClusterRole queue-visibility-user created (dry run)" in await plane.install(
        dry_run=True
    )
    with pytest.raises(VisibilityError, match="observe mode needs Kueue"):
        await plane.install(Mode.OBSERVE)
    with pytest.raises(VisibilityError, match="missing permission to get customresource"):
        await plane.install(kubeconfig=plane.sandbox.kubeconfig_for("nobody"))

    # Every verb that install uses, but not the right to grant what one does not hold.
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "patch"]}
    create(api, CLUSTER_ROLE, {"metadata": {"name": "almost"}, "rules": [rule]})
    binding = {
        "metadata": {"name": "almost"},
        "roleRef": {"kind": "ClusterRole", "name": "almost"},
        "subjects": [{"kind": "User", "name": "almost"}],
    }
    create(api, CLUSTER_ROLE_BINDING, binding)
    almost = plane.sandbox.kubeconfig_for("almost")
    eventually(lambda: plane.kubectl("get", "crd", kubeconfig=almost).returncode, 0)
    with pytest.raises(VisibilityError, match=r"cannot apply ClusterRole .* not currently held"):
        await plane.install(kubeconfig=almost)
    assert plane.versions() == {}


def test_installing_twice_changes_nothing(plane, api):
    command = ("install", "--external", f"localhost:{plane.external.port}")
    assert "Installed in admit mode." in plane.kubectl.visibility(*command).stdout
    edited = {"config.yaml": "waitForPodsReady: {timeout: 5m}"}
    api.patch(SETTINGS, {"data": edited})
    before = plane.versions()
    assert set(before) == names(render(Mode.ADMIT, plane.external))

    output = plane.kubectl.visibility(*command).stdout
    assert output.count(" unchanged\n") == len(before)
    assert plane.versions() == before
    assert api.get(SETTINGS)["data"] == edited


async def test_beside_kueue_only_observe_mode_installs_and_leaves_no_trace(plane, api):
    await plane.install()
    flavor = finalized_flavor(api)
    plane.wipe()
    waiting_job = eventually(lambda: create(api, kinds.JOB, job(), "default"))
    with crd_of_kueue(api):
        before = plane.versions()
        with pytest.raises(VisibilityError, match=r"workloads.* is not ours.*--mode observe"):
            await plane.install()
        assert plane.versions() == before

        await plane.install(Mode.OBSERVE)
        assert set(plane.versions()) - set(before) == names(render(Mode.OBSERVE, plane.external))
        async with plane.server_client() as client:
            await CertificateRotator(client, Mode.OBSERVE, lambda *pair: None).reconcile()
            await require_installation(client, Mode.OBSERVE)
            with pytest.raises(VisibilityError, match="installed in observe mode"):
                await require_installation(client, Mode.ADMIT)
            with pytest.raises(ApiError, match="forbidden"):
                await client.patch(flavor, {"metadata": {"finalizers": []}})

        await plane.uninstall(WaitingJobs.RELEASE)
        assert plane.versions() == before
    assert finalizers(api, flavor) == [IN_USE_FINALIZER]
    assert api.get(waiting_job)["spec"]["suspend"] is True
    api.delete(waiting_job)
    api.patch(flavor, {"metadata": {"finalizers": []}})


async def test_the_server_may_see_each_sign_of_kueue(plane, api):
    await plane.install()
    async with plane.server_client() as client:
        assert await sign_of_kueue(client) is None
        with crd_of_kueue(api):
            assert "CustomResourceDefinition workloads" in await sign_of_kueue(client)

        service = {"namespace": "k", "name": "k", "path": "/mutate-kueue-x-k8s-io-v1beta2-workload"}
        webhook = {
            "name": "workload.kueue.example",
            "clientConfig": {"service": service},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        body = {"metadata": {"name": "any-release"}, "webhooks": [webhook]}
        path = create(api, kinds.MUTATING_WEBHOOKS, body)
        assert "any-release calls Kueue" in await sign_of_kueue(client)
        api.delete(path)

        path = create(api, kinds.LEASE, held_lease(KUEUE_LEASE, 15), "default")
        assert "held by pod-1" in await sign_of_kueue(client)
        api.patch(path, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
        assert await sign_of_kueue(client) is None

        path = kinds.API_SERVICE.path(name="v1beta1.visibility.kueue.x-k8s.io")
        api.patch(path, {"metadata": {"labels": None}})
        assert "APIService v1beta1" in await sign_of_kueue(client)


async def test_switching_leaves_nothing_stale(plane, api):
    await plane.install()
    flavor = finalized_flavor(api)
    admitting = set(plane.versions())
    await plane.install(Mode.OBSERVE)
    crds = names(each for each in load(Mode.ADMIT) if each.kind == kinds.CRD)
    assert set(plane.versions()) == crds | names(render(Mode.OBSERVE, plane.external))
    assert finalizers(api, flavor) == []
    user_role = api.get(CLUSTER_ROLE.path(name="queue-visibility-user"))
    assert not any("patch" in rule["verbs"] for rule in user_role["rules"])
    await plane.install()
    assert set(plane.versions()) == admitting


async def test_nothing_is_registered_before_the_deployment_is_ready(plane, api, monkeypatch):
    registrations = names(each for each in load(Mode.ADMIT) if each.kind in REGISTRATIONS)
    monkeypatch.setattr(waiting, "ROLLOUT_SECONDS", 0)
    with pytest.raises(VisibilityError, match=r"Deployment .* is not ready"):
        await plane.install(target=Image("visibility:1"))
    assert not registrations & set(plane.versions())

    template = api.get(SERVER)["spec"]["template"]
    pod = {"metadata": {"name": "server"}, "spec": template["spec"]}
    restricted = api.create(kinds.POD.path(NAMESPACE), pod, dryRun="All")
    assert restricted["spec"]["containers"][0]["image"] == "visibility:1"

    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 2)
    api.patch(f"{SERVER}/status", {"status": {"observedGeneration": 1, **counts}})
    monkeypatch.setattr(waiting, "PATIENCE_SECONDS", 0)
    with pytest.raises(VisibilityError, match="has not set its caBundle"):
        await plane.install(target=Image("visibility:1"))
    assert registrations <= set(plane.versions())

    await plane.install()
    assert api.find(SERVER) is None
    service = api.get(SERVICE_PATH)["spec"]
    assert (service["type"], service.get("clusterIP")) == ("ExternalName", None)


async def test_an_outage_blocks_only_changes_to_queued_jobs(plane, api):
    path = eventually(lambda: create(api, kinds.JOB, job(finalizers=["example.com/f"]), "default"))
    await plane.install()
    dry_run = {"dryRun": "All"}
    eventually(
        lambda: api.request("POST", kinds.JOB.path("default"), job(), params=dry_run).status, 500
    )
    for change in ({"spec": {"suspend": False}}, {"metadata": {"labels": None}}):
        with pytest.raises(HttpError, match="failed calling webhook"):
            api.patch(path, change)

    assert api.create(kinds.JOB.path("default"), job(queue=None), **dry_run)
    assert api.create(kinds.JOB.path("kube-system"), job(), **dry_run)
    api.delete(path)
    api.patch(path, {"metadata": {"finalizers": None}})
    assert api.find(path) is None


async def test_uninstall_removes_the_last_good_settings_from_a_namespace_that_stays(plane, api):
    await plane.install()
    copy = create(api, kinds.CONFIG_MAP, {"metadata": {"name": "last-good-config"}}, NAMESPACE)
    await plane.uninstall(WaitingJobs.KEEP, keep_namespace=True)
    assert api.find(copy) is None


@pytest.mark.parametrize("choice", list(WaitingJobs))
async def test_uninstall_lets_go_of_everything_and_keeps_what_is_the_users(plane, api, choice):
    held, stopped = (eventually(lambda: create(api, kinds.JOB, job(), "default")) for _ in "ab")
    unqueued = create(api, kinds.JOB, job(queue=None), "default")
    await plane.install()
    owner = {key: api.get(stopped)["metadata"][key] for key in ("name", "uid")}
    metadata = {
        "name": unique("workload"),
        "finalizers": [IN_USE_FINALIZER, "example.com/other"],
        "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", **owner}],
    }
    spec = {"active": False, "podSets": [{"template": {}}]}
    workload = create(api, kinds.WORKLOAD, {"metadata": metadata, "spec": spec}, "default")
    flavor = finalized_flavor(api)
    create(api, kinds.LEASE, held_lease("leader", 1), NAMESPACE)
    api.patch(SETTINGS, {"data": {"config.yaml": "my: edit"}})

    before = plane.versions()
    with pytest.raises(VisibilityError, match=r"1 waiting Job .*--release-jobs"):
        await plane.uninstall()
    assert plane.versions() == before

    lines = await plane.uninstall(choice)
    assert "    my: edit" in lines
    deleted = [line.split()[0] for line in lines if line.endswith(" deleted")]
    assert set(deleted[:5]) == {kind.name for kind in REGISTRATIONS}
    assert set(plane.versions()) == names(e for e in load(Mode.ADMIT) if e.kind == kinds.CRD)
    assert (finalizers(api, flavor), finalizers(api, workload)) == ([], ["example.com/other"])
    suspended = [api.get(path)["spec"]["suspend"] for path in (held, stopped, unqueued)]
    assert suspended == [choice == WaitingJobs.KEEP, True, True]
    assert "not installed" in (await plane.uninstall())[0]

    api.patch(workload, {"metadata": {"finalizers": None}})
    for path in (held, stopped, unqueued, workload):
        api.delete(path)


async def test_uninstall_finishes_what_other_means_have_left(plane, api):
    held = eventually(lambda: create(api, kinds.JOB, job(), "default"))
    await plane.install()
    flavor = finalized_flavor(api)
    plane.wipe()
    assert "1 waiting Job left suspended" in await plane.uninstall()
    assert finalizers(api, flavor) == []
    eventually(lambda: api.create(kinds.JOB.path("default"), job(), dryRun="All"))
    await plane.uninstall(WaitingJobs.RELEASE)
    assert api.get(held)["spec"]["suspend"] is False
    api.delete(held)


async def test_the_user_role_submits_and_reads_but_cannot_admit(plane, api):
    await plane.install()
    for example in ("queues.yaml", "users.yaml"):
        plane.kubectl("apply", "-f", deploy_directory() / "examples" / example)

    def may(verb, group, resource, namespace="team"):
        resource, _, subresource = resource.partition("/")
        attributes = {"verb": verb, "group": group, "resource": resource, "namespace": namespace}
        spec = {
            "groups": ["team"],
            "resourceAttributes": {**attributes, "subresource": subresource},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return api.create(path, {"spec": spec})["status"]["allowed"]

    eventually(lambda: may("create", "batch", "jobs"))
    for group in ("visibility.kueue.x-k8s.io", "queue-visibility.dev"):
        assert may("get", group, "localqueues/pendingworkloads")
        assert not may("get", group, "localqueues/pendingworkloads", "default")
        assert not may("get", group, "clusterqueues/pendingworkloads", "")
    assert not may("patch", "batch", "jobs/status")
    for resource in ("workloads", "workloads/status", "localqueues"):
        assert not any(may(v, "kueue.x-k8s.io", resource) for v in ("create", "patch", "delete"))


async def test_kube_apiserver_trusts_the_kept_certificate(plane, api, tmp_path):
    await plane.install()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    handed_over = []

    def on_certificate(certificate, key):
        (tmp_path / "pair.pem").write_bytes(certificate + key)
        tls.load_cert_chain(tmp_path / "pair.pem")
        handed_over.append(certificate)

    async def allow(request):
        review = await request.json()
        verdict = {"uid": review.pop("request")["uid"], "allowed": True}
        return web.json_response({**review, "response": verdict})

    def submit():
        return api.create(kinds.JOB.path("default"), job(), dryRun="All")

    app = web.Application()
    app.router.add_post("/webhooks/{name}", allow)
    runner = web.AppRunner(app)
    await runner.setup()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        client = await stack.enter_async_context(plane.server_client())
        keepers = [CertificateRotator(client, Mode.ADMIT, on_certificate) for _ in range(3)]
        await asyncio.gather(*(keeper.reconcile() for keeper in keepers))
        assert handed_over == handed_over[:1] * 3
        await web.TCPSite(runner, "127.0.0.1", plane.external.port, ssl_context=tls).start()
        running = asyncio.create_task(keepers[0].run())
        stack.push_async_callback(asyncio.wait, [running])
        stack.callback(running.cancel)

        webhooks = kinds.VALIDATING_WEBHOOKS.path(name=APP)
        bundle = api.get(webhooks)["webhooks"][0]["clientConfig"]["caBundle"]
        assert sum(line.endswith("configured") for line in await plane.install()) == 0
        api.delete(webhooks)
        await plane.install()
        await soon(lambda: api.get(webhooks)["webhooks"][0]["clientConfig"].get("caBundle"), bundle)
        assert (await soon(submit))["kind"] == "Job"


async def test_flow_control_is_ordered_and_a_refusal_is_a_warning(plane, api):
    """The proxy has GKE's guard: a FlowSchema's priority level must exist, also in a dry run."""
    level = PRIORITY_LEVEL.path(name=APP)

    def guard(call):
        is_schema = call.method == "PATCH" and "/flowschemas/" in call.path
        return 403 if is_schema and "readers" in call.path and not api.find(level) else None

    def schemas():
        return len(api.items(FLOW_SCHEMA.path(), labelSelector=f"{OWNER_LABEL}={APP}"))

    with FaultyProxy(plane.sandbox, admin_with_a_token(plane.sandbox)) as proxy:
        proxy.fault = lambda call: 403 if "flowcontrol" in call.path else None
        lines = await plane.install(kubeconfig=proxy.kubeconfig)
        assert "Installed in admit mode." in lines
        (warning,) = (line for line in lines if line.startswith("Warning"))
        assert "without PriorityLevelConfiguration" in warning
        proxy.fault = guard
        assert "Warning" not in "".join(await plane.install(kubeconfig=proxy.kubeconfig))
    assert schemas() == 3
    await plane.install(flow_control=False)
    assert (schemas(), api.find(level)) == (0, None)


async def test_without_a_server_the_plugin_suggests_local_and_that_works(plane, api):
    await plane.install()
    plane.wipe()
    eventually(lambda: api.status("/apis/queue-visibility.dev/v1"), 404)
    for command in ("top", "list"):
        assert "--local answers without it" in plane.kubectl("queue", command, check=False).stderr
    assert plane.kubectl.json("queue", "top", "--local")["kind"] == "List"
