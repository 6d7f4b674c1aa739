"""Which version of each of Kueue's kinds a cluster serves."""

from visibility.cluster.client import Client
from visibility.model.names import KUEUE_GROUP

# Newest first. Cohort was the last of the kinds we read to leave v1alpha1.
_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")


async def served_versions(client: Client) -> dict[str, str]:
    """The newest apiVersion that we can read, by plural. A kind that is not served is left out."""
    served: dict[str, str] = {}
    for version in _VERSIONS:
        discovery = await client.find(f"/apis/{KUEUE_GROUP}/{version}") or {}
        for resource in discovery.get("resources") or ():
            served.setdefault(resource["name"], f"{KUEUE_GROUP}/{version}")
    return served
