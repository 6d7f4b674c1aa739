import pytest

from tests.support import objects
from tests.support.local_server import LocalServer
from tests.support.world import World


@pytest.fixture(scope="package")
def server():
    """Every kind of queue and limit is called `x`, and has Jobs that run and Jobs that wait."""
    world = World(
        objects.namespace("x"),
        objects.flavor(),
        objects.cluster_queue("x", quotas={"default": {"cpu": 3, "memory": "8Gi"}}),
        objects.cluster_queue("y"),
        objects.local_queue("x", "x", "x"),
        objects.local_queue("y", "x", "x"),
        objects.limit("x", 2, "x"),
        objects.limit("x", 2, None),
    )
    world.configure("records: {retention: 9999d}")
    with LocalServer(world, watch_timeout=0.02) as running:
        running.call(lambda: _fill(world))
        yield running


def _fill(world):
    # The first leaves a record.
    world.submit(objects.workload("x", 2, queue="x", namespace="x"))
    world.delete("Workload", "x/x")
    world.submit(objects.workload("x", 2, queue="x", namespace="x"))
    world.submit(objects.workload("y", 0, queue="x", namespace="x"))
    for number in range(5):
        labels = {"app": "batch"}
        world.submit(objects.job(f"job{number}", "100m", queue="x", namespace="x", labels=labels))
