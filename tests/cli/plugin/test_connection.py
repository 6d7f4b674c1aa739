"""Finding a cluster, logging in, and what happens when either fails."""

import base64
import gzip
import json
import sys

import pytest
import trustme
import yaml

from tests.cli.plugin.standin import (
    CA,
    OURS,
    POSITIONS,
    Reply,
    StandIn,
    denied,
    in_turn,
    listing,
    position,
    status,
)
from visibility.kube.kubeconfig import loader, proxy

CLIENT = CA.issue_cert("ana.example")
CHAIN, KEY = CLIENT.cert_chain_pems[0].bytes(), CLIENT.private_key_pem.bytes()
EXEC_V1 = "client.authentication.k8s.io/v1"


@pytest.fixture
def cluster(cluster):
    cluster.routes[POSITIONS] = listing(position())
    return cluster


@pytest.fixture
def seen(cluster, queue):
    """The last request for positions of a command that succeeded."""

    def run(line="list", *more):
        result = queue(line, *more)
        assert (result.code, result.err) == (0, "")
        return [r for r in cluster.requests if not r.path.endswith("/pods")][-1]

    return run


def assert_one_line(result, complaint):
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert complaint in result.err


def test_the_first_file_to_define_a_name_wins(cluster, write_config, seen, monkeypatch, tmp_path):
    first = tmp_path / "first"
    first.write_text(yaml.safe_dump({"users": [{"name": "ana", "user": {"token": "first"}}]}))
    last = write_config("https://127.0.0.1:1", file="last")
    files = [tmp_path / "absent", first, "", tmp_path / "config", last]
    monkeypatch.setenv("KUBECONFIG", ":".join(map(str, files)))
    assert seen().headers["Authorization"] == "Bearer first"
    assert (
        seen("list --kubeconfig", tmp_path / "config").headers["Authorization"] == "Bearer secret"
    )


def test_the_default_file_is_in_the_home_directory(seen, monkeypatch, tmp_path):
    (tmp_path / ".kube").mkdir()
    (tmp_path / "config").rename(tmp_path / ".kube/config")
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert seen().path == POSITIONS


def test_paths_are_relative_to_the_file_that_names_them(cluster, write_config, seen, tmp_path):
    for name, content in {"ca": CA.cert_pem.bytes(), "crt": CHAIN, "key": KEY, "t": b"x\n"}.items():
        (tmp_path / name).write_bytes(content)
    user = {"client-certificate": "crt", "client-key": "./key", "tokenFile": "t"}
    write_config(cluster.url, user, **{"certificate-authority": "ca"})
    request = seen()
    assert (request.peer, request.headers["Authorization"]) == ("ana.example", "Bearer x")
    assert seen("list --token given").headers["Authorization"] == "Bearer given"


@pytest.mark.parametrize("memory_files", [True, False])
def test_an_inline_client_certificate(cluster, write_config, seen, monkeypatch, memory_files):
    if not memory_files:
        monkeypatch.delattr("os.memfd_create", raising=False)
    user = {"client-certificate-data": CHAIN, "client-key-data": KEY}
    write_config(cluster.url, {key: base64.b64encode(pem).decode() for key, pem in user.items()})
    assert seen().peer == "ana.example"


@pytest.mark.parametrize(
    "line",
    [
        "--as bo --as-group a --as-group=b -n vision list",
        "list --as=bo --as-group a --as-group b -nvision",
        "--as-group a --context lab list --as bo --as-group b --watch=false",
    ],
)
def test_connection_flags_go_anywhere(seen, line):
    headers = seen(line).headers
    assert (headers["Impersonate-User"], headers.get_all("Impersonate-Group")) == ("bo", ["a", "b"])


def test_flags_alone_are_enough_and_the_server_may_have_a_path(cluster, seen, tmp_path):
    (tmp_path / "config").unlink()
    cluster.routes[f"/k8s/c-1{OURS}/namespaces/default/queuepositions"] = listing(position())
    request = seen(f"list -s {cluster.url}/k8s/c-1/ --token t --insecure-skip-tls-verify=true")
    assert request.headers["Authorization"] == "Bearer t"


