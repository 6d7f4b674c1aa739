"""The choice of flavors in a ClusterQueue that admits only what can be placed."""

from collections.abc import Sequence

from visibility.cache.snapshot import Snapshot
from visibility.model.core.sizes import Size
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.vocabulary import Waiting
from visibility.scheduler.flavors.assigner import FlavorAssigner
from visibility.scheduler.placement.attempts import Attempt, first_failure, room_without
from visibility.scheduler.placement.pod_requirements import assigned_requests
from visibility.scheduler.verdict import Blocker, Fit, Verdict
from visibility.workload.pod_requests import Requests

_MOST_ROUNDS = 64
_UNKNOWN = Blocker(Waiting.FOR_NODES, "the server has not caught up with the nodes and pods")

_Bans = dict[tuple[str, str], Blocker]


class PlacingAssigner(FlavorAssigner):
    """Lets quota choose, and while the pods do not fit there, has it choose again without."""

    def __init__(self, snapshot: Snapshot, queue: ClusterQueue, request: SchedulingRequest) -> None:
        super().__init__(snapshot, queue, request)
        self._request = request

    def assign(
        self, per_pod: Sequence[Requests], counts: Sequence[int], sizes: tuple[Size, ...] = ()
    ) -> Verdict:
        untried: list[_Bans] = [{}]
        tried, refusal = set[frozenset[tuple[str, str]]](), None
        while untried and len(tried) < _MOST_ROUNDS:
            self.bans = untried.pop()
            if (case := frozenset(self.bans)) in tried:
                continue
            tried.add(case)
            verdict = super().assign(per_pod, counts, sizes)
            if not verdict.viable:
                refusal = refusal or verdict
                continue
            if not self._snapshot.knows_nodes:
                return _waiting(_UNKNOWN)
            if (failure := unplaced(self._snapshot, self._request, verdict)) is None:
                return verdict
            last, wanted = _blocker(failure), failure.wanted
            # Its nodes are those that all its flavors have in common, so any one may be to blame.
            untried += (self.bans | {(wanted.pod_set.name, f): last} for f in wanted.flavors)
        return refusal or _waiting(last)


def unplaced(snapshot: Snapshot, request: SchedulingRequest, verdict: Verdict) -> Attempt | None:
    """The first pod set that would not fit on its flavors' nodes, once the victims have left."""
    assumed_pods = room_without(snapshot, [victim.holder.workload for victim in verdict.victims])
    return first_failure(
        snapshot, assumed_pods, request, assigned_requests(request, verdict.assignments)
    )


def _blocker(failure: Attempt) -> Blocker:
    pod_set, flavors, *_ = failure.wanted
    where = f" of flavor {' and '.join(flavors)}" if flavors else ""
    return Blocker(
        Waiting.FOR_NODES,
        f"its pods do not all fit on the nodes{where}",
        pod_set.name,
        flavors[-1] if flavors else "",
        attempt=failure,
    )


def _waiting(blocker: Blocker) -> Verdict:
    return Verdict(Fit.NONE, reason=Waiting.FOR_NODES, blockers=(blocker,))
