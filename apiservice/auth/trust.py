"""The contents of ConfigMap kube-system/extension-apiserver-authentication."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import msgspec
from OpenSSL import crypto

from apiservice.errors import ConfigurationError

AUTHENTICATION_NAMESPACE = "kube-system"
AUTHENTICATION_CONFIG_MAP = "extension-apiserver-authentication"
_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


@dataclass(frozen=True)
class Trust:
    """The trusted CAs and headers. CAs are compared whole, as DER: anyone can copy a name."""

    client_cas: frozenset[bytes] = frozenset()
    proxy_cas: frozenset[bytes] = frozenset()
    proxy_names: tuple[str, ...] = ()
    """The common names a proxy may have. Empty allows any."""
    username_headers: tuple[str, ...] = ()
    uid_headers: tuple[str, ...] = ()
    group_headers: tuple[str, ...] = ()
    extra_prefixes: tuple[str, ...] = ()

    @classmethod
    def parse(cls, data: Mapping[str, str]) -> Self:
        prefixes = _strings(data, "requestheader-extra-headers-prefix")
        return cls(
            client_cas=_bundle(data, "client-ca-file"),
            proxy_cas=_bundle(data, "requestheader-client-ca-file"),
            proxy_names=_strings(data, "requestheader-allowed-names"),
            username_headers=_strings(data, "requestheader-username-headers"),
            uid_headers=_strings(data, "requestheader-uid-headers"),
            group_headers=_strings(data, "requestheader-group-headers"),
            extra_prefixes=tuple(prefix.lower() for prefix in prefixes),
        )


def _bundle(data: Mapping[str, str], key: str) -> frozenset[bytes]:
    if not (pem := data.get(key, "").strip()):
        return frozenset()
    # OpenSSL reads them, since `cryptography` refuses the serial number 0 of older clusters' CAs.
    try:
        certificates = [
            crypto.load_certificate(crypto.FILETYPE_PEM, block.encode())
            for block in _CERTIFICATE.findall(pem) or [pem]
        ]
    except (ValueError, crypto.Error) as error:
        raise _unusable(key, "a PEM bundle of certificates") from error
    return frozenset(crypto.dump_certificate(crypto.FILETYPE_ASN1, each) for each in certificates)


def _strings(data: Mapping[str, str], key: str) -> tuple[str, ...]:
    try:
        values: list[str] | None = msgspec.json.decode(
            data.get(key) or "null", type=list[str] | None
        )
    except (ValueError, msgspec.DecodeError) as error:
        raise _unusable(key, "a JSON array of strings") from error
    return tuple(values or ())


def _unusable(key: str, expected: str) -> ConfigurationError:
    return ConfigurationError(
        f"{key} in ConfigMap {AUTHENTICATION_NAMESPACE}/{AUTHENTICATION_CONFIG_MAP} "
        f"is not {expected}"
    )
