import os
import subprocess
import sys
import types
from importlib.metadata import version

import pytest

from visibility.cli.admin import app
from visibility.cli.common import run
from visibility.cli.reporting import printable
from visibility.errors import VisibilityError
from visibility.model.names import Mode


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))


@pytest.fixture
def visibility(capsys):
    def invoke(*arguments):
        with pytest.raises(SystemExit) as stop:
            run(app, "visibility", arguments)
        return (stop.value.code, *capsys.readouterr())

    return invoke


@pytest.fixture
def server(monkeypatch):
    """Stands in for the module that `serve` imports."""
    module = types.SimpleNamespace(calls=[])
    module.serve = lambda **options: module.calls.append(options)
    monkeypatch.setitem(sys.modules, "visibility.server.serve", module)
    return module


def test_version(visibility):
    assert visibility("--version") == (0, f"visibility {version('queue-visibility')}\n", "")


def test_no_arguments_lists_the_commands(visibility):
    _, out, _ = visibility()
    assert all(f"  {command} " in out for command in ("install", "uninstall", "serve", "demo"))


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        ("instal", 2, "No such command"),
        ("install --imgae x", 2, "--imgae"),
        ("install", 2, "exactly one of --image and --external"),
        ("install --image x --external h:1", 2, "exactly one of --image and --external"),
        ("install --external host", 2, "HOST:PORT"),
        ("install --image x --mode watch", 2, "'admit', 'observe'"),
        ("install --image x", 1, "no such file"),
        ("uninstall --release-jobs --keep-suspended", 2, "only one of"),
        ("serve --port 70000", 2, "--port"),
        ("serve --bind-address localhost", 2, "not an IP address"),
    ],
)
def test_bad_input_gets_one_line(visibility, arguments, code, complaint):
    status, out, err = visibility(*arguments.split())
    assert (status, out, err.count("\n")) == (code, "", 1)
    assert complaint in err


def test_serve_listens_on_loopback_unless_told_otherwise(visibility, server):
    assert visibility("serve") == (0, "", "")
    assert server.calls == [
        {
            "kubeconfig": None,
            "context": None,
            "mode": Mode.ADMIT,
            "bind_address": "127.0.0.1",
            "port": 8082,
            "verbose": False,
            "data_dir": None,
        }
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        "--kubeconfig file --context name serve",
        "serve --kubeconfig file --context name",
        "--kubeconfig other --context name serve --kubeconfig=file",
    ],
)
def test_cluster_options_go_before_or_after_the_subcommand(visibility, server, arguments):
    visibility(*arguments.split())
    assert [(call["kubeconfig"], call["context"]) for call in server.calls] == [("file", "name")]


@pytest.mark.parametrize(
    ("error", "code", "line"),
    [
        (VisibilityError("no \x1b[2Jqueue\nhere"), 1, "error: no \\x1b[2Jqueue\\nhere\n"),
        (KeyboardInterrupt(), 130, "error: interrupted\n"),
    ],
)
def test_failures_end_in_one_line(visibility, server, error, code, line):
    def fail(**options):
        raise error

    server.serve = fail
    assert visibility("serve") == (code, "", line)


def test_printable_keeps_other_scripts_and_spells_out_controls():
    assert printable("größe 队列 \u202e\x9b") == "größe 队列 \\u202e\\x9b"


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        command = [sys.executable, "-m", "visibility", "--version"]
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (141, "")


def test_nothing_heavy_is_imported_up_front():
    heavy = {"aiohttp", "asyncio", "cryptography", "rich", "yaml"}
    script = "import sys, visibility.cli.admin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert heavy & set(loaded) == set()
