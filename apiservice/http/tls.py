"""TLS whose serving certificate and client CAs can change while the server listens."""

import ssl
from typing import Any, Self, cast

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from OpenSSL import SSL, crypto

from apiservice.auth.trust import Trust
from apiservice.errors import ConfigurationError
from apiservice.http.connection import Connection, note_verify_error

_CIPHERS = b"@SECLEVEL=2:ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:!SHA1:!AESCCM"
_HTTP = b"http/1.1"


class ReloadingContext(ssl.SSLContext):
    """Hands each new connection to the latest real context, as a context cannot forget a CA."""

    def __new__(cls) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_SERVER)

    def __init__(self) -> None:
        self._key_pair = b""
        self._trust = Trust()
        self._current = _build(self._key_pair, self._trust)

    def set_certificate(self, certificate: bytes, key: bytes) -> None:
        key_pair = certificate + b"\n" + key
        self._current = _build(key_pair, self._trust)
        self._key_pair = key_pair

    def set_trust(self, trust: Trust) -> None:
        self._current = _build(self._key_pair, trust)
        self._trust = trust

    def wrap_bio(
        self, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, *args: Any, **kwargs: Any
    ) -> ssl.SSLObject:
        return cast(ssl.SSLObject, Connection(self._current, incoming, outgoing))


def _build(key_pair: bytes, trust: Trust) -> SSL.Context:
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_cipher_list(_CIPHERS)
    context.set_mode(SSL.MODE_RELEASE_BUFFERS)
    context.set_alpn_select_callback(_select_protocol)
    # Ask for a certificate even while no CA is known. Otherwise a proxy that connects early
    # would stay anonymous for as long as it keeps the connection.
    context.set_verify(SSL.VERIFY_PEER, note_verify_error)
    # A connection has one full handshake. A resumed session would not show how its peer fared.
    context.set_options(SSL.OP_NO_TICKET | SSL.OP_NO_RENEGOTIATION | SSL.OP_NO_COMPRESSION)
    context.set_session_cache_mode(SSL.SESS_CACHE_OFF)
    _trust_authorities(context, trust)
    if key_pair:
        _use_key_pair(context, key_pair)
    return context


def _select_protocol(_: SSL.Connection, offered: list[bytes]) -> Any:
    return _HTTP if _HTTP in offered else SSL.NO_OVERLAPPING_PROTOCOLS


def _trust_authorities(context: SSL.Context, trust: Trust) -> None:
    store = context.get_cert_store()
    assert store is not None
    store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)
    try:
        for authority in trust.client_cas | trust.proxy_cas:
            store.add_cert(crypto.load_certificate(crypto.FILETYPE_ASN1, authority))
    except crypto.Error as error:
        raise ConfigurationError(f"a CA certificate cannot be used: {error}") from error


def _use_key_pair(context: SSL.Context, key_pair: bytes) -> None:
    try:
        leaf, *intermediates = x509.load_pem_x509_certificates(key_pair)
        context.use_certificate(leaf)
        for intermediate in intermediates:
            context.add_extra_chain_cert(intermediate)
        context.use_privatekey(cast(Any, load_pem_private_key(key_pair, password=None)))
        context.check_privatekey()
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion, SSL.Error) as error:
        raise ConfigurationError(
            f"the serving certificate and key are not a matching, unencrypted PEM pair: {error}"
        ) from error
