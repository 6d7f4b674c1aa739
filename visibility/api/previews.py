"""Creating `queuepreviews`, which stores nothing."""

import time

from apiservice import Request
from visibility.api.models.positions import QueuePreviewStatus
from visibility.api.render import encode, position_fields
from visibility.api.source import Source
from visibility.api.submission import KIND, submitted_job
from visibility.insight.preview import preview


async def create_preview(source: Source, request: Request) -> bytes:
    job = submitted_job(request.body, request.namespace)
    position, would_start, warnings = preview(await source.insight(), job, time.time())
    status = QueuePreviewStatus(
        **position_fields(position), would_start=would_start, warnings=list(warnings)
    )
    metadata = {"name": job.name, "namespace": request.namespace}
    answer = {"metadata": metadata, "status": status}
    return encode({"kind": KIND, "apiVersion": request.api_version, **answer})
