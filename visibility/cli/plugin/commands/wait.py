"""`kubectl queue wait`."""

import itertools
import math
import time
from collections.abc import Callable, Iterable
from enum import IntEnum

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client
from visibility.cli.plugin.printing.position import REFUSALS, headline, tone
from visibility.cli.plugin.printing.report import Printer
from visibility.cli.plugin.printing.terminal import Line, Live, Style, Styled, is_live, note, show
from visibility.cli.plugin.printing.words import duration, sentence
from visibility.cli.plugin.reading.pods import has_ready_pods
from visibility.cli.plugin.reading.subjects import PositionChange, Subjects
from visibility.cli.plugin.reading.targets import name_of
from visibility.cli.plugin.reading.unqueued import FINISHED, NOT_QUEUED, has_ended, has_started
from visibility.errors import VisibilityError
from visibility.model.document import Document

# A Job applied together with its queue looks hopeless for a moment.
_GRACE_SECONDS = 2.0


class Exit(IntEnum):
    STARTED = 0
    TIMED_OUT = 3
    NEVER_STARTS = 4
    ENDED = 5
    FAILED = 6


def run(options: Options) -> int:
    timeout = math.inf if options.timeout is None else options.timeout
    deadline = time.monotonic() + timeout
    if timeout < 15:
        options.connection.setdefault("request-timeout", max(timeout, 2))
    subjects = Subjects(options)
    if not options.operands:
        subjects.add_latecomers()
        if options.for_ == "finished":
            subjects.add_finished()
    if not subjects.items:
        subjects.require_existing()
        raise VisibilityError(f"nothing that matches is in a queue in {subjects.scope.place}")

    display = _Display(options)
    changes = itertools.chain([PositionChange(subjects.items, "")], subjects.changes())
    try:
        outcome, items, culprits = _await(
            changes, display, deadline, options, _goal(options.for_, subjects.client)
        )
    finally:
        display.close()
    if options.structured:
        Printer(options).once(items, single=subjects.is_single)
    else:
        display.conclude(items)
    if culprits:
        note(f"error: {_complaint(outcome, culprits, timeout, options.for_)}")
    return outcome


def _goal(state: str, client: Client) -> Callable[[Document], bool]:
    def is_running(item: Document) -> bool:
        if item["phase"] != "Admitted":
            return has_started(item) and (item["phase"] == NOT_QUEUED or _has_run(item))
        if (is_ready := has_ready_pods(client, item)) is None:
            raise VisibilityError(f"nothing tells whether the pods of {name_of(item)} are ready")
        return is_ready

    return {"admitted": has_started, "running": is_running, "finished": _has_run}[state]


def _has_run(item: Document) -> bool:
    return bool(item["phase"] == FINISHED)


def _await(
    changes: Iterable[PositionChange],
    display: "_Display",
    deadline: float,
    options: Options,
    is_reached: Callable[[Document], bool],
) -> tuple[Exit, list[Document], list[Document]]:
    """The outcome, the last state of all, and those that the outcome is due to."""
    started: set[int] = set()
    grace_ends = math.inf
    for items, trouble in changes:
        now = time.monotonic()
        # Having started once is enough, even if it is preempted before the others do.
        started.update(
            index for index, item in enumerate(items) if index not in started and is_reached(item)
        )
        waiting = [item for index, item in enumerate(items) if index not in started]
        if not waiting:
            has_failed = (item.get("reason") != "Succeeded" for item in items)
            failed = list(itertools.compress(items, has_failed)) * (options.for_ == "finished")
            return Exit.FAILED if failed else Exit.STARTED, items, failed
        if ended := list(filter(has_ended, waiting)):
            return Exit.ENDED, items, ended
        hopeless = [] if options.keep_waiting or trouble else list(filter(_needs_change, waiting))
        grace_ends = min(grace_ends, now + _GRACE_SECONDS) if hopeless else math.inf
        if hopeless and now >= min(grace_ends, deadline):
            return Exit.NEVER_STARTS, items, hopeless
        if now >= deadline:
            return Exit.TIMED_OUT, items, waiting
        display.progress(items, waiting, trouble)
    raise AssertionError("the changes never end")


def _needs_change(item: Document) -> bool:
    return bool(item.get("needsChange")) or (item["phase"] == NOT_QUEUED and not has_started(item))


def _complaint(outcome: Exit, culprits: list[Document], timeout: float, goal: str) -> str:
    who = name_of(culprits[0]) + (f" and {len(culprits) - 1:,} more" if culprits[1:] else "")
    if outcome is Exit.TIMED_OUT:
        verb = "finish" if goal == "finished" else "start"
        return f"{who} did not {verb} within {duration(timeout)}"
    if outcome is Exit.FAILED:
        return f"{who} failed"
    if outcome is Exit.ENDED and goal == "finished":
        return f"{who} was deleted before it finished"
    if outcome is Exit.ENDED:
        return f"{who} ended without having started"
    # The reason that was shown may be a passing one, such as a held queue.
    blockers = culprits[0].get("blockers", ())
    permanent = [blocker["message"] for blocker in blockers if blocker.get("permanent")]
    why = f": {permanent[0]}" if permanent and not blockers[0].get("permanent") else ""
    return f"{who} can never start as things stand{why}"


class _Display:
    """A live line on a terminal, and one plain line for each change elsewhere."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._live = Live() if is_live() and not options.structured else None
        self._printer = Printer(options, lambda item: [self._line(item)])

    def progress(self, items: list[Document], waiting: list[Document], trouble: str) -> None:
        if not self._live:
            self._printer.changes([] if self._options.structured else items, trouble)
            return
        first = min(waiting, key=lambda item: item.get("positionInClusterQueue", math.inf))
        lines = [self._headline(first)]
        if len(items) > 1:
            done = "finished" if self._options.for_ == "finished" else "started"
            lines.insert(0, [f"{len(items) - len(waiting):,} of {len(items):,} have {done}."])
        if trouble:
            lines.append([Styled(f"Out of date, still trying: {trouble}", Style.BAD)])
        elif first.get("message"):
            lines.append([Styled(sentence(first["message"]), tone(first))])
        self._live.draw(lines)

    def close(self) -> None:
        if self._live:
            self._live.clear()

    def conclude(self, items: list[Document]) -> None:
        if self._live:
            show(map(self._line, items))
        else:
            self._printer.changes(items)

    def _headline(self, item: Document) -> Line:
        return headline(item, qualified=self._options.all_namespaces)

    def _line(self, item: Document) -> Line:
        is_open = item["phase"] in ("Waiting", "Reserved") or item.get("reason") in REFUSALS
        if not (is_open and item.get("message")):
            return self._headline(item)
        return [*self._headline(item), " ", Styled(sentence(item["message"]), tone(item))]
