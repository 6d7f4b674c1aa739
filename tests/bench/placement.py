"""A 1,000-pod Job with spread or a topology request, on 5,000 nodes: time, stalls and memory."""

import gc
import itertools
import statistics
import threading
import time
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor

import orjson

from tests.support import objects, on_nodes, racks
from tests.support.cluster import eventually
from tests.support.product import KUEUE_API, OUR_API, Product
from tests.support.world import see_nodes, verdict_on
from visibility.cache.nodes.columns import NodeColumns
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.model import names
from visibility.model.core.nodes import parse_node
from visibility.model.core.pods import parse_pod
from visibility.sandbox import Sandbox
from visibility.scheduler.placement.results import in_slices

NODES = 5000
PODS = 150_000
JOB_PODS = 1000
ROUNDS = 9
TARGET_MS = 100
TARGET_BYTES = 500
QUOTAS = {"default": {"cpu": 10**6, "memory": "1Pi"}}


def nodes():
    """In blocks of 500 and racks of 20."""
    for n in range(NODES):
        labels = {"block": f"b{n // 500}", "rack": f"r{n // 20}"}
        yield on_nodes.node(f"{'abc'[n % 3]}-node-{n}", 64, labels=labels)


def the_job(name="big", memory="1Gi"):
    """Its selector matches every pod in the namespace, which is the most there is to count."""
    spreads = (on_nodes.spread(), on_nodes.spread(on_nodes.HOSTNAME))
    requests = {"cpu": "2", "memory": memory}
    return on_nodes.job(name, JOB_PODS, *spreads, pod_spec={"requests": requests})


def topology_jobs():
    asked = {
        "required in a block": {"required": "block"},
        "preferred in a rack": {"preferred": "rack"},
        "in a block, in slices of 50 to a rack": {"required": "block", "slices": ("rack", 50)},
        "unconstrained": {},
    }
    jobs = {title: racks.job("big", JOB_PODS, cpu=2, **each) for title, each in asked.items()}
    spread = racks.job("big", JOB_PODS, on_nodes.spread(), cpu=2, required="block")
    return jobs | {"required in a block, with zone spread": spread}


def bound_pods(count, per_job):
    """Those of Indexed Jobs that we have admitted. Each is decoded anew, as from a watch."""
    for n in range(count):
        number, index = divmod(n, per_job)
        job, uid = f"training-run-{number:06}", str(uuid.UUID(int=number))
        labels = {
            **on_nodes.APP,
            **dict.fromkeys(names.JOB_NAME_LABELS, job),
            **dict.fromkeys(names.JOB_UID_LABELS, uid),
            names.COMPLETION_INDEX_LABEL: str(index),
            names.POD_SET_LABEL: "main",
            names.LOCAL_QUEUE_LABEL: "lq",
            names.CLUSTER_QUEUE_LABEL: "cq",
        }
        pod = on_nodes.pod(
            f"{job}-{index}-x7k2p",
            f"{'abc'[n % NODES % 3]}-node-{n % NODES}",
            labels=labels,
            annotations={names.WORKLOAD_ANNOTATION: BatchJob.workload_name(job, uid)},
            ownerReferences=[{"kind": "Job", "name": job, "uid": uid, "controller": True}],
        )
        yield orjson.loads(orjson.dumps(pod))


def empty_cluster():
    world = on_nodes.cluster(required=True, quotas=QUOTAS)
    for node in nodes():
        world.cache.node_cache.nodes.put(parse_node(node))
    see_nodes(world.cache)
    return world


def fill(cache, per_job):
    for number, pod in enumerate(bound_pods(PODS, per_job)):
        cache.node_cache.pods.put(parse_pod(pod))
        if number % 1000 == 0:
            see_nodes(cache)
    see_nodes(cache)


def bytes_per_pod(per_job):
    cache = empty_cluster().cache
    gc.collect()
    tracemalloc.start()
    fill(cache, per_job)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(cache.node_cache.pods) == PODS
    return held / PODS


