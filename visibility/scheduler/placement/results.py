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

T = TypeVar("T")

# On fewer nodes than these, a placement takes about as long as a slice.
_FEW_NODES = 200
_MOST_SETBACKS = 3

_missing = ContextVar[list[Steps[None]] | None]("missing", default=None)


def is_provisional() -> bool:
    """Whether the question under way will be asked again, so that nothing of it may be kept."""
    return bool(_missing.get())


def placement_of(
    assumed_pods: AssumedPods, requirements: PodRequirements, count: int, naming_nodes: bool = False
) -> Placement:
    # With spread, the nodes are named in any case.
    case = (requirements, count, naming_nodes or bool(requirements.spreads))
    answers: Mapping[Hashable, Placement] = assumed_pods.answers
    if (failure := answers.get(requirements)) and count > failure.fitting:
        return failure._replace(pods=count)
    if case not in answers:
        missing = _missing.get()
        if missing == [] and assumed_pods.live:
            missing.append(_work_out(assumed_pods, case))
        if missing:
            return Placement(count, on_nodes=count)
        run_to_end(_work_out(assumed_pods, case))
    return answers[case]


def failure_of(
    assumed_pods: AssumedPods, requirements: PodRequirements, count: int
) -> Placement | None:
    """None if all fit. Pods go one at a time, so one failure settles every other count too."""
    if (failure := assumed_pods.answers.get(requirements)) and count <= failure.fitting:
        return None
    placement = placement_of(assumed_pods, requirements, count)
    return placement if placement.fit_error else None


def what_if(
    assumed_pods: AssumedPods, case: Hashable, change: Callable[[AssumedPods], object]
) -> AssumedPods:
    """A changed copy, which is kept with its answers for as long as the original holds."""
    if (twin := assumed_pods.answers.get(case)) is None:
        twin = assumed_pods.copy()
        change(twin)
        if twin.answers is assumed_pods.answers:
            twin.answers = no_answers()
        if not is_provisional():
            assumed_pods.answers[case] = twin
    return twin


def is_slow(snapshot: Snapshot) -> bool:
    """Whether `in_slices` would ever pause."""
    return snapshot.assumed_pods.live and len(snapshot.assumed_pods.columns.nodes) > _FEW_NODES


def in_slices(snapshot: Snapshot, question: Callable[[], T]) -> Steps[T]:
    """Asks a question that only reads, and pauses while placements are worked out for it."""
    setbacks = 0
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
                setbacks += 1
                break
        if setbacks == _MOST_SETBACKS:
            break
    return question()


def _work_out(assumed_pods: AssumedPods, case: tuple[PodRequirements, int, bool]) -> Steps[None]:
    requirements, count, naming_nodes = case
    run = yield from PlacementRun.begin(assumed_pods, requirements)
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
        assumed_pods.answers[requirements] = placement
    assumed_pods.answers[case] = placement
