"""docs/reference/limits.md says what the server does."""

import contextlib
import http.client
import re
import socket
import tracemalloc
from pathlib import Path

import orjson
import pytest

from apiservice import Limits
from apiservice.http.limits import MIB
from tests.support import objects
from tests.support.product import OUR_API
from visibility.api.lists import paging
from visibility.model import names

PAGE = Path(__file__).parents[2] / "docs/reference/limits.md"
ROWS = re.findall(r"^\| (.+?) \| ([0-9,]+) ?(\w*) \| (.+?) \|$", PAGE.read_text(), re.MULTILINE)
STATED = {
    what: (int(figure.replace(",", "")) * {"KiB": 1024, "MiB": MIB}.get(unit, 1), beyond)
    for what, figure, unit, beyond in ROWS
}
LIST, PREVIEWS = f"{OUR_API}/queuepositions", f"{OUR_API}/namespaces/x/queuepreviews"


def connect(server):
    plain = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    return server.tls.wrap_socket(plain, server_hostname="127.0.0.1")


def status_of(connection):
    with contextlib.closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        response.read()
        return response.status


def head(path, *headers, method="GET"):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: x", *headers, "", ""]).encode()


def send(server, data):
    with connect(server) as connection:
        connection.sendall(data)
        return status_of(connection)


def whole_head(size):
    headers = [f"X-{n:04}: {'a' * 990}" for n in range(size // 1000 - 1)]
    rest = size - len(head(LIST, *headers, "X: "))
    return head(LIST, *headers, f"X: {'a' * rest}")


def preview(cpu=1, **extra):
    return {"spec": {"job": objects.job("new", cpu, queue="x", namespace="x")}, **extra}


def post(server, path, body, size=0, media_type="application/json"):
    body = orjson.dumps(body).ljust(size)
    return server.api.request("POST", path, body, headers={"Content-Type": media_type}).status


def values_in(document):
    if isinstance(document, dict):
        return 1 + len(document) + sum(map(values_in, document.values()))
    return 1 + sum(map(values_in, document)) if isinstance(document, list) else 1


def yaml_of(server, count):
    body = preview(padding=[0] * (count - values_in(preview(padding=[]))))
    return post(server, PREVIEWS, body, media_type="application/yaml")


def review():
    job = objects.job("new", namespace="x")
    return {"request": {"namespace": "x", "userInfo": {"username": "alice"}, "object": job}}


def token(server, size):
    """Decoding passes over the dots."""
    real = server.api.get(LIST, limit=1)["metadata"]["continue"]
    return server.api.status(LIST, **{"continue": real.rjust(size, ".")})


INPUT = {
    "the URL, and each header": lambda s, n: send(s, head(f"{LIST}?".ljust(n, "a"))),
    "headers, of which the aggregator sends one for each group": lambda s, n: send(
        s, head(LIST, *["X: a"] * (n - 1))
    ),
    "the URL and all headers together": lambda s, n: send(s, whole_head(n)),
    "the body of a preview": lambda s, n: post(s, PREVIEWS, preview(), n),
    "the body of an AdmissionReview": lambda s, n: post(s, names.MUTATE_JOBS_PATH, review(), n),
    "keys and values in a YAML body": yaml_of,
    "a label selector": lambda s, n: s.api.status(LIST, labelSelector="a".ljust(n)),
    "requirements in a label selector": lambda s, n: s.api.status(
        LIST, labelSelector=",".join("a" * n)
    ),
    "requirements in a field selector": lambda s, n: s.api.status(
        LIST, fieldSelector="phase=," * n
    ),
    "a continue token": token,
    "a quantity": lambda s, n: post(s, PREVIEWS, preview("1".zfill(n))),
    "the exponent of a quantity, up or down": lambda s, n: post(s, PREVIEWS, preview(f"1e-{n}")),
}

# tests/apiservice has the server at smaller values of these.
LIMITS = Limits()
LOAD = {
    "items in a page of `pendingworkloads`": paging.MAX_LIMIT,
    "requests in flight": LIMITS.requests,
    "of one user's, those under way": LIMITS.running_per_user,
    "work done for others while a request waits": LIMITS.queue_time,
    f"requests under way that have taken over {LIMITS.long_request_time} s": LIMITS.long_requests,
    f"responses over {LIMITS.large_response_size // MIB} MiB being sent": LIMITS.large_responses,
    "bodies being received": LIMITS.bodies_size,
    "webhook calls that wait": LIMITS.waiting_size,
    "watches": LIMITS.watches,
    "the time of a request": LIMITS.request_timeout,
    "the time that a client may take nothing": LIMITS.write_timeout,
}


def test_every_stated_limit_is_checked_here_and_is_the_one_in_force():
    assert {what: figure for what, (figure, _) in STATED.items() if what not in INPUT} == LOAD


@pytest.mark.parametrize("what", INPUT)
def test_input_is_taken_up_to_the_stated_limit_and_no_further(server, what):
    limit, refusal = STATED[what]
    assert INPUT[what](server, limit) in (200, 201)
    assert INPUT[what](server, limit + 1) == int(refusal)


def test_each_request_on_a_connection_has_the_whole_allowance(server):
    largest, body = whole_head(LIMITS.head_size), orjson.dumps(preview()).ljust(MIB)
    with connect(server) as connection:
        for data in (largest, head(PREVIEWS, f"Content-Length: {MIB}", method="POST") + body) * 2:
            connection.sendall(data)
            assert status_of(connection) in (200, 201)


def test_a_large_body_is_refused_before_any_of_it_is_sent(server):
    assert send(server, head(PREVIEWS, f"Content-Length: {10**12}", method="POST")) == 413


CHUNKED = head(PREVIEWS, "Transfer-Encoding: chunked", method="POST")


@pytest.mark.parametrize(
    ("opening", "piece", "most"),
    [
        (b"GET /", b"a" * 8000, 5 * MIB),
        (b"GET / HTTP/1.1\r\n", b"X: %b\r\n" % (b"a" * 8000), 5 * MIB),
        (CHUNKED, b"1000\r\n%b\r\n" % (b" " * 0x1000), 8 * MIB),
    ],
    ids=["URL", "headers", "body"],
)
def test_endless_input_is_not_kept(server, opening, piece, most):
    tracemalloc.start()
    try:
        with connect(server) as connection, contextlib.suppress(OSError):
            connection.sendall(opening)
            for _ in range(40 * MIB // len(piece)):
                connection.sendall(piece)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < most
    assert server.api.status(LIST) == 200


@pytest.mark.parametrize("cpu", ["1e999999999999", "1e-999999999999", "9" * 60_000])
def test_a_vast_quantity_is_refused_without_being_worked_out(server, cpu):
    assert post(server, PREVIEWS, preview(cpu)) == 422
