"""Small builders of Nodes, NodePools, pods and spread constraints."""

from tests.support import objects
from tests.support.world import World
from visibility.model import names
from visibility.model.core.nodes import HOSTNAME
from visibility.sandbox.nodes import ZONE_LABEL as ZONE
from visibility.sandbox.nodes import Node

ON = "placement: {enabled: true}"
APP = {"app": "train"}
DEDICATED = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}

__all__ = ["HOSTNAME", "ZONE"]


def node(name, cpu=4, *, zone=None, pool="general", pods=110, labels=None, **spec):
    """Node `b2` is in zone-b."""
    zone = zone or f"zone-{name[0]}"
    return Node(name, zone, pool, str(cpu), pods=pods, labels=labels or {}).manifest() | {
        "spec": spec
    }


def node_pool(name="auto", zones=(), *, requirements=(), labels=None, taints=(), **spec):
    in_zones = [{"key": ZONE, "operator": "In", "values": list(zones)}] if zones else []
    template = {
        "metadata": {"labels": labels or {}},
        "spec": {"requirements": [*in_zones, *requirements], "taints": list(taints)},
    }
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": template, **spec},
    }


def pod(name, on=None, cpu=1, *, namespace="ns", labels=None, **metadata):
    """Without a node, it is one that the scheduler has refused."""
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels or {}, **metadata},
        "spec": objects.pod_template(cpu)["spec"] | ({"nodeName": on} if on else {}),
        "status": {} if on else {"conditions": [refusal]},
    }


def pods_of(world, job, *nodes, cpu=1, namespace="ns"):
    """As the Job controller would make them: one for each node, or for each None."""
    uid = world.store.jobs["batch/job", namespace, job].uid
    labels = dict.fromkeys(names.JOB_NAME_LABELS, job) | dict.fromkeys(names.JOB_UID_LABELS, uid)
    owners = [{"kind": "Job", "name": job, "uid": uid, "controller": True}]
    return [
        pod(f"{job}-{n}", on, cpu, namespace=namespace, labels=APP | labels, ownerReferences=owners)
        for n, on in enumerate(nodes)
    ]


def spread(key=ZONE, max_skew=1, **fields):
    constraint = {"topologyKey": key, "maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule"}
    return constraint | {"labelSelector": {"matchLabels": APP}} | fields


def template(*spreads, cpu=1, labels=APP, **spec):
    spec |= {"topologySpreadConstraints": list(spreads)} if spreads else {}
    return objects.merged(objects.pod_template(cpu, **spec), {"metadata": {"labels": labels}})


def job(name, pods=1, *spreads, cpu=1, pod_spec=None, **fields):
    made = template(*spreads, cpu=cpu, **pod_spec or {})
    return objects.job(name, template=made, parallelism=pods, **fields)


def requiring(queue):
    annotations = {names.REQUIRE_PLACEMENT_ANNOTATION: "true"}
    return objects.merged(queue, {"metadata": {"annotations": annotations}})


def cluster(*documents, required=False, cpu=1000, **spec):
    """A World with placement on, ClusterQueue `cq` and LocalQueue `ns/lq`."""
    queue = objects.cluster_queue(cpu=cpu, **spec)
    basics = (objects.namespace("ns"), objects.flavor(), objects.local_queue())
    return World(*basics, requiring(queue) if required else queue, *documents, settings=ON)
