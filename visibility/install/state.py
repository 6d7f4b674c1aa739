"""What is installed in a cluster."""

from visibility.cluster.client import Client
from visibility.cluster.errors import ApiError
from visibility.cluster.kinds import CRD, WORKLOAD
from visibility.errors import VisibilityError
from visibility.install.kinds import SERVICE
from visibility.install.manifests import MODE_ANNOTATION, is_ours
from visibility.model.document import Document
from visibility.model.names import APP, KUEUE_GROUP, NAMESPACE, Mode

SERVICE_PATH = SERVICE.path(NAMESPACE, APP)
KUEUE_VERSIONS = ("v1beta2", "v1beta1")


async def installed_mode(client: Client) -> Mode | None:
    """None when not installed. Uninstalling makes it so before it touches any user's object."""
    service = await client.find(SERVICE_PATH)
    return mode_of(service) if service else None


def mode_of(service: Document) -> Mode | None:
    if not is_ours(service):
        return None
    mode = (service["metadata"].get("annotations") or {}).get(MODE_ANNOTATION)
    return next((known for known in Mode if known == mode), None)


async def has_our_crds(client: Client) -> bool:
    live = await client.find(CRD.path(name=f"{WORKLOAD.plural}.{KUEUE_GROUP}"))
    return live is not None and is_ours(live)


async def kueue_version(client: Client) -> str | None:
    for version in KUEUE_VERSIONS:
        discovery = await client.find(f"/apis/{KUEUE_GROUP}/{version}") or {}
        if any(each["name"] == WORKLOAD.plural for each in discovery.get("resources") or []):
            return version
    return None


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
