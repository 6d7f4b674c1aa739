"""A stand-in for kube-apiserver lets the watch lag by exactly as much as a test needs."""

import time

import orjson

from tests.apiservice.toy import until
from tests.support import objects
from tests.support.memory_cluster import MemoryCluster, serving
from visibility.model import names
from visibility.model.times import format_micros, format_time


def running(cluster):
    jobs = map(orjson.loads, cluster.stored["jobs"].values())
    return [job["metadata"]["name"] for job in jobs if not job["spec"].get("suspend")]


async def test_a_job_that_slipped_past_the_webhook_stays_ahead_of_the_next_one_that_did_not():
    cluster, labels = MemoryCluster(), {"app": "batch"}
    cluster.add(objects.namespace("ns"))
    async with serving(cluster) as (replica, _):
        cluster.add(objects.limit("few", 1, "ns"))
        await until(lambda: b'"Enforced"' in cluster.stored["concurrencylimits"]["ns", "few"])

        now = time.time_ns() // 1000
        slipped, held = (objects.job(name, queue=None, labels=labels) for name in ("one", "two"))
        slipped["metadata"]["creationTimestamp"] = format_time(now // 10**6)
        slipped["spec"]["suspend"], held["spec"]["suspend"] = False, True
        held["metadata"]["annotations"] = {names.SUBMITTED_AT_ANNOTATION: format_micros(now)}
        cluster.add(slipped, held)

        await until(lambda: len(replica.cache.store.workloads) == 2 and running(cluster))
        assert running(cluster) == ["one"]
