"""`visibility demo`, which checks its flags and picks the cluster, and `visibility sandbox`."""

import ipaddress
import math
import os
from pathlib import Path
from typing import Annotated

import typer

from visibility.cli.common import option
from visibility.errors import VisibilityError
from visibility.install.target import External, Image

_LOOPBACK = ipaddress.ip_address("127.0.0.1")


def demo(
    duration: Annotated[
        float | None, option("SECONDS", "End after showing the queues for this long.")
    ] = None,
    kubeconfig: Annotated[
        str | None, option("FILE", "Use an existing test cluster. $KUBECONFIG is not enough.")
    ] = None,
    context: Annotated[
        str | None, option("NAME", "Use the existing test cluster of this context.")
    ] = None,
    image: Annotated[
        str | None, option("REF", "Run the server in that cluster, from this image.")
    ] = None,
    external: Annotated[
        str | None, option("HOST:PORT", "Run the server here, where that cluster can reach it.")
    ] = None,
    bind_address: Annotated[
        str, option("IP", "Where the server listens with --external. Default: loopback.")
    ] = str(_LOOPBACK),
) -> None:
    """Watch Jobs queue, start and finish on a local control plane."""
    if duration is not None and not 0 < duration < math.inf:
        raise typer.BadParameter("give a number of seconds above 0", param_hint="--duration")
    # An unset shell variable must not lead to whichever cluster is current.
    if "" in (kubeconfig, context):
        raise typer.BadParameter("--kubeconfig and --context cannot be empty")
    placement = _placement(image, external, bind_address)
    if placement and not (kubeconfig or context):
        raise typer.BadParameter("--image and --external need --kubeconfig or --context")

    from visibility.demo.run import run_in_sandbox, run_on_cluster
    from visibility.demo.server import Target

    if kubeconfig or context:
        run_on_cluster(Target(*_pinned(kubeconfig, context)), placement, bind_address, duration)
    else:
        run_in_sandbox(duration)


def sandbox() -> None:
    """Start an empty local control plane with the server on it, and wait for Ctrl-C."""
    from visibility.demo.run import run_empty_sandbox

    run_empty_sandbox()


def _pinned(kubeconfig: str | None, context: str | None) -> tuple[str, str]:
    """The files and the context, so that `kubectl config use-context` cannot move the clean-up."""
    from visibility.kube.kubeconfig.loader import Kubeconfig

    merged = Kubeconfig(kubeconfig)
    name = context or merged.current_context
    if not merged.entry("cluster", merged.entry("context", name).get("cluster")).get("server"):
        raise VisibilityError("the kubeconfig selects no cluster; name one with --context")
    return os.pathsep.join(str(Path(file).absolute()) for file in merged.files), name


def _placement(
    image: str | None, external: str | None, bind_address: str
) -> External | Image | None:
    if image is not None and external is not None:
        raise typer.BadParameter("give only one of --image and --external")
    try:
        if ipaddress.ip_address(bind_address) != _LOOPBACK and external is None:
            raise typer.BadParameter("--bind-address needs --external")
        if external is not None:
            return External.parse(external)
        return None if image is None else Image.parse(image)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
