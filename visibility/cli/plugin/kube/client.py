"""JSON requests and watches that ride out a busy or restarting server."""

import copy
import http.client
import json
import ssl
import time
from _thread import allocate_lock  # Most commands start without `threading`.
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import quote, urlencode

from visibility.cli.plugin.kube.errors import ApiError, UnreachableError, from_response, ignoring
from visibility.cli.plugin.kube.transport import Connection, content_of
from visibility.errors import VisibilityError
from visibility.kube.kubeconfig import credentials, loader
from visibility.kube.kubeconfig.endpoint import Endpoint
from visibility.kube.kubeconfig.tls import TlsSettings
from visibility.model.document import Document

Query = Mapping[str, str | int]

METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json"
_JSON = "application/json"
_PAGE = 500
_SILENCE = 60.0
_PATIENCE = 15.0
"""How long a request is retried, unless --request-timeout says."""
_WATCH_SECONDS = 240


def path(api: str, namespace: str, resource: str, *rest: str) -> str:
    parts = [*(("namespaces", namespace) if namespace else ()), resource, *rest]
    return "/".join([api, *(quote(part, safe="", errors="replace") for part in parts)])


class _Login:
    """The credentials that a client and its forks share, since signing in may prompt the user."""

    def __init__(self) -> None:
        self.lock = allocate_lock()
        self.current: tuple[credentials.Credentials, ssl.SSLContext | None] | None = None


