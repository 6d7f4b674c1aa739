"""The truth, read from etcd itself: unlike kube-apiserver's, its watch survives every fault."""

import contextlib
import http.client
import socket
import ssl
import threading
import time
from base64 import b64decode, b64encode
from typing import NamedTuple
from urllib.parse import urlsplit

import orjson

JOB, WORKLOAD = "/registry/jobs/", "/registry/kueue.x-k8s.io/workloads/"


class Write(NamedTuple):
    seen_at: float
    kind: str
    key: str
    """`namespace/name`"""
    document: dict | None
    """None for a deletion."""


class Etcd:
    """Records every write to a Job or Workload, in order."""

    def __init__(self, access):
        self._address = urlsplit(access.url).netloc
        self._tls = ssl.create_default_context(cafile=access.ca)
        self._tls.load_cert_chain(*access.client)
        self.writes = []
        self.latest = {JOB: {}, WORKLOAD: {}}

    def __enter__(self):
        span = {"key": _encoded(JOB), "range_end": _encoded(WORKLOAD + "~")}
        self._watching, events = self._post("watch", {"create_request": span})
        assert orjson.loads(events.readline())["result"]["created"]
        self._thread = threading.Thread(target=self._record, args=[events], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        with contextlib.suppress(OSError):
            self._watching.sock.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._watching.close()

    def check(self):
        assert self._thread.is_alive(), "the record of etcd's writes has a gap"

    def compact(self):
        """Drops all history. Returns the revision that is left."""
        revision = self._call("kv/range", {"key": _encoded("/")})["header"]["revision"]
        self._call("kv/compaction", {"revision": revision, "physical": True})
        return int(revision)

    def _record(self, events):
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            while not (result := orjson.loads(events.readline())["result"]).get("canceled"):
                for event in result.get("events", ()):
                    self._note(b64decode(event["kv"]["key"]).decode(), event["kv"].get("value"))

    def _note(self, path, value):
        for kind, latest in self.latest.items():
            if path.startswith(kind):
                key, document = path.removeprefix(kind), value and orjson.loads(b64decode(value))
                self.writes.append(Write(time.monotonic(), kind, key, document))
                latest[key] = document

    def _call(self, method, body):
        connection, response = self._post(method, body)
        with contextlib.closing(connection):
            return orjson.loads(response.read())

    def _post(self, method, body):
        connection = http.client.HTTPSConnection(self._address, context=self._tls)
        connection.request("POST", f"/v3/{method}", orjson.dumps(body))
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return connection, response


def _encoded(text):
    return b64encode(text.encode()).decode()
