"""Parsing, help, completion, and what is imported to get there."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.cli.plugin.standin import POSITIONS, listing, position, status
from visibility.cli.plugin import completion
from visibility.cli.plugin.arguments.grammar import COMMANDS, CONNECTION

REFERENCE = Path(__file__).parents[3] / "docs/reference/cli.md"


@pytest.mark.parametrize("line", ["", "-h", "help", "--context lab --help"])
def test_the_overview_lists_every_command(queue, line):
    result = queue(line)
    assert result.code == 0
    assert all(f"\n  {name} " in result.out for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_in_help_and_in_the_reference(queue, name):
    result, reference = queue(f"help {name}"), REFERENCE.read_text()
    assert result.code == 0
    assert f"kubectl queue {name}" in reference
    for flag in (*COMMANDS[name].flags, *CONNECTION):
        assert flag.names[-1] in result.out
        assert flag.names[-1] in reference


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("postion x", "did you mean 'position'?"),
        ("--frob", "unknown flag --frob"),
        ("list --frob", "--frob"),
        ("list --name x", "--name"),
        ("list -o xml", "'json', 'yaml', 'wide'"),
        ("list -n", "expected one argument"),
        ("list main", "takes only flags"),
        ("position", "name a Job"),
        ("position x -l a=b", "not both"),
        ("position job/", "is not NAME"),
        ("position job/..", "is not NAME"),
        ("why a/b/c", "is not NAME"),
        ("wait x --timeout soon", "not like 90s"),
        ("wait x -w", "-w"),
        ("preview", "-f FILE"),
        ("preview job.yaml", "name a file with -f"),
        ("top a b", "give one queue"),
        ("top cq -A", "LocalQueues"),
        ("completion csh", "name a shell"),
    ],
)
def test_a_wrong_command_line_gets_one_line_before_any_cluster_is_needed(queue, line, complaint):
    result = queue(line)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert complaint in result.err


@pytest.mark.parametrize(
    ("before", "partial", "offered"),
    [
        ("", "w", ["why", "wait", "whatif", ":4"]),
        ("-n vision", "po", ["position", ":4"]),
        ("wait", "--ti", ["--timeout", ":4"]),
        ("list -o", "", ["json", "yaml", "wide", ":4"]),
        ("list", "--output=y", ["yaml", ":4"]),
        ("list --context", "", ["lab", ":4"]),
        ("preview -f", "", [":0"]),
        ("why", "", ["train-7", "eval", ":4"]),
        ("why train-7", "", ["eval", ":4"]),
        ("why", "job/t", ["job/train-7", ":4"]),
        ("why", "workload/job-e", ["workload/job-eval-1", ":4"]),
        ("why -n other", "", [":4"]),
        ("why --context=nope", "", [":4"]),
    ],
)
def test_completion(cluster, queue, before, partial, offered):
    cluster.routes[POSITIONS] = listing(position(), position("eval"))
    result = queue(before, partial, entry=completion.main)
    assert [line.partition("\t")[0] for line in result.out.splitlines()] == offered
    assert (result.code, result.err) == (0, "")


def test_completion_is_silent_about_a_failure(cluster, queue):
    cluster.routes[POSITIONS] = status(403, "no")
    assert queue("why", "", entry=completion.main) == (0, ":4\n", "")


def test_the_bash_script_completes(queue):
    press_tab = 'COMP_LINE="kubectl-queue list --output=j"; COMP_POINT=99; _kubectl_queue'
    script = f'{queue("completion bash").out}\n{press_tab}; echo "${{COMPREPLY[@]}}"'
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    assert subprocess.check_output(["bash", "-c", script], env={"PATH": path}) == b"json\n"


@pytest.mark.parametrize(
    ("line", "also_heavy"),
    [("--help", {"ssl", "yaml"}), ("position job/train-7", {"subprocess", "threading"})],
)
def test_nothing_heavy_is_imported(cluster, line, also_heavy):
    cluster.routes[POSITIONS] = listing(position())
    script = (
        "import atexit, sys; before = set(sys.modules)\n"
        "atexit.register(lambda: print(*set(sys.modules) - before, file=sys.stderr))\n"
        "from visibility.cli.plugin import main; main()"
    )
    command = [sys.executable, "-c", script, *line.split()]
    loaded = set(subprocess.run(command, check=True, capture_output=True, text=True).stderr.split())
    heavy = {"aiohttp", "asyncio", "cryptography", "msgspec", "rich", "typer", "urllib3"}
    assert "argparse" in loaded
    assert (heavy | also_heavy) & loaded == set()
