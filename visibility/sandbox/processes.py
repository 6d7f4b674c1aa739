"""Child processes, and a scratch directory, that never outlive this process."""

import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from visibility.model.names import APP
from visibility.sandbox.errors import SandboxError

LOOPBACK = "127.0.0.1"

Command = Sequence[str | Path]

# Below the range for outgoing connections, one of which could take a port between two restarts.
_PORTS = range(20000, 32000)
_ports_given_out: set[int] = set()


def free_port() -> int:
    """A loopback port that is unused now and that this process has not been given before."""
    for _ in range(1000):
        port = secrets.choice(_PORTS)
        if port in _ports_given_out:
            continue
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        _ports_given_out.add(port)
        return port
    raise SandboxError(f"no free port on {LOOPBACK} between {_PORTS.start} and {_PORTS.stop}")


class Process:
    """A running program whose output goes to `log`."""

    def __init__(self, name: str, popen: subprocess.Popen[bytes], log: Path) -> None:
        self.name = name
        self.log = log
        self.pid = popen.pid
        self._popen = popen

    @property
    def exit_code(self) -> int | None:
        """Its exit status: None while it runs, and the negated signal number after a signal."""
        return self._popen.poll()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def send_signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def wait(self, timeout: float | None = None) -> int:
        return self._popen.wait(timeout)

    def stop(self, grace: float = 10) -> int:
        """Asks it to end, and kills it if it has not after `grace` seconds."""
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)
        try:
            return self.wait(grace)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self._popen.kill()
        return self.wait()

    def check(self) -> None:
        """Raises SandboxError if it has ended."""
        if (code := self.exit_code) is not None:
            how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
            raise SandboxError(f"{self.name} {how}: {self.last_words()}")

    def wait_until(self, condition: Callable[[], object], goal: str, timeout: float = 120) -> None:
        """Polls `condition`, giving up at once if the program ends. `goal` is a verb phrase."""
        deadline = time.monotonic() + timeout
        while not condition():
            self.check()
            if time.monotonic() > deadline:
                raise SandboxError(
                    f"{self.name} did not {goal} in {timeout:g} s: {self.last_words()}"
                )
            time.sleep(0.1)

    def last_words(self) -> str:
        lines = self.output().strip().splitlines()
        return lines[-1].strip() if lines else "it printed nothing"


class Supervisor:
    """Owns a private directory and the programs started through it. See janitor.py."""

    directory: Path

    def __enter__(self) -> Self:
        self.directory = Path(tempfile.mkdtemp(prefix=f"{APP}-"))
        self._processes: list[Process] = []
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("janitor.py"), self.directory],
            stdin=subprocess.PIPE,
            # Never written to: its end of file shows that the janitor's own child is done too.
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        (self.directory / "logs").mkdir()
        return self

    def __exit__(self, *exception: object) -> None:
        # Nothing here is worth saving, so nothing needs a clean shutdown.
        try:
            for process in reversed(self._processes):
                process.kill()
            shutil.rmtree(self.directory, ignore_errors=True)
        finally:
            self._janitor.communicate(b"done")

    def start(self, name: str, command: Command, env: Mapping[str, str]) -> Process:
        log = self.directory / "logs" / f"{len(self._processes):02}-{name}.log"
        with log.open("wb") as output:
            try:
                # Joining the group is part of the fork, so there is no unguarded moment. It also
                # keeps the terminal's Ctrl-C away, which leaves the order of shutdown to us.
                popen = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    cwd=self.directory,
                    env=env,
                    process_group=self._janitor.pid,
                )
            except OSError as error:
                raise SandboxError(f"cannot start {name}: {error}") from error
        self._processes.append(process := Process(name, popen, log))
        return process
