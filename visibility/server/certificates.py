"""Keeps the serving certificate in a Secret, and every caBundle in step with it.

All replicas do this, with no leader. Three rules keep each one's certificate trusted throughout:

1. A new CA joins the bundle beside the earlier ones, which stay for a day.
2. A replica serves a certificate only after it has seen that bundle published everywhere.
3. A bundle is read after the object it goes into, and written with that object's resourceVersion,
   so a slow replica cannot put an older bundle over a newer one.
"""

import asyncio
import contextlib
import logging
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from cryptography import x509

from visibility.install import manifests
from visibility.install.kinds import REGISTRATIONS, SERVICE
from visibility.install.manifests import CERTIFICATE_SECRET, PROVIDED_SECRET, endpoints, is_ours
from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers.watch import on_change
from visibility.model.document import Document
from visibility.model.kinds import API_SERVICE, SECRET, Kind
from visibility.model.names import APP, NAMESPACE, Mode
from visibility.server.certificate_store import CertificateStore
from visibility.server.pki import Identity, parse_bundle

log = logging.getLogger(__name__)

# How long every kube-apiserver gets to pick up a new bundle before it is relied on.
SETTLE = timedelta(seconds=10)
# Well within the margin at which a provided certificate counts as expired.
_IDLE_SECONDS = 300.0
_RETRY_SECONDS = 2.0
_RACES = 10


class CertificateRotator:
    """Calls `on_certificate(certificate_pem, key_pem)` for each certificate to serve."""

    def __init__(
        self,
        client: Client,
        mode: Mode,
        on_certificate: Callable[[bytes, bytes], None],
        *,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._client = client
        self._on_certificate = on_certificate
        self._clock = clock
        self._targets = [
            (each.kind, each.name) for each in manifests.load(mode) if each.kind in REGISTRATIONS
        ]
        self._served: Identity | None = None
        self._successor: tuple[bytes, datetime] | None = None
        self._store = CertificateStore(client, clock)

    async def run(self) -> NoReturn:
        changed = asyncio.Event()
        watched = [(kind.path(), name) for kind, name in self._targets]
        watched += [(SECRET.path(NAMESPACE), n) for n in (CERTIFICATE_SECRET, PROVIDED_SECRET)]
        watched += [(SERVICE.path(NAMESPACE), APP)]
        async with asyncio.TaskGroup() as watches:
            for path, name in watched:
                watches.create_task(on_change(self._client, path, name, changed.set))
            while True:
                changed.clear()
                try:
                    await self.reconcile()
                    pause = _RETRY_SECONDS if self._successor else _IDLE_SECONDS
                except ClusterError as error:
                    log.warning("cannot maintain the serving certificate: %s", error)
                    pause = _RETRY_SECONDS
                # Should another controller keep resetting a caBundle, do not fight it flat out.
                await asyncio.sleep(0.1)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), pause)

    async def reconcile(self) -> None:
        """Makes one pass, after which a certificate was handed over, or raises ClusterError."""
        for attempt in range(1, _RACES + 1):
            try:
                registrations = await self._registrations()
                identity = await self._store.identity(_published(registrations))
                for kind, live in registrations:
                    await self._publish(kind, live, identity.bundle_pem)
            except ApiError as error:
                # Losing a race means that another replica did the work, so look again.
                if not error.outdated or attempt == _RACES:
                    raise
            else:
                self._adopt(identity)
                return

    async def _registrations(self) -> list[tuple[Kind, Document]]:
        """The APIServices and webhook configurations that exist, unless Kueue has taken them."""
        return [
            (kind, live)
            for kind, name in self._targets
            if (live := await self._client.find(kind.path(name=name))) and is_ours(live)
        ]

    async def _publish(self, kind: Kind, live: Document, bundle_pem: bytes) -> None:
        bundle = b64encode(bundle_pem).decode()
        outdated = [each for each in endpoints(kind, live) if each.get("caBundle") != bundle]
        if not outdated:
            return
        for endpoint in outdated:
            endpoint["caBundle"] = bundle
        field = "spec" if kind == API_SERVICE else "webhooks"
        name, version = live["metadata"]["name"], live["metadata"]["resourceVersion"]
        await self._client.patch(
            kind.path(name=name), {"metadata": {"resourceVersion": version}, field: live[field]}
        )
        log.info("set the caBundle of %s %s", kind.name, name)

    def _adopt(self, identity: Identity) -> None:
        served, now = self._served, self._clock()
        if served and served.certificate_pem == identity.certificate_pem:
            self._successor = None
            return
        if not self._successor or self._successor[0] != identity.certificate_pem:
            self._successor = (identity.certificate_pem, now)
        still_trusted = served and served.authorities[0] in identity.authorities
        if still_trusted and now < self._successor[1] + SETTLE:
            return
        self._on_certificate(identity.certificate_pem, identity.key_pem)
        self._served, self._successor = identity, None
        log.info("serving a certificate valid until %s", identity.certificate.not_valid_after_utc)


def _published(registrations: list[tuple[Kind, Document]]) -> list[x509.Certificate]:
    return [
        authority
        for registration in registrations
        for endpoint in endpoints(*registration)
        for authority in parse_bundle(b64decode(endpoint.get("caBundle", "")))
    ]
