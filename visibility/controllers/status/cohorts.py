"""Writes each Cohort's share into its status, under fair sharing."""

import asyncio

from visibility.cache.table import either
from visibility.controllers.context import LeaderContext
from visibility.controllers.status.queue_status import weighted_share
from visibility.controllers.workqueue import WorkQueue
from visibility.kube.writes import update
from visibility.model import kinds
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key

_PAUSE = 0.1
_INTERVAL = 1.0


class CohortController:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._snapshot = leader.snapshot
        self._queue = WorkQueue("Cohort", self._write, workers=1)
        leader.follow(leader.store.workloads, self._workload_changed)
        leader.follow(leader.store.cohorts, lambda old, new: self._queue.add(either(old, new).key))
        leader.follow_quota(self._revisit_all)
        leader.follow_settings(self._revisit_all)

    async def run(self) -> None:
        self._revisit_all()
        await self._queue.run()

    def _revisit_all(self) -> None:
        self._queue.add_all(self._snapshot.store.cohorts)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload in (old, new) if self._snapshot.store.settings.fair_sharing else ():
            name = workload.admission.cluster_queue if workload and workload.admission else ""
            if node := self._snapshot.quota.queues.get(name):
                for cohort in node.ancestors():
                    self._queue.add_after(("", cohort.name), _INTERVAL)

    async def _write(self, key: Key) -> None:
        snapshot = self._snapshot
        if cohort := snapshot.store.cohorts.find(key):
            sharing = weighted_share(snapshot, snapshot.quota.cohorts[cohort.name])
            if (sharing or {}).get("weightedShare") != cohort.weighted_share:
                status = {"status": {"fairSharing": sharing}}
                await update(self._leader.client, kinds.COHORT, cohort, status, "status")
                await asyncio.sleep(_PAUSE)
