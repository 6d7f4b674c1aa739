"""What a read costs as the queue grows, beside a backend that does nothing and beside Kueue."""

import contextlib
import time

from tests.bench import noop, plot
from tests.bench import peer as kueue
from tests.bench.reads import FIRST_PAGE, LONG_PAGE, POSITION, READS, nothing
from tests.bench.report import Targets, progress, table
from tests.bench.sampling import Samples
from tests.bench.subject import USER, Subject, prepare
from tests.bench.usage import resident_bytes
from tests.support.cluster import Api
from tests.support.product import Product
from visibility.sandbox import Sandbox

SMALL, MEDIUM, LARGE = SIZES = (1000, 10_000, 100_000)
ROUNDS = 9
REQUESTS = 200
FIRST_POSITIONS = f"the same, the first {REQUESTS} after a silence"
PEER_ROUNDS = 5
PEER_REQUESTS = 30


def measure(samples, subjects, api, floor):
    # By turns, so that a noisy moment does not fall on one size alone.
    for subject in subjects * ROUNDS:
        progress(f"reading at {subject.size:,}")
        subject.take_the_traffic(api)
        # The aggregator fetches discovery and OpenAPI anew, which is not the cost of a read.
        time.sleep(0.5)
        size, changes, subject.feed.changing = subject.size, subject.feed.changes, True
        for name, read in READS.items():
            if name == POSITION:
                # After a silence the simulation may run flat out for a while. Polling has none.
                samples.take((FIRST_POSITIONS, size), api, read, size, REQUESTS, subject.server.pid)
            requests = REQUESTS // 4 if name == LONG_PAGE else REQUESTS
            samples.take((name, size), api, read, size, requests, subject.server.pid)
            samples.take(("no-op", size), api, nothing, size, REQUESTS // 2, floor.pid)
        subject.feed.changing = False
        assert subject.feed.changes > changes


def measure_peer(samples, peer):
    """Returns its memory by size, if its process is known."""
    memory = {}
    for size in kueue.SIZES:
        progress(f"filling Kueue's queue to {size:,}")
        peer.grow_to(size)
        for _ in range(PEER_ROUNDS):
            samples.take(("Kueue", size), peer.api, kueue.first_page, size, PEER_REQUESTS, peer.pid)
        if peer.pid:
            memory[size] = resident_bytes(peer.pid)
    return memory


def main(peer=None, plot_to=None):
    samples = Samples()
    peer_memory = measure_peer(samples, peer) if peer else {}
    with contextlib.ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox(scheduler=False, kubelet=False))
        product = Product(sandbox)
        api = stack.enter_context(Api.from_kubeconfig(prepare(product)))
        floor = noop.start(sandbox, product.api, USER)
        subjects = [Subject(product, size, stack) for size in SIZES]
        measure(samples, subjects, api, floor)
        memory = {subject.size: resident_bytes(subject.server.pid) for subject in subjects}

    rows = [(name, SIZES) for name in (*READS, FIRST_POSITIONS, "no-op")] + [
        ("Kueue", kueue.SIZES)
    ] * bool(peer)
    table(
        ("median latency (server CPU), in ms", *(f"{size:,} pending" for size in SIZES)),
        *(
            [name, *(_cell(samples, name, s) if s in has else "" for s in SIZES)]
            for name, has in rows
        ),
        ("memory, in MB", *(f"{memory[size] / 1e6:.0f}" for size in SIZES)),
        *[("Kueue's", *(f"{m / 1e6:.0f}" for m in peer_memory.values()), "")] * bool(peer_memory),
    )
    if plot_to:
        plot.against_size(samples, [row for row in rows if row[0] in plot.LABELS], plot_to)
    return _judge(samples, memory, peer).report()


def _cell(samples, *key):
    cpu = samples.cpu(*key)
    return f"{samples.latency(*key):.2f}" + (f" ({cpu:.2f})" if cpu else "")


def _judge(samples, memory, peer):
    targets, floor = Targets(), samples.latency("no-op", MEDIUM)
    for name, target in ((FIRST_PAGE, 1.5), (POSITION, 1.5), (LONG_PAGE, 4)):
        ratio = samples.latency(name, MEDIUM) / floor
        targets.at_most(f"{name}: latency at {MEDIUM:,} ÷ no-op", ratio, target)
    if peer and peer.pid:
        ratio = samples.cpu("Kueue", MEDIUM) / samples.cpu(FIRST_PAGE, MEDIUM)
        targets.at_least(f"{FIRST_PAGE}: Kueue's CPU at {MEDIUM:,} ÷ ours", ratio, 150)
    for name in READS:
        if name != LONG_PAGE:
            ratio = samples.cpu(name, LARGE) / samples.cpu(name, SMALL)
            targets.at_most(f"{name}: CPU at {LARGE:,} ÷ at {SMALL:,}", ratio, 1.3)
    each = (memory[LARGE] - memory[SMALL]) / (LARGE - SMALL)
    targets.at_most("memory per pending Workload", each / 1000, 2, " KB")
    return targets
