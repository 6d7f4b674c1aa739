"""Where a ClusterQueue stands under fair sharing, and what follows for its Workloads."""

from collections.abc import Collection
from typing import NamedTuple

from visibility.cache.quota.shares import Dominant
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.workload import FlavorResource, Usage
from visibility.model.quantity import format_amount


class FairShare(NamedTuple):
    weight: float
    weighted_share: int
    dominant: Dominant
    message: str = ""


def fair_share(snapshot: Snapshot, node: QuotaNode) -> FairShare | None:
    """None where fair sharing is off, or has nobody to compare it with."""
    if not (snapshot.store.settings.fair_sharing and node.parent):
        return None
    return FairShare(node.weight, snapshot.shares.rounded(node), snapshot.shares.dominant(node))


def explained_share(
    snapshot: Snapshot, node: QuotaNode, frs: Collection[FlavorResource], usage: Usage
) -> FairShare | None:
    """With a sentence on the greatest borrower of these, who is not named. `usage` is asked for."""
    if (share := fair_share(snapshot, node)) is None:
        return None
    shares, scratch = snapshot.shares, ScratchQuota()
    scratch[node].charge(usage)
    # The shares nearest the root decide first.
    for ours in reversed([each for each in (node, *node.ancestors()) if each.parent]):
        if rival := _greatest_rival(snapshot, ours, frs):
            who = f"another {'ClusterQueue' if rival.is_queue else 'cohort'}"
            mine = "yours" if ours is node else f"your cohort {ours.name}"
            if shares.of(scratch[ours]) <= shares.of(rival):
                outcome = "so yours goes first"
            elif shares.of(ours) < shares.of(rival):
                outcome = "but with this Workload yours would have the greater share"
            else:
                outcome = "so those with a lower share go first"
            theirs, own = _borrowed(snapshot, rival), _borrowed(snapshot, ours)
            return share._replace(
                message=f"Under fair sharing, {who} has {theirs}, and {mine} {own}, {outcome}."
            )
    return share


def _greatest_rival(
    snapshot: Snapshot, ours: QuotaNode, frs: Collection[FlavorResource]
) -> QuotaNode | None:
    cohort, queues = ours.parent, snapshot.quota.queues
    assert cohort is not None
    rivals = [queues[name] for fr in frs for _, name in snapshot.shares.targets(cohort, fr)[:2]]
    for child in cohort.children if cohort.height > 1 else ():
        if not child.is_queue and any(map(child.borrowed, frs)):
            rivals.append(child)
    others = (rival for rival in dict.fromkeys(rivals) if rival is not ours)
    return max(others, key=lambda rival: (snapshot.shares.of(rival), rival.name), default=None)


def _borrowed(snapshot: Snapshot, node: QuotaNode) -> str:
    resource, borrowed, _ = snapshot.shares.dominant(node)
    amount = f"{format_amount(resource, borrowed)} {resource}" if borrowed else "nothing"
    return f"borrowed {amount} at weight {node.weight:g}"
