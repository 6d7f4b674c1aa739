"""Stands in for a Service: one loopback port that leads to those in `ports`, while `flowing`."""

import contextlib
import itertools
import select
import socket
import socketserver
import threading


class Balancer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), None)
        self.ports = set()
        self.flowing = threading.Event()
        self.flowing.set()
        self._turns = itertools.count()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.ports = set()
        self.shutdown()
        self.server_close()

    def finish_request(self, near, address):
        if not (ports := sorted(self.ports)):
            return
        port = ports[next(self._turns) % len(ports)]
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while port in self.ports:
                if not self.flowing.wait(0.5):
                    continue
                for source in select.select([near, far], [], [], 0.5)[0]:
                    if not self.flowing.is_set():
                        break
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)
