"""How quick are `history` and `usage` over 1,000,000 records, and do they stall the server?"""

import contextlib
import random
import statistics
import time
import uuid

from tests.bench.feed import LOCAL_QUEUES, namespace_of
from tests.bench.report import Targets, progress, table
from tests.bench.stalls import SERVER, TARGET, stalls_during
from tests.bench.subject import Subject, prepare
from tests.support.cluster import Api, eventually
from tests.support.postgresql import PostgreSQL, secret
from tests.support.product import OUR_API, Product
from visibility.model import kinds
from visibility.model.kueue.timeline import Allocation, Charge, Event, EventType, Stage, Timeline
from visibility.records import connection, writing
from visibility.records.record import Outcome, WorkloadRecord
from visibility.sandbox import Sandbox

RECORDS, DAYS, SUBMITTERS = 1_000_000, 30, 500
PAGE, USAGE = 50, 1000
"""The targets, in milliseconds."""
_BATCH, _ROUNDS = 2000, 9
_OWN = f"namespaces/{namespace_of(0)}"
# Each with its target, if it has one.
READS = {
    "a page of 50": ("workloadrecords?limit=50", PAGE),
    "of a namespace": (f"{_OWN}/workloadrecords?limit=50", PAGE),
    "of a submitter": ("workloadrecords?limit=50&fieldSelector=submitter%3Duser7", PAGE),
    "from 20 days ago": (f"{_OWN}/workloadrecords?limit=50&until=20d", PAGE),
    "of one Job": (f"{_OWN}/workloadrecords?fieldSelector=owner.name%3Dtrain-500000", PAGE),
    "of a label that 1 in 100 has": ("workloadrecords?limit=50&labelSelector=sweep%3Ds7", None),
    "a week's usage by ClusterQueue": ("usagesummaries?since=7d", USAGE),
    "by submitter": ("usagesummaries?since=7d&by=submitter", USAGE),
    "of a namespace, by LocalQueue": (f"{_OWN}/usagesummaries?since=7d", USAGE),
    "the usage of all 1,000,000": ("usagesummaries?since=40d&by=namespace", None),
}


def made_up(number, rng, now, namespace_uids):
    ended = now - (RECORDS - number) * DAYS * 86400 // RECORDS
    waited, ran, gpus = rng.randrange(3600), rng.randrange(1, 20_000), rng.choice((1, 2, 4, 8))
    requests = {"cpu": 4000 * gpus, "memory": gpus << 34, "nvidia.com/gpu": gpus}
    flavor, queue = rng.choice(("a100", "h100")), f"cq{number % 5}"
    charges = tuple(Charge(flavor, resource, n, n * ran) for resource, n in requests.items())
    events = (
        Event(EventType.SUBMITTED, ended - ran - waited),
        Event(EventType.ADMITTED, ended - ran, "", f"by ClusterQueue {queue} on flavor {flavor}"),
        Event(EventType.FINISHED, ended, "Succeeded", "Reached expected number of pods", ran),
    )
    allocations = (Allocation(queue, ended - ran, ended, charges),)
    totals = {"waited_seconds": waited, "ran_seconds": ran, "runs": 1}
    namespace = namespace_of(number % LOCAL_QUEUES)
    return WorkloadRecord(
        uid=str(uuid.UUID(int=rng.getrandbits(128))),
        namespace=namespace,
        namespace_uid=namespace_uids[namespace],
        name=f"job-train-{number}-3e1a7",
        outcome=Outcome.SUCCEEDED,
        timeline=Timeline(events, ended, Stage.ENDED, allocations=allocations, **totals),
        owner_kind="Job",
        owner_name=f"train-{number}",
        submitter=f"user{number % SUBMITTERS}",
        labels={"kueue.x-k8s.io/queue-name": "lq", "sweep": f"s{number % 100}"},
        local_queue="lq",
        cluster_queue=queue,
        pods=gpus,
        requests=requests,
    )


def fill(engine, namespace_uids):
    """Through the server's own statements. Returns the records written in a second."""
    rng, now, began = random.Random(0), int(time.time()), time.monotonic()
    with engine.begin() as open_:
        connection.migrate(open_)
    for first in range(0, RECORDS, _BATCH):
        batch = [made_up(n, rng, now, namespace_uids) for n in range(first, first + _BATCH)]
        with engine.begin() as open_:
            writing.add(open_, batch)
    rate = RECORDS / (time.monotonic() - began)
    if engine.dialect.name == "postgresql":
        # Autovacuum would have done this long ago, had they come over a month.
        with contextlib.closing(engine.raw_connection()) as raw:
            raw.driver_connection.autocommit = True
            raw.driver_connection.execute("VACUUM ANALYZE")
    engine.dispose()
    return rate


def measure(product, api, stack, flags=()):
    """The median milliseconds of each read, and the longest stall."""
    subject = Subject(product, 1000, stack, program=("-c", SERVER), flags=flags)
    subject.take_the_traffic(api)
    eventually(lambda: api.status(f"{OUR_API}/workloadrecords", limit=1), 200)
    usage = api.items(f"{OUR_API}/usagesummaries", since="40d")
    assert sum(each["ended"] for each in usage) >= RECORDS - 1
    times = {name: [] for name in READS}

    def read():
        for name, (path, _) in list(READS.items()) * _ROUNDS:
            began = time.perf_counter()
            items = api.items(f"{OUR_API}/{path}")
            times[name].append((time.perf_counter() - began) * 1000)
            assert len(items) == 50 if "limit=50" in path else items

    stalls, waited = stalls_during(subject, read)
    subject.server.stop()
    return {name: statistics.median(each) for name, each in times.items()}, stalls.held, waited


def main():
    with contextlib.ExitStack() as stack:
        product = Product(sandbox := stack.enter_context(Sandbox(scheduler=False, kubelet=False)))
        api = stack.enter_context(Api.from_kubeconfig(prepare(product)))
        namespaces = [each["metadata"] for each in product.api.items(kinds.NAMESPACE.path())]
        uids = {each["name"]: each["uid"] for each in namespaces}

        progress("filling SQLite")
        (directory := sandbox.directory / "data").mkdir()
        rates = [fill(connection.sqlite_engine(directory), uids)]
        size = sum(file.stat().st_size for file in directory.iterdir()) / RECORDS
        results = {"SQLite": measure(product, api, stack, ("--data-dir", str(directory)))}

        progress("filling PostgreSQL")
        url = stack.enter_context(PostgreSQL()).url()
        rates.append(fill(connection.postgresql_engine(url), uids))
        product.create(secret(url))
        results["PostgreSQL"] = measure(product, api, stack)

    table(
        ("median, in ms", *results),
        *((name, *(f"{times[name]:,.0f}" for times, *_ in results.values())) for name in READS),
        ("the longest stall", *(f"{held:.0f}" for _, held, _ in results.values())),
        ("the longest wait of a probe", *(f"{waited:.0f}" for *_, waited in results.values())),
        ("records written in a second", *(f"{rate:,.0f}" for rate in rates)),
    )
    print(f"\nA record takes {size / 1000:.1f} KB in SQLite.")
    targets = Targets()
    for database, (times, held, _) in results.items():
        for what, target in (("page of history", PAGE), ("week's usage", USAGE)):
            slowest = max(times[name] for name, (_, own) in READS.items() if own == target)
            targets.at_most(f"{database}: the slowest {what}", slowest, target, " ms", 0)
        targets.at_most(f"{database}: the longest stall", held, TARGET, " ms", 0)
    return targets.report()
