"""`kubectl queue wait`."""

import itertools
import math
import time
from collections.abc import Iterable
from enum import IntEnum

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing.position import headline, tone
from visibility.cli.plugin.printing.report import Printer
from visibility.cli.plugin.printing.terminal import Line, Live, Style, Styled, is_live, note, show
from visibility.cli.plugin.printing.words import duration, sentence
from visibility.cli.plugin.reading.subjects import PositionChange, Subjects
from visibility.cli.plugin.reading.targets import name_of
from visibility.cli.plugin.reading.unqueued import NOT_QUEUED, has_ended, has_started
from visibility.errors import VisibilityError
from visibility.model.document import Document

# A Job applied together with its queue looks hopeless for a moment.
_GRACE_SECONDS = 2.0


class Exit(IntEnum):
    STARTED = 0
    TIMED_OUT = 3
    NEVER_STARTS = 4
    ENDED = 5


def run(options: Options) -> int:
    timeout = math.inf if options.timeout is None else options.timeout
    deadline = time.monotonic() + timeout
    if timeout < 15:
        options.connection.setdefault("request-timeout", max(timeout, 2))
    subjects = Subjects(options)
    if not options.operands:
        subjects.add_latecomers()
    if not subjects.items:
        raise VisibilityError(f"nothing that matches is in a queue in {subjects.scope.place}")

    display = _Display(options)
    changes = itertools.chain([PositionChange(subjects.items, "")], subjects.changes())
    try:
        outcome, items, culprits = _await(changes, display, deadline, options.keep_waiting)
    finally:
        display.close()
    if options.structured:
        Printer(options).once(items, single=subjects.is_single)
    else:
        display.conclude(items)
    if culprits:
        note(f"error: {_complaint(outcome, culprits, timeout)}")
    return outcome


def _await(
    changes: Iterable[PositionChange], display: "_Display", deadline: float, keep_waiting: bool
) -> tuple[Exit, list[Document], list[Document]]:
    """The outcome, the last state of all, and those that the outcome is due to."""
    started: set[int] = set()
    grace_ends = math.inf
    for items, trouble in changes:
        now = time.monotonic()
        # Having started once is enough, even if it is preempted before the others do.
        started.update(index for index, item in enumerate(items) if has_started(item))
        waiting = [item for index, item in enumerate(items) if index not in started]
        if not waiting:
            return Exit.STARTED, items, []
        if ended := list(filter(has_ended, waiting)):
            return Exit.ENDED, items, ended
        hopeless = [] if keep_waiting or trouble else list(filter(_needs_change, waiting))
        grace_ends = min(grace_ends, now + _GRACE_SECONDS) if hopeless else math.inf
        if hopeless and now >= min(grace_ends, deadline):
            return Exit.NEVER_STARTS, items, hopeless
        if now >= deadline:
            return Exit.TIMED_OUT, items, waiting
        display.progress(items, waiting, trouble)
    raise AssertionError("the changes never end")


def _needs_change(item: Document) -> bool:
    return bool(item.get("needsChange")) or item["phase"] == NOT_QUEUED


def _complaint(outcome: Exit, culprits: list[Document], timeout: float) -> str:
    who = name_of(culprits[0]) + (f" and {len(culprits) - 1:,} more" if culprits[1:] else "")
    if outcome is Exit.TIMED_OUT:
        return f"{who} did not start within {duration(timeout)}"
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
            lines.insert(0, [f"{len(items) - len(waiting):,} of {len(items):,} have started."])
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
        if item["phase"] not in ("Waiting", "Reserved") or not item.get("message"):
            return self._headline(item)
        return [*self._headline(item), " ", Styled(sentence(item["message"]), tone(item))]
