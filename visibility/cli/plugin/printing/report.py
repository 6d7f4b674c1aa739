"""Prints QueuePositions in the chosen form, and again whenever that would read differently."""

import time
from collections.abc import Callable

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing.output import as_list, dump
from visibility.cli.plugin.printing.position import Rows, approximate_reasons
from visibility.cli.plugin.printing.terminal import Line, note, show
from visibility.cli.plugin.reading.subjects import Subjects
from visibility.cli.plugin.reading.targets import key_of, resource_name
from visibility.cli.plugin.reading.unqueued import has_ended
from visibility.model.document import Document
from visibility.model.times import parse_time

Describe = Callable[[Document], list[Line]]

_LEAST_SHIFT = 60


class Printer:
    """Prints with `describe`, or as a table without one."""

    def __init__(self, options: Options, describe: Describe | None = None) -> None:
        self._options, self._describe = options, describe
        self._rows = Rows(options)
        self._shown: dict[tuple[str, str], object] = {}
        self._expected: dict[tuple[str, str], int] = {}
        self._trouble = ""
        self._last_height = 0

    def once(self, items: list[Document], *, single: bool = False) -> None:
        if self._options.structured:
            dump(items[0] if single else as_list(items), self._options.output)
        elif self._options.output == "name":
            self._print(items)
        else:
            self._print(items)
            for reason in () if self._describe else approximate_reasons(items):
                note(f"Approximate: {reason}")

    def changes(self, items: list[Document], trouble: str = "") -> None:
        if trouble and not self._trouble:
            note(f"warning: {trouble} (still trying)")
        self._trouble = trouble
        self._print([item for item in items if self._has_changed(item)])

    def forget(self, item: Document) -> None:
        self._shown.pop(key_of(item), None)
        self._expected.pop(key_of(item), None)

    def has_shown(self, item: Document) -> bool:
        return key_of(item) in self._shown

    def _has_changed(self, item: Document) -> bool:
        gist: object = {**item, "metadata": None}
        if self._options.output == "name":
            gist = True
        elif not self._options.structured:
            # The passing of time alone is no change.
            timeless: Document = {**item, "since": None, "estimate": {}, "timeSpent": {}}
            timeless["timeline"] = [each | {"time": ""} for each in item.get("timeline", ())]
            gist = self._describe(timeless) if self._describe else self._rows.cells(timeless)
        before, self._shown[key_of(item)] = self._shown.get(key_of(item)), gist
        expected = parse_time(item.get("estimate", {}).get("p50StartTime"))
        if changed := before != gist or _differs(self._expected.get(key_of(item), 0), expected):
            self._expected[key_of(item)] = expected
        return changed

    def _print(self, items: list[Document]) -> None:
        if self._options.structured:
            for item in items:
                dump(item, self._options.output, in_stream=True)
        elif self._options.output == "name":
            show([resource_name(item)] for item in items)
        elif self._describe is None:
            show(self._rows.lines(items))
        else:
            for lines in map(self._describe, items):
                apart = self._last_height and max(self._last_height, len(lines)) > 1
                show([[], *lines] if apart else lines)
                self._last_height = len(lines)


def _differs(shown: int, expected: int) -> bool:
    """Whether a start time has appeared, or has moved by enough to be worth a line."""
    if not (shown and expected):
        return bool(expected)
    return abs(expected - shown) > max(_LEAST_SHIFT, (shown - time.time()) / 4)


def report(options: Options, subjects: Subjects, describe: Describe | None) -> int:
    printer = Printer(options, describe)
    if not subjects.items:
        subjects.require_existing()
        note(f"Nothing that matches is waiting or running in {subjects.scope.place}.")
    if not options.watch:
        printer.once(subjects.items, single=subjects.is_single)
        return 0
    printer.changes(subjects.items)
    for items, trouble in subjects.changes(newcomers=options.selects):
        printer.changes(items, trouble)
        if not options.selects and all(map(has_ended, items)):
            break
    return 0
