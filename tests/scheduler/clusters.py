"""Seeded random clusters and events, with all that the conditions of a class must allow for."""

from tests.support import objects
from tests.support.world import World

COHORTS = ("top", "left", "right", "inner")
_PARENTS = {"left": "top", "right": "top", "inner": "left"}
_GROUPS = {("near", "far"): ("cpu", "memory"), ("fast",): ("gpu",)}
_SETTINGS = "admissionFairSharing: {usageHalfLifeTime: 10m}"
_STRATEGIES = ([], [], ["LessThanOrEqualToFinalShare"], ["LessThanInitialShare"])


class RandomCluster:
    """Each event only changes the stored objects. The scheduler is the caller's to run."""

    def __init__(self, rng, queues=5, fair_sharing=False):
        self._rng, self._count = rng, 0
        self.names = [f"q{n}" for n in range(queues)]
        self._cohorts = rng.choice([("top",), ("top",), COHORTS, (*COHORTS, "")])
        flavors = (objects.flavor(f, nodeLabels={"pool": f}) for group in _GROUPS for f in group)
        self._weights = [0, "500m", 1, 1, 2] if fair_sharing else []
        settings = _SETTINGS
        if fair_sharing:
            settings += f"\nfairSharing: {{preemptionStrategies: {rng.choice(_STRATEGIES)}}}"
        self.world = world = World(*flavors, settings=settings, seed=rng.random())
        world.slow_pods = rng.random() < 0.5
        self._declared = ("top",) if fair_sharing and self._cohorts == ("top",) else COHORTS
        world.create(*map(self._cohort, self._declared))
        world.create(objects.limit(max_running=2, namespace=None))
        world.create(*(objects.priority_class(f"p{n}", n) for n in range(3)))
        for name in self.names:
            world.create(self._queue(name), objects.namespace(name))
            world.create(*(objects.local_queue(local, name, name) for local in "pq"))

    def event(self):
        weights = {
            self.submit: 50,
            self.submit_job: 8,
            self.finish: 20,
            self.delete: 3,
            self.stop_pods: 15,
            self.reprioritise: 3,
            self.edit_queue: 3,
            self.edit_cohort: 1,
            self.edit_local_queue: 3,
        }
        self.world.now += self._rng.choice([0, 1])
        self._rng.choices(list(weights), weights.values())[0]()

    def submit(self):
        rng = self._rng
        where = {"namespace": rng.choice(self.names), "queue": rng.choice("pq")}
        count = rng.choice([1, 1, 1, 2, 3])
        least = 1 if count > 1 and rng.random() < 0.3 else None
        shape = {"template": self._template(), "count": count, "min_count": least}
        document = objects.workload(self._name(), priority=rng.randrange(3), **where, **shape)
        if rng.random() < 0.15:
            second = {"name": "second", "count": 1, "template": self._template()}
            document["spec"]["podSets"].append(second)
        self.world.create(document)

    def submit_job(self):
        """Under the concurrency limit."""
        rng = self._rng
        where = {"namespace": rng.choice(self.names), "queue": rng.choice(["p", "q", None])}
        rest = {"priority": f"p{rng.randrange(3)}", "labels": {"app": "batch"}}
        self.world.queue_job(objects.job(self._name(), template=self._template(), **where, **rest))

    def finish(self):
        for name in self._pick(lambda workload: workload.admitted):
            self.world.complete(name)

    def delete(self):
        for name in self._pick(lambda workload: True):
            self.world.delete("Workload", name)

    def stop_pods(self):
        self.world.stop_pods(*self._pick(lambda w: w.evicted and w.reservation))

    def reprioritise(self):
        for name in self._pick(lambda workload: True):
            self.world.patch("Workload", name, {"spec": {"priority": self._rng.randrange(3)}})

    def edit_queue(self):
        name = self._rng.choice(self.names)
        if self._rng.random() < 0.2 and self.world.store.cluster_queues.named(name):
            self.world.delete("ClusterQueue", name)
        else:
            self.world.create(self._queue(name))

    def edit_cohort(self):
        self.world.create(self._cohort(self._rng.choice(self._declared), self._rng.random() < 0.3))

    def edit_local_queue(self):
        rng = self._rng
        edits = [{"clusterQueue": rng.choice(self.names)}, {"stopPolicy": "Hold"}]
        edit = rng.choice([*edits, *[{"stopPolicy": "None"}] * 2])
        self.world.patch("LocalQueue", f"{rng.choice(self.names)}/p", {"spec": edit})

    def _name(self):
        self._count += 1
        return f"w{self._count}"

    def _pick(self, wanted):
        workloads = self.world.store.workloads.items()
        found = sorted(key for key, w in workloads if not w.finished and wanted(w))
        return ["/".join(self._rng.choice(found))] if found else []

    def _template(self):
        rng = self._rng
        requests = {"cpu": rng.choice([1, 1, 2, 4]), "memory": rng.choice([0, 1, 3])}
        requests |= {"gpu": 1} if rng.random() < 0.2 else {}
        pinned = "gpu" not in requests and rng.random() < 0.3
        selector = {"nodeSelector": {"pool": rng.choice(["near", "far"])}} if pinned else {}
        return objects.pod_template(requests=requests, **selector)

    def _quotas(self, limits, most):
        def quota():
            entry = {"nominalQuota": self._rng.randrange(most)}
            if limits and self._rng.random() < 0.15:
                entry["borrowingLimit"] = self._rng.randrange(4)
            if limits and self._rng.random() < 0.15:
                entry["lendingLimit"] = self._rng.randint(0, entry["nominalQuota"])
            return entry

        return {f: {r: quota() for r in rs} for flavors, rs in _GROUPS.items() for f in flavors}

    def _weight(self):
        return {"fairSharing": {"weight": self._rng.choice(self._weights)}} if self._weights else {}

    def _cohort(self, name, moves=False):
        parent = self._rng.choice([*COHORTS, ""]) if moves else _PARENTS.get(name, "")
        quotas = self._quotas(bool(parent), 2) if self._rng.random() < 0.3 else {}
        document = objects.cohort(name, quotas, parentName=parent, **self._weight())
        document["metadata"]["uid"] = name
        return document

    def _queue(self, name):
        rng, cohort = self._rng, self._rng.choice(self._cohorts)
        reclaim = rng.choice(["Never", "LowerPriority", "Any"])
        borrow = "Never" if reclaim == "Never" else rng.choice(["Never", "Never", "LowerPriority"])
        within = rng.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"])
        either = ["MayStopSearch", "TryNextFlavor"]
        mode = rng.choice(["UsageBasedAdmissionFairSharing", *["NoAdmissionFairSharing"] * 3])
        queue = objects.cluster_queue(
            name,
            quotas=self._quotas(bool(cohort), 5),
            cohortName=cohort,
            queueingStrategy=rng.choice(["StrictFIFO", *["BestEffortFIFO"] * 4]),
            flavorFungibility={
                key: rng.choice(either) for key in ("whenCanBorrow", "whenCanPreempt")
            },
            preemption={
                "withinClusterQueue": within,
                "reclaimWithinCohort": reclaim,
                "borrowWithinCohort": {
                    "policy": borrow,
                    "maxPriorityThreshold": rng.choice([None, 0]),
                },
            },
            admissionScope={"admissionMode": mode},
            **self._weight(),
        )
        queue["metadata"]["uid"] = name
        return queue
