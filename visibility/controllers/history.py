"""Every replica reads the learned history from its ConfigMap, and the leader writes it there."""

import asyncio
import contextlib
import logging

from visibility.cache.table import Table
from visibility.controllers.context import LeaderContext
from visibility.insight.estimates.estimator import Estimator
from visibility.insight.estimates.learning import stored
from visibility.kube.client import Client
from visibility.kube.errors import ApiError, ClusterError
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kueue.catalog import ConfigMap, parse_config_map
from visibility.pacing import Pacer

log = logging.getLogger(__name__)

NAME = "history"
KEY = "history.json"
DAMAGED_KEY = "damaged.json"

_CONFIG_MAP_BYTES = 1000 << 10
_LEAST_ROOM = 4 << 10
_PAUSE, _PAUSE_AFTER_FAILURE, _LAST_TRY = 2.0, 10.0, 1.0
# etcd keeps each version until it is compacted, so a large history is written less often.
_BYTES_PER_SECOND = 8 << 10


class _NotWritableError(Exception):
    """The ConfigMap holds something that a write would destroy, or has no room."""


class HistoryKeeper:
    def __init__(self, estimator: Estimator, source: Table[ConfigMap], namespace: str) -> None:
        self._estimator = estimator
        self._source = source
        self._namespace = namespace
        self._path = kinds.CONFIG_MAP.path(namespace, NAME)
        self._changed = asyncio.Event()
        self._saved: object = None
        self._refused = ""
        source.subscribe(lambda old, new: self._changed.set())

    async def read(self) -> None:
        """Takes in the stored history whenever it changes. Run it once the cache is in sync."""
        await Pacer().run(self._estimator.learn_from_finished())
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                await self._restore(self._stored.data if self._stored else {})
            except (stored.DamagedError, stored.NewerError) as error:
                log.warning("cannot use the stored history of run times: %s", error)

    async def write_during(self, leader: LeaderContext) -> None:
        pause = _PAUSE
        try:
            while True:
                await asyncio.sleep(pause)
                try:
                    pause = max(_PAUSE, await self.save(leader) / _BYTES_PER_SECOND)
                except ClusterError as error:
                    if not (isinstance(error, ApiError) and error.outdated):
                        log.warning("cannot store the history of run times: %s", error)
                        pause = _PAUSE_AFTER_FAILURE
        except asyncio.CancelledError:
            # The write is conditional and only adds, so it is safe even if the Lease is lost.
            with contextlib.suppress(ClusterError, TimeoutError):
                async with asyncio.timeout(_LAST_TRY):
                    await self.save(leader)
            raise

    async def save(self, leader: LeaderContext) -> int:
        """Stores the history if it has changed, and returns how many bytes that took."""
        history, seen = self._estimator.history, self._stored
        state = (history.revision, seen.resource_version if seen else "")
        if not history.revision or state == self._saved:
            return 0
        document = await leader.client.find(self._path)
        try:
            data = await self._merged(leader, document)
        except _NotWritableError as error:
            assert document is not None
            if self._refused != (version := document["metadata"]["resourceVersion"]):
                self._refused = version
                _complain(leader, document, "HistoryNotStored", f"It is left as it is: {error}")
            data = None
        if data and data != (document or {}).get("data"):
            written = await self._write(leader.client, document, data)
            self._saved = (state[0], written["metadata"]["resourceVersion"])
            return len(data[KEY])
        self._saved = state
        return 0

    @property
    def _stored(self) -> ConfigMap | None:
        return self._source.find((self._namespace, NAME))

    async def _merged(self, leader: LeaderContext, document: Document | None) -> dict[str, str]:
        """The data to write. What is stored stays: merged if it can be read, or else set aside."""
        data: dict[str, str] = dict((document or {}).get("data") or {})
        damage = ""
        try:
            await self._restore(data)
        except stored.NewerError as error:
            raise _NotWritableError(error) from error
        except stored.DamagedError as error:
            data[DAMAGED_KEY], damage = data[KEY], str(error)
        others = data | ((document or {}).get("binaryData") or {}) | {KEY: ""}
        room = _CONFIG_MAP_BYTES - sum(len(text.encode()) for text in others.values())
        if room < _LEAST_ROOM:
            raise _NotWritableError("what else it holds leaves no room")
        if document and damage:
            _complain(leader, document, "HistoryDamaged", f"It is moved to {DAMAGED_KEY}: {damage}")
        return data | {KEY: stored.encode(self._estimator.history, min(room, stored.MOST_BYTES))}

    async def _restore(self, data: dict[str, str]) -> None:
        if KEY in data:
            await Pacer().run(self._estimator.restore(stored.decode(data[KEY])))

    async def _write(
        self, client: Client, document: Document | None, data: dict[str, str]
    ) -> Document:
        if document:
            return await client.replace(self._path, document | {"data": data})
        metadata = {"name": NAME, "labels": {"app.kubernetes.io/name": names.APP}}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        return await client.create(kinds.CONFIG_MAP.path(self._namespace), body)


def _complain(leader: LeaderContext, document: Document, reason: str, message: str) -> None:
    about = parse_config_map(document)
    leader.events.record(kinds.CONFIG_MAP, about, reason, message, warning=True)
