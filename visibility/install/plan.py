"""Works out what an installation would change, and whether it can, without writing anything."""

from dataclasses import dataclass
from enum import StrEnum

from visibility.errors import VisibilityError
from visibility.install import permissions
from visibility.install.find_kueue import sign_of_kueue
from visibility.install.handover import FINALIZER_ACCESS, has_admitted
from visibility.install.kinds import CERTIFICATE, FLOW_CONTROL, REGISTRATIONS, SERVICE
from visibility.install.manifests import Manifest, is_helms, is_ours, load_all, render
from visibility.install.permissions import access_to, access_to_remove
from visibility.install.state import is_at_least, kueue_version
from visibility.install.target import External, Image
from visibility.install.waiting import Report, until_gone
from visibility.kube.client import Client
from visibility.kube.errors import ApiError
from visibility.model.document import Document
from visibility.model.kinds import CONFIG_MAP, CRD, NAMESPACE
from visibility.model.names import KUEUE_GROUP, Mode

OLDEST_KUBERNETES = (1, 30)
_USE_OBSERVE = "nothing was changed. To run beside Kueue, use --mode observe"


class Action(StrEnum):
    CREATE = "created"
    UPDATE = "configured"
    NONE = "unchanged"


@dataclass(frozen=True, slots=True)
class InstallPlan:
    steps: list[tuple[Manifest, Action]]
    stale: list[Manifest]
    """What an installation in the other mode, or with the other kind of server, has left."""
    stops_admitting: bool
    """Our finalizers must go, since nobody else would ever remove them."""


async def make_plan(
    client: Client,
    mode: Mode,
    target: Image | External,
    report: Report,
    *,
    cert_manager: bool,
    flow_control: bool,
) -> InstallPlan:
    require_version((await client.get("/version")).get("gitVersion", ""))
    wanted = render(mode, target, cert_manager=cert_manager, flow_control=flow_control)
    paths = {manifest.path for manifest in wanted}
    others = [each for each in load_all() if each.path not in paths and each.kind != CRD]
    await permissions.require(
        client,
        access_to(essential(wanted), "get", "create", "patch")
        + access_to(essential(others), "get"),
    )

    found = [(manifest, await _settled(client, manifest, report)) for manifest in wanted]
    for manifest, live in found:
        _require_ours(manifest, live, mode)
    if mode == Mode.ADMIT and (sign := await sign_of_kueue(client)):
        raise VisibilityError(f"{sign}; {_USE_OBSERVE}")
    if mode == Mode.OBSERVE and not await kueue_version(client):
        raise VisibilityError(
            f"observe mode needs Kueue, and the cluster does not serve {KUEUE_GROUP} v1beta2 or "
            "v1beta1; nothing was changed. Install Kueue first, or use --mode admit"
        )
    if cert_manager and not await client.find(f"/apis/{CERTIFICATE.api_version}"):
        raise VisibilityError(
            f"the cluster does not serve {CERTIFICATE.api_version}; nothing was changed. "
            "Install cert-manager first, or leave out --cert-manager"
        )

    stale = await installed_among(client, others)
    stops_admitting = has_admitted(stale) and not await sign_of_kueue(client)
    await permissions.require(
        client, access_to_remove(stale) + (FINALIZER_ACCESS if stops_admitting else [])
    )
    steps = [(manifest, await _dry_run(client, manifest, live)) for manifest, live in found]
    return InstallPlan(steps, stale, stops_admitting)


def essential(manifests: list[Manifest]) -> list[Manifest]:
    return [each for each in manifests if each.kind not in FLOW_CONTROL]


async def _find(client: Client, manifest: Manifest) -> Document | None:
    try:
        return await client.find(manifest.path)
    except ApiError as error:
        if error.code == 403 and manifest.kind in FLOW_CONTROL:
            return None
        raise


async def installed_among(client: Client, manifests: list[Manifest]) -> list[Manifest]:
    """The manifests whose objects exist and are ours, in the order to remove them."""
    return [
        manifest
        for manifest in reversed(manifests)
        if (live := await _find(client, manifest))
        and is_ours(live)
        and "deletionTimestamp" not in live["metadata"]
    ]


def is_new_enough(git_version: str) -> bool:
    return is_at_least(git_version, OLDEST_KUBERNETES)


def require_version(git_version: str) -> None:
    if not is_new_enough(git_version):
        oldest = ".".join(map(str, OLDEST_KUBERNETES))
        raise VisibilityError(
            f"Kubernetes {oldest} or later is needed, and the cluster runs "
            f"{git_version or 'an unknown version'}; nothing was changed"
        )


async def _settled(client: Client, manifest: Manifest, report: Report) -> Document | None:
    """The live object, once any deletion that is under way has ended."""
    live = await _find(client, manifest)
    if live and "deletionTimestamp" in live["metadata"]:
        report(f"Waiting for the deletion of {manifest} to finish")
        await until_gone(client, manifest)
        return await client.find(manifest.path)
    return live


def _left_alone(manifest: Manifest, live: Document) -> bool:
    """Whether it is the administrator's: the settings, or a namespace that they prepared."""
    return manifest.kind == CONFIG_MAP or (manifest.kind == NAMESPACE and not is_ours(live))


def _require_ours(manifest: Manifest, live: Document | None, mode: Mode) -> None:
    if live and not is_ours(live) and not _left_alone(manifest, live):
        like_kueue = mode == Mode.ADMIT and manifest.kind in (CRD, *REGISTRATIONS)
        advice = _USE_OBSERVE if like_kueue else "nothing was changed"
        raise VisibilityError(f"{manifest} exists and is not ours; {advice}")
    # Not the CRDs: they keep Helm's label after the release is gone.
    if live and manifest.kind == SERVICE and is_helms(live):
        raise VisibilityError("Helm made this installation; nothing was changed. Use helm upgrade")


async def _dry_run(client: Client, manifest: Manifest, live: Document | None) -> Action:
    """Applies as a dry run, which also meets RBAC's escalation check and the cluster's policies."""
    if live and _left_alone(manifest, live):
        return Action.NONE
    try:
        result = await client.apply(manifest.path, manifest.body, {"dryRun": "All"})
    except ApiError as error:
        # Its namespace or its role comes earlier in the same installation.
        if error.code == 404 and not live:
            return Action.CREATE
        # So does a FlowSchema's priority level. Only the real write can tell.
        if manifest.kind in FLOW_CONTROL:
            return Action.UPDATE if live else Action.CREATE
        raise VisibilityError(f"cannot apply {manifest}: {error}; nothing was changed") from error
    if not live:
        return Action.CREATE
    return Action.NONE if _content(result) == _content(live) else Action.UPDATE


def _content(live: Document) -> Document:
    metadata = {key: live["metadata"].get(key) for key in ("labels", "annotations")}
    return {**live, "metadata": metadata, "status": None}
