"""A running Kueue to compare with. Its queue is filled through etcd, and then stands still."""

import ipaddress
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import yaml

from tests.bench import feed
from tests.bench.subject import PENDING, create_queues
from tests.bench.usage import cpu_seconds
from tests.support import objects
from tests.support.cluster import Api, eventually
from tests.support.product import KUEUE_API, collection
from visibility.model import kinds

SIZES = (1000, 10_000)


class PeerError(Exception):
    pass


class Peer:
    def __init__(self, url, kubeconfig, pid):
        address = urlsplit(url)
        if address.scheme != "https" or not _is_loopback(address.hostname):
            raise PeerError(f"--peer must be an https URL on loopback, not {url!r}")
        try:
            self.api = Api.from_kubeconfig(kubeconfig, url)
            queues = {q["metadata"]["name"] for q in self.api.items(kinds.CLUSTER_QUEUE.path())}
        except (OSError, KeyError, TypeError, AssertionError, yaml.YAMLError) as error:
            raise PeerError(f"cannot use the peer with {kubeconfig}: {error!r}") from error
        if pid and not cpu_seconds(pid):
            raise PeerError(f"there is no process {pid}")
        if queues:
            raise PeerError("the peer has ClusterQueues already; use a new, throwaway cluster")
        self.pid, self._size = pid, 0

    def grow_to(self, size):
        if not self._size:
            create_queues(self._create)
            self._create(objects.workload("holder", feed.HOLDER_CPUS, namespace="team0"))
            holder = kinds.WORKLOAD.path("team0", "holder")
            eventually(lambda: self.api.get(holder).get("status", {}).get("admission"))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda index: self._create(_bare(index)), range(self._size, size)))
        self._size = size
        last = f"{KUEUE_API}/{PENDING}?offset={size - 1}"
        eventually(lambda: self.api.items(last), timeout=120, interval=2)
        eventually(self._is_at_rest, timeout=1800)

    def _create(self, *documents):
        for document in documents:
            self.api.create(collection(document), document)

    def _is_at_rest(self):
        """Kueue writes a status on each new Workload, which is not the cost of a read."""
        newest = self._newest_version()
        time.sleep(3)
        return self._newest_version() - newest < 20

    def _newest_version(self):
        return int(self.api.get(kinds.WORKLOAD.path(), limit=1)["metadata"]["resourceVersion"])


def first_page(size, rng):
    def check(page):
        # Eight clients created them, so their order within a priority is not known.
        found = [(item["positionInClusterQueue"], item["priority"]) for item in page["items"]]
        assert found == [(position, feed.HIGHEST_PRIORITY) for position in range(10)]

    return f"{KUEUE_API}/{PENDING}?limit=10", check


def _bare(index):
    # Without its Job, Kueue would finish a Workload that has any sign of one.
    document = feed.workload(index, 1)
    kept = {key: document["metadata"][key] for key in ("name", "namespace")}
    return document | {"metadata": kept, "status": {}}


def _is_loopback(host):
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
