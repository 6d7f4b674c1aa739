"""A proxy on loopback that speaks CONNECT and SOCKS5, and notes what it is asked."""

import base64
import contextlib
import http.client
import select
import socket
import socketserver
import threading


class Tunnels(socketserver.ThreadingTCPServer):
    """Takes every tunnel to 127.0.0.1, whichever host it names. Logs protocol, login and host."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.log, self.refusing = [], False
        self.address = f"127.0.0.1:{self.server_address[1]}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        is_socks = self.rfile.read(1) == b"\x05"
        login, host, port = self._socks() if is_socks else self._connect()
        self.server.log.append(("SOCKS" if is_socks else "CONNECT", login, host))
        refusing = self.server.refusing
        if is_socks:
            self.wfile.write(bytes([5, 2 if refusing else 0, 0, 1]) + bytes(6))
        else:
            status = b"407 Who are you" if refusing else b"200 OK"
            self.wfile.write(b"HTTP/1.1 %b\r\n\r\n" % status)
        if refusing:
            return
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def _connect(self):
        host, _, port = self.rfile.readline().split()[1].decode().rpartition(":")
        login = http.client.parse_headers(self.rfile).get("Proxy-Authorization", "")
        return base64.b64decode(login.removeprefix("Basic ")).decode(), host, int(port)

    def _socks(self):
        read, login = self.rfile.read, b""
        if 2 in read(read(1)[0]):
            self.wfile.write(b"\x05\x02")
            read(1)
            login = read(read(1)[0]) + b":" + read(read(1)[0])
            self.wfile.write(b"\x01\x00")
        else:
            self.wfile.write(b"\x05\x00")
        host = socket.inet_ntoa(read(4)) if read(4)[3] == 1 else read(read(1)[0]).decode()
        return login.decode(), host, int.from_bytes(read(2))
