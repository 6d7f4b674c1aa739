"""The documents of a wide cluster that is full and at rest, with preemption and reclaim on.

ClusterQueues come in pairs that own quota in the same two flavors, and may borrow any of the 16.
One of each pair lends a Workload's worth of both flavors, which the other has borrowed.
"""

import itertools
import random
from dataclasses import dataclass

from tests.support import objects, on_nodes
from visibility.model.core.nodes import HOSTNAME
from visibility.model.times import format_time

FLAVORS = [f"pool-{n}" for n in range(16)]
START = 1_700_000_000
RUNNING_CPU, RUNNING_MEMORY = 4, "16Gi"
_NOMINAL = {"cpu": 20, "memory": "80Gi"}
_PER_NODE = 4
_PREEMPTION = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}


@dataclass(frozen=True)
class Wide:
    """For each ClusterQueue: 2.5 LocalQueues and shapes, 10 running and 25 waiting Workloads."""

    cluster_queues: int
    cohorts: int = 1
    nested: bool = False
    """Whether the cohorts share a parent."""
    fair_in_racks: bool = False
    """Cohort fair sharing is on, and each flavor has a Topology. A node runs 4 and fits 5."""

    @property
    def settings(self):
        return "fairSharing: {}\n" if self.fair_in_racks else ""

    @property
    def local_queues(self):
        return self.cluster_queues * 5 // 2

    def documents(self):
        return itertools.chain(self.configuration(), self.running(), self.waiting())

    def configuration(self):
        placed = {"topologyName": "racks"} if self.fair_in_racks else {}
        yield from (objects.flavor(name, nodeLabels={"pool": name}, **placed) for name in FLAVORS)
        if placed:
            yield objects.topology(levels=("rack", HOSTNAME))
            yield from self.nodes()
        if self.nested:
            yield from (objects.cohort(f"c{n}", parentName="all") for n in range(self.cohorts))
        for n in range(self.cluster_queues):
            none = dict.fromkeys(_NOMINAL, 0)
            quotas = {name: _NOMINAL if name in self.owned(n) else none for name in FLAVORS}
            cohort = f"c{n * self.cohorts // self.cluster_queues}"
            spec = {"cohortName": cohort, "preemption": _PREEMPTION}
            if self.fair_in_racks and self.lends(n):
                # With any more weight it would preempt a borrower in order to borrow itself.
                spec["fairSharing"] = {"weight": "100m"}
            yield objects.cluster_queue(f"cq{n}", quotas=quotas, **spec)
        for n in range(self.local_queues):
            yield objects.namespace(f"team{n}")
            yield objects.local_queue("lq", f"cq{n % self.cluster_queues}", f"team{n}")

    def nodes(self):
        pairs = -(-self.cluster_queues // len(FLAVORS))
        for flavor, n in itertools.product(FLAVORS, range(-(-pairs * 10 // _PER_NODE))):
            labels = {"rack": f"{flavor}-rack{n // 16}"}
            yield on_nodes.node(f"{flavor}-{n}", 5 * RUNNING_CPU, pool=flavor, labels=labels)

    @staticmethod
    def owned(queue):
        first = queue // 2 * 2 % len(FLAVORS)
        return FLAVORS[first : first + 2]

    @staticmethod
    def lends(queue):
        return queue % 2 == 0

    def running(self):
        placed = {flavor: itertools.count() for flavor in FLAVORS}
        for queue in range(self.cluster_queues):
            for n in range(8 if self.lends(queue) else 12):
                flavor, since = self.owned(queue)[n % 2], START + n * self.cluster_queues + queue
                node = self.fair_in_racks and f"{flavor}-{next(placed[flavor]) // _PER_NODE}"
                yield holder(f"running-{n}", f"team{queue}", f"cq{queue}", flavor, since, node)

    def waiting(self):
        """Ten of one shape in each LocalQueue. Half of the shapes accept any flavor."""
        rng = random.Random(0)
        sizes = rng.sample(range(1024, 32 * 1024), self.local_queues)
        for n, mebibytes in enumerate(sizes):
            queue = n % self.cluster_queues
            # A lender would reclaim its quota for anything smaller.
            # Under fair sharing, a borrower's smaller ones would preempt after one finish of its
            # own, and so would each victim's, through the whole cohort.
            least = RUNNING_CPU if self.fair_in_racks else 1
            cpu = rng.randint(RUNNING_CPU + 1 if self.lends(queue) else least, 8)
            flavor = rng.choice(FLAVORS) if rng.random() < 0.5 else None
            priority = rng.choice([0, 50, 100])
            if self.fair_in_racks:
                # Otherwise they preempt in a circle until each has been evicted too often.
                priority = 50 * (queue % 3)
            for index in range(10):
                created = START + rng.randrange(86400)
                name, memory = f"waiting-{index}", f"{mebibytes}Mi"
                document = workload(name, f"team{n}", cpu, memory, priority, created, flavor)
                if self.fair_in_racks and n % 2:
                    document["spec"]["podSets"][0]["topologyRequest"] = {"required": "rack"}
                waits = _condition("QuotaReserved", "False", "WaitingForQuota", created)
                yield document | {"status": {"conditions": [waits]}}


@dataclass(frozen=True)
class Crowded:
    """One full ClusterQueue. Each LocalQueue has 10 running and 25 like waiting Workloads."""

    local_queues: int
    fair_sharing: bool = False
    settings = "admissionFairSharing: {usageHalfLifeTime: 1h}"

    def documents(self):
        rng, flavor, count = random.Random(0), FLAVORS[0], self.local_queues
        quotas = {flavor: {"cpu": 10 * count * RUNNING_CPU, "memory": "1Pi"}}
        mode = "UsageBasedAdmissionFairSharing" if self.fair_sharing else "NoAdmissionFairSharing"
        yield objects.flavor(flavor)
        yield objects.cluster_queue(
            "cq", quotas=quotas, preemption=_PREEMPTION, admissionScope={"admissionMode": mode}
        )
        # 300 shapes for 2,000 LocalQueues.
        shapes = [(rng.randint(1, 8), f"{1024 + n}Mi", 50) for n in range(count * 3 // 20)]
        for n in range(count):
            team, shape = f"team{n}", rng.choice(shapes)
            yield objects.namespace(team)
            yield objects.local_queue("lq", "cq", team)
            for index in range(10):
                yield holder(f"running-{index}", team, "cq", flavor, START + index * count + n)
            for index in range(25):
                yield workload(f"waiting-{index}", team, *shape, START + rng.randrange(86400))


def workload(name, namespace, cpu, memory, priority, created, flavor=None):
    selector = {"nodeSelector": {"pool": flavor}} if flavor else {}
    template = objects.pod_template(requests={"cpu": str(cpu), "memory": memory}, **selector)
    document = objects.workload(name, namespace=namespace, template=template, priority=priority)
    document["metadata"] |= {
        "uid": f"{namespace}-{name}",
        "resourceVersion": "1",
        "creationTimestamp": format_time(created),
    }
    return document


def holder(name, namespace, cluster_queue, flavor, since, node=None):
    document = workload(name, namespace, RUNNING_CPU, RUNNING_MEMORY, 100, since)
    usage = {"cpu": str(RUNNING_CPU), "memory": RUNNING_MEMORY}
    assignment = {"name": "main", "count": 1, "flavors": dict.fromkeys(usage, flavor)}
    if node:
        domains = [{"values": [node], "count": 1}]
        assignment["topologyAssignment"] = {"levels": [HOSTNAME], "domains": domains}
    admission = {
        "clusterQueue": cluster_queue,
        "podSetAssignments": [assignment | {"resourceUsage": usage}],
    }
    conditions = [_condition(t, "True", t, since) for t in ("QuotaReserved", "Admitted")]
    return document | {"status": {"conditions": conditions, "admission": admission}}


def _condition(type_, status, reason, when):
    since = format_time(when)
    return {"type": type_, "status": status, "reason": reason, "lastTransitionTime": since}
