import ssl
import sys
from pathlib import Path

import pytest

from tests.support.cluster import Api, eventually
from tests.support.processes import command_lines, mentioning
from visibility.kube.errors import ApiError
from visibility.model.kinds import CONFIG_MAP, JOB, NODE, POD
from visibility.sandbox import Node, Sandbox

AUTHENTICATION = CONFIG_MAP.path("kube-system", "extension-apiserver-authentication")


def who_am_i(client, **headers):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    response = client.request("POST", path, {}, headers=headers)
    return response.json()["status"]["userInfo"]["username"] if response.status == 201 else None


def proxied_user(sandbox, pair):
    tls = ssl.create_default_context(cafile=sandbox.ca)
    tls.load_cert_chain(*pair)
    with Api(sandbox.url, tls) as client:
        return who_am_i(client, **{"X-Remote-User": "carol"})


def test_a_user_has_only_the_rights_bound_to_them(sandbox, kubectl, namespace):
    kubeconfig = sandbox.kubeconfig_for("alice", ["editors"], namespace)
    with Api.from_kubeconfig(kubeconfig) as alice:
        assert alice.status(JOB.path(namespace)) == 403

        kubectl(
            "create", "rolebinding", "x", "-n", namespace, "--clusterrole=edit", "--group=editors"
        )
        eventually(lambda: alice.status(JOB.path(namespace)), 200)
        assert alice.status(JOB.path("default")) == 403
    assert namespace in kubectl("get", "jobs", kubeconfig=kubeconfig).stderr


def test_service_account_tokens(sandbox):
    with Api.from_kubeconfig(sandbox.kubeconfig_for_service_account("default", "default")) as bot:
        assert who_am_i(bot) == "system:serviceaccount:default:default"
    with pytest.raises(ApiError, match='"absent" not found'):
        sandbox.token_for("default", "absent")


def test_only_the_front_proxy_speaks_for_others(sandbox):
    assert proxied_user(sandbox, sandbox.front_proxy) == "carol"
    impostor = sandbox.certificate_for("front-proxy-client")
    assert proxied_user(sandbox, impostor) == "front-proxy-client"


def test_a_child_process_gets_the_sandbox_and_not_the_users_cluster(sandbox, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "production")
    child = sandbox.start_process("child", [sandbox.kubectl, "config", "current-context"])

    assert (child.wait(), child.output()) == (0, "sandbox\n")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_everything_listens_on_loopback_only(sandbox):
    ours = [pid for pid, line in command_lines().items() if str(sandbox.directory) in line]
    files = {file.resolve().name for pid in ours for file in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [table.read_text() for table in Path("/proc/net").glob("tcp*")]
    sockets = [row.split() for table in tables for row in table.splitlines()[1:]]
    listening = [row[1] for row in sockets if row[3] == "0A" and f"socket:[{row[9]}]" in files]

    assert len(listening) >= 3
    assert {address.split(":")[0] for address in listening} == {"0100007F"}


def test_a_partial_sandbox_through_rotation_restart_and_exit():
    nodes = [Node("only", labels={"rack": "1"})]
    with (
        Sandbox(controller_manager=False, scheduler=False, nodes=nodes) as sandbox,
        Api.from_kubeconfig(sandbox.kubeconfig) as api,
    ):
        assert mentioning(f"kube-controller-manager --kubeconfig={sandbox.directory}") == []
        assert mentioning(f"kube-scheduler --kubeconfig={sandbox.directory}") == []

        old = sandbox.front_proxy
        sandbox.rotate_front_proxy_ca()
        assert proxied_user(sandbox, sandbox.front_proxy) == "carol"
        assert proxied_user(sandbox, old) is None
        published = api.get(AUTHENTICATION)["data"]["requestheader-client-ca-file"]
        assert published == sandbox.front_proxy_ca.read_text()

        sandbox.restart_apiserver()
        assert [node["metadata"]["labels"]["rack"] for node in api.items(NODE.path())] == ["1"]
        assert proxied_user(sandbox, sandbox.front_proxy) == "carol"
        spec = {"nodeName": "only", "containers": [{"name": "main", "image": "x"}]}
        api.create(POD.path("default"), {"metadata": {"name": "pod"}, "spec": spec})
        eventually(lambda: api.get(POD.path("default", "pod"))["status"]["phase"], "Running")
        sandbox.check()

    assert mentioning(sandbox.directory) == []
    assert not sandbox.directory.exists()
