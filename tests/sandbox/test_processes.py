import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import eventually
from tests.support.processes import command_lines
from visibility.sandbox.errors import SandboxError
from visibility.sandbox.processes import Supervisor, free_port

# A child that ignores SIGTERM, and has a child of its own.
STUBBORN = ["sh", "-c", "trap '' TERM; sleep 600 & echo $!; wait"]

PARENT = f"""
import os, sys
from visibility.sandbox.processes import Supervisor

with Supervisor() as supervisor:
    child = supervisor.start("child", {STUBBORN}, os.environ)
    child.wait_until(child.output, "start")
    print(supervisor.directory, child.pid, child.output().strip(), flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def supervisor():
    with Supervisor() as running:
        yield running


@pytest.mark.parametrize(
    "ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
)
def test_nothing_outlives_the_parent(ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PARENT], process_group=0, **pipes) as parent:
        directory, *pids = parent.stdout.readline().split()
        family = set(map(int, pids))
        family.add(os.getpgid(int(pids[0])))
        assert len(family & command_lines().keys()) == 3
        if ending:
            # A terminal signals the whole foreground group.
            os.killpg(parent.pid, ending)

    eventually(lambda: family & command_lines().keys(), set())
    eventually(Path(directory).exists, False)


def test_stop_kills_what_ignores_the_request(supervisor):
    child = supervisor.start("child", STUBBORN, os.environ)
    child.wait_until(child.output, "start")

    assert child.stop(grace=0.1) == -signal.SIGKILL


def test_stop_reaches_a_paused_process(supervisor):
    child = supervisor.start("child", ["sleep", "600"], os.environ)
    child.send_signal(signal.SIGSTOP)

    assert child.stop() == -signal.SIGTERM


def test_waiting_ends_with_the_last_words_of_a_program_that_died(supervisor):
    child = supervisor.start("child", ["sh", "-c", "echo a; echo b >&2; exit 4"], os.environ)

    with pytest.raises(SandboxError, match=r"^child exited with status 4: b$"):
        child.wait_until(lambda: False, "start")
    assert child.output() == "a\nb\n"


def test_waiting_has_a_limit(supervisor):
    child = supervisor.start("child", ["sleep", "600"], os.environ)

    with pytest.raises(SandboxError, match="child did not wake in 0 s: it printed nothing"):
        child.wait_until(lambda: False, "wake", timeout=0)


def test_a_missing_program_is_reported(supervisor):
    with pytest.raises(SandboxError, match="cannot start child"):
        supervisor.start("child", [supervisor.directory / "absent"], os.environ)


def test_no_port_is_given_out_twice():
    assert len({free_port() for _ in range(500)}) == 500
