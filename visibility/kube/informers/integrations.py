"""The watches of the job kinds besides batch/v1 Job, which follow the setting `integrations`.

They are apart from the others so that a missing CRD or permission costs only that kind. A kind that
is turned off stays watched until we have let go of its jobs.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from visibility.cache.store import Store
from visibility.jobframework.job import Job
from visibility.kube.client import Client
from visibility.kube.informers.informer import Informer
from visibility.model import names
from visibility.model.frameworks.shipped import PARENTS
from visibility.model.kueue.workload import Workload
from visibility.pacing import Pacer

log = logging.getLogger(__name__)

# The webhook may go on gating pods for a moment after their kind is turned off.
LINGER_SECONDS = 30.0
_POLL_SECONDS = 0.2
_MANAGED_PODS = {"labelSelector": f"{names.MANAGED_LABEL}=true"}


@dataclass
class _Watch:
    informer: Informer[Any]
    task: asyncio.Task[None]
    kept_until: float = 0


class IntegrationInformers:
    def __init__(
        self, client: Client, store: Store, max_staleness: float, period: Callable[[], float]
    ) -> None:
        self._client = client
        self._store = store
        self._max_staleness = max_staleness
        self._period = period
        self._watches: dict[str, _Watch] = {}
        self._workloads = Counter[str]()
        store.workloads.subscribe(self._workload_changed)

    async def run(self) -> None:
        jobs = self._store.jobs
        async with asyncio.TaskGroup() as tasks:
            # Pods of an incomplete group have no Workload to show that we once gated them.
            self._start(tasks, self._store.registry.adapters[names.POD_FRAMEWORK])
            while True:
                wanted, now = self._wanted(), time.monotonic()
                for framework, watch in list(self._watches.items()):
                    adapter = jobs.adapters[framework]
                    if now - watch.informer.reflector.as_of < self._max_staleness:
                        jobs.fresh.add(framework)
                    else:
                        jobs.fresh.discard(framework)
                    if framework in wanted:
                        watch.kept_until = now + LINGER_SECONDS
                    if wanted.get(framework, adapter) is not adapter or self._is_over(
                        framework, now
                    ):
                        await self._stop(framework)
                for framework in wanted.keys() - self._watches.keys():
                    self._start(tasks, wanted[framework])
                await asyncio.sleep(_POLL_SECONDS)

    def _wanted(self) -> dict[str, type[Job]]:
        registry = self._store.registry
        frameworks = {*registry.enabled, *+self._workloads} - PARENTS - {names.BATCH_FRAMEWORK}
        if registry.gates_pods:
            frameworks.add(names.POD_FRAMEWORK)
        known = self._store.jobs.adapters | registry.adapters
        return {name: known[name] for name in frameworks if name in known}

    def _is_over(self, framework: str, now: float) -> bool:
        jobs, watch = self._store.jobs, self._watches[framework]
        if now < watch.kept_until:
            return False
        if framework == names.POD_FRAMEWORK and framework not in jobs.fresh:
            return False
        if any(map(_is_held, jobs.tables[framework].values())):
            watch.kept_until = now + LINGER_SECONDS
        return now >= watch.kept_until

    def _start(self, tasks: asyncio.TaskGroup, adapter: type[Job]) -> None:
        is_pod = adapter.kind.framework == names.POD_FRAMEWORK
        informer = Informer(
            self._client,
            adapter.kind,
            self._store.jobs.add_kind(adapter),
            adapter.parse,
            params=_MANAGED_PODS if is_pod else None,
            optional=not is_pod,
        )
        task = tasks.create_task(informer.run(self._period))
        self._watches[adapter.kind.framework] = _Watch(informer, task)
        log.debug("watching %s", adapter.kind.plural)

    async def _stop(self, framework: str) -> None:
        self._watches.pop(framework).task.cancel()
        await Pacer().run(self._store.jobs.remove_kind(framework))

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload, change in ((old, -1), (new, 1)):
            if workload and workload.job_uid and (workload.finalizers or not workload.finished):
                self._workloads[workload.framework] += change


def _is_held(job: Job) -> bool:
    return any(
        each.stamped and not each.covered_by and (each.finalizers or not each.outcome)
        for each in job.objects
    )
