"""A placement, in the shape of the published schemas."""

from visibility.api.models import placement as models
from visibility.insight.explain.placement_status import PlacementStatus, PodSetPlacementStatus
from visibility.model.core.placement import Distribution, FitError

_MOST_OBSTACLES = 12


def placement(status: PlacementStatus | None) -> models.Placement | None:
    if status is None:
        return None
    return models.Placement(
        result=status.result.value,
        message=f"{status.message[0].upper()}{status.message[1:]}.",
        required=status.required,
        pod_sets=[_pod_set(each) for each in status.pod_sets],
        not_modelled=list(status.unmodelled),
        malformed=list(status.malformed),
    )


def _pod_set(status: PodSetPlacementStatus) -> models.PodSetPlacement:
    found = status.placement
    return models.PodSetPlacement(
        name=status.wanted.pod_set.name,
        flavors=list(status.wanted.flavors),
        pods=found.pods + status.scheduled,
        scheduled=status.scheduled,
        fitting=found.fitting,
        on_new_nodes=found.on_new_nodes,
        node_pools=sorted({node.pool for node in found.new_nodes}),
        spread=[_spread(distribution) for distribution in found.distributions],
        obstacles=_obstacles(found.fit_error) if found.fit_error else [],
        remedy=status.spread_change,
    )


def _spread(distribution: Distribution) -> models.SpreadCount:
    return models.SpreadCount(
        topology_key=distribution.spread.key,
        max_skew=distribution.spread.max_skew,
        total_domains=distribution.domains,
        domains=[models.Domain(name=name, pods=pods) for name, pods in distribution.counts],
    )


def _obstacles(fit_error: FitError) -> list[models.NodeObstacle]:
    pools = ((failure, 0) for failure in fit_error.pools[:_MOST_OBSTACLES])
    return [
        models.NodeObstacle(
            reason=failure.reason.value,
            subject=failure.subject,
            nodes=nodes,
            node_pool=failure.pool,
        )
        for failure, nodes in (*fit_error.nodes[:_MOST_OBSTACLES], *pools)
    ]
