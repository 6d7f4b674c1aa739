"""Prometheus's text format, for the metrics that have series for each ClusterQueue.

prometheus_client makes several objects for each sample, and takes about 20 microseconds to write
one. A cluster of 2,000 ClusterQueues has 400,000.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import prometheus_client
from prometheus_client.core import Metric

from visibility.model.steps import Steps
from visibility.pacing import Pacer

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


class Family:
    def __init__(
        self, name: str, help_: str, labels: tuple[str, ...] = (), type_: str = "gauge"
    ) -> None:
        self.name, self.labels = name, labels
        self.header = f"# HELP {name} {help_}\n# TYPE {name} {type_}\n".encode()
        self.label_format = label_text(labels, ["%s"] * len(labels))
        """For the names of objects and words of ours. Neither has anything to escape."""
        self.line_format = f"{name}{{{self.label_format}}} %s\n" if labels else f"{name} %s\n"


def escaped(value: str) -> str:
    return value.translate(_ESCAPES)


def label_text(names: Iterable[str], values: Iterable[str]) -> str:
    """Labels of any text, as they stand between the braces."""
    pairs = zip(names, values, strict=True)
    return ",".join(f'{name}="{escaped(value)}"' for name, value in pairs)


def number(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    return "+Inf" if value == math.inf else repr(float(value))


class Scrape:
    """The body of one scrape."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []
        # The lines of a family must stand together, so these wait until the end.
        self._lines = defaultdict[Family, list[str]](list)

    def set(self, family: Family, value: float, *labels: str) -> None:
        """Adds one sample. An object that is gone leaves no series behind."""
        self._lines[family].append(family.line_format % (*labels, number(value)))

    def write(self, family: Family, blocks: Iterable[bytes]) -> Steps[None]:
        """Adds a whole family, from blocks of finished lines."""
        self._blocks.append(family.header)
        for block in blocks:
            self._blocks.append(block)
            yield

    def include(self, metrics: Iterable[Metric]) -> Steps[None]:
        for metric in metrics:
            self._blocks.append(prometheus_client.generate_latest(_Only(metric)))
            yield

    async def finish(self, pacer: Pacer) -> bytes:
        for family, lines in self._lines.items():
            await pacer.run(self.write(family, ["".join(lines).encode()]))
        # Tens of megabytes would stall the event loop, and a long join lets other threads run.
        return await asyncio.to_thread(b"".join, self._blocks)


class _Only(NamedTuple):
    metric: Metric

    def collect(self) -> Iterable[Metric]:
        return [self.metric]
