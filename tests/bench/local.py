"""How long does `kubectl queue --local` take on a cluster of 10,000 Workloads?"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench import feed
from tests.bench.report import Targets, progress
from tests.install.plane import bare_sandbox
from tests.support import objects
from tests.support.cluster import Api, Kubectl, eventually
from tests.support.product import collection
from visibility.install.manifests import OWNER_LABEL, load
from visibility.model import kinds, names

SIZE, RUNS = 10_000, 5


def main():
    with bare_sandbox() as sandbox, Api.from_kubeconfig(sandbox.kubeconfig) as api:

        def create(document):
            document["metadata"].pop("resourceVersion", None)
            api.create(collection(document), document)

        # Without our label, these pass for Kueue's.
        for manifest in load(names.Mode.ADMIT):
            if manifest.kind == kinds.CRD and manifest.name.endswith(names.KUEUE_GROUP):
                del manifest.body["metadata"]["labels"][OWNER_LABEL]
                api.create(kinds.CRD.path(), manifest.body)
        eventually(lambda: api.status(kinds.WORKLOAD.path()), 200)
        create(objects.flavor())
        create(objects.cluster_queue(quotas={"default": {"cpu": 0, "memory": 0}}))
        for namespace in map(feed.namespace_of, range(feed.LOCAL_QUEUES)):
            create(objects.namespace(namespace))
            create(objects.local_queue(feed.workload(0, 1)["spec"]["queueName"], "cq", namespace))
        progress(f"creating {SIZE:,} Workloads")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda index: create(feed.workload(index, 1)), range(SIZE)))

        def seconds():
            started = time.monotonic()
            why = Kubectl(sandbox)("queue", "why", "--local", "-n", "team0", "sweep-5000").stdout
            assert f"of {SIZE:,} in ClusterQueue cq" in why, why
            return time.monotonic() - started

        targets = Targets()
        median = statistics.median(seconds() for _ in range(RUNS))
        targets.at_most(f"`why --local` among {SIZE:,} Workloads", median, 5, " s", 1)
        return targets.report()
