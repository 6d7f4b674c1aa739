"""Counters and histograms that are cheap to keep and to write for thousands of ClusterQueues."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence

from visibility.metrics.exposition import Family, number

Labels = tuple[str, ...]


class Counter:
    def __init__(self, name: str, help_: str, labels: Labels) -> None:
        self.family = Family(f"{name}_total", help_, labels, "counter")
        self.series: dict[Labels, int] = {}

    def increment(self, *labels: str) -> None:
        self.series[labels] = self.series.get(labels, 0) + 1

    def blocks(self) -> Iterator[bytes]:
        for labels, count in list(self.series.items()):
            yield (self.family.line_format % (*labels, count)).encode()


class Histogram:
    """A histogram of whole numbers."""

    def __init__(self, name: str, help_: str, labels: Labels, bounds: Sequence[float]) -> None:
        self.family = Family(name, help_, labels, "histogram")
        self._bounds = (*bounds, math.inf)
        self.series: dict[Labels, tuple[int, ...]] = {}
        """The count in each bucket alone, and last the sum of the values."""
        lines = [f'{name}_bucket{{\0,le="{number(bound)}"}}' for bound in self._bounds]
        lines += [f"{name}_count{{\0}}", f"{name}_sum{{\0}}"]
        self._template = "".join(f"{line} %d\n" for line in lines).encode()

    def observe(self, value: int, *labels: str) -> None:
        *counts, total = self.series.get(labels) or [0] * (len(self._bounds) + 1)
        counts[bisect.bisect_left(self._bounds, value)] += 1
        self.series[labels] = (*counts, total + value)

    def blocks(self) -> Iterator[bytes]:
        for labels, (*counts, total) in list(self.series.items()):
            lines = self._template % (*itertools.accumulate(counts), sum(counts), total)
            yield lines.replace(b"\0", (self.family.label_format % labels).encode())


def forget(metric: Counter | Histogram, values: dict[str, str]) -> None:
    """Removes the series that have all these labels."""
    if values.keys() <= set(metric.family.labels):
        wanted = [(metric.family.labels.index(label), value) for label, value in values.items()]
        for labels in [each for each in metric.series if all(each[i] == v for i, v in wanted)]:
            del metric.series[labels]
