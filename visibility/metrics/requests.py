"""The rate and latency of requests."""

import functools
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Histogram

from apiservice import Served

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30)


class Requests:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._total = Counter(
            "queue_visibility_requests",
            "Requests that have ended.",
            ("verb", "endpoint", "code"),
            registry=self.registry,
        )
        self._duration = Histogram(
            "queue_visibility_request_duration_seconds",
            "From reading a request to having its answer, watches aside.",
            ("verb", "endpoint"),
            buckets=_BUCKETS,
            registry=self.registry,
        )
        # Looking a series up by its labels costs more than counting in it.
        self._series = functools.cache(self._find_series)

    def count(self, served: Served) -> None:
        increment, observe = self._series(served.verb, served.endpoint, served.code)
        increment()
        if observe:
            observe(served.seconds)

    def _find_series(
        self, verb: str, endpoint: str, code: int
    ) -> tuple[Callable[[], None], Callable[[float], None] | None]:
        observe = None if verb == "watch" else self._duration.labels(verb, endpoint).observe
        return self._total.labels(verb, endpoint, code).inc, observe
