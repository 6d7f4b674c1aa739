"""Notices Kueue. Two controllers admitting the same Workloads would each spend the whole quota."""

from visibility.install.leases import may_be_held
from visibility.install.manifests import is_ours
from visibility.install.state import KUEUE_VERSIONS
from visibility.kube.client import Client
from visibility.model.document import Document
from visibility.model.kinds import API_SERVICE, CRD, LEASE, MUTATING_WEBHOOKS
from visibility.model.names import KUEUE_GROUP, KUEUE_VISIBILITY_GROUP

KUEUE_LEASE = f"c1f6bfd2.{KUEUE_GROUP}"
_WEBHOOK_PATH_PREFIX = "/mutate-kueue-x-k8s-io-"


async def sign_of_kueue(client: Client) -> str | None:
    """The strongest sign that Kueue runs in this cluster, as a clause for a message, or None.

    The Lease alone would miss a Kueue that is restarting or has leader election turned off.
    """
    for look in (_lease, _webhook, _objects):
        if sign := await look(client):
            return sign
    return None


async def _lease(client: Client) -> str | None:
    for lease in await client.items(
        LEASE.path(), {"fieldSelector": f"metadata.name={KUEUE_LEASE}"}
    ):
        if may_be_held(lease):
            where = f"{lease['metadata']['namespace']}/{KUEUE_LEASE}"
            return f"Kueue's Lease {where} is held by {lease['spec']['holderIdentity']}"
    return None


async def kueue_webhooks(client: Client) -> list[Document]:
    """The MutatingWebhookConfigurations that call Kueue. Their names depend on the Helm release."""
    configurations = await client.items(MUTATING_WEBHOOKS.path())
    return [each for each in configurations if any(map(_calls_kueue, each.get("webhooks") or []))]


async def _webhook(client: Client) -> str | None:
    for configuration in await kueue_webhooks(client):
        return f"MutatingWebhookConfiguration {configuration['metadata']['name']} calls Kueue"
    return None


def _calls_kueue(webhook: Document) -> bool:
    config = webhook["clientConfig"]
    return _WEBHOOK_PATH_PREFIX in (config.get("url") or config["service"].get("path", ""))


async def _objects(client: Client) -> str | None:
    named = [(API_SERVICE, f"{version}.{KUEUE_VISIBILITY_GROUP}") for version in KUEUE_VERSIONS]
    named += [(CRD, f"{plural}.{KUEUE_GROUP}") for plural in ("workloads", "clusterqueues")]
    for kind, name in named:
        if (live := await client.find(kind.path(name=name))) and not is_ours(live):
            return f"{kind.name} {name} is not ours"
    return None
