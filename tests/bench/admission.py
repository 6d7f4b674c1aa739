"""Admissions per second, beside the same status writes sent by a client that decides nothing.

Both are measured alone and under a crowd. For the plain writes, the crowd asks the no-op backend,
which leaves kube-apiserver the same share of the work.
"""

import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.bench import noop
from tests.bench.crowd import Crowd
from tests.bench.report import Targets, table
from tests.bench.subject import USER, reader
from tests.support.cluster import consistently, eventually
from tests.support.product import OUR_API, Product
from tests.support.team import Team
from visibility.model import kinds
from visibility.model.times import format_time
from visibility.sandbox import Sandbox

WAITING = 3000
ADMITTED = 1000
WRITERS = 16
WATCHERS = 20
POLLERS = 200
ROUNDS = 3
ALONE, WATCHED, POLLED = "alone", f"{WATCHERS} watchers", f"{POLLERS} pollers"


def _condition(type_, status, reason):
    times = {"lastTransitionTime": format_time(time.time()), "observedGeneration": 1}
    return {"type": type_, "status": status, "reason": reason, "message": reason, **times}


class Queue:
    """One LocalQueue, behind a Workload that holds all the quota."""

    def __init__(self, product):
        self._product, self._reader = product, reader(product)
        self._team = team = Team(product, ADMITTED)
        product.server.stop()
        team.add_workload("holder", ADMITTED)
        with ThreadPoolExecutor(4) as pool:
            # Priorities settle which of them the quota is for.
            urgency = {f"w{n}": int(n < ADMITTED) for n in range(WAITING)}
            list(pool.map(lambda name: team.add_workload(name, priority=urgency[name]), urgency))
        self._pending = f"{OUR_API}/{team.cluster_path}/pendingworkloads"
        self._bytes_per_watch_second = 0
        self._write(range(WAITING), self._waiting())

    def admission_rate(self, load):
        self._product.api.patch(self._path("holder"), {"status": self._holding(ADMITTED)})
        server = self._product.serve(until="leading as")
        eventually(self._total, WAITING)
        # The aggregator may still act on a failed check from when the server was down.
        eventually(lambda: consistently(self._total, WAITING, duration=2, interval=0.2))
        with Crowd(self._product.sandbox.url, self._reader) as crowd:
            if load == WATCHED:
                path = f"{OUR_API}/namespaces/{self._team.name}/queuepositions"
                crowd.watch(f"{path}?watch=true&fieldSelector=localQueueName%3Dlq", WATCHERS)
                eventually(lambda: crowd.lines > WAITING * WATCHERS, timeout=300)
            elif load == POLLED:
                crowd.poll(f"{self._pending}?limit=10", POLLERS)
            time.sleep(3)
            done = {"conditions": [_condition("Finished", "True", "Succeeded")]}
            before, started = crowd.bytes, time.monotonic()
            self._product.api.patch(self._path("holder"), {"status": done})
            eventually(self._total, WAITING - ADMITTED, timeout=300, interval=0.1)
            took = time.monotonic() - started
            if load == WATCHED:
                self._bytes_per_watch_second = (crowd.bytes - before) / WATCHERS / took
        server.stop()
        assert set(self._team.admitted()) == {f"w{n}" for n in range(ADMITTED)}
        self._write(range(ADMITTED), self._waiting())
        return ADMITTED / took

    def plain_rate(self, load):
        with Crowd(self._product.sandbox.url, self._reader) as crowd:
            if load == WATCHED:
                tenth = int(self._bytes_per_watch_second / 10)
                crowd.watch(f"{noop.PATH}?watch=true&bytesPerTenth={tenth}", WATCHERS)
            elif load == POLLED:
                crowd.poll(f"{noop.PATH}?limit=10", POLLERS)
            time.sleep(3)
            took = self._write(range(ADMITTED), self._holding(1))
        self._write(range(ADMITTED), self._waiting())
        return ADMITTED / took

    def _write(self, numbers, status):
        sandbox = self._product.sandbox
        patches = [(self._path(f"w{n}"), {"status": status}) for n in numbers]
        with Crowd(sandbox.url, sandbox.kubeconfig) as writers:
            started = time.monotonic()
            writers.patch_all(patches, WRITERS)
            return time.monotonic() - started

    def _path(self, name):
        return kinds.WORKLOAD.path(self._team.name, name, "status")

    def _total(self):
        return self._product.api.get(self._pending, limit=1)["total"]

    def _holding(self, cpu):
        assignment = {"flavors": {"cpu": self._team.flavor}, "resourceUsage": {"cpu": str(cpu)}}
        return {
            "conditions": [_condition(t, "True", t) for t in ("QuotaReserved", "Admitted")],
            "admission": {
                "clusterQueue": self._team.cluster_queue,
                "podSetAssignments": [{"name": "main", "count": 1, **assignment}],
            },
        }

    def _waiting(self):
        waiting = _condition("QuotaReserved", "False", "WaitingForQuota")
        return {"conditions": [waiting], "admission": None}


def main():
    ours, plain = defaultdict(list), defaultdict(list)
    with Sandbox(scheduler=False, kubelet=False) as sandbox, Product(sandbox) as product:
        noop.start(sandbox, product.api, USER)
        queue = Queue(product)
        for load in (ALONE, WATCHED, POLLED) * ROUNDS:
            ours[load].append(queue.admission_rate(load))
            plain[load].append(queue.plain_rate(load))
    rates = {load: [statistics.median(r[load]) for r in (ours, plain)] for load in ours}
    table(
        ("per second", "admissions", "plain status writes"),
        *((load, *(f"{rate:.0f}" for rate in pair)) for load, pair in rates.items()),
    )
    share, targets = {load: a / b for load, (a, b) in rates.items()}, Targets()
    targets.at_least("admissions ÷ plain status writes", 100 * share[ALONE], 80, "%")
    for load in (WATCHED, POLLED):
        fall = 100 * (1 - share[load] / share[ALONE])
        targets.at_most(f"fall of that ratio with {load}", fall, 20, "%", 0)
    return targets.report()
