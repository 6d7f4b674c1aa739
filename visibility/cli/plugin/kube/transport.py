"""Connections to kube-apiserver."""

import http.client
import os
import socket
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from visibility.cli.plugin.kube import proxy
from visibility.cli.plugin.kube.config import Entry, material
from visibility.errors import VisibilityError

_CONNECT_TIMEOUT = 10.0


class Endpoint:
    def __init__(self, cluster: Entry) -> None:
        self._cluster = cluster
        server = str(cluster["server"])
        try:
            url = urlsplit(server if "://" in server else f"https://{server}")
            self.secure = url.scheme == "https"
            self.host, self.port = url.hostname or "", url.port or (443 if self.secure else 80)
            if url.scheme not in ("http", "https") or not self.host.encode("idna"):
                raise ValueError
            if " " in server or not server.isprintable():
                raise ValueError
        except ValueError:
            raise VisibilityError(f"the server's address {server!r} is not a URL") from None
        self.prefix = url.path.rstrip("/")
        self.server_name = str(cluster.get("tls-server-name") or self.host)
        self.proxy = proxy.choose(cluster.get("proxy-url") or "", url.scheme, self.host, self.port)
        self._label = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"

    def __str__(self) -> str:
        return self._label + (f" through the proxy {self.proxy.hostname}" if self.proxy else "")

    def tls(self, certificate: bytes) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Go trusts whatever certificate it is given, root or not.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        authority = material(self._cluster, "certificate-authority")
        if self._cluster.get("insecure-skip-tls-verify") is True:
            if authority:
                raise VisibilityError("give a certificate authority or skip the check, not both")
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority:
            try:
                context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise VisibilityError("the certificate authority is not in PEM form") from None
        else:
            context.load_default_certs()
        if certificate:
            try:
                _present(context, certificate)
            except ssl.SSLError:
                raise VisibilityError("the client certificate and key are no PEM pair") from None
        return context


class Connection(http.client.HTTPConnection):
    def __init__(self, endpoint: Endpoint, tls: ssl.SSLContext | None, timeout: float) -> None:
        self.default_port = 443 if tls else 80
        super().__init__(endpoint.host, endpoint.port)
        self._endpoint, self._tls, self._timeout = endpoint, tls, timeout

    def connect(self) -> None:
        timeout = min(self._timeout, _CONNECT_TIMEOUT)
        if self._endpoint.proxy:
            self.sock = proxy.tunnel(self._endpoint.proxy, self.host, self.port, timeout)
        else:
            self.sock = socket.create_connection((self.host, self.port), timeout)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            self.sock = self._tls.wrap_socket(self.sock, server_hostname=self._endpoint.server_name)
        self.sock.settimeout(self._timeout)


def _present(context: ssl.SSLContext, pem: bytes) -> None:
    """OpenSSL reads a key only from a file, so it gets one in memory where there are such."""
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
