"""The dashboard, and lines to paste in another terminal, for someone with no kubectl or venv."""

import os
import re
import shlex
import sys
from pathlib import Path

from visibility.demo.objects import DemoObjects
from visibility.demo.server import Target
from visibility.demo.waiting import until
from visibility.model.kinds import Kind
from visibility.model.names import KUEUE_VISIBILITY_GROUP
from visibility.sandbox.processes import Supervisor

_CLUSTER_QUEUE = Kind(f"{KUEUE_VISIBILITY_GROUP}/v1beta2", "ClusterQueue", "clusterqueues")
_ADDRESS = re.compile(r"^(http://\S+)\n", re.MULTILINE)

# `pip install --user` and pipx each put scripts somewhere else; this finds ours wherever it is.
_ENTRY_POINT = (
    "import sys; from importlib.metadata import distribution; "
    "sys.argv[0] = {name!r}; "
    "sys.exit(distribution('queue-visibility').entry_points[{name!r}].load()())"
)


def install_tools(directory: Path, kubectl: Path) -> Path:
    """Makes a directory for PATH with only our commands, so the user's `python` stays theirs."""
    tools = directory / "bin"
    tools.mkdir()
    # kubectl would otherwise leave a cache of this cluster in ~/.kube.
    programs = {"kubectl": ["/usr/bin/env", f"KUBECACHEDIR={directory / 'cache'}", str(kubectl)]}
    for name in ("kubectl-queue", "kubectl_complete-queue", "visibility"):
        programs[name] = [sys.executable, "-P", "-c", _ENTRY_POINT.format(name=name)]
    for name, command in programs.items():
        (tools / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (tools / name).chmod(0o755)
    return tools


async def serve_dashboard(supervisor: Supervisor, target: Target, tools: Path) -> str:
    """Starts the dashboard, which ends with the supervisor, and returns its address."""
    words = [str(tools / "kubectl-queue"), "dashboard", "--no-open", *target.context_flag]
    process = supervisor.start("dashboard", words, {**os.environ, "KUBECONFIG": target.kubeconfig})

    async def printed() -> bool:
        return bool(_ADDRESS.search(process.output()))

    await until(printed, "the dashboard to start", process.check)
    return str(_ADDRESS.findall(process.output())[0])


def commands(
    objects: DemoObjects, target: Target, tools: Path, *, name_namespace: bool
) -> list[str]:
    job = objects.example["metadata"]
    context = target.context_flag
    kubeconfig, directory = shlex.quote(target.kubeconfig), shlex.quote(str(tools))
    namespace = ["-n", job["namespace"]] if name_namespace else []
    pending = _CLUSTER_QUEUE.path("", objects.example_queue, "pendingworkloads")
    return [
        f'export KUBECONFIG={kubeconfig} PATH={directory}:"$PATH"',
        shlex.join(["kubectl", "get", "--raw", pending, *context]),
        shlex.join(["kubectl", "queue", "position", f"job/{job['name']}", *namespace, *context]),
    ]
