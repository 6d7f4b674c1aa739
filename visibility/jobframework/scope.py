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


def managed_namespaces(settings: Settings, gating: bool = False) -> Selector:
    """Selects the managed namespaces. System ones are exempt unless the setting names them.

    From `gating` they are exempt even then, so that nodes get their pods while we are down.
    """
    selector = tuple(settings.managed_jobs_namespace_selector or ())
    by_name = (r for r in selector if (r.key, r.operator) == (names.NAMESPACE_NAME_LABEL, "In"))
    exempt = names.UNMANAGED_NAMESPACES.difference(*(r.values for r in by_name if not gating))
    exemption = Requirement(names.NAMESPACE_NAME_LABEL, "NotIn", tuple(sorted(exempt)))
    return (*selector, exemption) if exempt else selector


def namespace_labels(snapshot: Snapshot, name: str) -> Labels:
    namespace = snapshot.store.namespaces.named(name)
    return (namespace.labels if namespace else {}) | {names.NAMESPACE_NAME_LABEL: name}


def in_scope(snapshot: Snapshot, namespace: Labels, job: Job) -> bool:
    """Whether jobs of this one's kind are queued in this namespace."""
    selector = managed_namespaces(snapshot.store.settings, gating=not job.suspend_path)
    return is_enabled(snapshot, job) and not job.is_exempt and matches(selector, namespace)


def is_enabled(snapshot: Snapshot, job: Job) -> bool:
    store = snapshot.store
    return not (store.knows_frameworks and store.registry.enabled.keys().isdisjoint(job.frameworks))


def manages_every_job(settings: Settings, gating: bool) -> bool:
    """Without a selector, gating every pod would stop a cluster's own add-ons."""
    is_bounded = not gating or settings.managed_jobs_namespace_selector is not None
    return settings.manage_jobs_without_queue_name and is_bounded


def default_queue(snapshot: Snapshot, namespace: Labels) -> str:
    if queue := namespace.get(names.DEFAULT_QUEUE_LABEL):
        return queue
    key = (namespace[names.NAMESPACE_NAME_LABEL], names.DEFAULT_QUEUE)
    local = snapshot.store.local_queues.find(key)
    return local.name if local and not local.stopped else ""


def with_default_queue(snapshot: Snapshot, job: Job, namespace: Labels) -> Job:
    """A new Job, as it is once it has been given its namespace's queue."""
    if job.labelled or not in_scope(snapshot, namespace, job):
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


def is_enforced(snapshot: Snapshot, job: Job, namespace: Labels) -> bool:
    """Whether such a job is queued or refused even if it has no label."""
    has_policy = requires_queue(namespace) or default_queue(snapshot, namespace)
    return bool(has_policy or managed_without_label(snapshot, job, namespace))


def lacks_required_queue(snapshot: Snapshot, job: Job, namespace: Labels) -> str:
    """Why a new job is refused for want of a queue; empty if it is not."""
    if job.queue_name or not (requires_queue(namespace) and in_scope(snapshot, namespace, job)):
        return ""
    advice = f"add the label {names.QUEUE_LABEL}"
    return f"{job.kind.name}s in this namespace must wait in a queue; {advice}"


def managed_by(snapshot: Snapshot, job: Job, namespace: Labels) -> ManagedBy | None:
    if not in_scope(snapshot, namespace, job):
        return None
    return ManagedBy.QUEUE if job.labelled else managed_without_label(snapshot, job, namespace)


def managed_without_label(snapshot: Snapshot, job: Job, namespace: Labels) -> ManagedBy | None:
    if manages_every_job(snapshot.store.settings, gating=not job.suspend_path):
        return ManagedBy.EVERY_JOB
    if not job.suspend_path:
        # A limit's selector may match any pod, and only those in a queue are meant.
        return None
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
    if (job.covered_by and not holds_slots) or not in_scope(snapshot, namespace, job):
        return False
    if not job.suspend_path:
        return True
    if is_unseen_child(snapshot, job) and job.workload_key not in snapshot.store.workloads:
        return False
    if job.labelled or (job.stamped and snapshot.store.settings.manage_jobs_without_queue_name):
        return True
    limited = holds_slots or bool(snapshot.limits.matching(job.namespace, job.labels))
    return limited and (job.stamped or not job.suspended)


def is_unseen_child(snapshot: Snapshot, job: Job) -> bool:
    """Whether the webhook never saw a job whose owner is of a kind that we queue.

    Its owner's controller would resume it again and again, and its owner may well pay for it.
    """
    is_child = job.owner is not None and job.owner.framework in snapshot.store.registry.enabled
    return is_child and not job.stamped


def is_decidable(snapshot: Snapshot, namespace: str) -> bool:
    """Whether enough is known to let go of a Job, which cannot be undone."""
    return snapshot.store.settings_known and snapshot.store.namespaces.named(namespace) is not None
