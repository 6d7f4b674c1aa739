"""What placement is asked (PodRequirements), and what it answers (Placement)."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from visibility.model.core.pod_rules import Spread
from visibility.model.core.pods import Amounts
from visibility.model.core.taints import Toleration
from visibility.model.kueue.topology import TopologyAssignment, TopologyRequest
from visibility.model.selectors import Selector

Labels = tuple[tuple[str, str], ...]

UNNAMED_OWNER = "(this Job)"
"""Stands for the name and UID of an owner that has no pod yet. No label has this value, and with it
the Workloads of one sweep ask the same question."""


class TopologyRequirements(NamedTuple):
    levels: tuple[str, ...]
    request: TopologyRequest
    leader: Amounts = ()
    """What the other pod set of its group takes, on one node."""


class PodRequirements(NamedTuple):
    """A pod as kube-scheduler will see it, once its Workload has been admitted."""

    amounts: Amounts
    flavor: Selector = ()
    selector: Selector = ()
    terms: tuple[Selector, ...] | None = None
    """Required node affinity: one must match. None if it has no such affinity."""
    tolerations: tuple[Toleration, ...] = ()
    spreads: tuple[Spread, ...] = ()
    """With matchLabelKeys merged into their selectors."""
    namespace: str = ""
    labels: Labels = ()
    """This and the namespace are empty without `spreads`, so that more pods share an answer."""
    topology: TopologyRequirements | None = None


class FilterReason(StrEnum):
    """Why a node or a NodePool takes no more such pods, from the nearest miss to the widest."""

    SPREAD = "TopologySpread"
    ROOM = "NoRoom"
    LIMIT = "NodePoolLimit"
    CORDON = "Cordoned"
    IDLE = "NodePoolNotReady"
    TAINT = "Tainted"
    LABEL = "MissingTopologyKey"
    SELECTOR = "NotSelected"
    FLAVOR = "OtherFlavor"


class FilterFailure(NamedTuple):
    reason: FilterReason
    subject: str = ""
    """The resource, taint or topology key."""
    pool: str = ""


class Skew(NamedTuple):
    """The constraint that keeps the next pod off nodes that have room for it."""

    spread: Spread
    domains: int
    lowest: tuple[tuple[str, FilterFailure], ...] = ()
    """Some of the domains with the fewest pods, and why they get no more."""
    all_lowest: int = 0


class DomainShortage(NamedTuple):
    """How many pods the domains of the required level have room for, or else all domains."""

    free: int
    """In the domain with the most room."""
    capacity: int
    """In that domain, if it were empty."""
    largest: int
    """In any domain, if all nodes were empty and in service."""
    fills_nodes: bool
    """Whether no node could take two."""


class FitError(NamedTuple):
    nodes: tuple[tuple[FilterFailure, int], ...]
    """How many of the flavor's nodes each failure rules out."""
    pools: tuple[FilterFailure, ...] = ()
    skew: Skew | None = None
    domains: DomainShortage | None = None


class Distribution(NamedTuple):
    """The pods that one constraint counts, with those that were placed."""

    spread: Spread
    domains: int
    counts: tuple[tuple[str, int], ...]
    """Of all domains, or where there are many, of the emptiest and the fullest."""


class NewNode(NamedTuple):
    """A node that a NodePool could add."""

    pool: str
    domains: Labels = ()


class Placement(NamedTuple):
    pods: int
    on_nodes: int = 0
    nodes: Mapping[str, int] = {}
    """Pods by node. May be left empty unless it was asked for."""
    new_nodes: Mapping[NewNode, int] = {}
    fit_error: FitError | None = None
    """Set unless all fit."""
    distributions: tuple[Distribution, ...] = ()
    domains: TopologyAssignment | None = None
    leader_domain: TopologyAssignment | None = None

    @property
    def never_fits(self) -> bool:
        """Whether its topology is too small for it, whatever else runs."""
        shortage = self.fit_error and self.fit_error.domains
        return shortage is not None and shortage.largest < self.pods

    @property
    def on_new_nodes(self) -> int:
        return sum(self.new_nodes.values())

    @property
    def fitting(self) -> int:
        return self.on_nodes + self.on_new_nodes
