"""Who may read what, through the aggregator and straight at the server's port."""

import base64
import ssl

import pytest

from tests.support.cluster import Api, eventually
from tests.support.product import KUEUE_API, OUR_API
from visibility.model import kinds

FORGED = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}


@pytest.mark.parametrize("group", [KUEUE_API, KUEUE_API[:-1] + "1", OUR_API])
def test_a_namespace_user_reads_their_local_queue_and_nothing_else(product, make_team, group):
    ours = make_team(0)
    theirs = make_team(cluster_queue=ours.cluster_queue)
    theirs.submit("secret-project")
    ours.submit("mine")
    eventually(lambda: (theirs.pending(), ours.pending()), (["secret-project"], ["mine"]))
    user = product.user(ours.name)

    def get(path):
        raw = f"{group}/{path}/pendingworkloads"
        return product.kubectl("get", "--raw", raw, kubeconfig=user, check=False)

    own = get(ours.local_path).stdout
    assert '"positionInClusterQueue":1,"positionInLocalQueue":0' in own
    assert "secret-project" not in own
    assert theirs.name not in own
    assert "Forbidden" in get(theirs.local_path).stderr
    assert "Forbidden" in get(ours.cluster_path).stderr
    assert "NotFound" in get(f"namespaces/{ours.name}/localqueues/missing").stderr
    assert not get(f"namespaces/{ours.name}/{ours.cluster_path}").stdout


def test_the_user_role_cannot_write_workloads_or_queues(product, team):
    team.submit("job", 2)
    workload = team.workload_path("job")
    with Api.from_kubeconfig(product.user(team.name)) as user:
        assert user.status(workload) == 200
        for method, path in [
            ("PATCH", workload),
            ("PATCH", f"{workload}/status"),
            ("DELETE", workload),
            ("POST", kinds.WORKLOAD.path(team.name)),
            ("PATCH", kinds.LOCAL_QUEUE.path(team.name, "lq")),
            ("POST", kinds.LOCAL_QUEUE.path(team.name)),
            ("PATCH", kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)),
            ("PATCH", team.job_path("job", "status")),
        ]:
            assert user.request(method, path, {}).status == 403, (method, path)


@pytest.fixture
def direct(product):
    """Makes clients of the server's own port, which verify its certificate."""
    service = product.api.get(kinds.API_SERVICE.path(name="v1.queue-visibility.dev"))
    assert not service["spec"].get("insecureSkipTLSVerify")
    clients = []

    def connect(pair=None, token=None):
        tls = ssl.create_default_context(
            cadata=base64.b64decode(service["spec"]["caBundle"]).decode()
        )
        if pair:
            tls.load_cert_chain(*pair)
        clients.append(Api(f"https://localhost:{product.port}", tls, token))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


def test_identity_headers_count_only_from_the_front_proxy(sandbox, team, direct):
    path = f"{KUEUE_API}/{team.cluster_path}/pendingworkloads"

    def status(pair):
        return direct(pair).request("GET", path, headers=FORGED).status

    assert status(sandbox.front_proxy) == 200
    assert status(None) == 403
    assert status(sandbox.certificate_for("mallory")) == 403
    # The right name from the wrong CA.
    published = team.api.get(
        kinds.CONFIG_MAP.path("kube-system", "extension-apiserver-authentication")
    )
    allowed_name = published["data"]["requestheader-allowed-names"].strip('[]"')
    assert status(sandbox.certificate_for(allowed_name)) == 403


def test_forged_headers_do_not_pass_through_the_aggregator(product, team):
    with Api.from_kubeconfig(product.user(team.name)) as user:
        path = f"{KUEUE_API}/{team.cluster_path}/pendingworkloads"
        assert user.request("GET", path, headers=FORGED).status == 403


def test_certificates_and_tokens_work_at_the_servers_own_port(sandbox, team, direct, kubectl):
    kubectl("create", "serviceaccount", "robot", "-n", team.name)
    subjects = [f"--serviceaccount={team.name}:robot", "--user=alice"]
    kubectl(
        "create",
        "rolebinding",
        "users",
        "--clusterrole=queue-visibility-user",
        *subjects,
        "-n",
        team.name,
    )
    local = f"{KUEUE_API}/{team.local_path}/pendingworkloads"
    cluster = f"{KUEUE_API}/{team.cluster_path}/pendingworkloads"
    for client in (
        direct(sandbox.certificate_for("alice")),
        direct(token=sandbox.token_for(team.name, "robot")),
    ):
        eventually(lambda client=client: client.status(local), 200)
        assert client.status(cluster) == 403
    assert direct(token="not-a-token").status(local) == 401
    assert [direct().status(path) for path in ("/livez", "/readyz")] == [200, 200]
