"""How the estimates have fared, and what they have cost."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, Metric

from visibility.api.source import Source


def families(source: Source) -> Iterator[Metric]:
    score = source.estimator.score
    for name, help_, value in (
        ("estimates_scored", "Estimates whose Workload has since started.", score.scored),
        ("estimates_within_2x", "Of those, medians within a factor of two.", score.within_2x),
        ("estimates_within_bound", "Of those, 90% bounds that held.", score.within_bound),
        ("simulation_seconds", "Time spent on simulating.", source.forecaster.budget.spent),
    ):
        yield CounterMetricFamily(f"queue_visibility_{name}", help_, value)
