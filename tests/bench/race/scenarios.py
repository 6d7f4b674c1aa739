"""The queues and the Workloads of a race. The figures are those of Kueue's scalability test."""

from fractions import Fraction
from typing import NamedTuple

from tests.support import objects

NOMINAL_CPUS = 20
BORROWING_LIMIT = 100


class WorkloadClass(NamedTuple):
    name: str
    cpus: int
    priority: int
    per_queue: int
    interval: float
    """Seconds between two submissions to one queue."""
    run_time: float


class Submission(NamedTuple):
    due: float
    queue: str
    """The name of a ClusterQueue, of its namespace, and of the LocalQueue in that."""
    name: str
    class_: WorkloadClass

    @property
    def key(self):
        return self.queue, self.name

    def manifest(self):
        cpus, priority = self.class_.cpus, self.class_.priority
        workload = objects.workload(
            self.name, cpus, queue=self.queue, namespace=self.queue, priority=priority
        )
        # With an owner, both systems leave it to the driver to give back an evicted one's quota.
        owner = {"apiVersion": "example.com/v1", "kind": "Run", "name": self.name}
        workload["metadata"]["ownerReferences"] = [owner | {"uid": "driver", "controller": True}]
        return workload


class Scenario(NamedTuple):
    cohorts: int
    queues_per_cohort: int
    classes: tuple[WorkloadClass, ...]
    scale: Fraction
    """The share of the Workloads that is submitted, in the same share of the time."""

    @property
    def cohort_of(self):
        return {
            f"queue-{cohort}-{number}": f"cohort-{cohort}"
            for number in range(self.queues_per_cohort)
            for cohort in range(self.cohorts)
        }

    def queue_manifests(self):
        """For each queue, what it takes, in the order of creation."""
        quotas = {"cpu": {"nominalQuota": NOMINAL_CPUS, "borrowingLimit": BORROWING_LIMIT}}
        preemption = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
        for name, cohort in self.cohort_of.items():
            spec = {"cohortName": cohort, "preemption": preemption}
            yield (
                objects.namespace(name),
                objects.cluster_queue(name, quotas={"default": quotas}, **spec),
                objects.local_queue(name, name, name),
            )

    def submissions(self):
        """In the order in which they are due. Thinning them evenly keeps the mix and the rate."""
        kept = []
        for class_ in self.classes:
            full = ((queue, n) for queue in self.cohort_of for n in range(class_.per_queue))
            for index, (queue, n) in enumerate(full):
                if int((index + 1) * self.scale) > int(index * self.scale):
                    due = (n + 1) * class_.interval * self.scale
                    kept.append(Submission(due, queue, f"{class_.name}-{n}", class_))
        return sorted(kept, key=lambda submission: submission.due)


SCENARIOS = {
    "baseline": Scenario(
        cohorts=5,
        queues_per_cohort=6,
        classes=(
            WorkloadClass("small", 1, priority=50, per_queue=350, interval=0.1, run_time=0.2),
            WorkloadClass("medium", 5, priority=100, per_queue=100, interval=0.5, run_time=0.5),
            WorkloadClass("large", 20, priority=200, per_queue=50, interval=1.2, run_time=1.0),
        ),
        scale=Fraction("0.2"),
    ),
    "large": Scenario(
        cohorts=10,
        queues_per_cohort=100,
        classes=(
            WorkloadClass("small", 1, priority=50, per_queue=35, interval=0.06, run_time=0.15),
            WorkloadClass("medium", 5, priority=100, per_queue=11, interval=0.3, run_time=0.35),
            WorkloadClass("large", 20, priority=200, per_queue=4, interval=0.7, run_time=0.7),
        ),
        scale=Fraction("0.08"),
    ),
}
