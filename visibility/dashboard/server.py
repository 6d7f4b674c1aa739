"""Serves the page on loopback, and asks the cluster on its behalf."""

import json
import re
import socketserver
import sys
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qsl

from visibility.dashboard import assets, routes
from visibility.dashboard.gate import Gate
from visibility.dashboard.refusal import RefusalError
from visibility.errors import VisibilityError
from visibility.model.document import Document

_LOOPBACK = "127.0.0.1"
_MAX_BODY = 3 * 2**20
_FOR_A_COLLEAGUE = """
Did somebody send you this link? A dashboard shows the queues with the rights of whoever started it,
so everyone runs their own:

  1. Run `kubectl queue dashboard`.
  2. Paste the link into its search box.
"""
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Cluster(Protocol):
    """What the page asks. It gets none of the browser's headers, so the page cannot pick a user."""

    def describe(self) -> Document:
        """What the page shows of the connection: `cluster` and `namespace`."""

    def user(self) -> str:
        """The name that the cluster knows the user by. It raises RefusalError."""

    def ask(self, path: str, query: Mapping[str, str], body: bytes | None) -> Document:
        """A GET, or with a body a POST. It is called from many threads, and raises RefusalError."""


class Dashboard(socketserver.ThreadingTCPServer):
    allow_reuse_address = sys.platform != "win32"  # There it would let others share the port.
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, cluster: Cluster, port: int = 0) -> None:
        self.cluster = cluster
        self.files = assets.load()
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise VisibilityError(f"cannot listen on port {port}: {error.strerror}") from None
        self.gate = Gate(self.server_address[1])
        self.origin = f"http://{_LOOPBACK}:{self.server_address[1]}"
        self.url = f"{self.origin}/?token={self.gate.token}"
        self.one_time_url = f"{self.origin}/?ticket={self.gate.ticket}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Browsers hang up on requests that they no longer need.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Reply(NamedTuple):
    code: int
    media_type: str
    body: bytes
    headers: Mapping[str, str] = {}


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        is_api = path in ("/session", "/user") or path.startswith(("/api/", "/apis/"))
        is_data = is_api or self.command != "GET"
        try:
            self.server.gate.check_source(self.headers)
            reply = self._data(path, query) if is_data else self._file(path, query)
        except RefusalError as error:
            reply = _refusal(error, as_json=is_data)
        self._send(reply)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since a request line may hold the token."""

    def _file(self, path: str, query: str) -> _Reply:
        gate, given = self.server.gate, dict(parse_qsl(query))
        if gate.redeem(given.get("ticket", "")):
            return _Reply(303, "text/plain", b"", {"Location": f"/?token={gate.token}"})
        if not gate.is_token(given.get("token", "")):
            gate.check_cookie(self.headers)
        if path not in self.server.files:
            raise RefusalError(404, "NotFound", "there is no such page")
        cookie = {"Set-Cookie": f"{gate.cookie}; Path=/; HttpOnly; SameSite=Lax"}
        return _Reply(200, *self.server.files[path], cookie if path == "/" else {})

    def _data(self, path: str, query: str) -> _Reply:
        self.server.gate.check_token(self.headers)
        if (self.command, path) == ("GET", "/session"):
            return _json(200, self.server.cluster.describe())
        if (self.command, path) == ("GET", "/user"):
            return _json(200, {"name": self.server.cluster.user()})
        parameters = routes.allowed_query(self.command, path, query)
        body = self._body() if self.command == "POST" else None
        return _json(200, self.server.cluster.ask(path, parameters, body))

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,18}", length):
            raise RefusalError(411, "BadRequest", "a preview needs a Content-Length")
        if int(length) > _MAX_BODY:
            raise RefusalError(413, "BadRequest", "a preview may have at most 3 MiB")
        return self.rfile.read(int(length))

    def _send(self, reply: _Reply) -> None:
        headers = {"Content-Type": reply.media_type, "Content-Length": str(len(reply.body))}
        # A body that was not read must not be taken for the next request.
        if "Content-Length" in self.headers or "Transfer-Encoding" in self.headers:
            headers["Connection"] = "close"
        self.send_response(reply.code)
        for name, value in {**_HEADERS, **headers, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)


def _json(code: int, document: Document) -> _Reply:
    return _Reply(code, "application/json", json.dumps(document).encode())


def _refusal(error: RefusalError, *, as_json: bool) -> _Reply:
    if as_json:
        return _json(error.code, {"reason": error.reason, "message": str(error)})
    text = f"Queue Visibility: {error}.\n{_FOR_A_COLLEAGUE if error.code == 401 else ''}"
    return _Reply(error.code, "text/plain; charset=utf-8", text.encode())
