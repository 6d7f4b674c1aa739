"""A real PostgreSQL on loopback, from conda-forge."""

import contextlib
import os
import secrets
import signal
import subprocess
from pathlib import Path

import psycopg

from tests.support.cluster import unique
from visibility.model import names
from visibility.sandbox import free_port
from visibility.sandbox.binaries import find_tool
from visibility.sandbox.processes import Supervisor

# It refuses to run as root. In a user namespace of its own, root is an ordinary user.
_UNPRIVILEGED = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


class PostgreSQL:
    def __init__(self, *settings):
        self._settings = settings or ("fsync=off",)
        self.port, self.password = free_port(), secrets.token_hex(8)

    def __enter__(self):
        self._program = find_tool("postgres", "postgresql >=16", beside=("initdb",))
        with contextlib.ExitStack() as stack:
            self._supervisor = stack.enter_context(Supervisor())
            self._data = self._supervisor.directory / "data"
            (password := self._supervisor.directory / "password").write_text(self.password)
            command = [*_UNPRIVILEGED, self._program.with_name("initdb"), "-D", self._data]
            command += ["-U", "tester", f"--pwfile={password}", "--auth=scram-sha-256"]
            subprocess.run([*command, "--no-sync", "-E", "UTF8"], check=True, capture_output=True)
            self.start()
            stack.callback(self.stop)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def start(self):
        command = [*_UNPRIVILEGED, self._program, "-D", self._data, "-p", str(self.port)]
        for setting in ("listen_addresses=127.0.0.1", "unix_socket_directories=", *self._settings):
            command += ["-c", setting]
        self.process = self._supervisor.start("postgres", command, {"PATH": os.defpath})
        self.process.wait_until(self._answers, "take connections")

    def stop(self):
        """At once, as in a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(30)

    @contextlib.contextmanager
    def frozen(self):
        """It keeps its connections, and answers on none."""
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)
        children = list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
        try:
            _signal(children, signal.SIGSTOP)
            yield
        finally:
            _signal([*children, pid], signal.SIGCONT)

    def url(self, database="postgres"):
        return f"postgresql://tester:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Returns its URL."""
        name = unique("records").replace("-", "_")
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False


def secret(url):
    metadata = {"name": names.RECORDS_SECRET, "namespace": names.NAMESPACE}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"url": url}}


def _signal(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
