"""Runs the checks in the order of dependence, so that the first to fail is the cause."""

from collections.abc import Awaitable, Callable

from visibility.errors import VisibilityError
from visibility.install.doctor import (
    aggregation,
    integrations,
    prerequisites,
    rbac,
    server,
    service,
    webhook,
)
from visibility.install.doctor.findings import BrokenError, Installation, UncheckedError
from visibility.install.waiting import Report
from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError

# Each returns what it found to be in order.
CHECKS: dict[str, Callable[[Installation], Awaitable[str]]] = {
    "CRDs": prerequisites.check_crds,
    "Kueue": prerequisites.check_kueue,
    "RBAC": rbac.check_rbac,
    "Front proxy": aggregation.check_front_proxy,
    "Service": service.check_service,
    "APIService": aggregation.check_api_services,
    "Proxied request": aggregation.check_proxied_request,
    "Sync": server.check_sync,
    "Webhook": webhook.check_webhook,
    "Leader": server.check_leader,
    "Certificate": server.check_certificate,
    "Settings": server.check_settings,
    "Integrations": integrations.check_integrations,
}


async def doctor(client: Client, report: Report) -> None:
    """Reports on each hop. Raises VisibilityError unless all were checked and work."""

    def say(verdict: str, text: object) -> None:
        report(f"{verdict:<6}{hop:<17}{text}")

    unchecked = []
    try:
        hop = "Cluster"
        say("ok", await prerequisites.check_cluster(client))
        hop = "Installation"
        installation = await prerequisites.find_installation(client)
        host = installation.external_host
        where = f"served from {host}" if host else "in a Deployment"
        say("ok", f"{installation.mode} mode, {where}")
        for hop, check in CHECKS.items():
            try:
                say("ok", await check(installation))
            except (UncheckedError, ClusterError) as error:
                forbidden = isinstance(error, ApiError) and error.code == 403
                say("?", f"{'You lack a permission: ' if forbidden else ''}{error}")
                unchecked.append(hop)
    except BrokenError as broken:
        say("FAIL", broken)
        report(f"Fix: {broken.fix}")
        raise VisibilityError(f"the first hop that fails is {hop}") from None
    if unchecked:
        raise VisibilityError(f"found no fault, but could not check {', '.join(unchecked)}")
    report("Every hop works.")
