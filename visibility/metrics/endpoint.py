"""`/metrics`: puts one scrape together, in slices."""

import asyncio
from collections.abc import Callable, Iterator
from typing import NamedTuple

import prometheus_client
from prometheus_client.core import CounterMetricFamily, Metric

from apiservice import Request, Route
from visibility.api.source import Source
from visibility.cache.cache import Cache
from visibility.metrics import agreement, kueue, local_queues, records
from visibility.metrics.exposition import Family, Scrape
from visibility.metrics.quotas import Quotas
from visibility.metrics.reasons import WaitingCounts
from visibility.metrics.requests import Requests
from visibility.metrics.transitions import Transitions
from visibility.metrics.waiting import Waits
from visibility.model.names import Mode
from visibility.model.steps import Steps
from visibility.model.vocabulary import Waiting
from visibility.pacing import Pacer
from visibility.records.keeper import RecordKeeper
from visibility.scheduler.verdict import Reason

PATH = "/metrics"
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ONLY_AWAITING_A_TURN = (Waiting.PENDING_EVALUATION, Reason.BEHIND_HEAD)

INFO = Family("queue_visibility_info", "Always 1.", ("version", "mode"))
LEADER = Family("queue_visibility_leader", "1 on the replica that holds the Lease.")
STALENESS = Family(
    "queue_visibility_snapshot_staleness_seconds",
    "Since the last proof that no change was missed. Reads get 503 past 30.",
)
SETTINGS = Family("queue_visibility_settings_valid", "0 while the stored settings are refused.")
REASONS_AGE = Family(
    "queue_visibility_reasons_age_seconds",
    "How far the reasons in the counts of waiting Workloads may lag; 0 if all are current.",
)


class Health(NamedTuple):
    leading: bool
    staleness: float
    settings_valid: bool


class Metrics:
    def __init__(
        self,
        cache: Cache,
        source: Source,
        version: str,
        health: Callable[[], Health],
        keeper: RecordKeeper | None = None,
    ) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._source = source
        self._version = version
        self._health = health
        self._cache = cache
        self._waits = Waits(cache.snapshot)
        self._waiting: WaitingCounts | None = None
        self._keeper = keeper
        self._resource_seconds = records.ResourceSeconds(cache.store)
        self._quotas = Quotas(cache.snapshot)
        self.requests = Requests()
        prometheus_client.ProcessCollector(registry=self.requests.registry)
        # Beside Kueue, its names are its own: a second source would double every sum.
        self._stands_for_kueue = cache.store.mode is Mode.ADMIT
        self._transitions = None
        if self._stands_for_kueue:
            self._transitions = Transitions(cache.snapshot, lambda: health().leading)
        # Scrapes take turns, so that each starts from what the last has worked out.
        self._turn = asyncio.Lock()
        self.route = Route(PATH, self._serve, content_type=_CONTENT_TYPE)

    async def _serve(self, request: Request) -> bytes:
        async with self._turn:
            scrape, health, pacer = Scrape(), self._health(), Pacer()
            scrape.set(INFO, 1, self._version, str(self._source.reader.mode))
            scrape.set(LEADER, health.leading)
            scrape.set(STALENESS, health.staleness)
            scrape.set(SETTINGS, health.settings_valid)
            if self._keeper:
                records.report_keeper(scrape, self._keeper)
            # A stale replica says that it is stale, and nothing about queues.
            if self._source.is_fresh():
                role = "leader" if health.leading else "follower"
                self._waiting = self._waiting or WaitingCounts(await self._source.insight())
                for _ in self._report_queues(scrape, self._waiting, role):
                    await self._source.yield_if_due(pacer)
                if not self._stands_for_kueue:
                    agreement.report(scrape, (await self._source.insight()).agreement)
                await pacer.run(self._resource_seconds.write(scrape))
                wanted = self._cache.store.settings.metrics.enable_cluster_queue_resources
                if wanted and self._stands_for_kueue:
                    await pacer.run(self._quotas.write(scrape, role))
            if self._transitions:
                await pacer.run(self._transitions.write(scrape))
            await pacer.run(scrape.include(_estimate_counters(self._source)))
            await pacer.run(scrape.include(self.requests.registry.collect()))
            return await scrape.finish(pacer)

    def _report_queues(self, scrape: Scrape, waiting: WaitingCounts, role: str) -> Steps[None]:
        scrape.set(REASONS_AGE, (yield from waiting.update()))
        for key in list(self._cache.store.cluster_queues):
            if queue := self._cache.store.cluster_queues.find(key):
                found = waiting.of(queue)
                self._waits.report(scrape, queue, found)
                if self._stands_for_kueue:
                    ready = sum(found.counts.reasons[reason] for reason in _ONLY_AWAITING_A_TURN)
                    kueue.report(scrape, self._cache, queue, ready, role)
            yield
        if self._stands_for_kueue:
            yield from kueue.report_cohorts(scrape, self._cache, role)
            for local in list(self._cache.store.local_queues.values()):
                if local_queues.is_reported(self._cache.store, local):
                    reasons = waiting.reasons_in(local.key)
                    ready = sum(reasons[reason] for reason in _ONLY_AWAITING_A_TURN)
                    local_queues.report(scrape, self._cache, local, ready, role)
                yield


def _estimate_counters(source: Source) -> Iterator[Metric]:
    score = source.estimator.score
    for name, help_, value in (
        ("estimates_scored", "Estimates whose Workload has since started.", score.scored),
        ("estimates_within_2x", "Of those, medians within a factor of two.", score.within_2x),
        ("estimates_within_bound", "Of those, 90% bounds that held.", score.within_bound),
        ("simulation_seconds", "Time spent on simulating.", source.forecaster.budget.spent),
    ):
        yield CounterMetricFamily(f"queue_visibility_{name}", help_, value)
