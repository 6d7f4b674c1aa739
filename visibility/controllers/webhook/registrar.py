"""Keeps the webhook configurations in step with the settings, default queues and limits."""

import asyncio
from collections.abc import Callable, Hashable

from visibility.cache.table import either
from visibility.controllers.context import LeaderContext
from visibility.controllers.webhook.additions import with_additions
from visibility.controllers.webhook.last_call import register_last_call
from visibility.controllers.webhook.registration import WebhookEntry, coverage, webhooks
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.kube.informers.watch import on_change
from visibility.model import kinds, names
from visibility.model.kueue.limits import Limit
from visibility.model.kueue.queues import LocalQueue
from visibility.model.meta import Key

_KEY = ("", names.APP)
_SHIPPED = {kinds.MUTATING_WEBHOOKS: "mutate-jobs", kinds.VALIDATING_WEBHOOKS: "validate-jobs"}
# kube-apiserver learns of a configuration through a watch of its own.
_SETTLE_SECONDS = 0.5
# For a change that the watches have missed.
_RESYNC_SECONDS = 120.0


class Registrar:
    def __init__(self, leader: LeaderContext, on_covered: Callable[[set[Hashable]], None]) -> None:
        self._client = leader.client
        self._snapshot = leader.snapshot
        self._on_covered = on_covered
        self._queue = WorkQueue("the webhook configuration", self._reconcile, workers=1)
        leader.follow(leader.store.local_queues, self._local_queue_changed)
        leader.follow_limits(self._limit_changed)
        leader.follow_settings(lambda: self._queue.add(_KEY))
        self._queue.add(_KEY)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            # Installing again, or an admin, may reset the configurations.
            for kind in _SHIPPED:
                tasks.create_task(
                    on_change(self._client, kind.path(), names.APP, lambda: self._queue.add(_KEY))
                )
            await self._queue.run()

    def _local_queue_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        same = old and new and old.stopped == new.stopped
        if either(old, new).name == names.DEFAULT_QUEUE and not same:
            self._queue.add(_KEY)

    def _limit_changed(self, old: Limit | None, new: Limit | None) -> None:
        if not (old and new and old.generation == new.generation):
            self._queue.add(_KEY)

    async def _reconcile(self, key: Key) -> None:
        self._queue.add_after(key, _RESYNC_SECONDS)
        if not self._snapshot.store.settings_known:
            return
        wanted = coverage(self._snapshot)
        if any([await self._register(kind, wanted.entries) for kind in _SHIPPED]):
            await asyncio.sleep(_SETTLE_SECONDS)
        self._on_covered(wanted.limits)

    async def _register(self, kind: kinds.Kind, entries: list[WebhookEntry]) -> bool:
        """Brings one configuration up to date, and returns whether anything changed."""
        path = kind.path(name=names.APP)
        live = await self._client.find(path) or {}
        stored = {webhook["name"]: webhook for webhook in live.get("webhooks") or ()}
        if (shipped := stored.get(f"{_SHIPPED[kind]}.{names.GROUP}")) is None:
            # With a Deployment, they are registered only once the server is ready.
            self._on_covered(set())
            raise NotYetError
        wanted = webhooks(self._snapshot, shipped, entries, kind == kinds.MUTATING_WEBHOOKS)
        if kind == kinds.MUTATING_WEBHOOKS:
            await register_last_call(self._client, live, wanted)
        wanted, annotations = with_additions(live, wanted)
        is_noted = annotations.items() <= (live["metadata"].get("annotations") or {}).items()
        if is_noted and stored == {webhook["name"]: webhook for webhook in wanted}:
            return False
        metadata = {
            "resourceVersion": live["metadata"]["resourceVersion"],
            "annotations": annotations,
        }
        await self._client.patch(path, {"metadata": metadata, "webhooks": wanted})
        return True
