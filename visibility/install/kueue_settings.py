"""Finds and reads Kueue's configuration, in whichever namespace Kueue is installed."""

from visibility.install.find_kueue import kueue_webhooks
from visibility.kube.client import Client
from visibility.kube.errors import ApiError
from visibility.kube.informers.watch import only
from visibility.model.kinds import CONFIG_MAP
from visibility.model.kueue.catalog import parse_config_map
from visibility.model.settings.of_kueue import KueueSettings, read_kueue_settings

USUAL_NAME = "kueue-manager-config"
_USUAL_NAMESPACE = "kueue-system"
_WEBHOOKS_SUFFIX, _CONFIG_SUFFIX = "-mutating-webhook-configuration", "-manager-config"


async def find_kueue_settings(client: Client) -> KueueSettings | None:
    """None if nothing shows that there is any. Raises ClusterError.

    Any tenant can make a ConfigMap of that name, so the namespace is the one that Kueue's webhooks
    are sent to. Only where they name none does a ConfigMap count for itself.
    """
    for configuration in await kueue_webhooks(client):
        services = (hook["clientConfig"].get("service") for hook in configuration["webhooks"])
        if service := next(filter(None, services), None):
            release, suffix, _ = configuration["metadata"]["name"].partition(_WEBHOOKS_SUFFIX)
            name = release + _CONFIG_SUFFIX if suffix else USUAL_NAME
            return await _read(client, service["namespace"], name)
    found = [
        parse_config_map(each) for each in await client.items(CONFIG_MAP.path(), only(USUAL_NAME))
    ]
    found = [each for each in found if each.namespace == _USUAL_NAMESPACE] or found
    if found[1:]:
        return KueueSettings(f"ConfigMap {USUAL_NAME}", problem="several namespaces have one")
    return read_kueue_settings(found[0]) if found else None


async def _read(client: Client, namespace: str, name: str) -> KueueSettings:
    try:
        return read_kueue_settings(
            parse_config_map(await client.get(CONFIG_MAP.path(namespace, name)))
        )
    except ApiError as error:
        problems = {403: "it may not be read", 404: "it does not exist"}
        if error.code not in problems:
            raise
        return KueueSettings(f"ConfigMap {namespace}/{name}", problem=problems[error.code])
