"""Finds out what is installed in a cluster: our mode, and Kueue's version."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable

from visibility.errors import VisibilityError
from visibility.install.kinds import SERVICE
from visibility.install.manifests import MODE_ANNOTATION, is_ours
from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers.served import served_as
from visibility.kube.informers.watch import on_change
from visibility.model.document import Document
from visibility.model.kinds import CRD, WORKLOAD
from visibility.model.names import APP, KUEUE_GROUP, NAMESPACE, Mode

SERVICE_PATH = SERVICE.path(NAMESPACE, APP)
KUEUE_VERSIONS = ("v1beta2", "v1beta1")
_POLL_SECONDS = 2.0
_IDLE_SECONDS = 120.0
_REFUSALS_UNTIL_UNINSTALLED = 5


async def installed_mode(client: Client) -> Mode | None:
    """The installed mode, or None. Uninstalling makes it None before it touches users' objects."""
    service = await client.find(SERVICE_PATH)
    return mode_of(service) if service else None


async def wait_until_uninstalled(client: Client, mode: Mode, is_fresh: Callable[[], bool]) -> None:
    """Returns once the installation in this mode, or our right to it, is gone.

    A server outside the cluster has no Deployment whose removal would stop it. No watch tells of
    lost rights, but they make the server stale, and a stale one polls.
    """
    changed, refusals, due = asyncio.Event(), 0, 0.0
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(on_change(client, SERVICE.path(NAMESPACE), APP, changed.set))
        while refusals < _REFUSALS_UNTIL_UNINSTALLED:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _POLL_SECONDS)
            if not changed.is_set() and is_fresh() and time.monotonic() < due:
                continue
            changed.clear()
            try:
                if await installed_mode(client) is not mode:
                    break
                refusals, due = 0, time.monotonic() + _IDLE_SECONDS
            except ClusterError as error:
                # Uninstalling takes our rights too. So does, briefly, a kube-apiserver that starts.
                forbidden = isinstance(error, ApiError) and error.code in (401, 403)
                refusals, due = refusals + 1 if forbidden else 0, 0.0
        watching.cancel()


def mode_of(service: Document) -> Mode | None:
    if not is_ours(service):
        return None
    mode = (service["metadata"].get("annotations") or {}).get(MODE_ANNOTATION)
    return next((known for known in Mode if known == mode), None)


async def has_our_crds(client: Client) -> bool:
    live = await client.find(CRD.path(name=f"{WORKLOAD.plural}.{KUEUE_GROUP}"))
    return live is not None and is_ours(live)


async def has_mutable_job_resources(client: Client) -> bool:
    return is_at_least((await client.get("/version")).get("gitVersion", ""), (1, 36))


def is_at_least(git_version: str, oldest: tuple[int, int]) -> bool:
    match = re.match(r"v?(\d+)\.(\d+)", git_version)
    return match is not None and (int(match[1]), int(match[2])) >= oldest


async def kueue_version(client: Client) -> str | None:
    served = await served_as(client, WORKLOAD, KUEUE_VERSIONS)
    return served.api_version.split("/")[1] if served else None


async def require_installation(client: Client, mode: Mode) -> None:
    """Raises VisibilityError, saying what to do, unless a server in `mode` can run here."""
    try:
        installed = await installed_mode(client)
    except ApiError as error:
        if error.code not in (401, 403):
            raise
        raise VisibilityError(
            f"Queue Visibility is not installed, or these credentials lack its rights: {error}"
        ) from error
    if installed is None:
        raise VisibilityError(
            f"Queue Visibility is not installed at {client.host}; run 'visibility install' first"
        )
    if installed != mode:
        raise VisibilityError(
            f"Queue Visibility is installed in {installed} mode; serve with --mode {installed}, "
            f"or switch with 'visibility install --mode {mode}'"
        )
    version = await kueue_version(client)
    if version is None or (mode == Mode.ADMIT and version != KUEUE_VERSIONS[0]):
        remedy = "run 'visibility install' again" if mode == Mode.ADMIT else "install Kueue"
        raise VisibilityError(f"the cluster does not serve the {KUEUE_GROUP} CRDs; {remedy}")
