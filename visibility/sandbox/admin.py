"""The few blocking calls that set a control plane up. They work inside an event loop too."""

import contextlib
import http.client
import ssl
from pathlib import Path

import orjson

from visibility.kube.errors import ApiError, ClusterError, UnreachableError
from visibility.model.document import Document
from visibility.sandbox.pki import KeyPair
from visibility.sandbox.processes import LOOPBACK


class Admin:
    def __init__(self, port: int, ca: Path, pair: KeyPair) -> None:
        self._port = port
        self._tls = ssl.create_default_context(cafile=ca)
        self._tls.load_cert_chain(*pair)

    def answers(self, path: str) -> bool:
        try:
            self._exchange("GET", path, None)
        except ClusterError:
            return False
        return True

    def call(self, method: str, path: str, body: Document | None = None) -> Document:
        document: Document = orjson.loads(self._exchange(method, path, body))
        return document

    def _exchange(self, method: str, path: str, body: Document | None) -> bytes:
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else orjson.dumps(body)
        connection = http.client.HTTPSConnection(
            LOOPBACK, self._port, context=self._tls, timeout=30
        )
        try:
            with contextlib.closing(connection):
                connection.request(method, path, data, {"Content-Type": media_type})
                response = connection.getresponse()
                content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise UnreachableError(f"cannot reach the sandbox: {error}") from error
        if response.status >= 300:
            raise ApiError.from_response(response.status, content)
        return content
