"""The `visibility` command. Each subcommand imports what it needs only when it runs."""

import ipaddress
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visibility.cli.common import option, run
from visibility.cli.convert import convert
from visibility.cli.demo import demo, sandbox
from visibility.cli.reporting import printable
from visibility.cli.simulate import simulate
from visibility.install.target import PORT, External, Image
from visibility.model.names import APP, Mode

if TYPE_CHECKING:
    from visibility.kube.client import Client

app = typer.Typer(add_completion=False, rich_markup_mode=None)

KubeconfigOption = Annotated[
    str | None, option("FILE", "The kubeconfig to use. Default: $KUBECONFIG, then ~/.kube/config.")
]
ContextOption = Annotated[str | None, option("NAME", "The kubeconfig context to use.")]
ModeOption = Annotated[
    Mode, typer.Option(help="admit: be the queueing system. observe: run read-only beside Kueue.")
]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"visibility {version(APP)}")
        raise typer.Exit


@app.callback()
def _options(
    ctx: typer.Context,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Install and run Queue Visibility: queue positions for Kubernetes batch Jobs."""
    # Options given before the subcommand become the defaults of its own.
    options = {"kubeconfig": kubeconfig, "context": context}
    given = {name: value for name, value in options.items() if value is not None}
    ctx.default_map = {ctx.invoked_subcommand or "": given}


@app.command()
def install(
    ctx: typer.Context,
    mode: ModeOption = Mode.ADMIT,
    image: Annotated[str | None, option("REF", "Run this image in a Deployment.")] = None,
    external: Annotated[
        str | None, option("HOST:PORT", "Use a server that runs outside the cluster.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=1024, max=65535, help=f"With --image: the pods' port. Default: {PORT}."),
    ] = None,
    host_network: Annotated[
        bool, typer.Option("--host-network", help="With --image: listen on the nodes' addresses.")
    ] = False,
    no_flow_control: Annotated[
        bool,
        typer.Option("--no-flow-control", help="Leave out the priority level and FlowSchemas."),
    ] = False,
    cert_manager: Annotated[
        bool, typer.Option("--cert-manager", help="Have cert-manager issue the certificate.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check, list the changes, and make none.")
    ] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Install into a cluster, upgrade, or switch mode."""
    from visibility.install.install import install

    target = _target(ctx, image, external)
    if isinstance(target, Image):
        target = Image(target.reference, port or PORT, host_network)
    elif port or host_network:
        ctx.fail("--port and --host-network need --image")
    _on_cluster(
        kubeconfig,
        context,
        lambda client: install(
            client,
            mode,
            target,
            cert_manager=cert_manager,
            flow_control=not no_flow_control,
            dry_run=dry_run,
            report=_say,
        ),
    )


@app.command()
def uninstall(
    ctx: typer.Context,
    release_jobs: Annotated[
        bool, typer.Option("--release-jobs", help="Start every waiting Job, regardless of quota.")
    ] = False,
    keep_suspended: Annotated[
        bool, typer.Option("--keep-suspended", help="Leave waiting Jobs suspended.")
    ] = False,
    keep_namespace: Annotated[
        bool, typer.Option("--keep-namespace", help=f"Do not delete the namespace {APP}.")
    ] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Remove from a cluster. The CRDs, queues and Jobs stay."""
    from visibility.install.uninstall import WaitingJobs, uninstall

    if release_jobs and keep_suspended:
        ctx.fail("give only one of --release-jobs and --keep-suspended")
    choice = WaitingJobs.RELEASE if release_jobs else WaitingJobs.KEEP if keep_suspended else None
    _on_cluster(
        kubeconfig,
        context,
        lambda client: uninstall(client, choice, keep_namespace=keep_namespace, report=_say),
    )


@app.command()
def doctor(kubeconfig: KubeconfigOption = None, context: ContextOption = None) -> None:
    """Check each hop of an installation, and name the first that fails. Changes nothing."""
    from visibility.install.doctor.doctor import doctor

    _on_cluster(kubeconfig, context, lambda client: doctor(client, _say), writes=False)


@app.command()
def serve(
    mode: ModeOption = Mode.ADMIT,
    bind_address: Annotated[
        str,
        typer.Option(
            metavar="IP",
            help="The address to listen on; 0.0.0.0 or :: is all, of both IP families.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The TLS port for API, webhook and health.")
    ] = PORT,
    data_dir: Annotated[
        Path | None, option("DIR", "For the embedded records. Default: a temporary directory.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log more.")] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Run the server."""
    try:
        ipaddress.ip_address(bind_address)
    except ValueError as error:
        raise typer.BadParameter(
            f"{bind_address!r} is not an IP address", param_hint="--bind-address"
        ) from error

    from visibility.server.serve import serve

    serve(
        kubeconfig=kubeconfig,
        context=context,
        mode=mode,
        bind_address=bind_address,
        port=port,
        verbose=verbose,
        data_dir=data_dir,
    )


app.command()(convert)
app.command()(simulate)
app.command()(demo)
app.command()(sandbox)


def _target(ctx: typer.Context, image: str | None, external: str | None) -> Image | External:
    if (image is None) == (external is None):
        ctx.fail("give exactly one of --image and --external")
    try:
        return External.parse(external or "") if image is None else Image.parse(image)
    except ValueError as error:
        flag = "--external" if image is None else "--image"
        raise typer.BadParameter(str(error), param_hint=flag) from error


def _on_cluster(
    kubeconfig: str | None,
    context: str | None,
    action: "Callable[[Client], Awaitable[None]]",
    *,
    writes: bool = True,
) -> None:
    import asyncio

    from visibility.kube.client import connect

    async def connected() -> None:
        async with connect(kubeconfig, context) as client:
            if writes:
                print(client.notice, file=sys.stderr)
            await action(client)

    asyncio.run(connected())


def _say(line: str) -> None:
    print(printable(line), flush=True)


def main() -> None:
    run(app, "visibility")
