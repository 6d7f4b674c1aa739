"""The command, and what its server lets through to a stand-in for kube-apiserver."""

import http.client
import json
import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.cli.plugin.standin import OURS, POSITIONS, Reply, denied, listing, status
from tests.support.cluster import Response, eventually
from visibility.cli.plugin.kube.client import Client
from visibility.cli.plugin.reading.relay import Relay
from visibility.dashboard.server import Dashboard

SPEC = Path(__file__).parents[3] / "openapi" / "v3-queue-visibility.dev-v1.json"
PREVIEWS = f"{OURS}/namespaces/vision/queuepreviews"


class Visitor:
    def __init__(self, dashboard):
        self.dashboard = dashboard
        self.address = urlsplit(dashboard.origin).netloc

    def __call__(self, target, method="GET", body=None, **headers):
        """With the token, unless `Authorization` is None."""
        sent = {"Authorization": f"Bearer {self.dashboard.gate.token}"}
        sent |= {name.replace("_", "-"): value for name, value in headers.items()}
        connection = http.client.HTTPConnection(self.address)
        try:
            connection.request(method, target, body, {k: v for k, v in sent.items() if v})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()


@pytest.fixture
def serve(cluster):
    started = []

    def start(**flags):
        started.append(Dashboard(Relay(Client(flags))))
        threading.Thread(target=started[-1].serve_forever, args=(0.005,), daemon=True).start()
        return Visitor(started[-1])

    yield start
    for dashboard in started:
        dashboard.shutdown()
        dashboard.server_close()


@pytest.fixture
def visit(serve):
    return serve()


def test_every_published_route_is_passed_on(cluster, visit):
    asked = []
    for template, operations in json.loads(SPEC.read_text())["paths"].items():
        path = re.sub(r"\{\w+\}", "team.a-1", template)
        # The page asks no what-if.
        is_asked = path.rstrip("/") not in (OURS, f"{OURS}/queuewhatifs")
        for method in {"get", "post"} & set(operations) if is_asked else ():
            cluster.routes[path] = {"from": path}
            body = b"{}" if method == "post" else None
            assert visit(path, method.upper(), body).json() == {"from": path}
            asked.append((method.upper(), path))
    assert len(asked) > 15
    assert [(request.method, request.path) for request in cluster.requests] == asked


@pytest.mark.parametrize(
    "line",
    [
        "GET /api/v1/secrets",
        "GET /apis/batch/v1/jobs",
        "GET /apis/kueue.x-k8s.io/v1beta2/workloads",
        f"GET {OURS}/../../../api/v1/secrets",
        f"GET {OURS}/namespaces/../queuepositions",
        f"GET {OURS}/namespaces/%2e%2e/queuepositions",
        f"GET {POSITIONS}/a%2f..%2f..%2fsecrets",
        f"GET {POSITIONS}/a/../../secrets",
        f"GET {POSITIONS}/.",
        f"GET {POSITIONS}/",
        f"GET {POSITIONS};x",
        f"GET {OURS}//queuepositions",
        f"GET {OURS}/watch/queuepositions",
        f"GET {POSITIONS}?watch=true",
        f"GET {POSITIONS}?w%61tch",
        f"GET {PREVIEWS}",
        f"POST {POSITIONS}",
        "POST /session",
        *(f"{method} {POSITIONS}/a" for method in ("PUT", "PATCH", "DELETE", "OPTIONS")),
    ],
)
def test_nothing_else_is_passed_on(cluster, visit, line):
    method, target = line.split()
    assert visit(target, method).json()["reason"] == "NotPassedOn"
    assert cluster.requests == []


