"""What do pods cost the server: those that it does not queue, and one large group that it does?"""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench.report import Targets, progress, table
from tests.bench.usage import cpu_seconds, resident_bytes
from tests.support import frameworks
from tests.support.cluster import eventually
from tests.support.product import Product
from tests.support.team import Team
from visibility.model import kinds, names
from visibility.sandbox import Sandbox

UNMANAGED, MEMBERS = 20_000, 1000


def main():
    with Sandbox(scheduler=False, kubelet=False) as sandbox, Product(sandbox) as product:
        product.configure("integrations: {frameworks: [batch/job, pod, deployment, statefulset]}")
        team, pid = Team(product, MEMBERS), product.server.pid
        path = kinds.POD.path(team.name)

        def create(count, **fields):
            def one(number):
                name = f"{fields.get('group', 'free')}-{number}"
                product.create(frameworks.pod(name, namespace=team.name, **fields))

            with ThreadPoolExecutor(8) as pool:
                list(pool.map(one, range(count)))

        def started():
            return len(product.api.items(path, labelSelector=names.POD_SET_LABEL))

        probe = frameworks.pod("probe", namespace=team.name)
        eventually(
            lambda: "schedulingGates" in product.api.create(path, probe, dryRun="All")["spec"]
        )
        progress(f"{UNMANAGED:,} pods without a queue")
        before = resident_bytes(pid)
        create(UNMANAGED, queue=None)
        growth = (resident_bytes(pid) - before) / 1e6

        progress(f"a group of {MEMBERS:,}")
        used, began = cpu_seconds(pid), time.monotonic()
        create(MEMBERS, group="all", of=MEMBERS)
        created = time.monotonic()
        eventually(started, MEMBERS, timeout=600, interval=2)
        table(
            (f"a group of {MEMBERS:,} pods", "seconds"),
            ("to create them", f"{created - began:.0f}"),
            ("from then until all are ungated", f"{time.monotonic() - created:.0f}"),
            ("of the server's CPU, in all", f"{cpu_seconds(pid) - used:.0f}"),
        )
    targets = Targets()
    targets.at_most(f"memory for {UNMANAGED:,} pods that are not queued", growth, 2, " MB", 1)
    return targets.report()
