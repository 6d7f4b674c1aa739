"""Placements, each worked out once for one state of the nodes, and in slices where that matters."""

from collections.abc import Callable, Generator, Hashable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from visibility.cache.cache import Cache
from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.model.core.placement import Placement, PodRequirements
from visibility.scheduler.placement.fit_error import fit_error_of
from visibility.scheduler.placement.run import PlacementRun

T = TypeVar("T")

_MOST_KEPT = 512
# On fewer nodes than these, a placement takes about as long as a slice.
_FEW_NODES = 200
_MOST_SETBACKS = 3

_slicing = ContextVar("slicing", default=False)


class _NotYet(BaseException):
    """Unwinds a question that needs a placement. Not an error, so nothing may take it for one."""

    def __init__(self, steps: Iterator[None]) -> None:
        self.steps = steps


def placement_of(
    assumed_pods: AssumedPods, requirements: PodRequirements, count: int, naming_nodes: bool = False
) -> Placement:
    # With spread, the nodes are named in any case.
    case = (requirements, count, naming_nodes or bool(requirements.spreads))
    answers: dict[Hashable, Placement] = assumed_pods.answers
    if (failure := answers.get(requirements)) and count > failure.fitting:
        return failure._replace(pods=count)
    if case not in answers:
        steps = _work_out(assumed_pods, case)
        if _slicing.get() and assumed_pods.lasting:
            raise _NotYet(steps)
        for _ in steps:
            pass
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
            twin.answers = {}
        _keep(assumed_pods, case, twin)
    return twin


def is_slow(cache: Cache) -> bool:
    """Whether `in_slices` would ever pause."""
    return cache.assumed_pods.lasting and len(cache.assumed_pods.columns.nodes) > _FEW_NODES


def in_slices(cache: Cache, question: Callable[[], T]) -> Generator[None, None, T]:
    """Asks a question that only reads, and pauses while placements are worked out for it.

    The question is asked anew after each placement, so its answer is all of one moment.
    """
    setbacks = 0
    for _ in range(_MOST_KEPT if is_slow(cache) else 0):
        token = _slicing.set(True)
        try:
            return question()
        except _NotYet as pause:
            steps = pause.steps
        finally:
            _slicing.reset(token)
        answers = cache.assumed_pods.answers
        for _ in steps:
            yield
            if cache.assumed_pods.answers is not answers:
                setbacks += 1
                break
        if setbacks == _MOST_SETBACKS:
            break
    return question()


def _work_out(assumed_pods: AssumedPods, case: tuple[PodRequirements, int, bool]) -> Iterator[None]:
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
        _keep(assumed_pods, requirements, placement)
    _keep(assumed_pods, case, placement)


def _keep(assumed_pods: AssumedPods, case: Hashable, answer: object) -> None:
    if len(assumed_pods.answers) >= _MOST_KEPT:
        assumed_pods.answers.clear()
    assumed_pods.answers[case] = answer
