"""The adapter for each kind. Like the model, the registry may be imported from any layer."""

from functools import lru_cache

from visibility.jobframework.adapters.app_wrapper import AppWrapper
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.jobframework.adapters.declared import DeclaredJob
from visibility.jobframework.job import Job
from visibility.jobframework.pods.queued_pod import QueuedPod
from visibility.model.document import Document
from visibility.model.frameworks.declaration import Declaration
from visibility.model.frameworks.shipped import PARENTS, SHIPPED
from visibility.model.kinds import framework_of
from visibility.model.names import BATCH_FRAMEWORK, POD_FRAMEWORK
from visibility.model.settings import Integrations


@lru_cache(maxsize=256)
def _declared(declaration: Declaration) -> type[Job]:
    return (DeclaredJob if declaration.pod_sets else AppWrapper).of(declaration)


DEFAULT_ADAPTER: type[Job] = BatchJob
SHIPPED_ADAPTERS: dict[str, type[Job]] = {
    BATCH_FRAMEWORK: BatchJob,
    POD_FRAMEWORK: QueuedPod,
    **{name: _declared(declaration) for name, declaration in SHIPPED.items()},
}


class Registry:
    """The kinds that some settings know of, by the name of their framework."""

    def __init__(self, integrations: Integrations) -> None:
        custom = {each.served_as.framework: _declared(each) for each in integrations.custom}
        self.adapters = SHIPPED_ADAPTERS | custom
        self.enabled = {name: self.adapters[name] for name in (*integrations.frameworks, *custom)}
        self.gates_pods = not self.enabled.keys().isdisjoint({POD_FRAMEWORK, *PARENTS})

    def adapter_for(self, document: Document) -> type[Job] | None:
        """The adapter for the kind that a document names. One that names none is a Job."""
        kind = str(document.get("kind") or DEFAULT_ADAPTER.kind.name)
        implied = DEFAULT_ADAPTER.kind.api_version if kind == DEFAULT_ADAPTER.kind.name else "v1"
        return self.adapters.get(framework_of(str(document.get("apiVersion") or implied), kind))


registry_for = lru_cache(maxsize=8)(Registry)