def test_the_cluster_sees_the_kubeconfigs_user_and_none_of_the_browsers_headers(cluster, serve):
    cluster.routes[POSITIONS] = Reply(200, listing(), {"Set-Cookie": "from=cluster"})
    visit = serve(**{"as": "bo"})
    answer = visit(
        f"{POSITIONS}?nameContains=a%26watch%3D1",
        Impersonate_User="admin",
        Impersonate_Group="system:masters",
        Cookie="a=b",
        Upgrade="websocket",
    )

    [request] = cluster.requests
    assert request.query == {"nameContains": "a&watch=1"}
    assert request.headers["Authorization"] == "Bearer secret"
    assert request.headers.get_all("Impersonate-User") == ["bo"]
    assert not {"Impersonate-Group", "Cookie", "Upgrade"} & set(request.headers)
    assert "Set-Cookie" not in answer.headers
    assert visit("/session").json() == {"cluster": "lab", "namespace": "vision"}


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ({"Authorization": None}, "WrongToken"),
        ({"Authorization": "Bearer "}, "WrongToken"),
        ({"Authorization": "Bearer é"}, "WrongToken"),
        ({"Host": "example.com"}, "WrongHost"),
        ({"Host": "127.0.0.1.example.com"}, "WrongHost"),
        ({"Host": "localhost:80@example.com"}, "WrongHost"),
        ({"Origin": "http://example.com"}, "WrongOrigin"),
        ({"Origin": "http://127.0.0.1:1"}, "WrongOrigin"),
        ({"Origin": "null"}, "WrongOrigin"),
    ],
)
def test_strangers_are_refused(cluster, visit, headers, reason):
    for answer in (visit("/session", **headers), visit(PREVIEWS, "POST", b"{}", **headers)):
        assert answer.status in (401, 403)
        assert answer.json()["reason"] == reason
    assert cluster.requests == []


def test_it_listens_on_loopback_and_works_through_a_tunnel(visit):
    assert visit.dashboard.socket.getsockname()[0] == "127.0.0.1"
    assert visit("/session", Host="localhost:9", Origin="http://localhost:9").status == 200


def test_the_token_opens_the_page_and_its_cookie_opens_no_data(visit):
    assert [visit(target).status for target in ("/", "/main.js", "/?token=", "/?ticket=")] == [
        401
    ] * 4
    page = visit(visit.dashboard.url.removeprefix(visit.dashboard.origin))
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert visit.dashboard.gate.token not in page.text + str(page.headers)

    cookie = {
        "Cookie": f"other=1; {page.headers['Set-Cookie'].split(';')[0]}",
        "Authorization": None,
    }
    assert visit("/main.js", **cookie).headers["Content-Type"].startswith("text/javascript")
    assert visit("/../server.py", **cookie).status == 404
    assert visit("/session", **cookie).status == 401
    assert visit("/", Host="example.com", **cookie).status == 403


def test_the_address_for_starting_a_browser_works_once(visit):
    target = visit.dashboard.one_time_url.removeprefix(visit.dashboard.origin)
    assert visit.dashboard.origin + visit(target).headers["Location"] == visit.dashboard.url
    assert visit(target).status == 401


@pytest.mark.parametrize(("length", "code"), [("-1", 411), ("many", 411), (str(4 * 2**20), 413)])
def test_a_previews_length_is_checked_before_it_is_read(cluster, visit, length, code):
    answer = visit(PREVIEWS, "POST", Content_Length=length)
    assert (answer.status, answer.headers["Connection"]) == (code, "close")
    assert cluster.requests == []


@pytest.mark.parametrize(
    ("answer", "reason", "words"),
    [
        (denied("list", "queuepositions", "queue-visibility.dev"), "Forbidden", "ask for the role"),
        (status(401), "Unauthorized", "log in again"),
        (status(404, "no such queue"), "NotFound", "no such queue"),
        (status(422, "bad cpu"), "BadRequest", "bad cpu"),
        (status(429, "slow down", Retry_After=1), "Unavailable", "slow down"),
        (status(503, "not caught up", Retry_After=1), "Unavailable", "not caught up"),
        (status(302, Location="/elsewhere"), "Unavailable", ""),
        (Reply(200, b"<html>"), "Unavailable", "not Kubernetes JSON"),
        (None, "Unavailable", "cannot reach"),
    ],
)
def test_a_failure_reaches_the_page_without_retries(cluster, visit, answer, reason, words):
    cluster.routes[POSITIONS] = answer
    told = visit(POSITIONS).json()
    assert told["reason"] == reason
    assert words in told["message"]
    assert len(cluster.requests) == 1


