"""What keeps a queue from admitting, or a Workload from being looked at."""

from collections.abc import Iterator

from visibility.cache.queues.backlog import Explanation
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.names import NAMESPACE, QUEUE_LABEL, SETTINGS_CONFIG_MAP
from visibility.model.vocabulary import StopPolicy, Waiting

# Tenants read this, so it does not quote the settings.
SETTINGS_UNKNOWN = Explanation(
    Waiting.INVALID_SETTINGS,
    f"the settings in ConfigMap {NAMESPACE}/{SETTINGS_CONFIG_MAP} are invalid and no earlier ones "
    "are known, so nothing is admitted until an administrator corrects them",
)
HELD = Explanation(Waiting.HELD, "it is held until `kubectl queue release`")


def cluster_queue_inactivity(snapshot: Snapshot, queue: ClusterQueue) -> Explanation | None:
    """Why a ClusterQueue admits nothing; None if it is active."""
    policy = queue.policy
    if queue.deleting:
        return Explanation("Terminating", "it is being deleted")
    if queue.problem:
        return Explanation("Misconfigured", queue.problem)
    if policy.stop is not StopPolicy.NONE:
        return Explanation("Stopped", f"its stopPolicy is {policy.stop}")
    if missing := [name for name in policy.flavors if not snapshot.store.flavors.named(name)]:
        return Explanation("FlavorNotFound", f"no such ResourceFlavor: {', '.join(missing)}")
    wanted = (flavor.topology for flavor in snapshot.store.topology_flavors(policy.flavors))
    if missing := sorted({name for name in wanted if not snapshot.store.topologies.named(name)}):
        return Explanation("TopologyNotFound", f"no such Topology: {', '.join(missing)}")
    checks = {rule.name: snapshot.store.admission_checks.named(rule.name) for rule in policy.checks}
    if missing := [name for name, check in checks.items() if check is None]:
        message = f"no such AdmissionCheck: {', '.join(missing)}"
        return Explanation("AdmissionCheckNotFound", message)
    if idle := [name for name, check in checks.items() if check and not check.active]:
        message = f"AdmissionCheck is not active: {', '.join(idle)}"
        return Explanation("AdmissionCheckInactive", message)
    if snapshot.quota.queues[queue.name].cyclic:
        return Explanation("CohortCycle", f"the parents of cohort {policy.cohort} form a cycle")
    return SETTINGS_UNKNOWN if snapshot.store.admission_paused else None


def local_queue_inactivity(snapshot: Snapshot, queue: LocalQueue) -> Explanation | None:
    if queue.stopped:
        return Explanation("Stopped", f"its stopPolicy is {queue.stop}")
    name = queue.cluster_queue
    if (cluster_queue := snapshot.store.cluster_queues.named(name)) is None:
        return Explanation("ClusterQueueDoesNotExist", f"ClusterQueue {name} does not exist")
    if cluster_queue_inactivity(snapshot, cluster_queue):
        return Explanation("ClusterQueueIsInactive", f"ClusterQueue {name} is not active")
    return None


def needs_no_queue(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether limits alone may admit a Workload. Not where every job must name a queue."""
    return (
        not workload.queue_name
        and not snapshot.store.settings.manage_jobs_without_queue_name
        and bool(snapshot.limits.slots(workload))
    )


def obstacles(snapshot: Snapshot, workload: Workload) -> Iterator[Explanation]:
    """What keeps a Workload without quota from being looked at. The first is its stored reason."""
    if not workload.active:
        yield Explanation(Waiting.DEACTIVATED, "the Workload is deactivated (spec.active is false)")
    if workload.held:
        yield HELD
    if snapshot.store.admission_paused:
        yield Explanation(Waiting.INVALID_SETTINGS, SETTINGS_UNKNOWN.message)
    if workload.problem:
        yield Explanation(Waiting.MISCONFIGURED, workload.problem)
    if workload.gates:
        yield Explanation(Waiting.GATED, f"admission is gated by {workload.gates[:500]}")
    if workload.queue_name:
        yield from queue_obstacles(snapshot, workload.local_queue)
    elif not (snapshot.store.admission_paused or needs_no_queue(snapshot, workload)):
        field = f"the label {QUEUE_LABEL}" if workload.owner else "spec.queueName"
        yield Explanation(Waiting.MISCONFIGURED, f"no LocalQueue is named; set {field}")


def queue_obstacles(snapshot: Snapshot, key: Key) -> Iterator[Explanation]:
    name = key[1]
    if (local := snapshot.store.local_queues.find(key)) is None:
        yield Explanation(Waiting.MISCONFIGURED, f"LocalQueue {name} does not exist")
        return
    if local.stopped:
        yield Explanation(Waiting.SUSPENDED, f"LocalQueue {name} is stopped ({local.stop})")
    if (queue := snapshot.store.cluster_queues.named(local.cluster_queue)) is None:
        message = f"ClusterQueue {local.cluster_queue} does not exist"
        yield Explanation(Waiting.MISCONFIGURED, message)
    elif (inactive := cluster_queue_inactivity(snapshot, queue)) and inactive != SETTINGS_UNKNOWN:
        detail = f"ClusterQueue {queue.name} is not active: {inactive.message}"
        checks = (snapshot.store.admission_checks.named(rule.name) for rule in queue.policy.checks)
        if stuck := next((c for c in checks if c and c.unsupported and not c.active), None):
            detail += f"; {stuck.name} needs what is not implemented: {stuck.unsupported[0]}"
        # Waiting helps with neither.
        lasting = stuck or queue.deleting
        yield Explanation(Waiting.MISCONFIGURED if lasting else Waiting.SUSPENDED, detail)
