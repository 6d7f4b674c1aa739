"""The asynchronous client's credentials, which it reads again as they rotate."""

import asyncio
import concurrent.futures
import ssl
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from visibility.errors import VisibilityError
from visibility.kube.errors import ClusterError
from visibility.kube.kubeconfig import auth_provider, credentials, loader
from visibility.kube.kubeconfig.endpoint import Endpoint
from visibility.kube.kubeconfig.tls import TlsSettings


@dataclass(frozen=True, slots=True)
class Credentials:
    endpoint: Endpoint = field(compare=False)
    tls: ssl.SSLContext | None
    headers: list[tuple[str, str]] = field(repr=False)
    expires: float = field(compare=False)


class CredentialSource:
    """Loads credentials. It reads the files anew each time, but keeps to the first cluster."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._flags = dict(flags)
        self._first: Endpoint | None = None
        self._config: loader.Config | None = None
        self._issued: credentials.Credentials | None = None
        self._provider: tuple[loader.Entry, loader.Entry] = ({}, {})
        self._tls: tuple[TlsSettings, ssl.SSLContext] | None = None

    async def load(self, *, refused: bool = False) -> Credentials:
        """Loads them, one call at a time. `refused` says that the server rejected the last."""
        result = concurrent.futures.Future[Credentials]()
        result.set_running_or_notify_cancel()

        def work() -> None:
            try:
                result.set_result(self._load(refused))
            except Exception as error:
                result.set_exception(error)

        # Not asyncio.to_thread: the program could not end while a credential plugin hangs.
        threading.Thread(target=work, daemon=True).start()
        try:
            return await asyncio.wrap_future(result)
        except VisibilityError as error:
            raise ClusterError(str(error)) from error

    def _load(self, refused: bool) -> Credentials:
        current = self._read_config()
        endpoint = Endpoint(current)
        first = self._first = self._first or endpoint
        # The same address may be another cluster behind another proxy.
        identity = attrgetter("context", "url", "proxy")
        if identity(endpoint) != identity(first):
            raise VisibilityError(f"the new ones are for {endpoint}; that takes a restart")
        if refused or current != self._config:
            self._config, self._issued = current, None
        headers = credentials.impersonation(current.user)
        held = self._obtain(current)
        if held.authorization:
            headers.append(("Authorization", held.authorization))
        tls = self._tls_context(current.cluster, held.certificate) if endpoint.secure else None
        return Credentials(endpoint, tls, headers, held.expires)

    def _read_config(self) -> loader.Config:
        if self._config is None:
            return loader.load(self._flags)
        # Neither `kubectl config use-context` nor a new kubeconfig may move a running server.
        if self._config.context:
            return loader.load(self._flags | {"context": self._config.context})
        return self._config

    def _obtain(self, current: loader.Config) -> credentials.Credentials:
        if self._issued and time.time() < self._issued.expires:
            return self._issued
        if stored := current.user.get("auth-provider"):
            # An issuer may take each refresh token only once, so the latest one is kept.
            known, latest = self._provider
            self._provider = stored, auth_provider.renewed(latest if stored == known else stored)
            current = current._replace(user=current.user | {"auth-provider": self._provider[1]})
        held = credentials.obtain(current)
        self._issued = held if held.from_plugin else None
        return held

    def _tls_context(self, cluster: loader.Entry, certificate: bytes) -> ssl.SSLContext:
        settings = TlsSettings.of(cluster, certificate)
        # Pooled connections are keyed by context, so a new one is made only for new settings.
        if self._tls is None or self._tls[0] != settings:
            self._tls = settings, settings.context()
        return self._tls[1]
