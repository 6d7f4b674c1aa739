"""Checks what a server needs before it can start: the cluster, the CRDs, and Kueue or none."""

from visibility.install.doctor.findings import BrokenError, Installation
from visibility.install.find_kueue import sign_of_kueue
from visibility.install.kueue_settings import USUAL_NAME, find_kueue_settings
from visibility.install.manifests import is_helms, load
from visibility.install.plan import OLDEST_KUBERNETES, is_new_enough
from visibility.install.state import SERVICE_PATH, kueue_version, mode_of
from visibility.install.waiting import condition
from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.kube.informers.served import KUEUE_VERSIONS, served_as
from visibility.model.document import Document
from visibility.model.kinds import ADMISSION_CHECK, API_SERVICE, CLUSTER_QUEUE, CRD, Kind
from visibility.model.kueue.catalog import parse_admission_check
from visibility.model.kueue.queues import parse_cluster_queue
from visibility.model.names import APP, GROUP, KUEUE_GROUP, NAMESPACE, Mode


async def check_cluster(client: Client) -> str:
    try:
        version = (await client.get("/version")).get("gitVersion", "")
    except ClusterError as error:
        raise BrokenError(
            str(error), "Check --kubeconfig, --context and your login, until kubectl works."
        ) from error
    if not is_new_enough(version):
        oldest = ".".join(map(str, OLDEST_KUBERNETES))
        raise BrokenError(f"It runs Kubernetes {version}.", f"Upgrade it to {oldest} or later.")
    return f"Kubernetes {version} at {client.host}"


async def find_installation(client: Client) -> Installation:
    try:
        service = await client.find(SERVICE_PATH)
    except ApiError as error:
        raise BrokenError(str(error), "Use a cluster administrator's kubeconfig.") from error
    if service and (mode := mode_of(service)):
        reinstall = (
            "Run helm upgrade with the values that you installed with."
            if is_helms(service)
            else "Run 'visibility install' as before, or apply your overlay again."
        )
        return Installation(client, mode, service, load(mode), reinstall)
    if await client.find(API_SERVICE.path(name=f"v1.{GROUP}")):
        raise BrokenError(
            f"APIService v1.{GROUP} is registered, but Service {NAMESPACE}/{APP} is gone or has "
            "lost its label or mode. Without it, no namespace can finish deleting.",
            "Install again, or remove the rest with 'visibility uninstall'.",
        )
    raise BrokenError(
        "Queue Visibility is not installed.", "Run 'visibility install', or check --context."
    )


async def check_crds(installation: Installation) -> str:
    if installation.mode is Mode.OBSERVE:
        if version := await kueue_version(installation.client):
            return f"Kueue serves {version}"
        raise BrokenError(
            f"The cluster serves no {KUEUE_GROUP} v1beta2 or v1beta1 to observe.",
            "Install Kueue, or switch to admit mode.",
        )
    for manifest in (manifests := installation.shipped(CRD)):
        live = await installation.live(manifest)
        if "deletionTimestamp" in live["metadata"]:
            raise BrokenError(
                f"{manifest} is being deleted, with every object of its kind.",
                "That cannot be stopped. Save the objects that are left, run 'visibility "
                "uninstall' to remove their finalizers, and install again.",
            )
        served = {version["name"] for version in live["spec"]["versions"] if version["served"]}
        if missing := {version["name"] for version in manifest.body["spec"]["versions"]} - served:
            # Kueue's own may be older than ours, and then installing again is not the cure.
            await check_kueue(installation)
            raise BrokenError(f"{manifest} does not serve {min(missing)}.", installation.reinstall)
        if condition(live, "Established").get("status") != "True":
            raise BrokenError(
                f"{manifest} is not established: {condition(live, 'NamesAccepted').get('message')}",
                "Rename or remove the CRD that has taken its name.",
            )
    return f"all {len(manifests)} are established"


async def check_kueue(installation: Installation) -> str:
    if installation.mode is Mode.OBSERVE:
        if await sign_of_kueue(installation.client):
            return f"it admits, and we only read; {await _kueue_settings(installation.client)}"
        raise BrokenError(
            "There is no sign of it, so nothing admits. The CRDs are those that admit mode left.",
            "Install Kueue, or switch to admit mode.",
        )
    if sign := await sign_of_kueue(installation.client):
        raise BrokenError(
            f"{sign}. Two admission loops would hand out the same quota twice.",
            "Switch to observe mode, or uninstall one of the two.",
        )
    return "no sign of it"


async def _kueue_settings(client: Client) -> str:
    kueue, advice = await find_kueue_settings(client), "copy what it sets into our settings"
    if kueue is None:
        return f"its configuration was not found, so {advice}"
    if kueue.problem:
        return f"its {kueue.source} cannot be used ({kueue.problem}), so {advice}"
    text = f"its configuration is in {kueue.source}"
    if not kueue.source.endswith(f"/{USUAL_NAME}"):
        text += f", which ServiceAccount {APP} needs a Role to get"
    unmodelled = [*(f"the feature gate {gate}" for gate in kueue.gates), *kueue.unmodelled]
    checks = map(parse_admission_check, await _items(client, ADMISSION_CHECK))
    queues = map(parse_cluster_queue, await _items(client, CLUSTER_QUEUE))
    unmodelled += sorted({feature for each in (*checks, *queues) for feature in each.unsupported})
    return text + (f"; not modelled: {'; '.join(unmodelled)}" if unmodelled else "")


async def _items(client: Client, kind: Kind) -> list[Document]:
    served = await served_as(client, kind, KUEUE_VERSIONS)
    return await client.items(served.path()) if served else []
