"""Answers the creation of a QueueWhatIf, which stores nothing."""

import asyncio
import time

import msgspec

from apiservice import Request, StatusError
from visibility.api import render
from visibility.api.models import what_if
from visibility.api.source import Source
from visibility.insight.what_if.comparison import Affected, QueueState, compare, refusals
from visibility.insight.what_if.outcome import OutOfTimeError
from visibility.model.document import Document
from visibility.model.kueue.manifests import QueueObject, kind_of, read_queue_object
from visibility.model.names import GROUP
from visibility.model.steps import Steps
from visibility.pacing import Pacer

KIND, RESOURCE = "QueueWhatIf", "queuewhatifs"

# kube-apiserver gives up on a request after a minute.
_PATIENCE = 40


class WhatIfs:
    def __init__(self, source: Source) -> None:
        self._source = source
        # Each has two copies of the cache.
        self._one_at_a_time = asyncio.Lock()

    async def create(self, request: Request) -> bytes:
        pacer, deadline = Pacer(), time.monotonic() + _PATIENCE

        def is_late() -> bool:
            return time.monotonic() > deadline

        changes = await pacer.run(_changes(request.body))
        async with self._one_at_a_time:
            insight, history = await self._source.insight(), self._source.estimator.history
            for refusal in refusals(insight.store, changes):
                raise _invalid("spec.objects", refusal)
            try:
                if is_late():
                    raise OutOfTimeError
                result = await pacer.run(compare(insight, history, changes, time.time(), is_late))
            except OutOfTimeError:
                message = f"the outcome could not be worked out in {_PATIENCE} s; try fewer changes"
                raise _invalid("spec.objects", message) from None
        status = what_if.QueueWhatIfStatus(
            would_start=list(map(_workload, result.starting)),
            would_be_preempted=list(map(_workload, result.preempted)),
            cluster_queues=[
                what_if.QueueComparison(
                    name=each.name,
                    starts=each.starts,
                    preemptions=each.preemptions,
                    before=_outlook(each.before),
                    after=_outlook(each.after),
                )
                for each in result.queues
            ],
            warnings=result.warnings,
            **render.approximate(result.doubts),
        )
        return render.encode(
            {"kind": KIND, "apiVersion": request.api_version, "metadata": {}, "status": status}
        )


def _changes(body: Document) -> Steps[list[QueueObject]]:
    try:
        spec = msgspec.convert(body.get("spec"), what_if.QueueWhatIfSpec)
    except msgspec.ValidationError as error:
        raise _invalid("spec", str(error)) from None
    changes: dict[object, QueueObject] = {}
    for index, document in enumerate(spec.objects):
        try:
            change = read_queue_object(document, "default")
        except ValueError as error:
            raise _invalid(f"spec.objects[{index}]", str(error)) from None
        if changes.setdefault((kind := kind_of(change), change.key), change) is not change:
            raise _invalid(f"spec.objects[{index}]", f"{kind.name} {change.name} is given twice")
        yield
    return list(changes.values())


def _workload(each: Affected) -> what_if.AffectedWorkload:
    return what_if.AffectedWorkload(
        namespace=each.workload.namespace,
        name=each.workload.name,
        owner=render.owner(each.workload),
        cluster_queue_name=each.cluster_queue,
        requests=render.amounts(each.requests),
        reason=each.reason,
    )


def _outlook(state: QueueState) -> what_if.QueueOutlook:
    return what_if.QueueOutlook(pending=state.pending, expected_wait_seconds=state.expected_wait)


def _invalid(field: str, problem: str) -> StatusError:
    return StatusError.invalid(GROUP, KIND, field, problem)
