"""Which version of a kind a cluster serves."""

from collections.abc import Sequence

from visibility.kube.client import Client
from visibility.model.kinds import Kind

# Newest first. Cohort was the last of the kinds we read to leave v1alpha1.
KUEUE_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")


async def served_as(client: Client, kind: Kind, versions: Sequence[str]) -> Kind | None:
    """The kind in the first of these versions that discovery has it in."""
    group = kind.api_version.split("/")[0]
    for version in versions:
        discovery = await client.find(f"/apis/{group}/{version}") or {}
        if any(each["name"] == kind.plural for each in discovery.get("resources") or ()):
            return kind._replace(api_version=f"{group}/{version}")
    return None
