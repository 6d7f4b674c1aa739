"""What `detail=true` adds to an item of `pendingworkloads`."""

from visibility.api import render
from visibility.api.forecaster import deadline
from visibility.api.source import Source
from visibility.insight.estimates.estimator import Estimate
from visibility.insight.explain.causes import Why
from visibility.insight.insight import Insight
from visibility.model.document import Document
from visibility.model.kueue.workload import Workload
from visibility.model.times import format_time


class Details:
    """Works out the details for one request, whose items share one deadline for forecasts."""

    def __init__(self, source: Source, insight: Insight) -> None:
        self._forecaster = source.forecaster
        self._insight = insight
        self._until = deadline()

    async def of(self, workload: Workload) -> Document:
        why = self._insight.why(workload)
        when = await self._forecaster.estimate(workload, why, self._until)
        return self._fields(workload, why, when)

    def at_once(self, workload: Workload) -> Document:
        why = self._insight.why(workload)
        return self._fields(workload, why, self._forecaster.at_once(workload, why, set()))

    def _fields(self, workload: Workload, why: Why, when: Estimate | None) -> Document:
        queue = self._insight.reader.cluster_queue_of(workload.local_queue)
        return {
            "requests": render.amounts(self._insight.request_totals.of(workload, queue)),
            "reason": why.reason,
            "state": self._insight.state(workload, why),
            **({"submitter": workload.submitter} if workload.submitter else {}),
            **({"needsChange": True} if why.needs_change else {}),
            "since": format_time(self._insight.since(workload)),
            "estimate": render.estimate(when),
        }
