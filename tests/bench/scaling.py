"""Does a read cost the server more when the queue is a hundred times as long?"""

import contextlib
import random
import re
import statistics
import time
from collections import defaultdict
from pathlib import Path

from tests.bench.feed import HOLDER_CPUS, LOCAL_QUEUES, Feed, namespace_of
from tests.bench.reads import READS
from tests.support import objects
from tests.support.cluster import Api, eventually
from tests.support.product import KUEUE_API, OUR_API, Product
from tests.support.proxy import FaultyProxy
from visibility.cluster import kinds
from visibility.model import names
from visibility.sandbox import Sandbox, free_port

SIZES = (1000, 100_000)
TARGET = 1.3
ROUNDS = 15
REQUESTS = 200


class Subject:
    """An unmodified `visibility serve` with a queue of one size."""

    def __init__(self, product, size, stack):
        self._product, self._port = product, free_port()
        self.size, self.feed = size, Feed(size)
        proxy = stack.enter_context(FaultyProxy(product.sandbox, product.kubeconfig))
        proxy.fault = self.feed
        self._server = product.serve(self._port, proxy.kubeconfig)
        stack.callback(self._server.stop)

    def take_the_traffic(self, api):
        for name in (f"v1.{names.GROUP}", f"v1beta2.{names.KUEUE_VISIBILITY_GROUP}"):
            route = {"spec": {"service": {"port": self._port}}}
            self._product.api.patch(kinds.API_SERVICE.path(name=name), route)
        path = "clusterqueues/bench/pendingworkloads"
        eventually(lambda: api.get(f"{OUR_API}/{path}", limit=1)["total"] // 10, self.size // 10)
        beyond_the_smaller = {"offset": SIZES[0] + 1, "limit": 1}
        eventually(
            lambda: bool(api.items(f"{KUEUE_API}/{path}", **beyond_the_smaller)),
            self.size > SIZES[0],
        )

    def cost(self, work):
        """CPU seconds of the server, and the changes to the queue, while `work` runs."""
        cpu, changes = self._cpu(), self.feed.changes
        work()
        return self._cpu() - cpu, self.feed.changes - changes

    def megabytes(self):
        status = Path(f"/proc/{self._server.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024

    def _cpu(self):
        threads = Path(f"/proc/{self._server.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def prepare(product):
    """Returns the kubeconfig of a user whose every request needs a SubjectAccessReview."""
    product.install()
    # With the Lease taken, the servers only read, so nothing is written about made-up Workloads.
    spec = {"holderIdentity": "bench", "leaseDurationSeconds": 86400}
    product.api.create(
        kinds.LEASE.path(names.NAMESPACE), {"metadata": {"name": names.LEASE}, "spec": spec}
    )
    quotas = {"default": {"cpu": HOLDER_CPUS, "memory": "1Ti"}}
    product.create(objects.flavor(), objects.cluster_queue("bench", quotas=quotas))
    for index in range(LOCAL_QUEUES):
        namespace = namespace_of(index)
        product.create(objects.namespace(namespace), objects.local_queue("lq", "bench", namespace))
    product.kubectl(
        "create",
        "clusterrolebinding",
        "bench",
        "--clusterrole=queue-visibility-admin",
        "--user=bench",
    )
    return product.sandbox.kubeconfig_for("bench")


def measure(subjects, api):
    """Milliseconds by read and size: server CPU per request in each round, and every latency."""
    rng, cpu, latency = random.Random(0), defaultdict(list), defaultdict(list)

    def repeat(name, size):
        for _ in range(REQUESTS):
            started = time.perf_counter()
            READS[name](api, size, rng)
            latency[name, size].append((time.perf_counter() - started) * 1000)

    # By turns, so that a noisy moment does not fall on one size alone.
    for subject in subjects * ROUNDS:
        subject.take_the_traffic(api)
        # The aggregator fetches discovery and OpenAPI anew, which is not the cost of a read.
        time.sleep(0.5)
        subject.feed.changing = True
        for name in READS:
            spent, changes = subject.cost(lambda name=name, size=subject.size: repeat(name, size))
            assert changes > 0
            cpu[name, subject.size].append(spent / REQUESTS * 1000)
        subject.feed.changing = False
    return cpu, latency


def main():
    with contextlib.ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox(scheduler=False, kubelet=False))
        product = Product(sandbox)
        api = stack.enter_context(Api.from_kubeconfig(prepare(product)))
        subjects = [Subject(product, size, stack) for size in SIZES]
        cpu, latency = measure(subjects, api)
        memory = [subject.megabytes() for subject in subjects]

    small, large = SIZES
    print(f"| read | CPU at {small:,} | at {large:,} | ratio | median latency at {large:,} |")
    print("|---|---|---|---|---|")
    worst = 0
    for name in READS:
        before, after = (statistics.median(cpu[name, size]) for size in SIZES)
        worst = max(worst, after / before)
        waited = statistics.median(latency[name, large])
        cells = f"{before:.2f} ms | {after:.2f} ms | {after / before:.2f} | {waited:.1f} ms"
        print(f"| {name} | {cells} |")
    each = (memory[1] - memory[0]) * 1024 / (large - small)
    print(f"\nMemory: {memory[0]:.0f} MB and {memory[1]:.0f} MB, so {each:.1f} KB per Workload.")
    print(f"The worst ratio is {worst:.2f}; the target is at most {TARGET}.")
    return worst <= TARGET
