"""Builders for tests of backfill."""

from tests.support import objects
from tests.support.world import World
from visibility.model import names
from visibility.model.names import Mode

ON = {"metadata": {"annotations": {names.BACKFILL_ANNOTATION: "true"}}}
STOP = 50
"""What is added to a time limit: the default grace period, and time for the controllers."""


def world_with(cpu=1, mode=Mode.ADMIT, **spec):
    queue = objects.merged(objects.cluster_queue(cpu=cpu, **spec), ON)
    return World(objects.namespace("ns"), objects.flavor(), objects.local_queue(), queue, mode=mode)


def limited(name, cpu, seconds=None, **fields):
    limit = {"maximumExecutionTimeSeconds": seconds} if seconds else {}
    return objects.workload(name, cpu, **limit, **fields)


def promise(world, name):
    reservation = world[name].backfill
    return reservation.start if reservation and reservation.is_promise else None
