"""The schemas of how a Workload's pods stand with the nodes."""

from typing import Annotated, Literal

from visibility.api.models.common import Model, doc


class Domain(Model, kw_only=True):
    """One value of a topology key."""

    name: Annotated[str, doc("The value.")]
    pods: Annotated[int, doc("The namespace's pods that count there, with those that fit.")]


class SpreadCount(Model, kw_only=True):
    """A topology spread constraint with DoNotSchedule."""

    topology_key: Annotated[str, doc("As in the constraint.")]
    max_skew: Annotated[int, doc("As in the constraint.")]
    total_domains: Annotated[int, doc("How many domains count under its policies.")]
    domains: Annotated[list[Domain], doc("All of them, or the six emptiest and fullest.")] = []


class NodeObstacle(Model, kw_only=True):
    """Why some nodes, or a NodePool, cannot take the first pod that does not fit."""

    reason: Annotated[
        str,
        doc(
            "TopologySpread, NoRoom, Cordoned, Tainted, MissingTopologyKey, NotSelected, "
            "NodePoolLimit or NodePoolNotReady. More may be added."
        ),
    ]
    subject: Annotated[str, doc("The topology key, resource or taint.")] = ""
    nodes: Annotated[int, doc("How many of the flavors' nodes it rules out.")] = 0
    node_pool: Annotated[str, doc("The NodePool that it rules out.")] = ""


class PodSetPlacement(Model, kw_only=True):
    """The pods of one pod set, placed one at a time."""

    name: Annotated[str, doc("The pod set's name.")]
    flavors: Annotated[list[str], doc("Those that it gets, or else that come closest.")] = []
    pods: Annotated[int, doc("How many pods it has.")]
    scheduled: Annotated[int, doc("How many are bound to a node already.")] = 0
    fitting: Annotated[int, doc("How many of the others fit, on new nodes too.")]
    on_new_nodes: Annotated[int, doc("How many of those need a node to be added.")] = 0
    node_pools: Annotated[list[str], doc("The NodePools that would add them.")] = []
    spread: Annotated[list[SpreadCount], doc("How the pods would be spread.")] = []
    obstacles: Annotated[list[NodeObstacle], doc("Set unless all fit.")] = []
    remedy: Annotated[
        str, doc("A change to its spread constraints with which all would fit, as `field: value`.")
    ] = ""


class Placement(Model, kw_only=True):
    """Whether the pods fit on the nodes as they are now."""

    result: Annotated[
        Literal["Fits", "NeedsScaleUp", "DoesNotFit"], doc("The worst of its pod sets.")
    ]
    message: Annotated[str, doc("The same as a sentence, with numbers.")]
    required: Annotated[bool, doc("Whether its ClusterQueue admits only what fits.")] = False
    pod_sets: Annotated[list[PodSetPlacement], doc("The pod sets that were tried.")] = []
    not_modelled: Annotated[list[str], doc("What may also matter, and was left out.")] = []
    malformed: Annotated[list[str], doc("Constraints that cannot be read, and were left out.")] = []
