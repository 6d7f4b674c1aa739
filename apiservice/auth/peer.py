"""What a client certificate entitles its connection to."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509 import NameOID
from OpenSSL import crypto

from apiservice.auth.trust import Trust
from apiservice.auth.user import User

_UID = x509.ObjectIdentifier("1.3.6.1.4.1.57683.2")


@dataclass(frozen=True, slots=True)
class Peer:
    """Who a connection's client is, for as long as `trust` is current and until `expires`."""

    trust: Trust
    expires: float = math.inf
    is_proxy: bool = False
    user: User | None = None
    refusal: str = ""
    """Why a certificate that was presented is good for nothing."""


def identify(chain: Sequence[bytes], trust: Trust) -> Peer:
    """Finds whose chain the handshake verified, leaf first, and which kind of CA signed it."""
    try:
        leaf = x509.load_der_x509_certificate(chain[0])
        expiry = min(map(_expiry, chain))
        # Like Go, take the last of several common names.
        name = ["", *_subject(leaf, NameOID.COMMON_NAME)][-1]
    except (ValueError, x509.InvalidVersion, crypto.Error):
        return Peer(trust, refusal="it cannot be parsed")
    expires = expiry.timestamp()
    if time.time() >= expires:
        return Peer(trust, refusal=f"the chain of {name!r} expired at {expiry.isoformat()}")

    from_proxy_ca, from_client_ca = chain[-1] in trust.proxy_cas, chain[-1] in trust.client_cas
    is_proxy = from_proxy_ca and (not trust.proxy_names or name in trust.proxy_names)
    user = _user(leaf, name) if from_client_ca and name else None
    if is_proxy or user:
        return Peer(trust, expires, is_proxy, user)
    if from_proxy_ca:
        refusal = f"{name!r} is not in requestheader-allowed-names {list(trust.proxy_names)}"
    elif from_client_ca:
        refusal = "it has no common name"
    else:
        refusal = f"the CA of {name!r} is no longer trusted"
    return Peer(trust, refusal=refusal)


def _expiry(der: bytes) -> datetime:
    # Not with `cryptography`, which refuses the serial number 0 of older clusters' CAs.
    text = crypto.load_certificate(crypto.FILETYPE_ASN1, der).get_notAfter() or b""
    return datetime.strptime(text.decode(), "%Y%m%d%H%M%S%z")


def _user(leaf: x509.Certificate, name: str) -> User:
    credential = f"X509SHA256={leaf.fingerprint(SHA256()).hex()}"
    return User(
        name,
        groups=tuple(_subject(leaf, NameOID.ORGANIZATION_NAME)),
        uid=next(iter(_subject(leaf, _UID)), ""),
        extra=(("authentication.kubernetes.io/credential-id", (credential,)),),
    )


def _subject(certificate: x509.Certificate, oid: x509.ObjectIdentifier) -> list[str]:
    return [str(attribute.value) for attribute in certificate.subject.get_attributes_for_oid(oid)]
