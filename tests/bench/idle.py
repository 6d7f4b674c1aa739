"""How many requests does a replica make of kube-apiserver when nothing happens?"""

import contextlib
import time
from collections import Counter

from tests.bench.report import Targets, table
from tests.support.cluster import eventually
from tests.support.product import Product
from tests.support.proxy import FaultyProxy
from tests.support.team import Team
from visibility.sandbox import Sandbox, free_port

# Longer than every period but that of the watches, which end after 10 to 20 minutes.
SECONDS = 300
_SETTLE_SECONDS = 35
TARGET = 0.7


def _describe(call):
    plural = call.path.removesuffix("/leader").rsplit("/", 1)[1]
    if "watch" in call.query:
        return "watches"
    if "limit" in call.query:
        return "checks of freshness"
    return "the Lease" if plural == "leases" else "other"


def main():
    calls = {"leader": [], "follower": []}
    with contextlib.ExitStack() as stack:
        product = Product(stack.enter_context(Sandbox(scheduler=False, kubelet=False)))
        product.install()
        for role, port, sign in (
            ("leader", None, "leading as"),
            ("follower", free_port(), "in sync"),
        ):
            proxy = stack.enter_context(FaultyProxy(product.sandbox, product.kubeconfig))
            proxy.fault = calls[role].append
            stack.callback(product.serve(port, proxy.kubeconfig, until=sign).stop)
        product.wait_until_available()
        team = Team(product, 0)
        team.add_workload("waiting")
        eventually(team.pending, ["waiting"])
        time.sleep(_SETTLE_SECONDS)
        for each in calls.values():
            each.clear()
        time.sleep(SECONDS)
        counts = {role: Counter(map(_describe, each[:])) for role, each in calls.items()}
        assert team.pending() == ["waiting"]
    table(
        ("requests a second", *counts),
        *(
            (purpose, *(f"{count[purpose] / SECONDS:.2f}" for count in counts.values()))
            for purpose in sorted(counts["leader"] + counts["follower"])
        ),
    )
    targets = Targets()
    for role, count in counts.items():
        targets.at_most(f"requests a second of an idle {role}", count.total() / SECONDS, TARGET)
    return targets.report()
