"""Placements, each worked out once for one state of the nodes, and in slices where that matters.

A placement is needed deep inside a verdict, where nothing can pause. So on many nodes `in_slices`
asks its question twice or more. The first placement that is missing is noted, and taken to fit.
That answer is thrown away, the placement is worked out in steps, and the question is asked again.
"""

from collections.abc import Callable, Hashable, Mapping
from contextvars import ContextVar
from typing import TypeVar

from visibility.cache.nodes.assumed_pods import MOST_ANSWERS, AssumedPods, no_answers
from visibility.cache.snapshot import Snapshot
from visibility.model.core.placement import Placement, PodRequirements
from visibility.model.steps import Steps, run_to_end
from visibility.scheduler.placement.fit_error import fit_error_of
from visibility.scheduler.placement.run import PlacementRun
from visibility.scheduler.topology import run as topology

T = TypeVar("T")

# On fewer nodes than these, a placement takes about as long as a slice.
_FEW_NODES = 200
_MOST_RESTARTS = 3

_missing = ContextVar[list[Steps[None]] | None]("missing", default=None)


def is_provisional() -> bool:
    """Whether the question under way will be asked again, so that nothing of it may be kept."""
    return bool(_missing.get())


def placement_of(
    assumed: AssumedPods, pod: PodRequirements, count: int, naming_nodes: bool = False
) -> Placement:
    # With spread or a topology, the nodes are named in any case.
    key = (pod, count, naming_nodes or bool(pod.spreads or pod.topology))
    answers: Mapping[Hashable, Placement] = assumed.answers
    if (failure := answers.get(pod)) and count > failure.fitting:
        return failure._replace(pods=count)
    if key not in answers:
        missing = _missing.get()
        if missing == [] and assumed.live:
            missing.append(_work_out(assumed, key))
        if missing:
            return Placement(count, on_nodes=count)
        run_to_end(_work_out(assumed, key))
    return answers[key]


def failure_of(assumed: AssumedPods, pod: PodRequirements, count: int) -> Placement | None:
    """The placement, unless all fit. Pods go one at a time, so a failure settles every count."""
    if (failure := assumed.answers.get(pod)) and count <= failure.fitting:
        return None
    placement = placement_of(assumed, pod, count)
    return placement if placement.fit_error else None


def what_if(
    assumed: AssumedPods, key: Hashable, change: Callable[[AssumedPods], object]
) -> AssumedPods:
    """A changed copy, which is kept with its answers for as long as the original holds."""
    if (clone := assumed.answers.get(key)) is None:
        clone = assumed.copy()
        change(clone)
        if clone.answers is assumed.answers:
            clone.answers = no_answers()
        if not is_provisional():
            assumed.answers[key] = clone
    return clone


def is_slow(snapshot: Snapshot) -> bool:
    """Whether `in_slices` would ever pause."""
    return snapshot.assumed_pods.live and len(snapshot.assumed_pods.columns.nodes) > _FEW_NODES


def in_slices(snapshot: Snapshot, question: Callable[[], T]) -> Steps[T]:
    """Asks a question that only reads, and pauses while placements are worked out for it."""
    restarts = 0
    for _ in range(MOST_ANSWERS if is_slow(snapshot) else 0):
        token = _missing.set(missing := list[Steps[None]]())
        try:
            answer = question()
        finally:
            _missing.reset(token)
            # Whatever was worked out from a provisional placement is out of date.
            snapshot.assumed_pods.epoch += len(missing)
        if not missing:
            return answer
        answers = snapshot.assumed_pods.answers
        for _ in missing[0]:
            yield
            if snapshot.assumed_pods.answers is not answers:
                restarts += 1
                break
        if restarts == _MOST_RESTARTS:
            break
    return question()


def _work_out(assumed: AssumedPods, key: tuple[PodRequirements, int, bool]) -> Steps[None]:
    pod, count, naming_nodes = key
    if pod.topology:
        answers = assumed.answers
        answers[key] = yield from topology.place(assumed, pod, count)
        return
    run = yield from PlacementRun.begin(assumed, pod)
    yield from run.place(count, naming_nodes)
    fit_error = (yield from fit_error_of(run)) if run.placed < count else None
    yield
    nodes = run.columns.nodes
    placement = Placement(
        count,
        run.on_nodes,
        {nodes[node].name: pods for node, pods in run.nodes.items()},
        dict(run.new_nodes),
        fit_error,
        tuple(constraint.distribution() for constraint in run.constraints),
    )
    if fit_error:
        assumed.answers[pod] = placement
    assumed.answers[key] = placement
