"""`visibility serve` behind the real aggregator, with a queue that a Feed makes up."""

import sys

from tests.bench.feed import HOLDER_CPUS, LOCAL_QUEUES, Feed, namespace_of
from tests.support import objects
from tests.support.cluster import eventually, unique
from tests.support.product import KUEUE_API, OUR_API
from tests.support.proxy import FaultyProxy
from visibility.model import kinds, names
from visibility.sandbox import free_port

USER = "bench"
PENDING = "clusterqueues/bench/pendingworkloads"


class Subject:
    def __init__(self, product, size, stack, jobs=False, program=("-m", "visibility"), flags=()):
        self._product, self.port = product, free_port()
        self.size, self.feed = size, Feed(size, jobs)
        proxy = stack.enter_context(FaultyProxy(product.sandbox, product.kubeconfig))
        proxy.fault = self.feed
        options = ["--port", str(self.port), "--kubeconfig", str(proxy.kubeconfig)]
        command = [sys.executable, *program, "serve", *options, *flags]
        self.server = product.sandbox.start_process(unique("subject"), command)
        stack.callback(self.server.stop)
        eventually(lambda: "in sync" in self.server.output(), timeout=600, interval=0.2)

    def take_the_traffic(self, api):
        for name in (f"v1.{names.GROUP}", f"v1beta2.{names.KUEUE_VISIBILITY_GROUP}"):
            route = {"spec": {"service": {"port": self.port}}}
            self._product.api.patch(kinds.API_SERVICE.path(name=name), route)
        for group in (OUR_API, KUEUE_API):
            # Only a queue of this size, give or take the one that changes, ends here.
            last = {"offset": self.size - 1, "limit": 10}
            eventually(lambda g=group, q=last: len(api.items(f"{g}/{PENDING}", **q)) in (1, 2))


def create_queues(create):
    quotas = {"default": {"cpu": HOLDER_CPUS, "memory": "1Ti"}}
    create(objects.flavor(), objects.cluster_queue("bench", quotas=quotas))
    for index in range(LOCAL_QUEUES):
        namespace = namespace_of(index)
        create(objects.namespace(namespace), objects.local_queue("lq", "bench", namespace))


def reader(product):
    """The kubeconfig of a user whose requests need a SubjectAccessReview."""
    role = "--clusterrole=queue-visibility-admin"
    product.kubectl("create", "clusterrolebinding", USER, role, f"--user={USER}")
    return product.sandbox.kubeconfig_for(USER)


def prepare(product):
    """Makes a cluster ready for Subjects, and returns the reader's kubeconfig."""
    product.install()
    # With the Lease taken, the servers only read, so nothing is written about made-up Workloads.
    spec = {"holderIdentity": "bench", "leaseDurationSeconds": 86400}
    product.api.create(
        kinds.LEASE.path(names.NAMESPACE), {"metadata": {"name": names.LEASE}, "spec": spec}
    )
    create_queues(product.create)
    return reader(product)
