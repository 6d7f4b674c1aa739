"""Asks whether the server may watch and start each kind that the settings have it queue."""

from visibility.install.doctor.findings import BrokenError, Installation
from visibility.install.doctor.rbac import refused_to_server
from visibility.install.stored_settings import stored_registry
from visibility.kube.informers.served import served_as
from visibility.model.kinds import Kind
from visibility.model.names import APP, NAMESPACE, Mode

_VERBS = ("get", "list", "watch", "patch")


async def check_integrations(installation: Installation) -> str:
    if installation.mode is Mode.OBSERVE:
        return "it is Kueue that queues"
    client, absent = installation.client, []
    enabled = (await stored_registry(client)).enabled
    for adapter in enabled.values():
        kind = adapter.kind
        rights = [{"verb": v, "group": kind.group, "resource": kind.plural} for v in _VERBS]
        if adapter.suspend_path and (refused := await refused_to_server(client, rights)):
            verbs = ", ".join(right["verb"] for right in refused)
            raise BrokenError(
                f"The server may not {verbs} {kind.plural}.{kind.group}, so none of them starts.",
                _grant(kind),
            )
        if kind.group and not await served_as(client, kind, [kind.api_version.rpartition("/")[2]]):
            absent.append(f"{kind.plural} in {kind.api_version}")
    waits = f"; the cluster does not serve {', '.join(absent)} yet" if absent else ""
    return f"{', '.join(enabled)}{waits}"


def _grant(kind: Kind) -> str:
    role, verbs = f"{APP}-{kind.plural}", ",".join((*_VERBS, "delete"))
    return (
        f"Run: kubectl create clusterrole {role} --verb={verbs}"
        f" --resource={kind.plural}.{kind.group}"
        f" && kubectl create clusterrolebinding {role} --clusterrole={role}"
        f" --serviceaccount={NAMESPACE}:{APP}"
    )
