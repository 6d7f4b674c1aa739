"""Workloads that accept fewer or smaller pods: what they may ask for, and the most that works."""

import bisect
import functools
from collections.abc import Callable

from visibility.cache.snapshot import Snapshot
from visibility.model.core.resizing import step
from visibility.model.core.shape import PodShape
from visibility.model.core.sizes import Size, full_amount, savings, shrunk
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Workload
from visibility.scheduler.flavors.assigner import FlavorAssigner
from visibility.scheduler.verdict import Verdict
from visibility.workload.pod_requests import InvalidResourcesError, Requests, pod_requests

_Sizes = tuple[Size, ...]


def is_paid_for(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether a Job's reservation covers its pods at the size that is stored with it."""
    assert workload.admission is not None
    (pod_set,), (assignment,) = workload.pod_sets, workload.admission.assignments
    try:
        each = pod_requests(snapshot, workload.namespace, shrunk(pod_set.shape, assignment.sizes))
    except InvalidResourcesError:
        return False
    return all(each.get(fr.resource, 0) * assignment.count <= paid for fr, paid in assignment.usage)


class Shrinker:
    """Finds verdicts for less than a whole Workload: first for fewer pods, then for smaller ones.

    One pod set may lose pods. Requests are lowered only in a Workload that has a single pod set.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        assigner: FlavorAssigner,
        request: SchedulingRequest,
        per_pod: list[Requests],
        counts: list[int],
    ) -> None:
        self._snapshot, self._assigner, self._namespace = snapshot, assigner, request.namespace
        self._per_pod, self._counts = per_pod, counts
        spares = [n - (p.min_count or n) for p, n in zip(request.pod_sets, counts, strict=True)]
        self._index, self._spare = next(((i, n) for i, n in enumerate(spares) if n > 0), (0, 0))
        self._by_pods_dropped: dict[int, Verdict] = {}
        self._least: _Sizes = ()
        if len(counts) == 1 and (pod_set := request.pod_sets[0]).minimums:
            self._shape = pod_set.shape
            self._least = self._least_valid(savings(pod_set.shape, pod_set.minimums))

    @functools.cached_property
    def smallest(self) -> Verdict | None:
        """The verdict for the least that the Workload accepts; None if that is all of it."""
        if self._least:
            return self._verdict(self._least)
        return self._dropping(self._spare) if self._spare else None

    def largest(self, works: Callable[[Verdict], bool]) -> Verdict | None:
        if self._spare:
            drops = range(self._spare + 1)
            pods = bisect.bisect_left(drops, True, key=lambda n: works(self._dropping(n)))
            if pods in drops:
                return self._dropping(pods)
        if not (self._least and self.smallest and works(self.smallest)):
            return None

        def fails(sizes: _Sizes) -> bool:
            verdict = self._verdict(sizes)
            return verdict is None or not works(verdict)

        # Each request in turn is raised as far as it goes, so only what is short stays small.
        sizes = self._least
        for index in range(len(sizes)):
            steps = _SizeSteps(self._shape, sizes, index, sizes[index].amount)
            sizes = steps[bisect.bisect_left(steps, True, lo=1, key=fails) - 1]
        return self._verdict(sizes)

    def _dropping(self, pods: int) -> Verdict:
        if pods not in self._by_pods_dropped:
            counts = [n - pods * (i == self._index) for i, n in enumerate(self._counts)]
            self._by_pods_dropped[pods] = self._assigner.assign(self._per_pod, counts)
        return self._by_pods_dropped[pods]

    def _least_valid(self, minimums: _Sizes) -> _Sizes:
        """The minimums, raised where a LimitRange demands more. The full size is always valid."""
        if self._is_valid(minimums):
            return minimums
        sizes = tuple(size._replace(amount=full_amount(self._shape, size)) for size in minimums)
        for index in reversed(range(len(sizes))):
            steps = _SizeSteps(self._shape, sizes, index, minimums[index].amount)
            sizes = steps[bisect.bisect_left(steps, True, hi=len(steps) - 1, key=self._is_valid)]
        return sizes

    def _is_valid(self, sizes: _Sizes) -> bool:
        return self._cost(sizes) is not None

    def _cost(self, sizes: _Sizes) -> Requests | None:
        try:
            return pod_requests(self._snapshot, self._namespace, shrunk(self._shape, sizes))
        except InvalidResourcesError:
            return None

    def _verdict(self, sizes: _Sizes) -> Verdict | None:
        if (each := self._cost(sizes)) is None:
            return None
        fewest = self._counts[0] - self._spare
        return self._assigner.assign([each], [fewest], savings(self._shape, sizes))


class _SizeSteps:
    """`sizes` with one amount going up: `least`, the round amounts above it, and the full one."""

    def __init__(self, shape: PodShape, sizes: _Sizes, index: int, least: int) -> None:
        self._sizes, self._index, self._least = sizes, index, least
        self._most, self._step = full_amount(shape, sizes[index]), step(sizes[index].resource)
        self._first = least // self._step

    def __len__(self) -> int:
        # An amount may be larger than any length.
        return min(-(-self._most // self._step) - self._first + 1, 2**62)

    def __getitem__(self, n: int) -> _Sizes:
        is_last = n == len(self) - 1
        amount = self._most if is_last else max(self._least, (self._first + n) * self._step)
        changed = self._sizes[self._index]._replace(amount=amount)
        return (*self._sizes[: self._index], changed, *self._sizes[self._index + 1 :])
