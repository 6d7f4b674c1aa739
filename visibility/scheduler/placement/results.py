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
    bookings: AssumedPods, ask: PodRequirements, count: int, naming_nodes: bool = False
) -> Placement:
    # With spread, the nodes are named in any case.
    case = (ask, count, naming_nodes or bool(ask.spreads))
    answers: dict[Hashable, Placement] = bookings.answers
    if (failure := answers.get(ask)) and count > failure.fitting:
        return failure._replace(pods=count)
    if case not in answers:
        steps = _work_out(bookings, case)
        if _slicing.get() and bookings.lasting:
            raise _NotYet(steps)
        for _ in steps:
            pass
    return answers[case]


def failure_of(bookings: AssumedPods, ask: PodRequirements, count: int) -> Placement | None:
    """None if all fit. Pods go one at a time, so one failure settles every other count too."""
    if (failure := bookings.answers.get(ask)) and count <= failure.fitting:
        return None
    placement = placement_of(bookings, ask, count)
    return placement if placement.obstruction else None


def what_if(
    bookings: AssumedPods, case: Hashable, change: Callable[[AssumedPods], object]
) -> AssumedPods:
    """A changed copy, which is kept with its answers for as long as the original holds."""
    if (twin := bookings.answers.get(case)) is None:
        twin = bookings.copy()
        change(twin)
        if twin.answers is bookings.answers:
            twin.answers = {}
        _keep(bookings, case, twin)
    return twin


def is_slow(snapshot: Cache) -> bool:
    """Whether `in_slices` would ever pause."""
    return snapshot.bookings.lasting and len(snapshot.bookings.layout.nodes) > _FEW_NODES


def in_slices(snapshot: Cache, question: Callable[[], T]) -> Generator[None, None, T]:
    """Asks a question that only reads, and pauses while placements are worked out for it.

    The question is asked anew after each placement, so its answer is all of one moment.
    """
    setbacks = 0
    for _ in range(_MOST_KEPT if is_slow(snapshot) else 0):
        token = _slicing.set(True)
        try:
            return question()
        except _NotYet as pause:
            steps = pause.steps
        finally:
            _slicing.reset(token)
        answers = snapshot.bookings.answers
        for _ in steps:
            yield
            if snapshot.bookings.answers is not answers:
                setbacks += 1
                break
        if setbacks == _MOST_SETBACKS:
            break
    return question()


def _work_out(bookings: AssumedPods, case: tuple[PodRequirements, int, bool]) -> Iterator[None]:
    ask, count, naming_nodes = case
    trial = yield from PlacementRun.begin(bookings, ask)
    yield from trial.place(count, naming_nodes)
    obstruction = (yield from fit_error_of(trial)) if trial.placed < count else None
    yield
    nodes = trial.layout.nodes
    placement = Placement(
        count,
        trial.on_nodes,
        {nodes[node].name: pods for node, pods in trial.nodes.items()},
        dict(trial.new_nodes),
        obstruction,
        tuple(level.distribution() for level in trial.levels),
    )
    if obstruction:
        _keep(bookings, ask, placement)
    _keep(bookings, case, placement)


def _keep(bookings: AssumedPods, case: Hashable, answer: object) -> None:
    if len(bookings.answers) >= _MOST_KEPT:
        bookings.answers.clear()
    bookings.answers[case] = answer
