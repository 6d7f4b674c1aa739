"""Worlds for the dashboard's tests."""

import time

from tests.support import backfill, objects, racks
from tests.support.world import World
from visibility.model import names

MINE = {names.SUBMITTER_ANNOTATION: "ana"}


def live(world):
    """The page goes by the real clock, so the World has to begin near it."""
    world.now = int(time.time()) - 600
    return world


def waiting(count, cpu=1, prefix="job", **fields):
    return [objects.job(f"{prefix}-{n}", cpu, **fields) for n in range(count)]


def many_queues(count):
    """In cohorts of ten. The first third are busy, and the last two have a missing flavor."""
    world = live(World(objects.namespace("ns"), objects.flavor()))
    for n in range(count):
        name, flavor = f"q{n:04}", "default" if n < count - 2 else "a-flavor-that-nobody-has-made"
        world.create(objects.cluster_queue(name, flavor=flavor, cohortName=f"lab{n // 10}"))
        if n < count // 3 or n >= count - 2:
            world.create(objects.local_queue(name, name))
            world.create(*(objects.workload(f"{name}-{i}", 4, queue=name) for i in range(2)))
    world.settle()
    return world


def with_a_promise():
    world = live(backfill.world_with(8))
    world.submit(backfill.limited("short", 3, 3600), backfill.limited("long", 3, 7200))
    world.wait(60)
    world.submit(backfill.limited("large", 8, 1800, annotations=MINE))
    return world


def with_shares():
    world = live(World(objects.namespace("ns"), objects.flavor(), settings=FAIR))
    world.create(objects.cohort("lab", {"default": {"cpu": 10}}))
    for name, cpu in (("vision", 7), ("speech", 3)):
        world.create(objects.cluster_queue(name, cohortName="lab"), objects.local_queue(name, name))
        world.submit(objects.workload(name, cpu, queue=name))
    return world


def with_racks():
    world = live(racks.racks({"a1x": 4, "a1y": 4, "a2x": 4, "b1x": 2}))
    world.submit(racks.job("packed", 6, required="rack"))
    return world


FAIR = "fairSharing: {preemptionStrategies: [LessThanInitialShare]}"
