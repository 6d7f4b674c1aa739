"""What the demo puts in a cluster: three teams that share two ClusterQueues, and their Jobs."""

import itertools
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from visibility.model import kinds
from visibility.model.core.nodes import HOSTNAME
from visibility.model.document import Document
from visibility.model.kinds import Kind
from visibility.model.names import BACKFILL_ANNOTATION, GROUP, PRIORITY_CLASS_LABEL, QUEUE_LABEL
from visibility.sandbox.nodes import DEFAULT_NODES, GPU, POOL_LABEL, Node
from visibility.sandbox.pods import RUN_SECONDS

DEMO_LABEL = f"{GROUP}/demo"
LOCAL_QUEUE = "main"
SETTINGS = (
    "placement:\n  enabled: true\nfairSharing: {preemptionStrategies: [LessThanInitialShare]}\n"
)
"""The settings in the sandbox. Those of a real cluster are left as they are."""

_RACK, _COHORT, _TOPOLOGY = "rack", "lab", "racks"
# The racks are not under the GPU queue, since backfill promises no start that depends on nodes.
NODES = (
    *(node for node in DEFAULT_NODES if node.gpus),
    *(
        Node(f"{pool}-{n}", pool=pool, cpu="8", labels={_RACK: f"{pool}-rack-{n // 2 + 1}"})
        for pool in ("general", "spot")
        for n in range(4)
    ),
)
_IMAGE = "busybox:1.37"
_DAY = 24 * 3600
_PRIORITIES = {"high": 1000, "normal": 100, "low": 10}

# What one pod asks for, as an amount and its unit.
_Requests = dict[str, tuple[int, str]]
_TINY: _Requests = {"cpu": (10, "m"), "memory": (16, "Mi")}


class _Queue(NamedTuple):
    pod: _Requests
    pods_by_flavor: dict[str, int]
    jobs_by_team: dict[str, tuple[str, ...]]


_QUEUES = {
    "training": _Queue(
        {"cpu": (4, ""), "memory": (16, "Gi"), GPU: (1, "")},
        {"gpu": 8},
        {"vision": ("resnet", "detector", "segment"), "language": ("finetune", "embed", "eval")},
    ),
    "batch": _Queue(
        {"cpu": (4, ""), "memory": (8, "Gi")},
        {"general": 3, "spot": 3},
        {"analytics": ("etl", "report", "backfill")},
    ),
}


