"""Issues, parses and renews the serving certificate. No I/O, and the time is an argument."""

import ipaddress
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from visibility.model.names import APP

LIFETIME = timedelta(days=365)
RENEW_BEFORE = timedelta(days=120)
# How long earlier CAs stay in the bundle, for replicas that have not switched yet.
OVERLAP = timedelta(days=1)
# For a kube-apiserver whose clock is behind ours.
_BACKDATE = timedelta(hours=1)
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True, slots=True)
class Identity:
    """A certificate, its key, and the CAs to trust: its own first, then earlier ones."""

    certificate: x509.Certificate
    key_pem: bytes
    authorities: tuple[x509.Certificate, ...]
    intermediates: tuple[x509.Certificate, ...] = ()

    @classmethod
    def issue(
        cls, hosts: Sequence[str], now: datetime, earlier: Iterable[x509.Certificate] = ()
    ) -> Self:
        """Makes a certificate with a CA of its own, whose key is dropped: it signs no other."""
        ca_key, key = new_key(), new_key()
        ca_name = _name(f"{APP} CA {x509.random_serial_number():x}"[:40])
        authority = sign(ca_name, ca_key, ca_name, ca_key, now)
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        certificate = sign(_name(APP), key, ca_name, ca_key, now, usage, alternative_names(hosts))
        key_pem = key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return cls(certificate, key_pem, (authority,)).also_trusting(earlier, now)

    @classmethod
    def parse(cls, certificate_pem: bytes, key_pem: bytes, bundle_pem: bytes) -> Self | None:
        """Reads what was stored. Returns None unless the three belong together."""
        authorities = parse_bundle(bundle_pem)
        try:
            certificate = x509.load_pem_x509_certificate(certificate_pem)
            certificate.verify_directly_issued_by(authorities[0])
            certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
            key = serialization.load_pem_private_key(key_pem, None)
        except (
            ValueError,
            TypeError,
            IndexError,
            InvalidSignature,
            UnsupportedAlgorithm,
            x509.ExtensionNotFound,
        ):
            return None
        matches = key.public_key() == certificate.public_key()
        return cls(certificate, key_pem, tuple(authorities)) if matches else None

    @property
    def certificate_pem(self) -> bytes:
        return b"".join(each.public_bytes(_PEM) for each in (self.certificate, *self.intermediates))

    @property
    def bundle_pem(self) -> bytes:
        return b"".join(authority.public_bytes(_PEM) for authority in self.authorities)

    def also_trusting(self, earlier: Iterable[x509.Certificate], now: datetime) -> Self:
        still_valid = (each for each in earlier if each.not_valid_after_utc > now)
        return replace(self, authorities=tuple(dict.fromkeys((*self.authorities, *still_valid))))

    def maintained(self, hosts: Sequence[str], now: datetime) -> Self:
        """What should be stored now: this, a successor, or this without the earlier CAs."""
        names = self.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        expiring = now > self.certificate.not_valid_after_utc - RENEW_BEFORE
        if expiring or not set(alternative_names(hosts)) <= set(names.value):
            return self.issue(hosts, now, self.authorities)
        if now > self.certificate.not_valid_before_utc + _BACKDATE + OVERLAP:
            return type(self)(self.certificate, self.key_pem, self.authorities[:1])
        return self


def parse_bundle(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def alternative_names(hosts: Iterable[str]) -> x509.SubjectAlternativeName:
    return x509.SubjectAlternativeName(map(_san, hosts))


def _san(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def sign(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    issuer: x509.Name,
    issuer_key: ec.EllipticCurvePrivateKey,
    now: datetime,
    *extensions: x509.ExtensionType,
) -> x509.Certificate:
    """Makes a certificate for `key`. One that signs itself is a CA."""
    is_ca = key is issuer_key
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _BACKDATE)
        .not_valid_after(now + LIFETIME)
        .add_extension(usage, critical=True)
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
    )
    for extension in (own_id, issuer_id, *extensions):
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(issuer_key, hashes.SHA256())
