"""`visibility uninstall`: removes what is ours, in an order that is safe to interrupt."""

import asyncio
import time
from enum import Enum, auto

from visibility.controllers import history
from visibility.errors import VisibilityError
from visibility.install import handover, leases, permissions
from visibility.install.find_kueue import sign_of_kueue
from visibility.install.install import remove
from visibility.install.kinds import CLUSTER_ROLE, POLICY, POLICY_BINDING
from visibility.install.manifests import CERTIFICATE_SECRET, Manifest, load_all
from visibility.install.permissions import Access, access_to, access_to_remove
from visibility.install.plan import essential, installed_among
from visibility.install.state import has_our_crds
from visibility.install.stored_settings import stored_registry
from visibility.install.waiting import POLL_SECONDS, Report
from visibility.jobframework.registry import Registry
from visibility.kube.client import Client
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.names import LAST_GOOD_SETTINGS_CONFIG_MAP, LEASE, NAMESPACE, SETTINGS_KEY

_LEASE_PATH = kinds.LEASE.path(NAMESPACE, LEASE)
# What the server makes for itself.
_SERVER_STATE = (
    (kinds.LEASE, LEASE),
    (kinds.SECRET, CERTIFICATE_SECRET),
    (kinds.CONFIG_MAP, history.NAME),
    (kinds.CONFIG_MAP, LAST_GOOD_SETTINGS_CONFIG_MAP),
)
_SERVER_STATE_ACCESS = [
    Access("get", kinds.LEASE, NAMESPACE, LEASE),
    *(Access("delete", kind, NAMESPACE, name) for kind, name in _SERVER_STATE),
]


class WaitingJobs(Enum):
    RELEASE = auto()
    KEEP = auto()


async def uninstall(
    client: Client, choice: WaitingJobs | None, *, keep_namespace: bool = False, report: Report
) -> None:
    kept = (kinds.CRD, kinds.NAMESPACE) if keep_namespace else (kinds.CRD,)
    known = [manifest for manifest in load_all() if manifest.kind not in kept]
    await permissions.require(client, access_to(essential(known), "get"))
    installed = await installed_among(client, known)
    # The settings are about to be deleted.
    registry = await stored_registry(client)
    if not installed:
        report(f"Queue Visibility is not installed at {client.host}.")
        # Whoever deleted the objects by other means has left the finalizers.
        if await has_our_crds(client) and not await sign_of_kueue(client):
            await permissions.require(client, _access_to_hand_over(choice))
            await _hand_over(client, registry, choice, report)
        return

    # In observe mode, and once Kueue has taken over, the finalizers and held Jobs are Kueue's.
    admitting = handover.has_admitted(installed) and not await sign_of_kueue(client)
    needed = access_to_remove(installed) + _SERVER_STATE_ACCESS
    await permissions.require(client, needed + (_access_to_hand_over(choice) if admitting else []))
    # Also with a choice, so that a kind that we may not list stops us before anything is removed.
    jobs = await handover.waiting_jobs(client, registry) if admitting else []
    if jobs and choice is None:
        raise VisibilityError(
            f"{handover.count_jobs(jobs)} would never start; nothing was changed. Use "
            "'visibility uninstall' with --release-jobs to start them now regardless of quota, "
            "or with --keep-suspended"
        )

    await _show_edited_settings(client, known, report)
    policies = [each for each in installed if each.kind in (POLICY, POLICY_BINDING)]
    roles = [each for each in installed if each.kind == CLUSTER_ROLE]
    lease = await client.find(_LEASE_PATH)
    await remove(client, [each for each in installed if each not in policies + roles], report)
    if admitting and lease and leases.may_be_held(lease):
        report("Waiting for the server to stop writing")
        await _until_abandoned(client, lease)
    # The namespace may stay, and would keep these.
    for kind, name in _SERVER_STATE:
        await client.delete(kind.path(NAMESPACE, name))
    await remove(client, policies, report)

    if admitting:
        await _hand_over(client, registry, choice, report)
    elif choice == WaitingJobs.RELEASE:
        report("No Job was released: it is Kueue that holds them")
    await remove(client, roles, report)
    report("Uninstalled. The CRDs, queues, Workloads and Jobs were kept.")


def _access_to_hand_over(choice: WaitingJobs | None) -> list[Access]:
    release = handover.RELEASE_ACCESS if choice == WaitingJobs.RELEASE else []
    return handover.FINALIZER_ACCESS + release


async def _hand_over(
    client: Client, registry: Registry, choice: WaitingJobs | None, report: Report
) -> None:
    await handover.remove_finalizers(client, registry, report)
    if choice == WaitingJobs.RELEASE:
        await handover.release_jobs(client, registry, report)
    else:
        await handover.report_waiting_jobs(client, registry, report)


async def _show_edited_settings(client: Client, known: list[Manifest], report: Report) -> None:
    (default,) = (manifest for manifest in known if manifest.kind == kinds.CONFIG_MAP)
    live = await client.find(default.path) or {}
    if settings := (live.get("data") or {}).get(SETTINGS_KEY):
        report(f"The settings in {default} were:")
        for line in settings.splitlines():
            report(f"    {line}")


async def _until_abandoned(client: Client, lease: Document) -> None:
    """Waits for the leader to stop writing, which it does one lease duration after a renewal."""
    duration = leases.duration(lease)
    started = renewed = time.monotonic()
    while time.monotonic() - renewed < duration:
        await asyncio.sleep(POLL_SECONDS)
        latest = await client.find(_LEASE_PATH)
        if latest is None or latest["spec"] == lease["spec"]:
            continue
        if not leases.may_be_held(latest):
            return
        lease, renewed = latest, time.monotonic()
        if renewed - started > 3 * duration:
            raise VisibilityError(
                f"the server {lease['spec']['holderIdentity']} still runs with rights of its own; "
                "stop it, then uninstall again"
            )
