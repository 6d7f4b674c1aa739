"""Which jobs we manage. The webhook, its registration and the controllers all ask here."""

from collections.abc import Mapping
from enum import Enum, auto

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.job import Job
from visibility.model import names
from visibility.model.selectors import Requirement, Selector, matches
from visibility.model.settings import Settings

Labels = Mapping[str, str]


class ManagedBy(Enum):
    """Why a job is managed."""

    QUEUE = auto()
    EVERY_JOB = auto()
    """The setting manageJobsWithoutQueueName."""
    LIMIT = auto()


def managed_namespaces(settings: Settings) -> Selector:
    """Selects the managed namespaces. System ones are exempt unless the setting names them."""
    selector = tuple(settings.managed_jobs_namespace_selector or ())
    by_name = (r for r in selector if (r.key, r.operator) == (names.NAMESPACE_NAME_LABEL, "In"))
    exempt = names.UNMANAGED_NAMESPACES.difference(*(r.values for r in by_name))
    exemption = Requirement(names.NAMESPACE_NAME_LABEL, "NotIn", tuple(sorted(exempt)))
    return (*selector, exemption) if exempt else selector


def namespace_labels(snapshot: Snapshot, name: str) -> Labels:
    namespace = snapshot.store.namespaces.named(name)
    return (namespace.labels if namespace else {}) | {names.NAMESPACE_NAME_LABEL: name}


def in_scope(snapshot: Snapshot, namespace: Labels) -> bool:
    return matches(managed_namespaces(snapshot.store.settings), namespace)


def default_queue(snapshot: Snapshot, namespace: Labels) -> str:
    if queue := namespace.get(names.DEFAULT_QUEUE_LABEL):
        return queue
    key = (namespace[names.NAMESPACE_NAME_LABEL], names.DEFAULT_QUEUE)
    local = snapshot.store.local_queues.find(key)
    return local.name if local and not local.stopped else ""


def with_default_queue(snapshot: Snapshot, job: Job, namespace: Labels) -> Job:
    """A new Job, as it is once it has been given its namespace's queue."""
    if job.labelled or not in_scope(snapshot, namespace):
        by_default = job.queue_name == namespace.get(names.DEFAULT_QUEUE_LABEL)
        return job if by_default else replace(job, sent_to="")
    queue = default_queue(snapshot, namespace)
    labels = job.labels | {names.QUEUE_LABEL: queue} if queue else job.labels
    return replace(job, labels=labels, sent_to=namespace.get(names.DEFAULT_QUEUE_LABEL, ""))


def lost_its_default(snapshot: Snapshot, job: Job, namespace: Labels) -> bool:
    """Whether a job's queue was only its namespace's choice, and that has since opted out."""
    return (
        bool(job.sent_to)
        and job.sent_to == job.queue_name
        and not default_queue(snapshot, namespace)
        and not requires_queue(namespace)
        and not snapshot.store.settings.manage_jobs_without_queue_name
    )


def requires_queue(namespace: Labels) -> bool:
    return namespace.get(names.REQUIRE_QUEUE_LABEL) == "true"


def managed_by(snapshot: Snapshot, job: Job, namespace: Labels) -> ManagedBy | None:
    if not in_scope(snapshot, namespace):
        return None
    if job.labelled:
        return ManagedBy.QUEUE
    if snapshot.store.settings.manage_jobs_without_queue_name:
        return ManagedBy.EVERY_JOB
    rules = snapshot.limits.rules_for(job.namespace, namespace)
    return ManagedBy.LIMIT if any(rule.slot(job.labels) for rule in rules) else None


def manages(snapshot: Snapshot, job: Job) -> bool:
    """Whether a stored Job should have a Workload.

    One without a queue name is held only if it was stamped on the way in, so that a new rule stops
    nothing that runs and starts nothing that its owner has paused. But what runs counts as running.
    """
    namespace = namespace_labels(snapshot, job.namespace)
    holds_slots = job.workload_key in snapshot.limits.held if snapshot.limits.held else False
    # Once its label is gone, the webhook no longer keeps a Job from claiming to be covered.
    if (job.covered_by and not holds_slots) or not in_scope(snapshot, namespace):
        return False
    if job.labelled or (job.stamped and snapshot.store.settings.manage_jobs_without_queue_name):
        return True
    limited = holds_slots or bool(snapshot.limits.matching(job.namespace, job.labels))
    return limited and (job.stamped or not job.suspended)


def is_decidable(snapshot: Snapshot, namespace: str) -> bool:
    """Whether enough is known to let go of a Job, which cannot be undone."""
    return snapshot.store.settings_known and snapshot.store.namespaces.named(namespace) is not None
