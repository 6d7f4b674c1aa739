"""How long is the event loop held at 100,000 pending?

The server times the rounds of its loop, while a probe asks /livez without a pause.
"""

import contextlib
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.bench.report import Targets, table
from tests.bench.stall_meter import Stalls
from tests.bench.subject import PENDING, Subject, prepare
from tests.bench.usage import resident_bytes
from tests.support.cluster import Api, consistently, eventually
from tests.support.product import KUEUE_API, OUR_API, Product
from visibility.sandbox import Sandbox

SIZE = 100_000
TARGET, COLLECTION_TARGET = 50, 100

# The server as it is shipped, but for two signals: one forces a full garbage collection, and the
# other prints the stalls since the last.
SERVER = f"""
import asyncio, functools, gc, runpy, signal, sys
sys.path.append({str(Path(__file__).parents[2])!r})
from tests.bench.stall_meter import StallMeter
meter = functools.cache(StallMeter)
def on(number, work):
    signal.signal(number, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(work))
on(signal.SIGUSR1, lambda: print("collected", gc.collect(), flush=True))
on(signal.SIGUSR2, lambda: print("stalls", *meter().take(), flush=True))
runpy.run_module("visibility", run_name="__main__")
"""

# A process of its own, since this one is busy making up Workloads. It sends no credentials.
_PROBE = """
import http.client, select, ssl, sys, time
tls = ssl._create_unverified_context()
connection, longest = http.client.HTTPSConnection("127.0.0.1", sys.argv[1], context=tls), 0
connection.connect()
print(flush=True)
while not select.select([sys.stdin], [], [], 0.002)[0]:
    started = time.perf_counter()
    connection.request("GET", "/livez")
    assert connection.getresponse().read() == b"ok"
    longest = max(longest, time.perf_counter() - started)
print(longest * 1000)
"""


def stalls_of(server):
    def printed():
        return re.findall(r"^stalls (\S+) (\S+)\n", server.output(), re.MULTILINE)

    count = len(printed())
    server.send_signal(signal.SIGUSR2)
    eventually(lambda: len(printed()) > count)
    return Stalls(*map(float, printed()[-1]))


def stalls_during(subject, work):
    """The server's stalls, and the probe's longest wait."""
    command = [sys.executable, "-c", _PROBE, str(subject.port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as probe:
        probe.stdout.readline()
        stalls_of(subject.server)
        work()
        return stalls_of(subject.server), float(probe.communicate()[0])


def main():
    targets, rows = Targets(), []
    with contextlib.ExitStack() as stack:
        product = Product(stack.enter_context(Sandbox(scheduler=False, kubelet=False)))
        api = stack.enter_context(Api.from_kubeconfig(prepare(product)))
        empty = Subject(product, 1000, stack, jobs=True)
        baseline = resident_bytes(empty.server.pid)
        empty.server.stop()
        subject = Subject(product, SIZE, stack, jobs=True, program=("-c", SERVER))
        each = (resident_bytes(subject.server.pid) - baseline) / (SIZE - 1000)
        subject.take_the_traffic(api)

        def status():
            return api.status(f"{KUEUE_API}/{PENDING}", limit=1)

        def relist():
            subject.feed.expire()
            eventually(lambda: subject.feed.lists, 2, timeout=600)
            # A list this long is stale by the time it ends, until the next watch has caught up.
            eventually(lambda: consistently(status, 200, duration=5, interval=0.5))

        def read(path):
            assert len(api.items(path, limit=SIZE)) == SIZE

        def collect():
            # Any change brings the tables that it touches back to the collector's attention.
            subject.feed.changing = True
            eventually(lambda: subject.feed.changes > 100)
            subject.server.send_signal(signal.SIGUSR1)
            eventually(lambda: "collected" in subject.server.output())

        for during, work in {
            "a relist in which every Workload has changed": relist,
            "`limit=100000`": lambda: read(f"{KUEUE_API}/{PENDING}"),
            "`limit=100000&detail=true`": lambda: read(f"{OUR_API}/{PENDING}?detail=true"),
            "a full garbage collection": collect,
        }.items():
            stalls, waited = stalls_during(subject, work)
            rows.append((during, *(f"{figure:.0f} ms" for figure in (*stalls, waited))))
            if work is collect:
                targets.at_most(during, stalls.collecting, COLLECTION_TARGET, " ms", 0)
            else:
                targets.at_most(f"longest stall during {during}", stalls.held, TARGET, " ms", 0)
    table(("during", "longest stall", "longest garbage collection", "the probe's wait"), *rows)
    print(f"\nA pending Workload and its Job take {each / 1000:.1f} KB together.")
    return targets.report()
