"""Opens a tunnel through a proxy, with urllib3."""

import socket
import ssl
from contextlib import ExitStack
from typing import Any

from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url

from visibility.kube.kubeconfig.credentials import basic
from visibility.kube.kubeconfig.endpoint import Endpoint
from visibility.kube.kubeconfig.proxy import Proxy


def tunnel(
    proxy: Proxy, endpoint: Endpoint, tls: ssl.SSLContext | None, timeout: float
) -> socket.socket:
    """A socket that leads to the server, its TLS handshake done. Raises OSError."""
    options: dict[str, Any] = {"timeout": timeout}
    if tls:
        options |= {"ssl_context": tls, "server_hostname": endpoint.server_name}
    connection = (_socks if proxy.is_socks else _connect)(proxy, endpoint, options)
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        try:
            connection.connect()
        except HTTPError as error:
            # Its own text names urllib3's objects.
            cause = error.__context__
            raise cause if isinstance(cause, OSError) else OSError(str(error)) from None
        on_failure.pop_all()
    sock: socket.socket = connection.sock
    return sock


def _connect(proxy: Proxy, endpoint: Endpoint, options: dict[str, Any]) -> HTTPConnection:
    if proxy.scheme == "https" and not endpoint.secure:
        raise OSError("an https:// proxy needs an https:// server")
    # As in kubectl, a proxy's certificate is checked against the cluster's authority.
    trust = ProxyConfig(options.get("ssl_context"), False, None, None)
    connection = (HTTPSConnection if endpoint.secure else HTTPConnection)(
        proxy.host, proxy.port, proxy=parse_url(proxy.url), proxy_config=trust, **options
    )
    login = {"Proxy-Authorization": basic(proxy.username, proxy.password)} if proxy.username else {}
    connection.set_tunnel(endpoint.host, endpoint.port, login, proxy.scheme)
    return connection


def _socks(proxy: Proxy, endpoint: Endpoint, options: dict[str, Any]) -> HTTPConnection:
    from urllib3.contrib.socks import SOCKSProxyManager

    url = parse_url(proxy.url)._replace(scheme="socks5h", auth=None, port=proxy.port).url
    manager = SOCKSProxyManager(url, proxy.username or None, proxy.password or None)
    pools: dict[str, Any] = manager.pool_classes_by_scheme
    kind = pools["https" if endpoint.secure else "http"].ConnectionCls
    connection: HTTPConnection = kind(
        host=endpoint.host, port=endpoint.port, **manager.connection_pool_kw, **options
    )
    return connection
