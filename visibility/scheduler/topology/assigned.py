"""The room that a stored assignment holds for pods that are not bound yet, or no longer.

As in Kueue, a domain's room stays taken until the Workload gives up its quota.
"""

from collections import Counter
from collections.abc import Iterable

from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.model.core.placement import Placement, PodRequirements
from visibility.model.core.pods import Pod
from visibility.model.kueue.topology import TopologyAssignment
from visibility.scheduler.topology.domains import leaves_of
from visibility.scheduler.topology.run import fill


def assigned_placement(
    assumed: AssumedPods, pod: PodRequirements, assignment: TopologyAssignment, pods: Iterable[Pod]
) -> Placement:
    """Where the pods that are missing from its domains will go."""
    columns, nodes = assumed.columns, Counter[str]()
    bound = Counter(each.node for each in pods if not each.deleting)
    # A host name needs no flavor, so one index serves all.
    leaves = leaves_of(columns, pod.flavor if assignment.levels[1:] else (), assignment.levels)
    for values, count in assignment.domains:
        members = leaves.get(values, ())
        if (missing := count - sum(bound[columns.nodes[node].name] for node in members)) > 0:
            free = [(assumed.free.get(r), n) for r, n in pod.amounts] if members[1:] else []
            room = [min((c[i] // n if c else 0 for c, n in free), default=0) for i in members]
            nodes.update(
                {columns.nodes[i].name: n for i, n in fill(members, room, missing).items()}
            )
    return Placement(nodes.total(), nodes.total(), nodes, domains=assignment)
