"""Estimates: how many answers have a time in 100 busy ClusterQueues, and their stalls in 2,000."""

import asyncio
import gc
import random
import time
from concurrent.futures import ProcessPoolExecutor

from tests.bench.estimates import load
from tests.bench.report import progress, table
from tests.support import wide
from tests.support.wide import Wide
from tests.support.world import table_of
from visibility.api.source import Source
from visibility.cache.cache import Cache
from visibility.insight.estimates.learning import stored
from visibility.insight.estimates.learning.history import RUNS_PER_QUEUE, pool
from visibility.insight.estimates.learning.runs import Run
from visibility.model.steps import run_to_end

BUSY = [title for title in load.LAYOUTS if title.startswith("100 ")]
WIDE = {
    "2,000 in one cohort": Wide(2000),
    "2,000 in 100 cohorts": Wide(2000, cohorts=100),
    "200 in one cohort": Wide(200),
}
_NOW = wide.START + 86400
_READS = 200


def timed(work):
    began = time.thread_time()
    result = work()
    return result, time.thread_time() - began


def with_history(cluster):
    cache, rng = Cache(), random.Random(0)
    source = Source(cache, lambda: True)
    for document in cluster.documents():
        parse, records = table_of(cache, document["kind"])
        records.put(parse(document))
    for n in range(cluster.cluster_queues):
        seconds = (rng.randint(60, 2 * 86400) for _ in range(RUNS_PER_QUEUE))
        runs = tuple(Run(_NOW - k, rng.getrandbits(32), s, 0, 0, 0) for k, s in enumerate(seconds))
        source.estimator.history.add(pool(f"cq{n}"), runs)
    asyncio.run(source.insight())
    return cache, source.estimator


def steps_of(cluster):
    """CPU seconds: a tree's whole forecast, and the longest that any work goes without a pause."""
    cache, estimator = with_history(cluster)
    waiting = [w for w in cache.store.workloads.values() if w.admissible]
    gc.disable()
    tree, longest = timed(lambda: estimator.trees.of(waiting[0]))
    forecast, total, first, done = estimator.forecast(tree, _NOW), 0.0, None, False
    while not done:
        done, seconds = timed(lambda: next(forecast, True))
        total, longest = total + seconds, max(longest, seconds)
        first = first or (tree.forecast and total)

    def read(workload):
        if estimator.lacks_rough(tree, workload, _NOW):
            estimator.make_rough(tree, workload, _NOW)
        estimator.rough_estimate(tree, workload, _NOW)
        return estimator.estimate(estimator.trees.of(workload), workload)

    members = [w for w in waiting if estimator.trees.of(w) is tree]
    reads = [timed(lambda w=w: read(w)) for w in random.Random(0).sample(members, _READS)]
    text, storing = timed(lambda: stored.encode(estimator.history))
    run_to_end(estimator.restore(stored.decode(text)))
    gc.enable()
    longest = max(longest, storing, *(seconds for _, seconds in reads))
    with_time = sum(estimate.p50 is not None for estimate, _ in reads) / _READS
    return first, total, longest, sum(seconds for _, seconds in reads) / _READS, with_time


def measure(targets):
    progress("estimates")
    # Side by side, since each is idle most of the time.
    with ProcessPoolExecutor(len(BUSY)) as processes:
        results = dict(zip(BUSY, processes.map(load.run, BUSY), strict=True))
    table((load.heading(), *load.COLUMNS), *((title, *r.cells) for title, r in results.items()))
    for title, result in results.items():
        targets.at_least(f"answers with a time, {title}", 100 * result.timed, 95, "%", 1)
        targets.at_most(f"estimates' share of a core, {title}", 100 * result.share, 10, "%", 1)

    rows = []
    with ProcessPoolExecutor(2) as processes:
        for title, figures in zip(WIDE, processes.map(steps_of, WIDE.values()), strict=True):
            first, total, longest, read, with_time = figures
            times = (f"{first:.2f} s", f"{total:.2f} s", f"{read * 1e3:.2f} ms")
            rows.append((title, *times, f"{with_time:.0%}"))
            targets.at_most(f"longest step of estimates, {title}", 1e3 * longest, 50, " ms", 0)
    header = ("first scenario", "whole forecast", "one answer", "answers with a time, after it")
    table(("CPU for one tree", *header), *rows)
