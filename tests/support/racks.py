"""A cluster with a Topology. Node `a1x` is in block `a` and rack `1`."""

from tests.support import objects, on_nodes
from tests.support.world import World
from visibility.model.core.nodes import HOSTNAME
from visibility.model.kueue import topology


def node(name, cpu, pool="racked"):
    return on_nodes.node(name, cpu, pool=pool, labels={"block": name[0], "rack": name[1]})


def racks(sizes, *documents, levels=("block", "rack", HOSTNAME), cpu=1000, settings="", **spec):
    """A World with nodes of so many CPUs, ClusterQueue `cq` and LocalQueue `ns/lq`."""
    return World(
        objects.namespace("ns"),
        objects.topology(levels=levels),
        objects.flavor("racked", nodeLabels={"pool": "racked"}, topologyName="racks"),
        objects.cluster_queue(cpu=cpu, flavor="racked", **spec),
        objects.local_queue(),
        *(node(*each) for each in sizes.items()),
        *documents,
        settings=settings,
    )


def request(required=None, preferred=None, slices=()):
    """A pod template's annotations. `slices` is a level and a size."""
    keys = (topology.SLICE_LEVEL_ANNOTATION, topology.SLICE_SIZE_ANNOTATION)
    given = {topology.REQUIRED_ANNOTATION: required, topology.PREFERRED_ANNOTATION: preferred}
    given |= zip(keys, map(str, slices), strict=False)
    return {k: v for k, v in given.items() if v} or {topology.UNCONSTRAINED_ANNOTATION: "true"}


def job(name, pods, *spreads, cpu=1, required=None, preferred=None, slices=(), **fields):
    pod_spec = {"annotations": request(required, preferred, slices)}
    return on_nodes.job(name, pods, *spreads, cpu=cpu, pod_spec=pod_spec, **fields)


def hosts(world, name, pod_set=0):
    """Its pods by host; None while it waits."""
    if admission := world[name].reservation:
        return {values[-1]: n for values, n in admission.assignments[pod_set].topology.domains}
    return None
