"""Nodes that exist only as API objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from visibility.model.document import Document

GPU = "nvidia.com/gpu"
POOL_LABEL = "pool"
ZONE_LABEL = "topology.kubernetes.io/zone"


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    zone: str = "zone-a"
    pool: str = "general"
    cpu: str = "64"
    memory: str = "256Gi"
    gpus: int = 0
    pods: int = 250
    labels: Mapping[str, str] = field(default_factory=dict)

    def manifest(self) -> Document:
        capacity = {"cpu": self.cpu, "memory": self.memory, "pods": str(self.pods)}
        if self.gpus:
            capacity[GPU] = str(self.gpus)
        labels = {
            "kubernetes.io/hostname": self.name,
            "kubernetes.io/os": "linux",
            ZONE_LABEL: self.zone,
            POOL_LABEL: self.pool,
            **self.labels,
        }
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name, "labels": labels},
            "status": {
                "capacity": capacity,
                "allocatable": capacity,
                "conditions": [{"type": "Ready", "status": "True", "reason": "FakeKubelet"}],
            },
        }


DEFAULT_NODES = (
    Node("general-a", zone="zone-a"),
    Node("general-b", zone="zone-b"),
    Node("spot-b", zone="zone-b", pool="spot"),
    Node("spot-c", zone="zone-c", pool="spot"),
    Node("gpu-a", zone="zone-a", pool="gpu", gpus=8),
    Node("gpu-c", zone="zone-c", pool="gpu", gpus=8),
)
