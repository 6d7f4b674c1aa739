"""Helm, kustomize and upgrades, on a real kube-apiserver with the Job controller.

No node runs containers. Where one would run, its arguments are given to a local process that has
the token of the pod's service account.
"""

import asyncio
import gzip
import sys
import time
from pathlib import Path

import orjson
import pytest

from tests.install.plane import Plane, bare_sandbox
from tests.install.tools import (
    HELM_VERSIONS,
    IMAGE,
    RELEASE,
    helm_program,
    helm_template,
    kustomize,
    only,
    overlay,
)
from tests.support import objects
from tests.support.cluster import Api, HttpError, eventually, unique
from tests.support.product import collection
from visibility.errors import VisibilityError
from visibility.install import install
from visibility.install.kinds import ACCESS_REVIEW, DEPLOYMENT, FLOW_SCHEMA, INSTALL_ORDER
from visibility.install.manifests import OWNER_LABEL, Manifest, deploy_directory, load, load_all
from visibility.install.target import Image
from visibility.model import kinds
from visibility.model.names import APP, IN_USE_FINALIZER, NAMESPACE, SUBMITTED_AT_ANNOTATION, Mode
from visibility.model.times import format_micros
from visibility.sandbox import free_port

EARLIER = Path(__file__).parents[2] / "fixtures" / "earlier-install" / "admit.json.gz"
SETTINGS = kinds.CONFIG_MAP.path(NAMESPACE, "config")
EDITED = {"config.yaml": "managedJobsNamespaceSelector: {matchLabels: {queued: 'yes'}}"}
HOOK = "queue-visibility-uninstall"
USERS_KINDS = (kinds.RESOURCE_FLAVOR, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE, kinds.WORKLOAD)


@pytest.fixture(scope="module")
def running():
    with (
        bare_sandbox(controller_manager=True) as sandbox,
        Api.from_kubeconfig(sandbox.kubeconfig) as api,
    ):
        (namespace,) = (each for each in load(Mode.OBSERVE) if each.kind == kinds.NAMESPACE)
        api.create(kinds.NAMESPACE.path(), namespace.body)
        api.create(kinds.NAMESPACE.path(), {"metadata": {"name": "a", "labels": {"queued": "yes"}}})
        yield Plane(sandbox, api)


@pytest.fixture
def plane(running):
    """The CRDs and the namespace stay from test to test, as they do from release to release."""
    yield running
    for manifest in reversed(load_all()):
        if manifest.kind not in (kinds.CRD, kinds.NAMESPACE):
            running.api.delete(manifest.path, missing_ok=True)
    running.api.delete(kinds.SECRET.path(NAMESPACE))


def helm(plane, *arguments, version=HELM_VERSIONS[0], **options):
    return plane.kubectl.run(helm_program(version), *arguments, **options)


def run_container(plane, pod_spec, *extra):
    (container,) = pod_spec["containers"]
    kubeconfig = plane.sandbox.kubeconfig_for_service_account(
        NAMESPACE, pod_spec["serviceAccountName"]
    )
    command = [sys.executable, "-m", "visibility", *container["args"], *extra]
    return plane.sandbox.start_process(unique("pod"), command, {"KUBECONFIG": str(kubeconfig)})


def serve(plane):
    template = plane.api.get(DEPLOYMENT.path(NAMESPACE, APP))["spec"]["template"]
    server = run_container(
        plane,
        template["spec"],
        "--bind-address=127.0.0.1",
        f"--port={free_port()}",
        f"--data-dir={plane.sandbox.directory / unique('data')}",
    )
    server.wait_until(lambda: "leading" in server.output(), "lead")
    return server


def helm_uninstall(plane, version):
    """Returns Helm's exit status and what the hook said."""
    api, jobs = plane.api, kinds.JOB.path(NAMESPACE)
    earlier = {job["metadata"]["uid"] for job in api.items(jobs)}
    command = [helm_program(version), "uninstall", APP, "--namespace", NAMESPACE]
    process = plane.sandbox.start_process(unique("helm"), command)

    def new_pods():
        pods = api.items(kinds.POD.path(NAMESPACE), labelSelector=f"job-name={HOOK}")
        return [pod for pod in pods if pod["metadata"]["ownerReferences"][0]["uid"] not in earlier]

    process.wait_until(new_pods, "start its hook")
    (pod,) = new_pods()
    hook = run_container(plane, pod["spec"])
    phase = "Failed" if hook.wait(120) else "Succeeded"
    path = kinds.POD.path(NAMESPACE, pod["metadata"]["name"], "status")
    api.patch(path, {"status": {"phase": phase}})
    return process.wait(120), hook.output()


