"""Throwaway certificate authorities for the sandbox's programs and users."""

import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509 import ExtensionType
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from visibility.sandbox.processes import LOOPBACK
from visibility.server.pki import alternative_names, new_key, sign


class KeyPair(NamedTuple):
    """PEM files, in the order `SSLContext.load_cert_chain` takes them."""

    cert: Path
    key: Path


class Authority:
    """A self-signed CA. Its key stays in memory; what it issues goes under `directory`."""

    def __init__(self, name: str, directory: Path) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=directory))
        self._key = new_key()
        self._name = _subject(f"sandbox-{name}-ca")
        self.cert = self._directory / "ca.crt"
        self._write(self.cert, self._name, self._key)

    def issue(self, user: str, groups: Sequence[str] = (), *, serving: bool = False) -> KeyPair:
        """Issues a client certificate; with `serving`, one that can also serve on loopback."""
        directory = Path(tempfile.mkdtemp(dir=self._directory))
        pair, key = KeyPair(directory / "tls.crt", directory / "tls.key"), new_key()
        usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
        usages += [ExtendedKeyUsageOID.SERVER_AUTH] if serving else []
        names = [alternative_names(["localhost", LOOPBACK])] if serving else []
        self._write(pair.cert, _subject(user, groups), key, x509.ExtendedKeyUsage(usages), *names)
        write_key(pair.key, key)
        return pair

    def _write(
        self, path: Path, subject: x509.Name, key: EllipticCurvePrivateKey, *more: ExtensionType
    ) -> None:
        certificate = sign(subject, key, self._name, self._key, datetime.now(UTC), *more)
        path.write_bytes(certificate.public_bytes(Encoding.PEM))


def write_key(path: Path, key: EllipticCurvePrivateKey) -> None:
    path.write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    )


def _subject(user: str, groups: Sequence[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, user)])
