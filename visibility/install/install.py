"""`visibility install`: checks, then applies deploy/ in an order that is safe to interrupt."""

from visibility.install import handover
from visibility.install.kinds import (
    CERTIFICATE,
    DEPLOYMENT,
    FLOW_CONTROL,
    FLOW_SCHEMA,
    PRIORITY_LEVEL,
    REGISTRATIONS,
)
from visibility.install.manifests import PROVIDED_SECRET, Manifest, is_ours
from visibility.install.plan import Action, make_plan
from visibility.install.stored_settings import stored_registry
from visibility.install.target import External, Image
from visibility.install.waiting import Report, until_ready
from visibility.kube.client import Client
from visibility.kube.errors import ApiError
from visibility.model.kinds import CRD, SECRET
from visibility.model.names import NAMESPACE, Mode

_ASK_DOCTOR = ". Run 'visibility doctor' to learn why, then install again"


async def install(
    client: Client,
    mode: Mode,
    target: Image | External,
    *,
    cert_manager: bool = False,
    flow_control: bool = True,
    dry_run: bool = False,
    report: Report,
) -> None:
    plan = await make_plan(
        client, mode, target, report, cert_manager=cert_manager, flow_control=flow_control
    )
    if dry_run:
        for manifest, outcome in [*((each, "deleted") for each in plan.stale), *plan.steps]:
            report(f"{manifest} {outcome} (dry run)")
        if plan.stops_admitting:
            report("Finalizers removed from queues and Workloads (dry run)")
        return

    await remove(client, [each for each in plan.stale if each.name != handover.ADMIT_ROLE], report)
    lacks_level = False
    for manifest, action in plan.steps:
        if lacks_level and manifest.kind == FLOW_SCHEMA:
            continue
        if action != Action.NONE and not await _apply(client, manifest, report):
            lacks_level |= manifest.kind == PRIORITY_LEVEL and action == Action.CREATE
            continue
        report(f"{manifest} {action}")
        if manifest.kind == CRD:
            await until_ready(client, manifest)
        elif manifest.kind == DEPLOYMENT:
            # The registrations come next, and must not point at a server that is not there.
            report(f"Waiting for {manifest}")
            await until_ready(client, manifest, _ASK_DOCTOR)
    if plan.stops_admitting:
        registry = await stored_registry(client)
        await handover.remove_finalizers(client, registry, report)
        await handover.report_waiting_jobs(client, registry, report)
    await remove(client, [each for each in plan.stale if each.name == handover.ADMIT_ROLE], report)

    if isinstance(target, Image):
        for manifest, _ in plan.steps:
            if manifest.kind in REGISTRATIONS:
                await until_ready(client, manifest, _ASK_DOCTOR)
    report(f"Installed in {mode} mode.")
    if isinstance(target, External):
        _explain_external(mode, target, report)


async def _apply(client: Client, manifest: Manifest, report: Report) -> bool:
    """Whether it was applied. A refusal ends the installation, except for flow control."""
    try:
        await client.apply(manifest.path, manifest.body)
    except ApiError as error:
        if manifest.kind not in FLOW_CONTROL:
            raise
        report(f"Warning: going on without {manifest}, which was refused: {error}")
        return False
    return True


async def remove(client: Client, manifests: list[Manifest], report: Report) -> None:
    for manifest in manifests:
        await client.delete(manifest.path, {"propagationPolicy": "Background"})
        report(f"{manifest} deleted")
        if manifest.kind == CERTIFICATE:
            # cert-manager leaves the Secret behind, and the server would serve it until it expires.
            path = SECRET.path(NAMESPACE, PROVIDED_SECRET)
            if (live := await client.find(path)) and is_ours(live):
                await client.delete(path)


def _explain_external(mode: Mode, target: External, report: Report) -> None:
    local = target.host in ("localhost", "127.0.0.1")
    flags = f"--mode {mode} --port {target.port}" + ("" if local else " --bind-address 0.0.0.0")
    refusal = " and Jobs with a queue label are refused" if mode == Mode.ADMIT else ""
    report(f"Keep this running on {target.host}: visibility serve {flags}")
    report(f"While it is down, namespaces cannot finish deleting{refusal}.")