def test_in_a_pod_the_service_account_is_used(cluster, seen, monkeypatch, tmp_path):
    (tmp_path / "config").unlink()
    for name, text in {"token": "pod", "namespace": "vision\n"}.items():
        (tmp_path / name).write_text(text)
    CA.cert_pem.write_to_path(tmp_path / "ca.crt")
    monkeypatch.setattr(loader, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.server_port))
    assert seen().headers["Authorization"] == "Bearer pod"


def test_the_server_is_verified_by_authority_and_name(write_config, queue, tmp_path):
    with StandIn("kubernetes.test") as server:
        server.routes[POSITIONS] = listing(position())
        write_config(server.url)
        assert_one_line(queue("list"), "is not trusted")
        write_config(server.url, **{"tls-server-name": "kubernetes.test"})
        trustme.CA().cert_pem.write_to_path(tmp_path / "other")
        assert_one_line(queue("list --certificate-authority", tmp_path / "other"), "is not trusted")
        assert server.requests == []
        assert queue("list").code == 0


def test_credentials_never_travel_unencrypted(write_config, queue):
    with StandIn(secure=False) as server:
        server.routes[POSITIONS] = listing(position())
        write_config(server.url)
        assert queue("list").code == 0
        assert "Authorization" not in server.requests[0].headers


@pytest.fixture
def plugin(cluster, write_config, tmp_path):
    """Installs a credential plugin that prints the value of a Python expression as its status."""

    def install(expression, **settings):
        script = tmp_path / "login"
        script.write_text(
            f"#!{sys.executable}\nimport json, os, sys\n"
            "info = json.loads(os.environ['KUBERNETES_EXEC_INFO'])\n"
            f"log = open({str(tmp_path / 'runs')!r}, 'a'); log.write('.'); runs = log.tell()\n"
            f"print(json.dumps(info | {{'status': {expression}}}))\n"
        )
        script.chmod(0o755)
        write_config(
            cluster.url, {"exec": {"apiVersion": EXEC_V1, "command": "./login"} | settings}
        )

    return install


def test_a_plugin_gets_its_arguments_environment_and_cluster(cluster, plugin, seen):
    plugin(
        "{'token': '+'.join([sys.argv[1], os.environ['WHO'], info['spec']['cluster']['server']])}",
        args=["get"],
        env=[{"name": "WHO", "value": "ana"}],
        provideClusterInfo=True,
    )
    assert seen().headers["Authorization"] == f"Bearer get+ana+{cluster.url}"


def test_a_plugin_may_give_a_certificate(plugin, seen):
    plugin(repr({"clientCertificateData": CHAIN.decode(), "clientKeyData": KEY.decode()}))
    request = seen()
    assert (request.peer, request.headers["Authorization"]) == ("ana.example", None)


def test_a_plugin_runs_again_when_its_token_is_refused(cluster, plugin, seen):
    plugin("{'token': str(runs)}")
    cluster.routes[POSITIONS] = in_turn(status(401), listing(position()))
    seen()
    assert [r.headers["Authorization"] for r in cluster.requests[:2]] == ["Bearer 1", "Bearer 2"]


def test_a_plugin_runs_again_when_its_token_expires(plugin, seen):
    plugin("{'token': str(runs), 'expirationTimestamp': '%d-01-01T00:00:00Z' % (runs * 1999)}")
    assert seen().headers["Authorization"] == "Bearer 2"


