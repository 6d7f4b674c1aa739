"""Seeded random clusters of Jobs, with every feature that bears on who starts."""

from tests.support import objects
from tests.support.world import World

TAINT = {"key": "spot", "value": "true", "effect": "NoSchedule"}
QUEUES = ("a", "b", "c")
NAMESPACES = ("ns", "elsewhere")


def random_world(rng, blocks=False):
    settings = "admissionFairSharing: {usageHalfLifeTime: 1h}\n"
    settings += f"waitForPodsReady: {{blockAdmission: {str(blocks).lower()}}}"
    world = World(
        *(objects.namespace(name, tenant=name) for name in NAMESPACES),
        objects.flavor("near", nodeLabels={"zone": "near"}),
        objects.flavor("spot", nodeLabels={"zone": "far"}, nodeTaints=[TAINT]),
        objects.admission_check("check"),
        objects.cohort("left", parentName="root"),
        objects.priority_class("low", 1),
        objects.priority_class("high", 9),
        *(_cluster_queue(rng, name) for name in QUEUES),
        *(objects.local_queue(f"queue-{q}", q, ns) for q in QUEUES for ns in NAMESPACES),
        settings=settings,
        seed=rng.random(),
    )
    world.slow_pods = True
    return world


def _cluster_queue(rng, name):
    def quota():
        nominal = rng.randrange(7)
        limits = {"borrowingLimit": rng.randrange(5), "lendingLimit": rng.randint(0, nominal)}
        return {"nominalQuota": nominal} | {k: v for k, v in limits.items() if rng.random() < 0.2}

    reclaim = rng.choice(["Never", "Never", "LowerPriority", "Any"])
    spec = {
        "cohortName": rng.choice(["left", "root"]),
        "queueingStrategy": rng.choice(["StrictFIFO", "BestEffortFIFO"]),
        "preemption": {
            "withinClusterQueue": rng.choice(
                ["Never", "LowerPriority", "LowerOrNewerEqualPriority"]
            ),
            "reclaimWithinCohort": reclaim,
        },
    }
    if reclaim != "Never" and rng.random() < 0.3:
        spec["preemption"]["borrowWithinCohort"] = {"policy": "LowerPriority"}
    for chance, extra in (
        (0.3, {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}),
        (0.1, {"namespaceSelector": {"matchLabels": {"tenant": "ns"}}}),
        (0.2, {"flavorFungibility": {"whenCanPreempt": "MayStopSearch"}}),
        (
            0.15,
            {
                "admissionChecksStrategy": {
                    "admissionChecks": [{"name": "check", "onFlavors": ["spot"]}]
                }
            },
        ),
    ):
        spec |= extra if rng.random() < chance else {}
    quotas = {flavor: {"cpu": quota()} for flavor in ("near", "spot")}
    return objects.cluster_queue(name, quotas=quotas, **spec)


def random_job(rng, number):
    pod = {}
    if rng.random() < 0.3:
        pod["tolerations"] = [{"key": "spot", "operator": "Exists"}]
    if rng.random() < 0.2:
        pod["nodeSelector"] = {"zone": rng.choice(["near", "far"])}
    pods = rng.choice([1, 1, 2, 4])
    partial = pods > 1 and rng.random() < 0.2
    namespace = rng.choice(NAMESPACES)
    return objects.job(
        f"{namespace}-job-{number}",
        namespace=namespace,
        queue=f"queue-{rng.choice(QUEUES)}" + "x" * (rng.random() < 0.05),
        priority=rng.choice([None, "low", "high"]),
        template=objects.pod_template(rng.choice([1, 1, 2, 3]), **pod),
        annotations={"kueue.x-k8s.io/job-min-parallelism": "1"} if partial else None,
        parallelism=pods,
    )


def stir(rng, world):
    """Ends a Job, or lets the pods of evicted ones stop, or does nothing."""
    holders = [w for w in world.store.workloads.values() if w.reservation]
    if holders and rng.random() < 0.2:
        world.finish("/".join(rng.choice(holders).key))
    elif rng.random() < 0.3:
        stop_victims(world)
        world.settle()


def stop_victims(world):
    stopping = [w for w in world.store.workloads.values() if w.reservation and w.evicted]
    world.stop_pods(*("/".join(workload.key) for workload in stopping))
    return bool(stopping)


def path(job):
    return f"{job['metadata']['namespace']}/{job['metadata']['name']}"
