"""What the leader does, from winning the Lease until it is cancelled."""

import asyncio
import contextlib

from visibility.cache.cache import Cache
from visibility.controllers.context import LeaderContext
from visibility.controllers.finalizers import FinalizerController
from visibility.controllers.history import HistoryKeeper
from visibility.controllers.jobs.controller import JobController
from visibility.controllers.jobs.orphans import OrphanController
from visibility.controllers.notices import report_notices
from visibility.controllers.scheduling.admission_loop import AdmissionLoop
from visibility.controllers.scheduling.expectations import Expectations
from visibility.controllers.scheduling.fence import Fence
from visibility.controllers.settings import SettingsLoader
from visibility.controllers.status.limits import LimitController
from visibility.controllers.status.queue_heads import QueueHeadController
from visibility.controllers.status.queues import QueueController
from visibility.controllers.webhook.registrar import Registrar
from visibility.controllers.workloads.controller import WorkloadController
from visibility.controllers.workloads.retention import RetentionController
from visibility.kube.client import Client
from visibility.kube.events import Events
from visibility.kube.informers.informers import Informers
from visibility.kube.lease import Lease
from visibility.model.names import Mode


async def lead(
    client: Client,
    snapshot: Cache,
    feeds: Informers,
    lease: Lease,
    settings: SettingsLoader,
    history: HistoryKeeper,
) -> None:
    with contextlib.ExitStack() as cleanup:
        term = LeaderContext(client, snapshot, Events(client), cleanup)
        settings.report_during(term)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(term.events.run())
            tasks.create_task(history.write_during(term))
            if snapshot.mode is Mode.OBSERVE:
                return
            fence, arrivals = Fence(client, lease, feeds.workloads), Expectations(snapshot)
            await fence.take_over()
            await report_notices(term)
            workloads, limits = WorkloadController(term), LimitController(term)
            for controller in (
                workloads,
                limits,
                Registrar(term, limits.cover),
                JobController(term, arrivals),
                OrphanController(term),
                QueueController(term),
                QueueHeadController(term, feeds),
                FinalizerController(term),
                RetentionController(term),
                AdmissionLoop(term, fence, arrivals, lambda: feeds.fresh, workloads.explain),
            ):
                tasks.create_task(controller.run())
