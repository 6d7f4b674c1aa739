"""Checks a server that can be reached: its sync, leader, certificate and settings."""

import asyncio
import time
from datetime import UTC, datetime

from visibility.install import leases
from visibility.install.doctor.findings import KUBECTL, READ_LOG, BrokenError, Installation
from visibility.install.kinds import CERTIFICATE
from visibility.install.manifests import PROVIDED_SECRET
from visibility.install.provided import parse_provided
from visibility.install.stored_settings import config_map
from visibility.install.waiting import POLL_SECONDS, condition
from visibility.kube.errors import ApiError
from visibility.model import kinds, names
from visibility.model.settings.stored import MISSING, consequence, read_copy, read_settings

# Longer than a leader takes to renew the Lease, or a waiting replica to take a free one.
RENEWAL_SECONDS = 7.0


async def check_sync(installation: Installation) -> str:
    path = f"/apis/{names.GROUP}/v1/clusterqueuesummaries"
    try:
        await installation.client.get(path, {"limit": 1})
    except ApiError as error:
        if error.code < 500:
            raise
        raise BrokenError(
            f"A queue read failed: {error}",
            f"If it has just started, wait. Otherwise one of its watches fails. {READ_LOG}",
        ) from error
    return "the replica that answered has caught up with the cluster"


async def check_leader(installation: Installation) -> str:
    """Finds the leader. An expired Lease is watched for a renewal: our clock may be wrong."""
    path = kinds.LEASE.path(names.NAMESPACE, names.LEASE)
    deadline, first = time.monotonic() + RENEWAL_SECONDS, None
    while True:
        lease = await installation.client.find(path) or {}
        spec = lease.get("spec") or {}
        first = spec if first is None else first
        if (holder := spec.get("holderIdentity")) and (spec != first or leases.is_fresh(lease)):
            return str(holder)
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(POLL_SECONDS)
    effect = ", so no Job is admitted" if installation.mode is names.Mode.ADMIT else ""
    if holder:
        raise BrokenError(
            f"{holder} has not renewed the Lease since {spec.get('renewTime')}{effect}.",
            f"If no replica takes over within a minute, run: {KUBECTL} delete lease {names.LEASE}",
        )
    raise BrokenError(f"No replica holds the Lease{effect}.", READ_LOG)


async def check_certificate(installation: Installation) -> str:
    client = installation.client
    if secret := await client.find(kinds.SECRET.path(names.NAMESPACE, PROVIDED_SECRET)):
        try:
            certificate = parse_provided(secret, datetime.now(UTC)).chain[0]
        except ValueError as error:
            raise BrokenError(
                f"The server uses its own in place of the one in Secret {PROVIDED_SECRET}: {error}",
                "Have it issued again, or delete that Secret.",
            ) from error
        return f"from Secret {PROVIDED_SECRET}, until {certificate.not_valid_after_utc:%Y-%m-%d}"
    if request := await client.find(CERTIFICATE.path(names.NAMESPACE, names.APP)):
        raise BrokenError(
            "The server uses its own, since cert-manager has issued none: "
            + (condition(request, "Ready").get("message") or "it has not seen the request"),
            f"Check that cert-manager runs, and see: {KUBECTL} describe certificate {names.APP}",
        )
    return "the server makes and renews its own"


async def check_settings(installation: Installation) -> str:
    source = await config_map(installation.client, names.SETTINGS_CONFIG_MAP)
    _, problem, ignored = read_settings(source, installation.mode)
    if problem:
        copy = read_copy(await config_map(installation.client, names.LAST_GOOD_SETTINGS_CONFIG_MAP))
        if effect := consequence(problem, copy, installation.mode):
            verb = "create" if problem == MISSING else "edit"
            fix = f"Run: {KUBECTL} {verb} configmap {names.SETTINGS_CONFIG_MAP}"
            if copy:
                fix += f" (ConfigMap {names.LAST_GOOD_SETTINGS_CONFIG_MAP} has those in force)"
            raise BrokenError(f"{effect}: {problem}", fix)
    return "valid" + (f"; without effect: {', '.join(ignored)}" if ignored else "")
