"""The settings that an installation has stored, as its server reads them."""

from visibility.jobframework.registry import Registry
from visibility.kube.client import Client
from visibility.kube.errors import ApiError
from visibility.model import kinds, names
from visibility.model.kueue.catalog import ConfigMap, parse_config_map
from visibility.model.settings import Settings
from visibility.model.settings.stored import read_copy, read_settings


async def config_map(client: Client, name: str) -> ConfigMap | None:
    document = await client.find(kinds.CONFIG_MAP.path(names.NAMESPACE, name))
    return parse_config_map(document) if document else None


async def stored_registry(client: Client) -> Registry:
    """The kinds that admit mode queues, by the last good settings; by default if there are none."""
    source = await config_map(client, names.SETTINGS_CONFIG_MAP)
    good = read_settings(source, names.Mode.ADMIT).good
    try:
        good = good or read_copy(await config_map(client, names.LAST_GOOD_SETTINGS_CONFIG_MAP))
    except ApiError as error:
        if error.code != 403:
            raise
    return Registry((good.settings if good else Settings()).integrations)
