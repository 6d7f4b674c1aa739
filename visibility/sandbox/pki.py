"""Throwaway certificate authorities."""

import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from visibility.sandbox.processes import LOOPBACK

LIFETIME = timedelta(days=365)

_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    key_cert_sign=True,
    crl_sign=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    encipher_only=False,
    decipher_only=False,
)


class KeyPair(NamedTuple):
    """PEM files, in the order `SSLContext.load_cert_chain` takes them."""

    cert: Path
    key: Path


class Authority:
    """A self-signed CA. Its key stays in memory; what it issues goes under `directory`."""

    def __init__(self, name: str, directory: Path) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=directory))
        self._key = _new_key()
        self._name = _subject(f"sandbox-{name}-ca")
        self.cert = self._directory / "ca.crt"
        self._sign(
            self._builder(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True),
            self.cert,
        )

    def issue(self, user: str, groups: Sequence[str] = (), *, serving: bool = False) -> KeyPair:
        """A client certificate; with `serving`, one that can also serve on loopback."""
        key = _new_key()
        builder = self._builder(_subject(user, groups), key)
        usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if serving:
            usages.append(ExtendedKeyUsageOID.SERVER_AUTH)
            names = [x509.DNSName("localhost"), x509.IPAddress(ip_address(LOOPBACK))]
            builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        directory = Path(tempfile.mkdtemp(dir=self._directory))
        pair = KeyPair(directory / "tls.crt", directory / "tls.key")
        self._sign(builder.add_extension(x509.ExtendedKeyUsage(usages), critical=False), pair.cert)
        pair.key.write_bytes(_private_pem(key))
        return pair

    def _builder(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey
    ) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + LIFETIME)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(issuer_id, critical=False)
        )

    def _sign(self, builder: x509.CertificateBuilder, path: Path) -> None:
        certificate = builder.sign(self._key, hashes.SHA256())
        path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))


def write_signing_key(path: Path) -> None:
    path.write_bytes(_private_pem(_new_key()))


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


def _subject(user: str, groups: Sequence[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, user)])
