"""Gauges whose values are worked out anew for each scrape."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric


class Gauge(NamedTuple):
    name: str
    help: str
    labels: tuple[str, ...] = ()


class Scrape:
    """The samples of one scrape. An object that is gone leaves no series behind."""

    def __init__(self) -> None:
        self._gauges: dict[Gauge, GaugeMetricFamily] = {}
        self._others: list[Metric] = []

    def set(self, gauge: Gauge, value: float, *labels: str) -> None:
        if gauge not in self._gauges:
            self._gauges[gauge] = GaugeMetricFamily(gauge.name, gauge.help, labels=gauge.labels)
        self._gauges[gauge].add_metric(labels, value)

    def include(self, families: Iterable[Metric]) -> None:
        self._others += families

    def collect(self) -> Iterator[Metric]:
        yield from self._gauges.values()
        yield from self._others
