"""Jobs that accept smaller requests: what they may ask for, and the largest size that works."""

import bisect
import functools
from collections.abc import Callable, Sequence

from visibility.cache.snapshot import Snapshot
from visibility.model.core.resizing import step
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
    """Verdicts for smaller requests, in a Workload whose one pod set has minimums."""

    def __init__(
        self, snapshot: Snapshot, search: FlavorAssigner, request: SchedulingRequest, count: int
    ) -> None:
        self._snapshot = snapshot
        self._search = search
        self._namespace = request.namespace
        self._count = count
        (pod_set,) = request.pod_sets
        self._shape = pod_set.shape
        self._least = self._least_valid(savings(pod_set.shape, pod_set.minimums))

    @functools.cached_property
    def smallest(self) -> Verdict:
        verdict = self._verdict(self._least)
        assert verdict is not None
        return verdict

    def largest(self, works: Callable[[Verdict], bool]) -> Verdict | None:
        """Raises each request in turn as far as it goes, so only what is short stays small."""
        if not works(self.smallest):
            return None

        def fails(sizes: _Sizes) -> bool:
            verdict = self._verdict(sizes)
            return verdict is None or not works(verdict)

        sizes = self._least
        for index in range(len(sizes)):
            rungs = self._rungs(sizes, index, sizes[index].amount)
            sizes = rungs[bisect.bisect_left(rungs, True, lo=1, key=fails) - 1]
        return self._verdict(sizes)

    def _least_valid(self, minimums: _Sizes) -> _Sizes:
        """A LimitRange may demand more than the Job does. The full size is known to be valid."""
        if self._cost(minimums) is not None:
            return minimums
        sizes = tuple(size._replace(amount=full_amount(self._shape, size)) for size in minimums)
        for index in reversed(range(len(sizes))):
            rungs = self._rungs(sizes, index, minimums[index].amount)
            valid = bisect.bisect_left(
                rungs, True, hi=len(rungs) - 1, key=lambda s: self._cost(s) is not None
            )
            sizes = rungs[valid]
        return sizes

    def _rungs(self, sizes: _Sizes, index: int, least: int) -> "_SizeSteps":
        return _SizeSteps(sizes, index, least, full_amount(self._shape, sizes[index]))

    def _cost(self, sizes: _Sizes) -> Requests | None:
        try:
            return pod_requests(self._snapshot, self._namespace, shrunk(self._shape, sizes))
        except InvalidResourcesError:
            return None

    def _verdict(self, sizes: _Sizes) -> Verdict | None:
        if (each := self._cost(sizes)) is None:
            return None
        return self._search.assign([each], [self._count], savings(self._shape, sizes))


class _SizeSteps:
    """`sizes` with one amount going up: `least`, the round amounts between, and `most`."""

    def __init__(self, sizes: Sequence[Size], index: int, least: int, most: int) -> None:
        self._sizes, self._index, self._least, self._most = sizes, index, least, most
        self._step = step(sizes[index].resource)
        self._first = least // self._step

    def __len__(self) -> int:
        # An amount may be larger than any length.
        return min(-(-self._most // self._step) - self._first + 1, 2**62)

    def __getitem__(self, rung: int) -> _Sizes:
        amount = max(self._least, (self._first + rung) * self._step)
        if rung == len(self) - 1:
            amount = self._most
        changed = self._sizes[self._index]._replace(amount=amount)
        return (*self._sizes[: self._index], changed, *self._sizes[self._index + 1 :])
