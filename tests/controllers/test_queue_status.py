import asyncio
import contextlib
from unittest import mock

from tests.support.objects import workload
from tests.support.world import World
from visibility.controllers.context import LeaderContext
from visibility.controllers.status import queues


async def test_a_reservation_that_is_retracted_leaves_the_status_again(monkeypatch):
    monkeypatch.setattr(queues, "_INTERVAL", 0.01)
    world, written = World.with_queue(), asyncio.Queue()
    world.submit(workload("runs"))
    reserved = world["runs"]
    world.delete("Workload", "runs")
    world.create(workload("runs"))
    world.snapshot.assume(reserved)

    async def patch(path, merge, **options):
        if "/clusterqueues/" in path:
            written.put_nowait(merge["status"]["reservingWorkloads"])

    with contextlib.ExitStack() as cleanup:
        leader = LeaderContext(mock.Mock(patch=patch), world.cache, mock.Mock(), cleanup)
        cleanup.callback(asyncio.create_task(queues.QueueController(leader).run()).cancel)
        async with asyncio.timeout(20):
            assert await written.get() == 1
            world.snapshot.retract(reserved.key)
            assert await written.get() == 0
