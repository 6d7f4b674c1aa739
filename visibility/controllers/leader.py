"""What the leader does, from winning the Lease until it is cancelled."""

import asyncio
import contextlib

from visibility.cluster.client import Client
from visibility.cluster.events import Events
from visibility.cluster.feeds import Feeds
from visibility.cluster.lease import Lease
from visibility.controllers.admission_loop import AdmissionLoop
from visibility.controllers.arrivals import Arrivals
from visibility.controllers.fence import Fence
from visibility.controllers.finalizers import FinalizerController
from visibility.controllers.history import HistoryKeeper
from visibility.controllers.jobs.controller import JobController
from visibility.controllers.jobs.orphans import OrphanController
from visibility.controllers.limits import LimitController
from visibility.controllers.notices import report_notices
from visibility.controllers.queue_heads import QueueHeadController
from visibility.controllers.queues import QueueController
from visibility.controllers.retention import RetentionController
from visibility.controllers.settings import SettingsLoader
from visibility.controllers.term import Term
from visibility.controllers.webhook.registrar import Registrar
from visibility.controllers.workloads import WorkloadController
from visibility.model.names import Mode
from visibility.snapshot.snapshot import Snapshot


async def lead(
    client: Client,
    snapshot: Snapshot,
    feeds: Feeds,
    lease: Lease,
    settings: SettingsLoader,
    history: HistoryKeeper,
) -> None:
    with contextlib.ExitStack() as cleanup:
        term = Term(client, snapshot, Events(client), cleanup)
        settings.report_during(term)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(term.events.run())
            tasks.create_task(history.write_during(term))
            if snapshot.mode is Mode.OBSERVE:
                return
            fence, arrivals = Fence(client, lease, feeds.workloads), Arrivals(snapshot)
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