def test_requests_side_by_side_renew_their_credentials_once(cluster, serve, write_config, tmp_path):
    plugin = (
        "import json, pathlib, sys; runs = pathlib.Path(sys.argv[1]); runs.open('a').write('x');"
        "print(json.dumps({'apiVersion': sys.argv[2], 'kind': 'ExecCredential',"
        "'status': {'token': runs.read_text()}}))"
    )
    version = "client.authentication.k8s.io/v1beta1"
    arguments = ["-c", plugin, str(tmp_path / "runs"), version]
    write_config(
        cluster.url, {"exec": {"apiVersion": version, "command": sys.executable, "args": arguments}}
    )
    together = threading.Barrier(4)

    def refuse_the_first_token(request):
        if request.headers["Authorization"] != "Bearer x":
            return listing()
        together.wait(30)
        return status(401)

    cluster.routes[POSITIONS] = refuse_the_first_token
    visit = serve()
    with ThreadPoolExecutor(4) as pool:
        assert [answer.status for answer in pool.map(visit, [POSITIONS] * 4)] == [200] * 4
    assert (tmp_path / "runs").read_text() == "xx"


def test_unanswered_requests_do_not_pile_up(cluster, serve, monkeypatch):
    monkeypatch.setattr("visibility.cli.plugin.reading.relay._CONNECTIONS", 1)
    monkeypatch.setattr("visibility.cli.plugin.reading.relay._SECONDS_IN_LINE", 0.01)
    visit, answering = serve(), threading.Event()
    cluster.routes[POSITIONS] = lambda _: answering.wait(30) and listing()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(visit, POSITIONS)
        eventually(lambda: cluster.requests)
        assert "still unanswered" in visit(POSITIONS).json()["message"]
        answering.set()
        assert first.result().status == visit(POSITIONS).status == 200


@pytest.fixture
def opened(monkeypatch):
    """What a browser was started with. The command is interrupted as soon as it serves."""
    links = []

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setattr("webbrowser.open", links.append)
    monkeypatch.setattr(Dashboard, "serve_forever", interrupt)
    return links


@pytest.mark.parametrize(
    ("arguments", "page"),
    [
        ("", ""),
        ("-n audio", "#/namespaces/audio"),
        ("train-7", "#/namespaces/vision/jobs/train-7"),
        ("workload/a?b", "#/namespaces/vision/workloads/a%3Fb"),
    ],
)
def test_it_prints_an_address_and_opens_one_without_the_token(
    cluster, queue, opened, arguments, page
):
    result = queue(f"dashboard {arguments}")
    printed = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/\?token=([\w-]{32})(.*)\n", result.out)
    assert (result.code, printed[3]) == (0, page)
    [link] = eventually(lambda: opened)
    assert link.startswith(printed[1])
    assert link.endswith(page)
    assert printed[2] not in link


def test_it_starts_during_an_outage_but_not_without_an_installation(cluster, queue, opened):
    cluster.routes[OURS] = status(503)
    assert queue("dashboard --no-open").code == 0
    del cluster.routes[OURS]
    assert "needs Queue Visibility" in queue("dashboard").err
    assert opened == []


@pytest.mark.parametrize("arguments", ["--port=http", "--port=65536", "--port=-1", "a b"])
def test_a_wrong_command_line_gets_one_line(queue, arguments):
    result = queue(f"dashboard {arguments}")
    assert (result.code, result.err.count("\n")) == (2, 1)


def test_a_port_that_is_taken_is_named(cluster, queue):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = queue(f"dashboard --port {port}")
    assert result.code == 1
    assert f"cannot listen on port {port}" in result.err
