"""Decides which certificate to serve and which CAs to trust, and keeps that in our Secret.

A certificate that somebody provides takes the place of our own. Our Secret then holds no key.
"""

import logging
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import UTC, datetime

from cryptography import x509

from visibility.install.manifests import CERTIFICATE_SECRET, OWNER_LABEL, PROVIDED_SECRET
from visibility.install.provided import SERVICE_NAME, parse_provided
from visibility.install.state import SERVICE_PATH
from visibility.kube.client import Client
from visibility.model.document import Document
from visibility.model.kinds import SECRET
from visibility.model.names import APP, GROUP, NAMESPACE
from visibility.server.pki import OVERLAP, Identity, parse_bundle

log = logging.getLogger(__name__)

_SECRET_PATH = SECRET.path(NAMESPACE, CERTIFICATE_SECRET)
_PROVIDED_PATH = SECRET.path(NAMESPACE, PROVIDED_SECRET)
_PROVIDED_SINCE = f"{GROUP}/provided-since"
_KEYS = ("tls.crt", "tls.key", "ca.crt")


class CertificateStore:
    def __init__(self, client: Client, clock: Callable[[], datetime]) -> None:
        self._client = client
        self._clock = clock
        self._last_error = ""

    async def identity(self, published: list[x509.Certificate]) -> Identity:
        """What to serve, stored first if it is new. `published` are the CAs in the caBundles."""
        secret = await self._client.find(_SECRET_PATH)
        # Read after our own, so that a slow replica cannot store an older one over a newer.
        if provided := await self._provided():
            return await self._record(provided, secret, published)
        hosts = _hosts(await self._client.get(SERVICE_PATH))
        stored = Identity.parse(*_contents(secret))
        if stored:
            identity = stored.maintained(hosts, self._clock())
        else:
            # The Secret is new, deleted or has no key; replicas may still serve what it held.
            identity = Identity.issue(hosts, self._clock(), published)
        if identity != stored:
            values = (identity.certificate_pem, identity.key_pem, identity.bundle_pem)
            await self._store(values, secret)
        return identity

    async def _provided(self) -> Identity | None:
        """The provided certificate, if usable: an APIService that fails harms the cluster."""
        secret = await self._client.find(_PROVIDED_PATH)
        try:
            provided = parse_provided(secret, self._clock()) if secret else None
        except ValueError as error:
            if str(error) != self._last_error:
                log.warning(
                    "serving our own certificate, not Secret %s: %s", PROVIDED_SECRET, error
                )
            self._last_error = str(error)
            return None
        self._last_error = ""
        if provided is None:
            return None
        certificate, *intermediates = provided.chain
        return Identity(certificate, provided.key_pem, provided.authorities, tuple(intermediates))

    async def _record(
        self, identity: Identity, secret: Document | None, published: list[x509.Certificate]
    ) -> Identity:
        """Adds the earlier CAs to a provided certificate's, for a day from when its CA came."""
        now = self._clock()
        stored = _contents(secret)
        bundle = parse_bundle(stored[-1])
        since = _provided_since(secret) if identity.authorities[0] in bundle[:1] else None
        if since is None:
            identity = identity.also_trusting(published, now)
        if since is None or now < since + OVERLAP:
            identity = identity.also_trusting(bundle, now)
        values = (identity.certificate_pem, b"", identity.bundle_pem)
        if since is None or values != stored:
            await self._store(values, secret, since or now)
        return identity

    async def _store(
        self, values: tuple[bytes, ...], secret: Document | None, since: datetime | None = None
    ) -> None:
        data = {key: b64encode(value).decode() for key, value in zip(_KEYS, values, strict=True)}
        blank = {"name": CERTIFICATE_SECRET, "labels": {OWNER_LABEL: APP}}
        metadata: Document = secret["metadata"] if secret else blank
        annotations = metadata.setdefault("annotations", {})
        annotations.pop(_PROVIDED_SINCE, None)
        if since:
            annotations[_PROVIDED_SINCE] = since.isoformat()
        if secret:
            await self._client.replace(_SECRET_PATH, {**secret, "data": data})
        else:
            await self._client.create(
                SECRET.path(NAMESPACE),
                {"metadata": metadata, "type": "kubernetes.io/tls", "data": data},
            )


def _contents(secret: Document | None) -> tuple[bytes, ...]:
    data = (secret or {}).get("data") or {}
    return tuple(b64decode(data.get(key) or "") for key in _KEYS)


def _provided_since(secret: Document | None) -> datetime | None:
    annotations = (secret["metadata"].get("annotations") if secret else None) or {}
    try:
        return datetime.fromisoformat(annotations.get(_PROVIDED_SINCE, "")).astimezone(UTC)
    except ValueError:
        return None


def _hosts(service: Document) -> list[str]:
    """The names to certify. kube-apiserver checks the Service's even for an external host."""
    external = service["spec"].get("externalName", "").rstrip(".")
    return [SERVICE_NAME, *filter(None, [external])]
