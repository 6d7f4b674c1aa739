"""How long after a write is acknowledged does a read show it? All of this goes through etcd."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench.report import Targets
from tests.bench.subject import reader
from tests.support.cluster import Api, eventually
from tests.support.product import KUEUE_API, Product
from tests.support.team import Team
from visibility.model import kinds
from visibility.sandbox import Sandbox

WAITING = 1000
WRITES = 1000


def main():
    delays = []
    with Sandbox(scheduler=False, kubelet=False) as sandbox, Product(sandbox) as product:
        team = Team(product, 0)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(team.add_workload, (f"w{n}" for n in range(WAITING))))
        eventually(lambda: all("status" in w for w in team.workloads().values()), interval=1)
        with Api.from_kubeconfig(reader(product)) as api:
            path = f"{KUEUE_API}/{team.cluster_path}/pendingworkloads"
            eventually(lambda: api.status(path), 200)

            def until_it_is_first(name, wanted):
                acknowledged = time.perf_counter()
                while (api.items(path, limit=1)[0]["metadata"]["name"] == name) != wanted:
                    assert time.perf_counter() < acknowledged + 30
                delays.append((time.perf_counter() - acknowledged) * 1000)

            for name in (f"urgent{n}" for n in range(WRITES // 2)):
                team.add_workload(name, priority=1)
                until_it_is_first(name, True)
                product.api.delete(kinds.WORKLOAD.path(team.name, name))
                until_it_is_first(name, False)
    targets, p99 = Targets(), statistics.quantiles(delays, n=100)[-1]
    targets.at_most("from a write's answer to a read that shows it, p99", p99, 50, " ms", 0)
    return targets.report()
