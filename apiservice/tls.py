"""TLS whose serving certificate and client CAs can change while the server listens."""

import contextlib
import os
import ssl
import tempfile
import time
from collections.abc import Iterator
from typing import Any, Self

from apiservice.errors import ConfigurationError
from apiservice.logs import Warnings
from apiservice.peer import Peer, judge
from apiservice.trust import AUTHENTICATION_CONFIG_MAP, Trust


class Connection(ssl.SSLObject):
    """The TLS state of one connection, which remembers the verdict on its peer."""

    warnings: Warnings
    _peer: Peer | None = None

    def do_handshake(self) -> None:
        try:
            super().do_handshake()
        except ssl.SSLCertVerificationError as error:
            # The event loop would drop the connection without a word.
            self.warnings.warn(
                f"Refused a client certificate in the TLS handshake: {error.verify_message}. "
                f"The trusted CAs are those in ConfigMap {AUTHENTICATION_CONFIG_MAP}."
            )
            raise

    def peer(self, trust: Trust) -> Peer:
        peer = self._peer
        if peer is None or peer.trust is not trust or time.time() >= peer.expires:
            peer = self._peer = self._judge(trust)
        return peer

    def _judge(self, trust: Trust) -> Peer:
        if self.getpeercert(binary_form=True) is None:
            return Peer(trust)
        # The public get_verified_chain needs Python 3.13.
        if not (chain := self._sslobj.get_verified_chain()):  # type: ignore[attr-defined]
            return Peer(trust, refusal="a resumed TLS session does not show which CA signed it")
        return judge([ssl.PEM_cert_to_DER_cert(link.public_bytes()) for link in chain], trust)


class ReloadingContext(ssl.SSLContext):
    """Hands each new connection to the latest real context, as a context cannot forget a CA."""

    def __new__(cls) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_SERVER)

    def __init__(self) -> None:
        self._key_pair = b""
        self._trust = Trust()
        self._current = _build(self._key_pair, self._trust)
        self._warnings = Warnings()

    def set_certificate(self, certificate: bytes, key: bytes) -> None:
        key_pair = certificate + b"\n" + key
        self._current = _build(key_pair, self._trust)
        self._key_pair = key_pair

    def set_trust(self, trust: Trust) -> None:
        self._current = _build(self._key_pair, trust)
        self._trust = trust

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        connection = self._current.wrap_bio(*args, **kwargs)
        assert isinstance(connection, Connection)
        connection.warnings = self._warnings
        return connection


def _build(key_pair: bytes, trust: Trust) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sslobject_class = Connection
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["http/1.1"])
    # Ask for a certificate even while no CA is known. Otherwise a proxy that connects early
    # would stay anonymous for as long as it keeps the connection.
    context.verify_mode = ssl.CERT_OPTIONAL
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    try:
        for authority in trust.client_cas | trust.proxy_cas:
            context.load_verify_locations(cadata=authority)
    except ssl.SSLError as error:
        raise ConfigurationError(f"a CA certificate cannot be used: {error}") from error
    if key_pair:
        try:
            with _as_file(key_pair) as path:
                # Without a password, OpenSSL would prompt for one for an encrypted key.
                context.load_cert_chain(path, password=b"")
        except ssl.SSLError as error:
            raise ConfigurationError(
                f"the serving certificate and key are not a matching, unencrypted PEM pair: {error}"
            ) from error
    return context


@contextlib.contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys from paths only. On Linux this one is in memory, so no disk is needed."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("key-pair"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