@pytest.mark.parametrize(
    ("expression", "settings", "complaint"),
    [
        ("sys.exit(3)", {}, "exited with 3"),
        ("{}", {}, "printed no client.authentication.k8s.io/v1 ExecCredential"),
        ("{}", {"command": "no-such-login", "installHint": "Get it\nhere."}, "Get it here"),
        ("{}", {"interactiveMode": "Always"}, "needs a terminal"),
    ],
)
def test_a_plugin_that_fails(plugin, queue, expression, settings, complaint):
    plugin(expression, **settings)
    assert_one_line(queue("list"), complaint)


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.lab.test", "", True),
        ("api.lab.test", "other.test, lab.test", False),
        ("api.lab.test", "b.test", True),
        ("lab.test", ".lab.test", True),
        ("api.lab.test", "*.lab.test", False),
        ("api.lab.test", "api.lab.test:6443", False),
        ("api.lab.test", "api.lab.test:443", True),
        ("api.lab.test", "*", False),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("192.0.2.7", "198.51.100.0/24,2001:db8::/32", True),
        ("192.0.2.7", "2.7", True),
        ("192.0.2.7", "192.0.2.7:6443", False),
        ("192.0.2.7", "192.0.2.7:443", True),
        ("2001:db8::7", "[2001:db8:0::7]:6443", False),
        ("lab.test", "*lab.test", True),
        ("api.lab.test", "*lab.test", True),
        ("127.0.0.1", "", False),
        ("localhost", "", False),
    ],
)
def test_proxy_variables(monkeypatch, host, no_proxy, proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    chosen = proxy.choose("", "https", host, 6443)
    assert (chosen and chosen.port) == (3128 if proxied else None)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--context nope", 'no context "nope"'),
        ("--cluster nope", 'no cluster "nope"'),
        ("--user nope", 'no user "nope"'),
        ("--kubeconfig nope", "kubeconfig nope: no such file"),
        ("--server https://[", "is not a URL"),
        ("--server https://127.0.0.1:1", "cannot reach https://127.0.0.1:1: Connection refused"),
        ("--as-group admins", "give --as"),
        ("--client-certificate nope", "client-certificate nope: No such file"),
        ("--token a\x1bb", "control character"),
    ],
)
def test_a_bad_connection_flag(cluster, queue, line, complaint):
    assert_one_line(queue(f"list {line}"), complaint)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "no cluster is configured"),
        ("users: [token: secret", "not valid YAML at line"),
        ("just text", "is not a kubeconfig"),
        ("clusters: 3", "is not a kubeconfig"),
        ("users: [{name: a, user: {exec: {env: {A: secret}}}}]", "exec is malformed"),
        ("contexts: [{name: a, context: {}}]", "name one with --context"),
    ],
)
def test_a_bad_kubeconfig(queue, tmp_path, content, complaint):
    (tmp_path / "config").write_text(content)
    result = queue("list")
    assert_one_line(result, complaint)
    assert "secret" not in result.err


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (status(401), "did not accept your credentials"),
        (
            denied("list", "queuepositions", "queue-visibility.dev"),
            'user "ana" may not list queuepositions in namespace vision; '
            "ask for the role queue-visibility-user",
        ),
        (status(400, "labelSelector: \x1b[2J"), "labelSelector: \\x1b[2J"),
        (Reply(200, b"<html>Sign in</html>"), "not Kubernetes JSON"),
        (Reply(200, b"{}", {"Content-Encoding": "gzip"}), "not Kubernetes JSON"),
        (Reply(500, b"<h1>\nOops"), "HTTP 500: <h1> Oops"),
        (None, "cannot reach"),
    ],
)
def test_a_bad_answer(cluster, queue, answer, complaint):
    cluster.routes[POSITIONS] = answer
    assert_one_line(queue("list"), complaint)


def test_a_server_that_says_nothing(cluster, queue):
    cluster.routes[POSITIONS] = lambda _: cluster.closing.wait() and None
    assert_one_line(queue("list --request-timeout 200ms"), "timed out")


def test_a_busy_server_is_given_the_time_it_asks_for(cluster, seen, pauses):
    busy = status(503, Retry_After="3"), status(429, Retry_After="5")
    cluster.routes[POSITIONS] = in_turn(*busy, listing(position()))
    seen()
    assert pauses == [3, 5]


def test_patience_ends(cluster, queue, pauses):
    cluster.routes[POSITIONS] = status(503, "not in sync yet", Retry_After="4")
    assert_one_line(queue("list --request-timeout 10s"), "not answering now: not in sync yet")
    assert pauses == [4, 4]


def test_a_compressed_answer(cluster, queue):
    body = gzip.compress(json.dumps(listing(position())).encode())
    cluster.routes[POSITIONS] = Reply(200, body, {"Content-Encoding": "gzip"})
    assert "train-7" in queue("list").out