def waiting_job(name):
    """As the webhook would leave it, which is out of reach: a test may not listen on port 443."""
    stamp = {SUBMITTED_AT_ANNOTATION: format_micros(time.time_ns() // 1000)}
    return objects.job(name, namespace="a", suspend=True, annotations=stamp)


def users_objects(api):
    found = [each for kind in USERS_KINDS for each in api.items(kind.path())]
    return {each["metadata"]["uid"]: each for each in found + api.items(kinds.JOB.path("a"))}


def left_of_ours(api):
    kept = (kinds.CRD, kinds.NAMESPACE)
    return [
        f"{kind.name} {each['metadata']['name']}"
        for kind in (*INSTALL_ORDER, kinds.SECRET, kinds.LEASE, kinds.JOB)
        if kind not in kept and api.status(kind.path()) == 200
        for each in api.items(
            kind.path(), labelSelector=f"app.kubernetes.io/name in ({APP},{HOOK})"
        )
    ]


def test_helm_refuses_to_observe_where_there_is_no_kueue(plane):
    result = helm(plane, "install", *RELEASE, "--set", "mode=observe", check=False)
    assert "observe mode needs Kueue" in result.stderr
    assert left_of_ours(plane.api) == []


@pytest.mark.parametrize("mode", list(Mode))
def test_a_dry_run_and_the_restricted_level_accept_everything(plane, mode, tmp_path):
    chart = helm_template({"mode": mode.value})
    for rendered in (kustomize(overlay(tmp_path, mode.value)), chart):
        flags = ("--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict")
        result = plane.kubectl("apply", *flags, "--warnings-as-errors", "-f", "-", input=rendered)
        assert result.stdout.count("(server dry run)") == len(rendered)

    for kind in ("Deployment", "Job"):
        spec = only(chart, kind)["spec"]["template"]["spec"] | {"serviceAccountName": "default"}
        pod = {"metadata": {"name": "trial"}, "spec": spec}
        eventually(lambda pod=pod: plane.api.create(kinds.POD.path(NAMESPACE), pod, dryRun="All"))
        del spec["securityContext"]["runAsNonRoot"]
        with pytest.raises(HttpError, match=r"violates PodSecurity ..restricted"):
            plane.api.create(kinds.POD.path(NAMESPACE), pod, dryRun="All")


async def test_no_way_of_upgrading_changes_what_is_the_users(plane, tmp_path, monkeypatch):
    api, kind_named = plane.api, {kind.name: kind for kind in INSTALL_ORDER}
    waiting = api.create(kinds.JOB.path("a"), waiting_job("waits"))
    async with plane.client() as client:
        for body in orjson.loads(gzip.decompress(EARLIER.read_bytes())):
            await client.apply(Manifest(kind_named[body["kind"]], body).path, body)
    api.patch(SETTINGS, {"data": EDITED})
    examples = deploy_directory() / "examples"
    eventually(lambda: plane.kubectl("apply", "-f", examples / "queues.yaml"))
    workload = objects.workload("bare", namespace="a")
    api.create(collection(workload), workload)
    eventually(lambda: api.get(kinds.JOB.path("a", "waits"))["status"])
    before = users_objects(api)
    assert waiting["metadata"]["uid"] in before
    assert len(before) >= 5

    def unharmed():
        return users_objects(api) == before and api.get(SETTINGS)["data"] == EDITED

    # No Deployment controller runs, so there is no rollout to wait for.
    monkeypatch.setattr(install, "until_ready", lambda *arguments: asyncio.sleep(0))
    lines = await plane.install(target=Image(IMAGE))
    assert "Deployment queue-visibility/queue-visibility configured" in lines
    assert "FlowSchema queue-visibility-readers created" in lines
    assert unharmed()

    apply = ("apply", "--server-side", "--force-conflicts", "-k", overlay(tmp_path, "admit"))
    plane.kubectl(*apply)
    versions = plane.versions()
    plane.kubectl(*apply)
    assert plane.versions() == versions
    assert unharmed()

    helm(plane, "install", *RELEASE, "--take-ownership", "--force-conflicts")
    assert unharmed()
    with pytest.raises(VisibilityError, match="Use helm upgrade"):
        await plane.install()
    refused = helm(plane, "upgrade", *RELEASE, "--set", "mode=observe", check=False)
    assert "would leave finalizers behind" in refused.stderr
    crd = kinds.CRD.path(name="workloads.kueue.x-k8s.io")
    api.patch(crd, {"metadata": {"labels": {OWNER_LABEL: "kueue"}}})
    refused = helm(plane, "upgrade", *RELEASE, "--take-ownership", check=False)
    api.patch(crd, {"metadata": {"labels": {OWNER_LABEL: APP}}})
    assert "the same quota twice" in refused.stderr


@pytest.mark.parametrize(
    ("version", "choice"), list(zip(HELM_VERSIONS, ("keep", "release"), strict=True))
)
def test_helm_uninstall_is_as_safe_as_ours(plane, version, choice):
    api, name = plane.api, unique("job")
    eventually(lambda: api.create(kinds.JOB.path("a"), waiting_job(name)))
    helm(plane, "install", *RELEASE, "--take-ownership", version=version)
    flavor = objects.flavor(unique("flavor"))
    eventually(lambda: api.create(collection(flavor), flavor))
    api.patch(SETTINGS, {"data": EDITED})
    server = serve(plane)

    def finalized():
        found = users_objects(api).values()
        return {x["kind"] for x in found if IN_USE_FINALIZER in x["metadata"].get("finalizers", [])}

    def webhook():
        return api.get(kinds.MUTATING_WEBHOOKS.path(name=APP))["webhooks"][0]

    eventually(lambda: {"ResourceFlavor", "Workload"} <= finalized())
    eventually(lambda: "queued" in str(webhook()["namespaceSelector"]))
    set_by_the_server = webhook()

    if choice == "keep":
        installed = left_of_ours(api)
        status, said = helm_uninstall(plane, version)
        assert status != 0
        assert "would never start; nothing was changed" in said
        assert set(installed) <= set(left_of_ours(api))
        helm(plane, "rollback", APP, "1", "--namespace", NAMESPACE, "--force-conflicts")
        eventually(webhook, set_by_the_server)

    helm(plane, "upgrade", *RELEASE, "--set", f"uninstall.waitingJobs={choice}", version=version)
    assert webhook() == set_by_the_server
    assert api.get(SETTINGS)["data"] == EDITED

    before = users_objects(api).keys()
    status, said = helm_uninstall(plane, version)
    assert status == 0, said
    assert server.stop() == 0
    eventually(lambda: left_of_ours(api), [])
    assert finalized() == set()
    assert users_objects(api).keys() == before
    assert api.get(kinds.JOB.path("a", name))["spec"]["suspend"] is (choice == "keep")
    assert "deletionTimestamp" not in api.get(kinds.NAMESPACE.path(name=NAMESPACE))["metadata"]


async def test_view_edit_and_admin_gain_no_way_round_the_quota(plane):
    await plane.install()
    for role in ("view", "edit", "admin"):
        plane.kubectl(
            "-na", "create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}"
        )

    def who_may(verb, group, resource, namespace="a"):
        resource, _, subresource = resource.partition("/")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        spec = {"resourceAttributes": {**asked, "namespace": namespace}}
        return [
            user
            for user in ("view", "edit", "admin")
            if plane.api.create(ACCESS_REVIEW.path(), {"spec": {**spec, "user": user}})["status"][
                "allowed"
            ]
        ]

    ours, policy = "queue-visibility.dev", "policy.queue-visibility.dev"
    for asked in (
        ("watch", ours, "queuepositions"),
        ("get", "visibility.kueue.x-k8s.io", "localqueues/pendingworkloads"),
        ("list", policy, "concurrencylimits"),
    ):
        eventually(lambda asked=asked: who_may(*asked), ["view", "edit", "admin"])
        assert who_may(*asked, "default") == []
    for asked in (("create", ours, "queuepreviews"), ("create", policy, "concurrencylimits")):
        eventually(lambda asked=asked: who_may(*asked), ["edit", "admin"])
    for resource in ("workloads", "workloads/status", "localqueues"):
        for verb in ("create", "update", "patch", "delete"):
            assert who_may(verb, "kueue.x-k8s.io", resource) == []


async def test_requests_fall_into_our_flow_schemas(plane):
    await plane.install()
    sandbox = plane.sandbox

    def schema(kubeconfig, method, path, body=None):
        with Api.from_kubeconfig(kubeconfig) as api:
            uid = api.request(method, path, body).headers["X-Kubernetes-PF-FlowSchema-UID"]
        names = {
            x["metadata"]["uid"]: x["metadata"]["name"] for x in plane.api.items(FLOW_SCHEMA.path())
        }
        return names.get(uid)

    user = sandbox.kubeconfig_for("reader")
    server = sandbox.kubeconfig_for_service_account(NAMESPACE, APP)
    for expected, *call in (
        (
            f"{APP}-readers",
            user,
            "GET",
            "/apis/queue-visibility.dev/v1/namespaces/a/queuepositions",
        ),
        (f"{APP}-leader", server, "GET", kinds.LEASE.path(NAMESPACE, "leader")),
        (f"{APP}-reviews", server, "POST", ACCESS_REVIEW.path(), {}),
        ("global-default", user, "GET", kinds.JOB.path("a")),
    ):
        eventually(lambda call=call: schema(*call), expected)
