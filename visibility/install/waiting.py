"""Reads an object's conditions, and waits for it to be ready or gone."""

import asyncio
import time
from collections.abc import Callable

from visibility.errors import VisibilityError
from visibility.install.kinds import DEPLOYMENT
from visibility.install.manifests import Manifest, endpoints
from visibility.kube.client import Client
from visibility.model.document import Document
from visibility.model.kinds import API_SERVICE, CRD

Report = Callable[[str], None]
"""Takes one line of progress for the user."""

POLL_SECONDS = 0.25
PATIENCE_SECONDS = 90.0
ROLLOUT_SECONDS = 300.0


async def until_ready(client: Client, manifest: Manifest, advice: str = "") -> None:
    """Waits for a CRD, the Deployment, an APIService or a webhook configuration to be ready."""
    seconds = ROLLOUT_SECONDS if manifest.kind == DEPLOYMENT else PATIENCE_SECONDS
    deadline = time.monotonic() + seconds
    while problem := unreadiness(manifest, await client.get(manifest.path)):
        if time.monotonic() > deadline:
            raise VisibilityError(f"{manifest} is not ready after {seconds:g} s: {problem}{advice}")
        await asyncio.sleep(POLL_SECONDS)


async def until_gone(client: Client, manifest: Manifest) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (live := await client.find(manifest.path)) and "deletionTimestamp" in live["metadata"]:
        if time.monotonic() > deadline:
            raise VisibilityError(f"{manifest} is still being deleted; try again once it is gone")
        await asyncio.sleep(POLL_SECONDS)


def unreadiness(manifest: Manifest, live: Document) -> str | None:
    if manifest.kind == CRD:
        return _unmet(live, "NamesAccepted") or _unmet(live, "Established")
    if manifest.kind == DEPLOYMENT:
        return _unfinished_rollout(live)
    if not all(endpoint.get("caBundle") for endpoint in endpoints(manifest.kind, live)):
        return "the server has not set its caBundle"
    return _unmet(live, "Available") if manifest.kind == API_SERVICE else None


def condition(live: Document, name: str) -> Document:
    conditions = (live.get("status") or {}).get("conditions") or []
    return next((each for each in conditions if each["type"] == name), {})


def _unmet(live: Document, name: str) -> str | None:
    found = condition(live, name)
    return None if found.get("status") == "True" else found.get("message") or f"not {name}"


def _unfinished_rollout(deployment: Document) -> str | None:
    status, wanted = deployment.get("status") or {}, deployment["spec"]["replicas"]
    if status.get("observedGeneration", 0) < deployment["metadata"]["generation"]:
        return "its rollout has not begun"
    updated, available = status.get("updatedReplicas", 0), status.get("availableReplicas", 0)
    # While an old replica lives, it may be the available one, and in the other mode.
    if min(updated, available) < wanted or status.get("replicas", 0) > updated:
        return f"{updated} of {wanted} replicas are updated and {available} available"
    return None
