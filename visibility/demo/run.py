"""The demo: a cluster, the server, and a steady flow of Jobs to ask about."""

import asyncio
import contextlib
import secrets
import shlex
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from visibility.demo import existing
from visibility.demo.board import row_name
from visibility.demo.commands import commands, install_tools, serve_dashboard
from visibility.demo.flow import Flow
from visibility.demo.objects import DEMO_LABEL, NODES, SETTINGS, DemoObjects
from visibility.demo.server import Server, Target
from visibility.demo.view import View
from visibility.demo.waiting import TIMEOUT
from visibility.errors import VisibilityError
from visibility.install.target import External, Image
from visibility.kube.client import connect
from visibility.model import kinds, names
from visibility.sandbox.binaries import find_binaries
from visibility.sandbox.control_plane import Sandbox
from visibility.sandbox.processes import Supervisor, free_port


def run_in_sandbox(duration: float | None) -> None:
    view = View(Console())
    with _until_interrupted():
        view.say("Starting a Kubernetes control plane on this machine")
        with Sandbox(nodes=NODES) as sandbox:
            asyncio.run(_in_sandbox(sandbox, view, duration))
    view.say("The demo has ended, and its cluster is gone")


def run_empty_sandbox() -> None:
    """Prints the lines for a shell on standard output, and all else on standard error."""

    async def serve(sandbox: Sandbox) -> None:
        target = Target(str(sandbox.kubeconfig))
        tools = install_tools(sandbox.directory, sandbox.kubectl)
        async with connect(target.kubeconfig) as client:
            server = Server(client, target, sandbox.supervisor)
            await server.install(External("localhost", free_port()))
            await server.wait_until_available(TIMEOUT)
        view.say("It is ready. In another terminal, run these lines. Ctrl-C ends it")
        print(f"export KUBECONFIG={shlex.quote(target.kubeconfig)}")
        print(f'export PATH={shlex.quote(str(tools))}:"$PATH"', flush=True)
        while True:
            sandbox.check()
            server.check()
            await asyncio.sleep(1)

    view = View(Console(stderr=True))
    with _until_interrupted():
        view.say("Starting a Kubernetes control plane on this machine")
        with Sandbox() as sandbox:
            asyncio.run(serve(sandbox))
    view.say("The sandbox has ended, and its cluster is gone")


def run_on_cluster(
    target: Target, placement: External | Image | None, bind_address: str, duration: float | None
) -> None:
    view = View(Console())
    objects = DemoObjects(f"demo-{secrets.token_hex(2)}-", real_nodes=True)

    async def run(supervisor: Supervisor, tools: Path) -> None:
        async with connect(target.kubeconfig, target.context) as client:
            await existing.require_permissions(client)
            server = Server(client, target, supervisor, bind_address)
            async with existing.installation(client, server, placement, view):
                flow, label = Flow(client, objects, server.check), objects.labels[DEMO_LABEL]
                view.say(f"What the demo makes has the label {DEMO_LABEL}={label}")
                try:
                    lines = commands(objects, target, tools, name_namespace=True)
                    dashboard = await serve_dashboard(supervisor, target, tools)
                    await _show(flow, view, lines, dashboard, duration)
                finally:
                    view.say("Removing the demo's Jobs, queues and namespaces")
                    try:
                        await flow.remove()
                    except VisibilityError as error:
                        raise VisibilityError(f"the demo could not clean up: {error}") from error

    with _until_interrupted(), Supervisor() as supervisor:
        kubectl = shutil.which("kubectl") or find_binaries(["kubectl"]) / "kubectl"
        asyncio.run(run(supervisor, install_tools(supervisor.directory, Path(kubectl).absolute())))


async def _in_sandbox(sandbox: Sandbox, view: View, duration: float | None) -> None:
    objects = DemoObjects()
    namespace = objects.example["metadata"]["namespace"]
    target = Target(str(sandbox.kubeconfig_for("admin", ["system:masters"], namespace)))
    tools = install_tools(sandbox.directory, sandbox.kubectl)
    async with connect(target.kubeconfig) as client:
        view.say(f"Installing and starting the server; logs are in {sandbox.directory / 'logs'}")
        server = Server(client, target, sandbox.supervisor)
        await server.install(External("localhost", free_port()))
        settings = kinds.CONFIG_MAP.path(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)
        await client.patch(settings, {"data": {names.SETTINGS_KEY: SETTINGS}})
        await server.wait_until_available(TIMEOUT)

        def check() -> None:
            sandbox.check()
            server.check()

        lines = commands(objects, target, tools, name_namespace=False)
        dashboard = await serve_dashboard(sandbox.supervisor, target, tools)
        await _show(Flow(client, objects, check), view, lines, dashboard, duration)


async def _show(
    flow: Flow, view: View, lines: list[str], dashboard: str, duration: float | None
) -> None:
    objects = flow.objects
    await flow.begin()
    example, notebook = row_name(objects, objects.example), row_name(objects, objects.notebook)
    view.invite(
        lines,
        f"{example} keeps waiting: it needs all the quota, and {notebook}\n"
        "holds some. Smaller Jobs pass it. Ctrl-C ends the demo.\n\n"
        f"The dashboard: {dashboard}",
    )
    with view.showing() as show, contextlib.suppress(TimeoutError):
        async with asyncio.timeout(duration):
            async for board in flow.boards():
                show(board)


@contextlib.contextmanager
def _until_interrupted() -> Iterator[None]:
    """Takes Ctrl-C, `kill` or a closed terminal as the demo's normal end."""
    endings = [signal.SIGTERM, signal.SIGHUP]

    def interrupt(*_: object) -> None:
        # A closing terminal hangs up more than once, and a second SIGINT would cut the clean-up.
        for number in endings:
            signal.signal(number, lambda *_: None)
        # asyncio turns this one into a cancellation, which leaves the loop running.
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in endings:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    with contextlib.suppress(KeyboardInterrupt):
        yield
