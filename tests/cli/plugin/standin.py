"""A stand-in for kube-apiserver on loopback, for the faults that a real one will not show."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import trustme

OURS = "/apis/queue-visibility.dev/v1"
POSITIONS = f"{OURS}/namespaces/vision/queuepositions"
JOBS = "/apis/batch/v1/namespaces/vision/jobs"
CA = trustme.CA()


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: object
    peer: str | None


class Reply(NamedTuple):
    code: int
    body: object
    headers: dict = {}


class Stream(NamedTuple):
    """Watch events, after which the server ends the watch unless it `stays_open`."""

    events: list
    stays_open: bool = False


def status(code, message="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(code, {"kind": "Status", "code": code, "message": message}, headers)


def denied(verb, resource, group, namespace="vision"):
    where = f'in the namespace "{namespace}"' if namespace else "at the cluster scope"
    what = f'{verb} resource "{resource}" in API group "{group}"'
    return status(403, f'{resource}.{group} is forbidden: User "ana" cannot {what} {where}')


def listing(*items, version="1", **metadata):
    return {"metadata": {"resourceVersion": version, **metadata}, "items": list(items)}


def in_turn(*answers):
    """The last one repeats."""
    left = list(answers)
    return lambda request: left.pop(0) if left[1:] else left[0]


def position(name="train-7", place=2, version="1", **fields):
    item = {
        "metadata": {"namespace": "vision", "name": f"job-{name}-1", "resourceVersion": version},
        "phase": "Waiting",
        "owner": {"kind": "Job", "name": name},
        "localQueueName": "main",
        "clusterQueueName": "research",
        "priority": 0,
    }
    if place is not None:
        item |= {"positionInClusterQueue": place, "pendingInClusterQueue": 120}
        item |= {"positionInLocalQueue": 0, "pendingInLocalQueue": 4}
    return item | fields


def job(name="train-7", ended=None, suspend=True, queue="main"):
    labels = {"kueue.x-k8s.io/queue-name": queue} if queue else {}
    metadata = {"namespace": "vision", "name": name, "uid": f"uid-{name}", "labels": labels}
    return {
        "metadata": metadata | {"creationTimestamp": None},
        "spec": {"suspend": suspend},
        "status": {"conditions": [{"type": ended, "status": "True"}] if ended else []},
    }


class StandIn(ThreadingHTTPServer):
    """`routes` and `watches` map a path to an answer, or to a function of the request."""

    def __init__(self, name="127.0.0.1", *, secure=True, issuer=CA):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.watches, self.requests = {}, {}, []
        self.closing = threading.Event()
        self.url = f"{'https' if secure else 'http'}://127.0.0.1:{self.server_port}"
        if secure:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            issuer.issue_cert(name).configure_cert(tls)
            CA.configure_trust(tls)
            tls.verify_mode = ssl.CERT_OPTIONAL
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client that hangs up is what half of the tests are about."""

    def asked(self, path):
        return [request for request in self.requests if request.path == path]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        certificate = getattr(self.connection, "getpeercert", dict)()
        peer = certificate["subjectAltName"][0][1] if certificate else None
        query = dict(parse_qsl(url.query))
        request = Request(
            self.command, url.path, query, self.headers, json.loads(body or "0"), peer
        )
        self.server.requests.append(request)
        if "watch" in query:
            answer = self.server.watches.get(url.path, Stream([], stays_open=True))
        else:
            answer = self.server.routes.get(url.path, status(404, "not found"))
        answer = answer(request) if callable(answer) else answer
        if isinstance(answer, Stream):
            self._stream(answer)
        elif answer is None:
            self.close_connection = True
        else:
            self._reply(answer if isinstance(answer, Reply) else Reply(200, answer))

    def do_POST(self):
        self.do_GET()

    def do_PATCH(self):
        self.do_GET()

    def _reply(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.code)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, stream):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for type_, item in stream.events:
            line = json.dumps({"type": type_, "object": item}).encode() + b"\n"
            self.wfile.write(b"%x\r\n%b\r\n" % (len(line), line))
        if stream.stays_open:
            self.server.closing.wait()
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass
