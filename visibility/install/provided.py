"""Validates a serving certificate that cert-manager or an administrator has put in a Secret."""

from base64 import b64decode
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.x509.oid import ExtendedKeyUsageOID

from apiservice import ConfigurationError
from apiservice.http.tls import ReloadingContext
from visibility.model.document import Document
from visibility.model.names import APP, NAMESPACE

SERVICE_NAME = f"{APP}.{NAMESPACE}.svc"
_COVERING_NAMES = {SERVICE_NAME, f"*.{NAMESPACE}.svc"}
# Time enough to change to another certificate.
EXPIRY_MARGIN = timedelta(minutes=10)
# cert-manager does not backdate, and its clock may be ahead of ours.
_CLOCK_SKEW = timedelta(minutes=1)


class Provided(NamedTuple):
    chain: tuple[x509.Certificate, ...]
    key_pem: bytes
    authorities: tuple[x509.Certificate, ...]
    """The one that vouches for the chain comes first."""


def parse_provided(secret: Document, now: datetime) -> Provided:
    """Reads the Secret. Raises ValueError if we could not serve it or kube-apiserver trust it."""
    data = {key: b64decode(value or "") for key, value in (secret.get("data") or {}).items()}
    chain = _certificates(data, "tls.crt")
    # Some issuers give no CA. kube-apiserver takes any certificate of the chain for one.
    authorities = _certificates(data, "ca.crt") if data.get("ca.crt") else chain[-1:]
    key_pem = data.get("tls.key", b"")
    try:
        ReloadingContext().set_certificate(data["tls.crt"], key_pem)
    except ConfigurationError as error:
        raise ValueError(str(error)) from error
    _require_purpose(chain[0])
    path = _path_to_authority(chain, authorities)
    for link in path:
        which = "it" if link == chain[0] else f"its issuer {link.subject.rfc4514_string()}"
        if now > link.not_valid_after_utc - EXPIRY_MARGIN:
            raise ValueError(f"{which} is valid only until {link.not_valid_after_utc}")
        if now < link.not_valid_before_utc - _CLOCK_SKEW:
            raise ValueError(f"{which} is valid only from {link.not_valid_before_utc}")
    return Provided(chain, key_pem, tuple(dict.fromkeys((path[-1], *authorities))))


def _certificates(data: dict[str, bytes], key: str) -> tuple[x509.Certificate, ...]:
    try:
        certificates = tuple(x509.load_pem_x509_certificates(data.get(key, b"")))
        for certificate in certificates:
            # They are parsed on first use.
            len(certificate.extensions)
    except (
        ValueError,
        x509.InvalidVersion,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
    ) as error:
        raise ValueError(f"{key} holds no well-formed PEM certificate") from error
    return certificates


def _require_purpose(certificate: x509.Certificate) -> None:
    names: list[str] = []
    for extension in certificate.extensions:
        if isinstance(value := extension.value, x509.SubjectAlternativeName):
            names = value.get_values_for_type(x509.DNSName)
        elif isinstance(value, x509.ExtendedKeyUsage) and not (
            {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
            & set(value)
        ):
            raise ValueError("its usages do not include server auth")
    if _COVERING_NAMES.isdisjoint(map(str.lower, names)):
        raise ValueError(f"its DNS names do not include {SERVICE_NAME}")


def _path_to_authority(
    chain: Sequence[x509.Certificate], authorities: Sequence[x509.Certificate]
) -> list[x509.Certificate]:
    """Builds the chain. cryptography's verifier refuses private CAs that kube-apiserver takes."""
    path, unused = [chain[0]], [*authorities, *chain[1:]]
    while path[-1] not in authorities:
        issuer = next((each for each in unused if _issued(each, path[-1])), None)
        if issuer is None:
            raise ValueError("tls.crt does not lead to a certificate in ca.crt")
        unused.remove(issuer)
        path.append(issuer)
    return path


def _issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
        return issuer.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.ExtensionNotFound):
        return False