class DemoObjects:
    """Builds the objects. On a real cluster, names get `prefix`, and tiny pods run anywhere."""

    def __init__(self, prefix: str = "", *, real_nodes: bool = False) -> None:
        self._prefix = prefix
        self._real_nodes = real_nodes
        self._serials = itertools.count(1)
        self.labels = {DEMO_LABEL: prefix.rstrip("-") or "sandbox"}
        self.namespaces_by_queue = {
            prefix + name: [prefix + team for team in queue.jobs_by_team]
            for name, queue in _QUEUES.items()
        }
        # The example asks for all of its queue's quota, and the notebook holds a part for a day.
        self.notebook = self._job("training", "language", "notebook", 1, "normal", _DAY)
        self.example = self._job("training", "vision", "big-model", 8, "high", 60)
        self.example_queue = prefix + "training"

    def setup(self) -> Iterator[tuple[Kind, Document]]:
        """Everything but the Jobs, each after what it refers to."""
        for team in itertools.chain(*self.namespaces_by_queue.values()):
            yield self._object(kinds.NAMESPACE, team)
        for name, value in _PRIORITIES.items():
            yield self._object(kinds.WORKLOAD_PRIORITY_CLASS, self._prefix + name, value=value)
        if not self._real_nodes:
            yield from self._cohort_and_topology()
        for name, queue in _QUEUES.items():
            for flavor in queue.pods_by_flavor:
                spec: Document = {} if self._real_nodes else {"nodeLabels": {POOL_LABEL: flavor}}
                if name == "batch" and not self._real_nodes:
                    spec["topologyName"] = _TOPOLOGY
                yield self._object(kinds.RESOURCE_FLAVOR, self._prefix + flavor, spec=spec)
            spec = self._quota(queue) | ({} if self._real_nodes else {"cohortName": _COHORT})
            kind, document = self._object(kinds.CLUSTER_QUEUE, self._prefix + name, spec=spec)
            if name == "training":
                document["metadata"]["annotations"] = {BACKFILL_ANNOTATION: "true"}
            yield kind, document
        for name, teams in self.namespaces_by_queue.items():
            for team in teams:
                yield self._object(
                    kinds.LOCAL_QUEUE, LOCAL_QUEUE, team, spec={"clusterQueue": name}
                )

    def random_job(self, cluster_queue: str) -> Document:
        queue = self.short(cluster_queue)
        team, names = random.choice(list(_QUEUES[queue].jobs_by_team.items()))
        return self._job(
            queue,
            team,
            f"{random.choice(names)}-{next(self._serials)}",
            pods=random.choice((1, 2, 2, 3)),
            priority=random.choice(("high", "normal", "normal", "normal", "normal", "low")),
            seconds=random.randint(6, 20),
        )

    def short(self, name: str) -> str:
        return name.removeprefix(self._prefix)

    def _cohort_and_topology(self) -> Iterator[tuple[Kind, Document]]:
        """A real cluster gets neither: its nodes lack the labels, and it would run more pods."""
        levels = [{"nodeLabel": label} for label in (_RACK, HOSTNAME)]
        yield self._object(kinds.TOPOLOGY, _TOPOLOGY, spec={"levels": levels})
        to_borrow = self._quota(_QUEUES["batch"]._replace(pods_by_flavor={"general": 2}))
        spec = {"resourceGroups": to_borrow["resourceGroups"]}
        yield self._object(kinds.COHORT, _COHORT, spec=spec)

    def _quota(self, queue: _Queue) -> Document:
        flavors = [
            {
                "name": self._prefix + flavor,
                "resources": [
                    {"name": resource, "nominalQuota": amount}
                    for resource, amount in self._requests(queue, pods).items()
                ],
            }
            for flavor, pods in queue.pods_by_flavor.items()
        ]
        return {
            "namespaceSelector": {"matchLabels": self.labels},
            "resourceGroups": [
                {"coveredResources": list(self._requests(queue)), "flavors": flavors}
            ],
        }

    def _requests(self, queue: _Queue, pods: int = 1) -> dict[str, str]:
        pod = _TINY if self._real_nodes else queue.pod
        return {resource: f"{amount * pods}{unit}" for resource, (amount, unit) in pod.items()}

    def _job(
        self, queue: str, team: str, name: str, pods: int, priority: str, seconds: int
    ) -> Document:
        requests = self._requests(_QUEUES[queue])
        container = {
            "name": "main",
            "image": _IMAGE,
            "command": ["sleep", str(seconds)],
            "resources": {"requests": requests, "limits": requests},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "runAsNonRoot": True,
                "runAsUser": 65534,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        template = {
            "metadata": {"annotations": {RUN_SECONDS: str(seconds)}},
            "spec": {
                "restartPolicy": "Never",
                "automountServiceAccountToken": False,
                # As process 1, sleep ignores SIGTERM.
                "terminationGracePeriodSeconds": 1,
                "containers": [container],
            },
        }
        spec = {
            "parallelism": pods,
            "completions": pods,
            "backoffLimit": 0,
            # Without a limit, the notebook would be expected to end as soon as the others do.
            "activeDeadlineSeconds": 2 * seconds + 60,
            "ttlSecondsAfterFinished": 60,
            "template": template,
        }
        _, job = self._object(kinds.JOB, name, self._prefix + team, spec=spec)
        job["metadata"]["labels"] |= {
            QUEUE_LABEL: LOCAL_QUEUE,
            PRIORITY_CLASS_LABEL: self._prefix + priority,
        }
        return job

    def _object(
        self, kind: Kind, name: str, namespace: str = "", **fields: Any
    ) -> tuple[Kind, Document]:
        metadata = {"name": name, "namespace": namespace, "labels": dict(self.labels)}
        header = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
        return kind, header | fields
