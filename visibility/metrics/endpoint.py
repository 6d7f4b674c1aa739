"""`/metrics`: puts one scrape together, in slices."""

import asyncio
from collections.abc import Callable, Iterator
from typing import NamedTuple

import prometheus_client
from prometheus_client.core import CounterMetricFamily, Metric

from apiservice import Request, Route
from visibility.api.source import Source
from visibility.cache.cache import Cache
from visibility.insight.positions.reason_counts import ReasonCounts
from visibility.metrics import kueue
from visibility.metrics.families import Gauge, Scrape
from visibility.metrics.requests import Requests
from visibility.metrics.transitions import Transitions
from visibility.metrics.waiting import Waits
from visibility.model.names import Mode
from visibility.model.vocabulary import Waiting
from visibility.pacing import Pacer
from visibility.scheduler.verdict import Reason

PATH = "/metrics"
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ONLY_AWAITING_A_TURN = (Waiting.PENDING_EVALUATION, Reason.BEHIND_HEAD)

INFO = Gauge("queue_visibility_info", "Always 1.", ("version", "mode"))
LEADER = Gauge("queue_visibility_leader", "1 on the replica that holds the Lease.")
STALENESS = Gauge(
    "queue_visibility_snapshot_staleness_seconds",
    "Since the last proof that no change was missed. Reads get 503 past 30.",
)
SETTINGS = Gauge("queue_visibility_settings_valid", "0 while the stored settings are refused.")


class Health(NamedTuple):
    leading: bool
    staleness: float
    settings_valid: bool


class Metrics:
    def __init__(
        self, cache: Cache, source: Source, version: str, health: Callable[[], Health]
    ) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._source = source
        self._version = version
        self._health = health
        self._waits = Waits(cache.snapshot)
        self.requests = Requests()
        prometheus_client.ProcessCollector(registry=self.requests.registry)
        self._registries = [self.requests.registry]
        # Beside Kueue, its names are its own: a second source would double every sum.
        self._stands_for_kueue = cache.store.mode is Mode.ADMIT
        if self._stands_for_kueue:
            transitions = Transitions(cache.snapshot, lambda: health().leading)
            self._registries.append(transitions.registry)
        self.route = Route(PATH, self._serve, content_type=_CONTENT_TYPE)

    async def _serve(self, request: Request) -> bytes:
        scrape, health = Scrape(), self._health()
        scrape.set(INFO, 1, self._version, str(self._source.reader.mode))
        scrape.set(LEADER, health.leading)
        scrape.set(STALENESS, health.staleness)
        scrape.set(SETTINGS, health.settings_valid)
        scrape.include(_estimate_counters(self._source))
        # A stale replica says that it is stale, and nothing about queues.
        if self._source.is_fresh():
            await self._report_queues(scrape, "leader" if health.leading else "follower")

        def encode() -> bytes:
            for registry in self._registries:
                scrape.include(registry.collect())
            return prometheus_client.generate_latest(scrape)

        # This is plain Python, so unlike a JSON codec it shares the interpreter with the loop.
        return await asyncio.to_thread(encode)

    async def _report_queues(self, scrape: Scrape, role: str) -> None:
        insight, pacer = await self._source.insight(), Pacer()
        cache = insight.cache
        for key in list(cache.store.cluster_queues):
            counts = ReasonCounts()
            for _ in counts.take(insight, list(cache.store.local_queues_of[key[1]])):
                await self._source.yield_if_due(pacer)
            if queue := cache.store.cluster_queues.find(key):
                self._waits.report(scrape, insight, queue, counts)
                if self._stands_for_kueue:
                    ready = sum(counts.reasons[reason] for reason in _ONLY_AWAITING_A_TURN)
                    kueue.report(scrape, cache, queue, ready, role)
            await self._source.yield_if_due(pacer)


def _estimate_counters(source: Source) -> Iterator[Metric]:
    score = source.estimator.score
    for name, help_, value in (
        ("estimates_scored", "Estimates whose Workload has since started.", score.scored),
        ("estimates_within_2x", "Of those, medians within a factor of two.", score.within_2x),
        ("estimates_within_bound", "Of those, 90% bounds that held.", score.within_bound),
        ("simulation_seconds", "Time spent on simulating.", source.forecaster.budget.spent),
    ):
        yield CounterMetricFamily(f"queue_visibility_{name}", help_, value)
