"""A thin client for kube-apiserver: documents in, documents out, and a deadline on every call."""

import asyncio
import contextlib
import copy
import logging
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping

import aiohttp
import aiohttp_socks
import orjson

from visibility.kube.connections import Pool, new_pool
from visibility.kube.credentials import Credentials, CredentialSource
from visibility.kube.decoding import decode
from visibility.kube.errors import ApiError, ClusterError, UnreachableError
from visibility.kube.kubeconfig.endpoint import Endpoint
from visibility.model.document import Document
from visibility.model.names import APP

log = logging.getLogger(__name__)

Params = Mapping[str, str | int]

JSON = "application/json"
MERGE = "application/merge-patch+json"
_APPLY = "application/apply-patch+yaml"
TIMEOUT = 10.0
PAGE_SIZE = 500
_CREDENTIALS_LIFETIME = 60.0
_REFUSED_LIFETIME = 1.0
_ATTEMPTS = 4
_CONNECTION_ERRORS = (
    aiohttp.ClientError,
    OSError,
    asyncio.IncompleteReadError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)


class Client:
    """Calls kube-apiserver. A call that fails raises ApiError or UnreachableError."""

    def __init__(
        self, session: aiohttp.ClientSession, source: CredentialSource, credentials: Credentials
    ) -> None:
        self._session = session
        self._source = source
        self._credentials = credentials
        self._endpoint = credentials.endpoint
        self._loaded_at = time.monotonic()
        self._reloading: asyncio.Task[None] | None = None
        self.host = self._endpoint.url
        self.notice = self._endpoint.notice
        """Names the context and the server, for a command to print before it writes."""

    def close_idle_connections(self) -> None:
        """Makes the next calls connect anew, so that they may reach another kube-apiserver."""
        assert isinstance(self._session.connector, Pool)
        self._session.connector.generation += 1

    def reconnect_after(self, error: ClusterError) -> None:
        """Closes idle connections, unless another kube-apiserver would give the same error."""
        if not isinstance(error, ApiError) or error.code >= 500:
            self.close_idle_connections()

    @contextlib.asynccontextmanager
    async def dedicated(self) -> AsyncIterator["Client"]:
        """A client with a new connection of its own, so its calls reach one kube-apiserver."""
        await self._current_credentials(TIMEOUT)
        other = copy.copy(self)
        async with _new_session(self._endpoint) as other._session:
            yield other

    async def get(self, path: str, params: Params | None = None, accept: str = JSON) -> Document:
        return await self.request("GET", path, params=params, accept=accept)

    async def find(self, path: str) -> Document | None:
        """Like get, but None for an object that does not exist."""
        try:
            return await self.get(path)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def answers(self, path: str) -> bool:
        """Whether a GET succeeds. The body need not be JSON, as that of /readyz is not."""
        with contextlib.suppress(ClusterError):
            async with self._open("GET", path, {}, {}, None, TIMEOUT):
                return True
        return False

    async def pages(
        self, path: str, params: Params | None = None, accept: str = JSON
    ) -> AsyncIterator[Document]:
        """One consistent list, a page at a time. A 410 midway means: start again."""
        query = {"limit": PAGE_SIZE, **(params or {})}
        while True:
            page = await self.request("GET", path, params=query, accept=accept, timeout=30)
            page["items"] = page.get("items") or []
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def items(self, path: str, params: Params | None = None) -> list[Document]:
        return [item async for page in self.pages(path, params) for item in page["items"]]

    async def create(self, path: str, body: Document, params: Params | None = None) -> Document:
        return await self.request("POST", path, body=body, params=_as_us(params))

    async def replace(self, path: str, body: Document, timeout: float = TIMEOUT) -> Document:
        return await self.request("PUT", path, body=body, params=_as_us(None), timeout=timeout)

    async def patch(
        self, path: str, merge: Document, params: Params | None = None, accept: str = JSON
    ) -> Document:
        """A JSON merge patch. A `metadata.resourceVersion` in it is a precondition."""
        return await self.request(
            "PATCH", path, body=merge, params=_as_us(params), content_type=MERGE, accept=accept
        )

    async def apply(
        self, path: str, body: Document, params: Params | None = None, accept: str = JSON
    ) -> Document:
        """A server-side apply that takes over the fields it sets."""
        params = _as_us({"force": "true", **(params or {})})
        return await self.request(
            "PATCH", path, body=body, params=params, content_type=_APPLY, accept=accept
        )

    async def delete(self, path: str, options: Document | None = None) -> None:
        """Deletes an object. One that is gone already counts as deleted."""
        try:
            await self.request("DELETE", path, body=options)
        except ApiError as error:
            if error.code != 404:
                raise

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        body: Document | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = TIMEOUT,
    ) -> Document:
        headers = {"Accept": accept, "Content-Type": content_type}
        data = None if body is None else orjson.dumps(body)
        # kube-apiserver gets the deadline too, so it drops a write that we have given up on.
        query = {"timeout": f"{timeout:g}s", **(params or {})}
        async with self._open(method, path, query, headers, data, timeout) as response:
            content = await response.read()
        try:
            document: Document = decode(content)
        except ValueError as error:
            raise UnreachableError(f"{self.host} does not answer like Kubernetes") from error
        return document

    async def stream(
        self, path: str, params: Params, timeout: float, on_open: Callable[[], None] = lambda: None
    ) -> AsyncGenerator[Document]:
        """One document per line, until the server ends the response or `timeout` runs out."""
        async with self._open("GET", path, params, {"Accept": JSON}, None, timeout) as response:
            on_open()
            rest = b""
            # Not readline: it refuses long lines, and an object may have megabytes.
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(None, lines):
                    try:
                        document = decode(line)
                    except ValueError as error:
                        raise UnreachableError(f"a garbled event from {self.host}") from error
                    yield document
            if rest.strip():
                raise UnreachableError(f"a truncated event from {self.host}")

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        params: Params,
        headers: dict[str, str],
        data: bytes | None,
        timeout: float,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials = await self._current_credentials(timeout)
        proxy = self._endpoint.proxy
        try:
            for attempt in range(1, _ATTEMPTS + 1):
                async with self._session.request(
                    method,
                    self.host + path,
                    params=params,
                    headers=[*headers.items(), *credentials.headers],
                    data=data,
                    ssl=credentials.tls or True,
                    proxy=proxy.url if proxy and not proxy.is_socks else None,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(total=timeout),
                ) as response:
                    if response.status < 300:
                        yield response
                        return
                    error = ApiError.from_response(response.status, await response.read())
                # That is how a kube-apiserver without etcd answers, and its connection is pooled.
                if error.code in (500, 504):
                    self.close_idle_connections()
                # After 401 or 429 it was not carried out, so even a write is safe to repeat.
                if error.code not in (401, 429) or attempt == _ATTEMPTS:
                    raise error
                if error.code == 401:
                    refused = credentials
                    if self._credentials == refused:
                        await self._reload(_REFUSED_LIFETIME, timeout, refused=True)
                    credentials = self._credentials
                    if credentials == refused:
                        raise error
                    continue
                delay = response.headers.get("Retry-After", "")
                await asyncio.sleep(min(int(delay), 5) if delay.isdecimal() else 1)
        except _CONNECTION_ERRORS as cause:
            if isinstance(cause, aiohttp.ClientSSLError | ssl.SSLError):
                await self._reload(_REFUSED_LIFETIME, timeout)
            detail = str(cause) or f"no answer in {timeout:g} s"
            if isinstance(cause, aiohttp.ClientHttpProxyError):
                # Its own text has the proxy's URL, with the password.
                detail = f"the proxy answered {cause.status} {cause.message}"
            raise UnreachableError(f"cannot reach {self._endpoint}: {detail}") from cause

    async def _current_credentials(self, timeout: float) -> Credentials:
        if self._credentials.expires <= time.time():
            await self._reload(_REFUSED_LIFETIME, timeout)
        elif not self._reloading:
            await self._reload(_CREDENTIALS_LIFETIME, timeout)
        return self._credentials

    async def _reload(self, lifetime: float, timeout: float, *, refused: bool = False) -> None:
        """Reads credentials older than `lifetime` again. Callers share one run of a plugin."""
        if not self._reloading and time.monotonic() - self._loaded_at > lifetime:
            self._reloading = asyncio.create_task(self._load(refused))
        if self._reloading:
            await asyncio.wait([self._reloading], timeout=timeout)

    async def _load(self, refused: bool) -> None:
        try:
            self._credentials = await self._source.load(refused=refused)
        except ClusterError as error:
            log.warning("keeping the previous credentials: %s", error)
        finally:
            self._loaded_at, self._reloading = time.monotonic(), None


def _as_us(params: Params | None) -> Params:
    return {"fieldManager": APP, **(params or {})}


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: str | None = None, context: str | None = None, **flags: object
) -> AsyncIterator[Client]:
    """A client configured as kubectl would be, or from the service account inside a pod."""
    source = CredentialSource({"kubeconfig": kubeconfig, "context": context, **flags})
    credentials = await source.load()
    async with _new_session(credentials.endpoint) as session:
        yield Client(session, source, credentials)


def _new_session(endpoint: Endpoint) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=new_pool(endpoint.proxy), headers={"User-Agent": APP})
