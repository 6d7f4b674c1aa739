"""Connections to kube-apiserver.

Importing urllib3 adds a third to the time of a command, so that happens only for a proxy.
"""

import gzip
import http.client
import ssl
import zlib

from visibility.kube.kubeconfig.endpoint import Endpoint

_CONNECT_TIMEOUT = 10.0


class Connection(http.client.HTTPConnection):
    def __init__(self, endpoint: Endpoint, tls: ssl.SSLContext | None, timeout: float) -> None:
        self.default_port = 443 if tls else 80
        super().__init__(endpoint.host, endpoint.port, min(timeout, _CONNECT_TIMEOUT))
        self._endpoint, self._tls, self._timeout = endpoint, tls, timeout

    def connect(self) -> None:
        if proxy := self._endpoint.proxy:
            from visibility.cli.plugin.kube.proxy import tunnel

            timeout = min(self._timeout, _CONNECT_TIMEOUT)
            self.sock = tunnel(proxy, self._endpoint, self._tls, timeout)
        else:
            super().connect()
            if self._tls:
                name = self._endpoint.server_name
                self.sock = self._tls.wrap_socket(self.sock, server_hostname=name)
        self.sock.settimeout(self._timeout)


def content_of(response: http.client.HTTPResponse) -> bytes:
    """The whole body, decompressed. Raises ValueError if it is garbled."""
    content = response.read()
    if response.getheader("Content-Encoding") != "gzip":
        return content
    try:
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError from error