class Client:
    """A connection to one cluster, for one thread at a time."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._config = loader.load(flags)
        self.namespace = self._config.namespace
        self._endpoint = Endpoint(self._config)
        self.notice = self._endpoint.notice
        self._impersonation = credentials.impersonation(self._config.user)
        self._timeout: float = flags.get("request-timeout") or _SILENCE
        self._patience: float = flags.get("request-timeout") or _PATIENCE
        elsewhere = flags.get("server") or flags.get("cluster")
        self.label = str(self._endpoint if elsewhere else self._config.context or self._endpoint)
        self._login = _Login()
        self._credentials = credentials.Credentials()
        self._tls: ssl.SSLContext | None = None
        self._log_in()

    def fork(self, *, patient: bool = True) -> "Client":
        """A client for another thread, which need not log in again. Only a patient one retries."""
        twin = copy.copy(self)
        twin._patience = self._patience if patient else 0
        twin._connection = Connection(self._endpoint, self._tls, self._timeout)
        return twin

    def get(self, path: str, query: Query | None = None, accept: str = _JSON) -> Document:
        return self._call("GET", _url(path, query or {}), accept)

    def find(self, path: str, query: Query | None = None) -> Document | None:
        with ignoring(404):
            return self.get(path, query)
        return None

    def post(self, path: str, body: bytes) -> Document:
        """A POST. It is retried like a read, so it is only for what stores nothing."""
        return self._call("POST", path, _JSON, body)

    def patch(self, path: str, merge: Document, query: Query) -> Document:
        """A merge patch. It is retried too, so repeating it must change nothing more."""
        url = _url(path, {**query, "fieldManager": "kubectl-queue"})
        return self._call("PATCH", url, _JSON, json.dumps(merge).encode())

    def collect(self, path: str, query: Query, accept: str = _JSON) -> tuple[list[Document], str]:
        """Every page of a list, and the resourceVersion to watch from."""
        first, items = self.pages(path, query, accept)
        return items, first.get("metadata", {}).get("resourceVersion", "")

    def pages(
        self, path: str, query: Query, accept: str = _JSON
    ) -> tuple[Document, list[Document]]:
        """The first page of a list, and the items of all."""
        first = page = self.get(path, {**query, "limit": _PAGE}, accept)
        items = list(page.get("items") or ())
        while token := page.get("metadata", {}).get("continue"):
            try:
                page = self.get(path, {**query, "limit": _PAGE, "continue": token}, accept)
            except ApiError as error:
                if error.code != 410:
                    raise
                # One unpaged list cannot expire half way.
                page = self.get(path, query, accept)
                return page, page.get("items") or []
            items += page.get("items") or ()
        return first, items

    def watch(self, path: str, query: Query, version: str) -> Iterator[tuple[str, Document]]:
        """The events of one connection. The server is asked to end it, so silence means loss."""
        watching = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        url = _url(path, {**query, **watching, "timeoutSeconds": _WATCH_SECONDS})
        connection = Connection(self._endpoint, self._tls, _WATCH_SECONDS + _SILENCE)
        with closing(connection), self._reaching():
            response = self._send(connection, "GET", url, [("Accept", _JSON)])
            if response.status != 200:
                raise _refusal(response, response.read())
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    status = event["object"]
                    raise ApiError(status.get("code", 500), status.get("message", ""))
                yield event["type"], event["object"]

    def _call(self, method: str, url: str, accept: str, body: bytes | None = None) -> Document:
        deadline = time.monotonic() + self._patience
        pause, renewed = 0.25, False
        while True:
            if _expired(self._credentials):
                self._log_in()
            try:
                return self._exchange(method, url, accept, body)
            except ApiError as error:
                if error.code == 401 and not renewed and self._can_renew():
                    renewed = True
                    self._log_in()
                    continue
                pause = max(error.retry_after, min(2 * pause, 2))
                if not error.busy or time.monotonic() + pause > deadline:
                    raise
                time.sleep(pause)

    def _exchange(self, method: str, url: str, accept: str, body: bytes | None) -> Document:
        headers = [("Accept", accept)]
        if not self._config.cluster.get("disable-compression"):
            headers.append(("Accept-Encoding", "gzip"))
        if body is not None:
            media_type = "application/merge-patch+json" if method == "PATCH" else _JSON
            headers += [("Content-Type", media_type), ("Content-Length", str(len(body)))]
        with self._reaching():
            reused = self._connection.sock is not None
            try:
                response = self._send(self._connection, method, url, headers, body)
            except (ConnectionError, ssl.SSLEOFError):
                if not reused:
                    raise
                self._connection.close()
                response = self._send(self._connection, method, url, headers, body)
            content = content_of(response)
            if response.status >= 300:
                raise _refusal(response, content)
            if not isinstance(document := json.loads(content), dict):
                raise ValueError
            return document

    def _send(
        self,
        connection: Connection,
        method: str,
        url: str,
        headers: list[tuple[str, str]],
        body: bytes | None = None,
    ) -> http.client.HTTPResponse:
        headers = [("User-Agent", "kubectl-queue"), *self._impersonation, *headers]
        if self._credentials.authorization:
            headers.append(("Authorization", self._credentials.authorization))
        connection.putrequest(method, self._endpoint.prefix + url, skip_accept_encoding=True)
        for name, value in headers:
            connection.putheader(name, value.encode())
        connection.endheaders(body)
        return connection.getresponse()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise VisibilityError(
                f"the certificate of {self._endpoint} is not trusted: {error.verify_message}"
            ) from None
        except (OSError, http.client.HTTPException, ValueError, KeyError) as error:
            self._connection.close()
            raise UnreachableError(f"cannot reach {self._endpoint}: {_cause(error)}") from None

    def _can_renew(self) -> bool:
        return "exec" in self._config.user or "tokenFile" in self._config.user

    def _log_in(self) -> None:
        # As in kubectl, credentials never travel unencrypted.
        if self._endpoint.secure:
            with self._login.lock:
                current = self._login.current
                if not current or current[0] is self._credentials or _expired(current[0]):
                    fresh = credentials.obtain(self._config)
                    tls = TlsSettings.of(self._config.cluster, fresh.certificate)
                    if tls.insecure and tls.authority:
                        raise VisibilityError(
                            "give a certificate authority or skip the check, not both"
                        )
                    current = self._login.current = fresh, tls.context()
                self._credentials, self._tls = current
        self._connection = Connection(self._endpoint, self._tls, self._timeout)


def _expired(held: credentials.Credentials) -> bool:
    return held.expires <= time.time()


def _url(path: str, query: Query) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def _refusal(response: http.client.HTTPResponse, body: bytes) -> ApiError:
    return from_response(response.status, body, response.getheader("Retry-After", ""))


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason})"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return "its answer is cut short, or is not Kubernetes JSON"
