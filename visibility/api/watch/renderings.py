"""Renders QueuePositions for watches, and an admission only once for all of them."""

import time
from typing import NamedTuple

from cachetools import FIFOCache

from visibility.api.render import Rendered
from visibility.api.source import Source
from visibility.insight.estimates.cohorts import CohortForecast
from visibility.insight.insight import Insight, Position
from visibility.model.kueue.workload import Workload

_REMEMBERED = 256


class Rendering(NamedTuple):
    position: Position
    rendered: Rendered


class Renderings:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._recent: FIFOCache[str, tuple[int, Rendering]] = FIFOCache(_REMEMBERED)

    def render(self, insight: Insight, workload: Workload, trees: set[CohortForecast]) -> Rendering:
        position = insight.position(workload, time.time())
        return Rendering(position, self._source.render(position, trees))

    def just_stored(
        self, insight: Insight, workload: Workload, trees: set[CohortForecast]
    ) -> Rendering:
        """Renders a version that has just been stored, which every watch is about to send."""
        if workload.reservation is None:
            return self.render(insight, workload, trees)
        # What is said of a Workload with quota follows from that version, but for its pods.
        # A scan corrects whether it borrows.
        version = insight.reader.revision if insight.reader.places_pods else 0
        known = self._recent.get(workload.uid)
        if not (known and known[0] == version and known[1].position.workload is workload):
            known = self._recent[workload.uid] = (version, self.render(insight, workload, trees))
        return known[1]
