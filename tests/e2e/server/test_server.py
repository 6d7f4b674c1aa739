"""The server from start to uninstall, on a control plane that these tests may disturb."""

import pytest

from tests.support import objects
from tests.support.cluster import consistently, eventually
from tests.support.health import check_cluster_health
from tests.support.product import KUEUE_API, Product
from tests.support.proxy import FaultyProxy
from tests.support.team import Team
from visibility.model import kinds
from visibility.sandbox import Sandbox, free_port


@pytest.fixture(scope="module")
def own():
    with Sandbox(scheduler=False, kubelet=False) as sandbox, Product(sandbox) as product:
        yield product


@pytest.fixture(scope="module")
def team(own):
    team = Team(own, 0)
    team.submit("waits")
    eventually(team.pending, ["waits"])
    return team


def refusal(own, *arguments, **options):
    result = own.kubectl.visibility("serve", *arguments, check=False, **options)
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    return line


def test_what_keeps_it_from_starting_is_said_in_one_line(own, tmp_path):
    assert f"port {own.port}" in refusal(own, "--port", own.port)
    assert "installed in admit mode" in refusal(own, "--mode", "observe")
    assert "forbidden" in refusal(own, kubeconfig=own.sandbox.kubeconfig_for("nobody"))
    assert "no such file" in refusal(own, "--kubeconfig", tmp_path / "missing")

    closed = tmp_path / "closed"
    closed.write_text(
        own.kubeconfig.read_text().replace(own.sandbox.url, f"https://127.0.0.1:{free_port()}")
    )
    assert "cannot reach https://127.0.0.1" in refusal(own, "--kubeconfig", closed)
    closed.write_text("clusters: [\n")
    assert "cannot use kubeconfig" in refusal(own, "--kubeconfig", closed)


def test_while_it_is_down_only_managed_jobs_are_refused(own, team):
    assert own.server.stop() == 0
    try:
        managed = own.api.request("POST", kinds.JOB.path(team.name), team.job_document("managed"))
        assert (managed.status, "webhook" in managed.text) == (500, True)
        resume = own.api.request("PATCH", team.job_path("waits"), {"spec": {"suspend": False}})
        assert resume.status == 500
        assert not team.submit("unmanaged", queue=None)["spec"]["suspend"]
        own.api.delete(team.job_path("unmanaged"))
    finally:
        own.serve()
        own.wait_until_available()


def test_reads_get_503_before_the_first_sync_and_when_stale_but_never_when_idle(own, team):
    path = f"{KUEUE_API}/{team.cluster_path}/pendingworkloads"
    team.add_workload("doomed")
    own.server.stop()
    with FaultyProxy(own.sandbox, own.kubeconfig) as proxy:

        def is_list(call):
            return call.path.endswith("/workloads") and call.query.get("limit") == "500"

        proxy.fault = lambda call: "hold" if is_list(call) else None
        server = own.serve(kubeconfig=proxy.kubeconfig, until="serving")
        eventually(lambda: own.api.status(KUEUE_API), 200)
        for asked in (path, f"{KUEUE_API}/clusterqueues/nowhere/pendingworkloads"):
            answer = own.api.request("GET", asked)
            assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
            assert "has not caught up" in answer.text
        proxy.fault = lambda call: None
        proxy.release()
        eventually(team.pending, ["waits", "doomed"])

        # One watch goes silent without closing. All the others are merely idle meanwhile.
        proxy.muted = lambda call: call.path.endswith("/workloads")
        own.api.delete(team.workload_path("doomed"))
        eventually(lambda: own.api.status(path), 503, interval=0.5)
        assert own.api.status(KUEUE_API) == 200

        # When it comes back, its place in the history is gone.
        listed = []

        def compacted(call):
            listed.extend([call] if is_list(call) else [])
            return 410 if call.path.endswith("/workloads") and not listed else None

        proxy.fault, proxy.muted = compacted, lambda call: False
        eventually(lambda: own.api.status(path), 200)
        assert listed
        consistently(team.pending, ["waits"], duration=3)
        server.stop()
    own.serve()
    own.wait_until_available()


def test_it_follows_a_rotated_front_proxy_ca_and_a_restarted_apiserver(own, team):
    server, old = own.server, own.sandbox.front_proxy
    own.sandbox.rotate_front_proxy_ca()
    own.sandbox.restart_apiserver()
    assert own.sandbox.front_proxy != old
    eventually(team.pending, ["waits"])
    eventually(lambda: team.submit("later"))
    eventually(team.pending, ["waits", "later"])
    assert server.exit_code is None


def test_uninstalling_stops_it_and_leaves_the_cluster_healthy(own, team):
    own.create(objects.cluster_queue("kept", flavor=team.flavor))
    eventually(
        lambda: own.api.get(kinds.CLUSTER_QUEUE.path(name="kept"))["metadata"].get("finalizers")
    )
    assert "--keep-suspended" in own.kubectl.visibility("uninstall", check=False).stderr
    own.kubectl.visibility("uninstall", "--keep-suspended")

    assert own.server.wait(60) == 0
    assert team.job("waits")["spec"]["suspend"]
    assert "finalizers" not in own.api.get(kinds.CLUSTER_QUEUE.path(name="kept"))["metadata"]
    own.kubectl("delete", "namespace", team.name, "--wait=false")
    check_cluster_health(own.api, own.kubectl)
    assert "queue-visibility.dev/v1" not in own.kubectl("api-versions").stdout.split()
    eventually(lambda: own.api.find(kinds.NAMESPACE.path(name=team.name)) is None)
