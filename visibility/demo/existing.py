"""Prepares a cluster that the demo did not start: checks permissions, and installs if need be."""

import contextlib
import sys
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from visibility.demo.server import Server
from visibility.demo.view import View
from visibility.errors import VisibilityError
from visibility.install import permissions
from visibility.install.target import External, Image
from visibility.kube.client import Client
from visibility.model import kinds
from visibility.model.names import APP
from visibility.sandbox.processes import LOOPBACK, free_port

_MADE_BY_THE_DEMO = (
    kinds.NAMESPACE,
    kinds.WORKLOAD_PRIORITY_CLASS,
    kinds.RESOURCE_FLAVOR,
    kinds.CLUSTER_QUEUE,
    kinds.LOCAL_QUEUE,
    kinds.JOB,
    kinds.WORKLOAD,
)
_SECONDS_TO_ANSWER = 5
_SECONDS_TO_START = 45


async def require_permissions(client: Client) -> None:
    """Checks first, or the demo might make what it cannot take away."""
    verbs = ("create", "list", "delete")
    needed = [permissions.Access(verb, kind) for kind in _MADE_BY_THE_DEMO for verb in verbs]
    await permissions.require(client, needed)


@contextlib.asynccontextmanager
async def installation(
    client: Client, server: Server, placement: External | Image | None, view: View
) -> AsyncIterator[None]:
    """Uses the installation that is there, or else makes one for the length of the block."""
    print(client.notice, file=sys.stderr)
    if await server.installed():
        if placement:
            raise VisibilityError(
                f"{APP} is already installed on {client.host}: leave out --image and --external"
            )
        view.say(f"Using the installation on {client.host}")
        advice = "; repair it, or run `visibility uninstall`"
        await server.wait_until_available(_SECONDS_TO_ANSWER, advice)
        yield
        return

    placement = placement or _on_this_machine(client)
    view.say(f"Installing on {client.host} until the demo ends")
    view.say("If it is killed before it can clean up, run `visibility uninstall` there")
    try:
        await server.install(placement)
        advice = "; try --image REF, or another --external HOST:PORT"
        await server.wait_until_available(_SECONDS_TO_START, advice)
        yield
    finally:
        # An install that refused has written nothing.
        if await server.installed():
            await server.uninstall()
            view.say("Uninstalled; as always, the CRDs stay")


def _on_this_machine(client: Client) -> External:
    if urlsplit(client.host).hostname not in ("localhost", LOOPBACK, "::1"):
        raise VisibilityError(
            f"{APP} is not installed on {client.host}: give --image REF, "
            "or --external HOST:PORT if the cluster can reach this machine"
        )
    return External("localhost", free_port())
