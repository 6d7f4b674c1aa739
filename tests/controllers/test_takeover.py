"""A new leader looks at every Job, a slice at a time, and admits nothing out of order meanwhile."""

import asyncio
import time

import pytest

from tests.apiservice.toy import until
from tests.support import objects
from tests.support.memory_cluster import MemoryCluster, serving
from visibility import pacing
from visibility.controllers.jobs import controller
from visibility.jobframework import documents
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.model import names
from visibility.model.times import format_micros

OTHERS = 300


def stamped(name, order, queue="lq"):
    stamp = {names.SUBMITTED_AT_ANNOTATION: format_micros(int(time.time()) * 10**6 + order)}
    return objects.job(name, queue=queue, annotations=stamp, suspend=True)


@pytest.fixture
def cluster(monkeypatch):
    """Job `later` has its Workload. The last leader died before `earlier` got one."""
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", 0)
    cluster = MemoryCluster()
    cluster.add(objects.namespace("ns"), objects.flavor())
    cluster.add(objects.cluster_queue(), objects.local_queue())
    earlier, later = stamped("earlier", 1), stamped("later", 2)
    later["metadata"]["uid"] = "later"
    cluster.add(later, *(objects.job(f"other{n}", queue=None) for n in range(OTHERS)), earlier)
    cluster.add(documents.new_workload(BatchJob.parse(later), BatchJob.templates(later), {}))
    return cluster


async def test_the_loop_goes_round_and_the_earlier_job_starts_first(cluster, monkeypatch):
    turns, looked_at_in = [0], []
    expect = controller.JobController._expect

    def counted(self, job):
        looked_at_in.append(turns[0])
        expect(self, job)

    monkeypatch.setattr(controller.JobController, "_expect", counted)
    async with serving(cluster) as (replica, _), asyncio.timeout(120):
        cache = replica.cache
        while not cache.snapshot.reservations.holders:
            turns[0] += 1
            await asyncio.sleep(0)
        await until(lambda: not cache.store.jobs["batch/job", "ns", "earlier"].suspended)
        assert cache.store.jobs["batch/job", "ns", "later"].suspended
    assert len(set(looked_at_in)) > OTHERS
