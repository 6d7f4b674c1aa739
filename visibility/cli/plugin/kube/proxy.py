"""Opens a tunnel through a proxy."""

import http.client
import socket

from visibility.kube.credentials import basic
from visibility.kube.proxy import Proxy


def tunnel(proxy: Proxy, host: str, port: int, timeout: float) -> socket.socket:
    if proxy.scheme == "https":
        raise OSError("an https:// proxy is not supported")
    address = (proxy.host, proxy.port)
    login = (proxy.username, proxy.password) if proxy.username else None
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
