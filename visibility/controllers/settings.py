"""Applies the settings on every replica, reports on them, and keeps a copy of the last good ones.

Any replica writes the copy, since it may be the only one that saw the last good edit.
"""

import logging

from visibility.cache.cache import Cache
from visibility.cache.table import Table
from visibility.controllers.context import LeaderContext
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.kube.client import Client
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kueue.catalog import ConfigMap, parse_config_map
from visibility.model.meta import Key, Record
from visibility.model.settings import Settings, unknown_settings
from visibility.model.settings.of_kueue import KueueSettings, overridden
from visibility.model.settings.stored import (
    GoodSettings,
    consequence,
    newest,
    read_copy,
    read_settings,
)

log = logging.getLogger(__name__)

_INVALID = "InvalidSettings"
_SOURCE = (names.NAMESPACE, names.SETTINGS_CONFIG_MAP)
_COPY = (names.NAMESPACE, names.LAST_GOOD_SETTINGS_CONFIG_MAP)
_SERVICE_PATH = kinds.Kind("v1", "Service", "services").path(names.NAMESPACE, names.APP)


class SettingsLoader:
    def __init__(
        self, client: Client, cache: Cache, source: Table[ConfigMap], copy: Table[ConfigMap]
    ) -> None:
        self._client = client
        self._cache = cache
        self._source = source
        self._copy = copy
        self._last_good: GoodSettings | None = None
        self._synced = False
        self._saves = WorkQueue("ConfigMap", self._save, workers=1)
        self.complaint: tuple[str, str] | None = None
        """An Event's reason and message, while the stored settings are not all in force."""
        source.subscribe(self._load)
        copy.subscribe(self._load)

    @property
    def valid(self) -> bool:
        return self.complaint is None or self.complaint[0] != _INVALID

    async def run(self) -> None:
        """Keeps the copy current. Run it once both tables are in sync, or it may complain early."""
        self._synced, self.complaint = True, None
        self._load(None, None)
        await self._saves.run()

    def load(self) -> None:
        """Applies what the tables hold, for a caller that stores nothing."""
        self._load(None, None)

    def follow_kueue(self, kueue: KueueSettings | None) -> None:
        """Takes up Kueue's own configuration, for all that our settings leave out."""
        store = self._cache.store
        if kueue != store.kueue:
            store.kueue, store.revision = kueue, store.revision + 1
            if kueue and kueue.problem:
                log.warning("cannot use Kueue's %s: %s", kueue.source, kueue.problem)
            elif kueue:
                log.info("following Kueue's %s", kueue.source)
            self._load(None, None)

    def report_during(self, leader: LeaderContext) -> None:
        reported: object = None

        def report(old: ConfigMap | None, new: ConfigMap | None) -> None:
            nonlocal reported
            about = self._source.find(_SOURCE) or Record(namespace=_SOURCE[0], name=_SOURCE[1])
            if self.complaint and reported != (about, self.complaint):
                leader.events.record(kinds.CONFIG_MAP, about, *self.complaint, warning=True)
            reported = (about, self.complaint)

        leader.follow(self._source, report)
        leader.follow(self._copy, report)
        report(None, None)

    def _load(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        mode, copy = self._cache.store.mode, read_copy(self._copy.find(_COPY))
        good, problem, ignored = read_settings(self._source.find(_SOURCE), mode)
        last_good = self._last_good = good or newest(copy, self._last_good)

        complaint, settings = None, last_good.settings if last_good else Settings()
        if problem and (effect := consequence(problem, last_good, mode)):
            complaint = (_INVALID, f"{effect}: {problem}")
            settings = settings if last_good else unknown_settings(mode)
        elif ignored:
            complaint = ("Unsupported", f"Settings without effect: {', '.join(ignored)}")
        settings = overridden(
            self._cache.store.kueue, settings, last_good.text if last_good else ""
        )
        if settings != self._cache.store.settings:
            self._cache.configure(settings)
            if self._cache.store.settings_known:
                log.info("new settings are in force")
        if self._synced and complaint and complaint != self.complaint:
            log.warning("%s", complaint[1])
        self.complaint = complaint
        if last_good and last_good != copy:
            self._saves.add(_COPY)

    async def _save(self, key: Key) -> None:
        """Writes the copy on the version that it read first, so older never replaces newer."""
        stored = await self._client.find(kinds.CONFIG_MAP.path(*_COPY))
        source = await self._client.find(kinds.CONFIG_MAP.path(*_SOURCE))
        copy = read_copy(parse_config_map(stored) if stored else None)
        live = read_settings(parse_config_map(source) if source else None, self._cache.store.mode)
        wanted = live.good or newest(copy, self._last_good)
        if wanted is None or wanted == copy:
            return
        if (service := await self._client.find(_SERVICE_PATH)) is None:
            # We are being uninstalled, and must leave nothing behind.
            raise NotYetError
        body = _copy_of(wanted, service)
        if stored:
            body["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"]
            await self._client.replace(kinds.CONFIG_MAP.path(*_COPY), body)
        else:
            await self._client.create(kinds.CONFIG_MAP.path(names.NAMESPACE), body)


def _copy_of(good: GoodSettings, service: Document) -> Document:
    # With an owner, the copy goes however we are removed, and no later installation inherits it.
    owner = {"apiVersion": "v1", "kind": "Service", "name": names.APP}
    metadata = {
        "name": names.LAST_GOOD_SETTINGS_CONFIG_MAP,
        "labels": {"app.kubernetes.io/name": names.APP},
        "ownerReferences": [owner | {"uid": service["metadata"]["uid"]}],
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": good.data}