def all_decision_times():
    world = empty_cluster()
    fill(world.cache, per_job=10)
    times = {"zone and hostname spread": decision_times(world, the_job())}
    flavor = objects.flavor(nodeLabels={"pool": "general"}, topologyName="racks")
    world.create(objects.topology(), flavor)
    see_nodes(world.cache)
    return times | {title: decision_times(world, job) for title, job in topology_jobs().items()}


def decision_times(world, job):
    """Milliseconds for each whole decision, and for its longest step. Nothing is cached."""
    cache = world.cache
    world.queue_job(job)
    queue, wholes, steps = cache.store.cluster_queues.named("cq"), [], []
    for _ in range(ROUNDS):
        cache.node_cache.columns = NodeColumns(cache.node_cache.nodes.values())
        cache.know_nodes(False)
        cache.know_nodes(True)
        slices, marks = (
            in_slices(cache.snapshot, lambda: verdict_on(cache.snapshot, queue, world["big"])),
            [],
        )
        marks.append(time.thread_time())
        try:
            while True:
                next(slices)
                marks.append(time.thread_time())
        except StopIteration as done:
            marks.append(time.thread_time())
            (given,) = done.value.assignments
            assert given.count == JOB_PODS
            assert bool(given.topology) == bool(world["big"].pod_sets[0].topology)
        wholes.append((marks[-1] - marks[0]) * 1000)
        steps.append(max(b - a for a, b in itertools.pairwise(marks)) * 1000)
    world.delete("Workload", world["big"].name)
    return wholes, steps


def latencies(call, seconds):
    found, ends = [], time.monotonic() + seconds
    while time.monotonic() < ends:
        started = time.perf_counter()
        call()
        found.append((time.perf_counter() - started) * 1000)
    return sorted(found)


def served_times():
    """Through the aggregator, on real Nodes: reads alone, and beside previews without a break."""
    with Sandbox(scheduler=False, kubelet=False, nodes=()) as sandbox, Product(sandbox) as product:
        queue = on_nodes.requiring(objects.cluster_queue(quotas=QUOTAS))
        product.create(objects.namespace("ns"), objects.flavor(), queue, objects.local_queue())
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(product.create, nodes()))
        product.configure(on_nodes.ON)
        sizes, api = itertools.count(1000), product.api

        def preview():
            # Each asks for another size, so none is answered from a cache.
            body = {"spec": {"job": the_job(memory=f"{next(sizes)}Mi")}}
            assert api.create(f"{OUR_API}/namespaces/ns/queuepreviews", body)["status"][
                "wouldStart"
            ]

        def read():
            api.get(f"{KUEUE_API}/clusterqueues/cq/pendingworkloads")

        eventually(lambda: preview() is None)
        alone, previews = latencies(read, 5), []
        beside = threading.Thread(target=lambda: previews.extend(latencies(preview, 10)))
        beside.start()
        disturbed = latencies(read, 10)
        beside.join()
    return alone, disturbed, previews


def main():
    times = all_decision_times()
    memory = {per_job: bytes_per_pod(per_job) for per_job in (10, 1)}
    print(f"{JOB_PODS:,} pods on {NODES:,} nodes that run {PODS:,}, with nothing cached:")
    for title, (wholes, steps) in times.items():
        whole, step = statistics.median(wholes), statistics.median(steps)
        print(f"  {title}: median {whole:.0f} ms of CPU, worst {max(wholes):.0f};", end=" ")
        print(f"longest step without a pause: median {step:.1f} ms")
    print(f"  memory per bound pod: {memory[10]:.0f} bytes in Jobs of 10, {memory[1]:.0f} of 1")
    print(f"Through the aggregator, on {NODES:,} Nodes without pods:")
    names_ = ("a read", "a read beside previews", "a preview")
    for name, found in zip(names_, served_times(), strict=True):
        median, p99 = statistics.median(found), found[len(found) * 99 // 100]
        print(f"  {name}: median {median:.1f} ms, p99 {p99:.1f} ms")
    print(f"The targets are {TARGET_MS} ms and {TARGET_BYTES} bytes.")
    slowest = max(statistics.median(wholes) for wholes, _ in times.values())
    return slowest < TARGET_MS and max(memory.values()) < TARGET_BYTES
