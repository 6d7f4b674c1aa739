"""Whose quota the borrowers in a cohort tree are using, so that lent and borrowed add up.

A cohort pools its quota, and no loan has a lender. So what is borrowed is put down to those that
have quota to spare, in proportion.
"""

from collections.abc import Mapping

from visibility.cache.quota.tree import QuotaNode
from visibility.model.kueue.workload import FlavorResource


class Lending:
    """Valid for one state of one tree."""

    def __init__(self) -> None:
        self._known: dict[tuple[QuotaNode, FlavorResource], dict[QuotaNode, int]] = {}

    def lent(self, node: QuotaNode, fr: FlavorResource) -> int:
        """How much others use of a ClusterQueue's quota, or of that which a Cohort adds itself."""
        return self._to_siblings(node, fr) if node.is_queue else self._within(node, fr).get(node, 0)

    def _to_siblings(self, node: QuotaNode, fr: FlavorResource) -> int:
        return self._within(node.parent, fr).get(node, 0) if node.parent and _spare(node, fr) else 0

    def _within(self, cohort: QuotaNode, fr: FlavorResource) -> dict[QuotaNode, int]:
        if (known := self._known.get((cohort, fr))) is None:
            spare = {cohort: cohort.quotas[fr].nominal} if fr in cohort.quotas else {}
            spare |= {child: n for child in cohort.children if (n := _spare(child, fr))}
            # What is left of the spare quota is what the cohort has not used, and not lent on.
            left = max(0, cohort.capacity.get(fr, 0) - cohort.usage.get(fr, 0))
            lent = sum(spare.values()) - left + self._to_siblings(cohort, fr)
            known = self._known[cohort, fr] = _in_proportion(lent, spare)
        return known


def _spare(node: QuotaNode, fr: FlavorResource) -> int:
    if capacity := node.capacity.get(fr, 0):
        return max(0, capacity - max(node.usage.get(fr, 0), node.guaranteed.get(fr, 0)))
    return 0


def _in_proportion(amount: int, weights: Mapping[QuotaNode, int]) -> dict[QuotaNode, int]:
    """Whole parts that add up to the amount. Rounding goes by name, so that replicas agree."""
    parts, total, so_far, given = {}, sum(weights.values()), 0, 0
    for node in sorted(weights, key=lambda node: (node.name, node.is_queue)) if total else ():
        so_far += weights[node]
        parts[node] = amount * so_far // total - given
        given += parts[node]
    return parts
