"""Connections to kube-apiserver."""

import http.client
import socket
import ssl

from visibility.cli.plugin.kube import proxy
from visibility.kube.endpoint import Endpoint

_CONNECT_TIMEOUT = 10.0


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
