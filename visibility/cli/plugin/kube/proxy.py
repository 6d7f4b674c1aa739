"""Chooses a proxy by Go's rules, and opens a tunnel through it."""

import http.client
import ipaddress
import os
import socket
from urllib.parse import SplitResult, unquote, urlsplit

from visibility.cli.plugin.kube.credentials import basic
from visibility.errors import VisibilityError

_DEFAULT_PORTS = {"http": 80, "socks5": 1080, "socks5h": 1080}


def choose(configured: str, scheme: str, host: str, port: int) -> SplitResult | None:
    text = configured or ("" if _is_exempt(host, port) else _variable(f"{scheme}_proxy"))
    if not text:
        return None
    try:
        proxy = urlsplit(text if "://" in text else f"http://{text}")
        if proxy.scheme in _DEFAULT_PORTS and proxy.hostname and proxy.port != 0:
            return proxy
    except ValueError:
        pass
    raise VisibilityError("the proxy's URL must be http://HOST:PORT or socks5://HOST:PORT")


def tunnel(proxy: SplitResult, host: str, port: int, timeout: float) -> socket.socket:
    address = (proxy.hostname, proxy.port or _DEFAULT_PORTS[proxy.scheme])
    login = (unquote(proxy.username), unquote(proxy.password or "")) if proxy.username else None
    connection = socket.create_connection(address, timeout)
    try:
        (_connect if proxy.scheme == "http" else _socks5)(connection, host, port, login)
    except BaseException:
        connection.close()
        raise
    return connection


def _connect(sock: socket.socket, host: str, port: int, login: tuple[str, str] | None) -> None:
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    authorization = f"Proxy-Authorization: {basic(*login)}\r\n" if login else ""
    sock.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n".encode())
    with http.client.HTTPResponse(sock, method="CONNECT") as response:
        response.begin()
        if response.status != 200:
            raise OSError(f"the proxy answered {response.status} {response.reason}")


def _socks5(sock: socket.socket, host: str, port: int, login: tuple[str, str] | None) -> None:
    """RFC 1928, with the login of RFC 1929. The proxy resolves the name."""

    def ask(request: bytes, length: int) -> bytes:
        sock.sendall(request)
        answer = b""
        while len(answer) < length:
            if not (more := sock.recv(length - len(answer))):
                raise OSError("the proxy closed the connection")
            answer += more
        return answer

    def counted(text: str) -> bytes:
        return bytes([len(text.encode())]) + text.encode()

    method = ask(b"\x05\x02\x00\x02" if login else b"\x05\x01\x00", 2)[1]
    if method == 2 and login:
        method = ask(b"\x01" + counted(login[0]) + counted(login[1]), 2)[1]
    if method:
        raise OSError("the proxy refused the login")
    _, failure, _, address_type = ask(b"\x05\x01\x00\x03" + counted(host) + port.to_bytes(2), 4)
    if failure:
        raise OSError(f"the proxy could not connect (SOCKS reply {failure})")
    ask(b"", ({1: 4, 4: 16}.get(address_type) or ask(b"", 1)[0]) + 2)


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_exempt(host: str, port: int) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        address = None
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in _variable("no_proxy").lower().replace(" ", "").split(","):
        try:
            network = ipaddress.ip_network(entry, strict=False)
            if address and address in network:
                return True
        except ValueError:
            name = entry.removesuffix(f":{port}").strip("[]")
            # example.com covers itself and what is under it; .example.com only the latter.
            if name in ("*", host) or (name and host.endswith("." + name.lstrip("*."))):
                return True
    return False
