"""The kinds of job that can be queued. Like the model, it may be imported from any layer."""

from visibility.jobframework.batch_job import BatchJob
from visibility.jobframework.job import Job
from visibility.model.document import Document

_ADAPTERS: tuple[type[Job], ...] = (BatchJob,)

JOB_KINDS = {adapter.kind.name: adapter for adapter in _ADAPTERS}
"""By the name of the kind alone, so two API groups cannot share one."""


def adapter_for(document: Document) -> type[Job]:
    """The adapter for the kind that a document names; the first one if it names none of them."""
    return JOB_KINDS.get(str(document.get("kind")), _ADAPTERS[0])
