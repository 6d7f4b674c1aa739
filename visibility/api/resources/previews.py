"""Answers the creation of a QueuePreview, which stores nothing."""

import time

from apiservice import Request
from visibility.api.models.positions import QueuePreviewStatus
from visibility.api.render import encode, estimate, position_fields
from visibility.api.resources.submission import KIND, submitted_job
from visibility.api.source import Source
from visibility.insight.preview import preview


async def create_preview(source: Source, request: Request) -> bytes:
    job = submitted_job(request.body, request.namespace, source.reader.registry)
    insight = await source.insight()
    outcome = await source.ask(lambda: preview(insight, job, time.time()))
    status = QueuePreviewStatus(
        **position_fields(outcome.position, await source.names_others(request)),
        estimate=estimate(await source.forecaster.preview(outcome, job)),
        would_start=outcome.would_start,
        warnings=list(outcome.warnings),
    )
    metadata = {"name": (job.workload_owner or job).name, "namespace": request.namespace}
    answer = {"metadata": metadata, "status": status}
    return encode({"kind": KIND, "apiVersion": request.api_version, **answer})
