"""What the leader does, from winning the Lease until it is cancelled."""

import asyncio
import contextlib

from visibility.cache.cache import Cache
from visibility.controllers.context import LeaderContext
from visibility.controllers.finalizers import FinalizerController
from visibility.controllers.history import HistoryKeeper
from visibility.controllers.jobs.controller import JobController
from visibility.controllers.jobs.orphans import OrphanController
from visibility.controllers.jobs.refused_pods import RefusedPodsController
from visibility.controllers.notices import report_notices
from visibility.controllers.scheduling.admission_loop import AdmissionLoop
from visibility.controllers.scheduling.expectations import Expectations
from visibility.controllers.scheduling.fence import Fence
from visibility.controllers.settings import SettingsLoader
from visibility.controllers.status.cohorts import CohortController
from visibility.controllers.status.limits import LimitController
from visibility.controllers.status.queue_heads import QueueHeadController
from visibility.controllers.status.queues import QueueController
from visibility.controllers.topology.node_failures import NodeFailureController
from visibility.controllers.topology.ungater import Ungater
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
    cache: Cache,
    informers: Informers,
    lease: Lease,
    settings: SettingsLoader,
    history: HistoryKeeper,
) -> None:
    with contextlib.ExitStack() as cleanup:
        leader = LeaderContext(client, cache, Events(client), cleanup)
        settings.report_during(leader)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(leader.events.run())
            tasks.create_task(history.write_during(leader))
            if cache.store.mode is Mode.OBSERVE:
                return
            fence = Fence(client, lease, informers.workloads)
            expectations = Expectations(cache.snapshot)
            await fence.take_over()
            await report_notices(leader)
            workloads, limits = WorkloadController(leader), LimitController(leader)
            for controller in (
                workloads,
                limits,
                Registrar(leader, limits.cover),
                JobController(leader, expectations),
                OrphanController(leader),
                RefusedPodsController(leader),
                QueueController(leader),
                CohortController(leader),
                Ungater(leader),
                NodeFailureController(leader),
                QueueHeadController(leader, informers),
                FinalizerController(leader),
                RetentionController(leader),
                AdmissionLoop(
                    leader, fence, expectations, lambda: informers.fresh, workloads.explain
                ),
            ):
                tasks.create_task(controller.run())
