"""One TLS connection, on pyOpenSSL.

The standard library ends a handshake whose client certificate it cannot verify. Go's servers go on
and judge the certificate with each request, so that it does no harm where none is needed. That
takes a verification callback, which only pyOpenSSL has.
"""

import contextlib
import ssl
import time
from collections.abc import Callable
from typing import TypeVar

from OpenSSL import SSL, crypto

from apiservice.auth.peer import Peer, identify
from apiservice.auth.trust import AUTHENTICATION_CONFIG_MAP, Trust

T = TypeVar("T")

_RECORD_SIZE = 16 << 10
_VERIFY_ERRORS = {
    code: name.removeprefix("ERR_").replace("_", " ").lower()
    for name, code in vars(SSL.X509VerificationCodes).items()
    if name.startswith("ERR_")
}


def note_verify_error(tls: SSL.Connection, _: crypto.X509, code: int, depth: int, ok: int) -> bool:
    """The verification callback. The handshake goes on, and the connection keeps the fault."""
    if not ok and tls.get_app_data() is None:
        tls.set_app_data(_VERIFY_ERRORS.get(code, f"error {code}"))
    return True


class Connection:
    """Has the methods of `ssl.SSLObject` that event loops call, and the verdict on its peer."""

    def __init__(
        self, context: SSL.Context, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO
    ) -> None:
        self._tls = SSL.Connection(context)
        self._tls.set_accept_state()
        self._incoming, self._outgoing = incoming, outgoing
        self._may_have_data = False
        self._peer: Peer | None = None

    def peer(self, trust: Trust) -> Peer:
        peer = self._peer
        if peer is None or peer.trust is not trust or time.time() >= peer.expires:
            peer = self._peer = self._identify(trust)
        return peer

    def _identify(self, trust: Trust) -> Peer:
        # First, since OpenSSL also calls a chain verified whose faults were passed over.
        if error := self._tls.get_app_data():
            where = f"the trusted CAs are in ConfigMap {AUTHENTICATION_CONFIG_MAP}"
            return Peer(trust, refusal=f"it cannot be verified ({error}); {where}")
        if not (chain := self._tls.get_verified_chain()):
            return Peer(trust)
        return identify([crypto.dump_certificate(crypto.FILETYPE_ASN1, x) for x in chain], trust)

    def do_handshake(self) -> None:
        self._exchange(self._tls.do_handshake)

    def read(self, size: int) -> bytes:
        try:
            return self._call(self._tls.recv, min(size, _RECORD_SIZE))
        except ssl.SSLZeroReturnError:
            return b""

    def pending(self) -> int:
        """Whether to read again: true until a read finds nothing. An event loop needs no count."""
        return self._may_have_data

    def write(self, data: bytes) -> int:
        """Takes one record's worth, so that OpenSSL's buffer stays small."""
        try:
            return self._tls.send(memoryview(data)[:_RECORD_SIZE])
        except SSL.Error as error:
            raise ssl.SSLError(str(error)) from error
        finally:
            self._flush()

    def unwrap(self) -> None:
        if not self._exchange(self._tls.shutdown):
            raise ssl.SSLWantReadError

    def getpeercert(self) -> None:
        """Nothing, since it may be unverified. `peer` says who the client is."""

    def cipher(self) -> tuple[str | None, str | None, int | None]:
        tls = self._tls
        return tls.get_cipher_name(), tls.get_cipher_version(), tls.get_cipher_bits()

    def compression(self) -> None:
        """There is none."""

    def _exchange(self, step: Callable[[], T]) -> T:
        try:
            return self._call(step)
        finally:
            self._flush()

    def _call(self, step: Callable[..., T], *arguments: int) -> T:
        """Gives OpenSSL what has arrived, and raises its errors as those of `ssl`."""
        if self._incoming.pending:
            self._tls.bio_write(self._incoming.read())
        self._may_have_data = True
        try:
            return step(*arguments)
        except SSL.WantReadError:
            self._may_have_data = False
            raise ssl.SSLWantReadError from None
        except SSL.ZeroReturnError:
            raise ssl.SSLZeroReturnError from None
        except SSL.Error as error:
            raise ssl.SSLError(str(error)) from error

    def _flush(self) -> None:
        with contextlib.suppress(SSL.WantReadError):
            while self._outgoing.write(self._tls.bio_read(2 * _RECORD_SIZE)) == 2 * _RECORD_SIZE:
                pass
