"""TLS contexts that trust what kubectl trusts."""

import os
import ssl
from pathlib import Path
from typing import Any, NamedTuple, Self

from visibility.errors import VisibilityError
from visibility.kube.kubeconfig.loader import Entry, material


class TlsSettings(NamedTuple):
    """All that a context is made of, so that equal settings can share one."""

    authority: bytes | None
    insecure: bool = False
    server_name: str = ""
    certificate: bytes = b""

    @classmethod
    def of(cls, cluster: Entry, certificate: bytes) -> Self:
        insecure = cluster.get("insecure-skip-tls-verify") is True
        name = str(cluster.get("tls-server-name") or "")
        return cls(material(cluster, "certificate-authority"), insecure, name, certificate)

    def context(self) -> ssl.SSLContext:
        context = _Context(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = self.server_name
        # Go trusts whatever certificate it is given, root or not.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif self.authority is not None:
            try:
                # PEM is ASCII, and the text around its blocks does not count.
                context.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise VisibilityError("the certificate authority is not in PEM form") from None
        else:
            context.load_default_certs()
        if self.certificate:
            try:
                _present(context, self.certificate)
            except ssl.SSLError:
                raise VisibilityError("the client certificate and key are no PEM pair") from None
        return context


class _Context(ssl.SSLContext):
    """Applies `tls-server-name` for asyncio, where aiohttp-socks would not pass it on."""

    server_name = ""

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*args, **options)


def _present(context: ssl.SSLContext, pem: bytes) -> None:
    """Loads a client certificate. OpenSSL reads only files, so it gets one in memory if it can."""
    if hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir():
        with os.fdopen(os.memfd_create("client"), "wb", buffering=0) as memory:
            memory.write(pem)
            context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}", password="")
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as private:
        file = Path(private, "client.pem")
        file.write_bytes(pem)
        context.load_cert_chain(file, password="")
