"""What the demo prints: a live board on a terminal, and one line for each change in a pipe."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from visibility.demo.board import Column, Row, State

_STYLES = {
    State.QUEUED: "yellow",
    State.STARTED: "green",
    State.FINISHED: "dim",
    State.FAILED: "red",
}
_RECENT_CHANGES = 3
_BOARD_HEIGHTS = (6, 16)


class View:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._states: dict[str, State] = {}
        self._estimated: set[str] = set()
        self._lines_to_keep_in_sight = 0

    def say(self, message: str, style: str = "") -> None:
        # A terminal that has been closed must not get in the way of cleaning up.
        with contextlib.suppress(OSError):
            self._console.print(Text(message, style), soft_wrap=True)

    def invite(self, commands: Sequence[str], note: str) -> None:
        """Prints the commands to paste. They are never redrawn, so the mouse can select them."""
        lines = [("Paste in another terminal:", "bold"), ("", "")]
        lines += [(f"  {command}", "cyan") for command in commands]
        lines += [("", ""), (note, ""), ("", "")]
        self.say("")
        for line, style in lines:
            self.say(line, style)
            self._lines_to_keep_in_sight += len(line) // self._console.width + 1

    @contextlib.contextmanager
    def showing(self) -> Iterator[Callable[[list[Column]], None]]:
        """Gives the function to call with each new reading of the board."""
        recent: deque[Text] = deque([Text()] * _RECENT_CHANGES, _RECENT_CHANGES)

        def print_changes(board: list[Column]) -> None:
            for change in self._changes(board):
                self._console.print(change, soft_wrap=True)

        def redraw(board: list[Column]) -> None:
            recent.extend(self._changes(board))
            live.update(Group(self._table(board), Text(), *recent), refresh=True)

        if self._console.is_interactive:
            with Live(console=self._console, auto_refresh=False) as live:
                yield redraw
        else:
            yield print_changes

    def _changes(self, board: list[Column]) -> Iterator[Text]:
        before = self._states
        self._states = {row.name: row.state for column in board for row in column.rows}
        known, self._estimated = self._estimated, self._estimated & self._states.keys()
        for column in board:
            for row in column.rows:
                first_estimate = row.starts and row.name not in known
                if first_estimate:
                    self._estimated.add(row.name)
                if first_estimate or (row.state in _STYLES and row.state != before.get(row.name)):
                    yield _change(column, row)

    def _table(self, board: list[Column]) -> Table:
        """Draws the board. Its height is constant, or the commands above would scroll away."""
        room = self._console.height - self._lines_to_keep_in_sight - _RECENT_CHANGES - 2
        height = min(max(room, _BOARD_HEIGHTS[0]), _BOARD_HEIGHTS[1])
        table = Table.grid(padding=(0, 2))
        for _ in board:
            table.add_column(no_wrap=True, width=min(self._console.width // len(board) - 1, 48))
        table.add_row(*(Text("\n").join(_lines(column, height)) for column in board))
        return table


def _change(column: Column, row: Row) -> Text:
    line = Text(time.strftime("%H:%M:%S  "), no_wrap=True)
    line.append(f"{row.state:<8}", _STYLES[row.state]).append(f"  {row.name}")
    if row.position is not None:
        line.append(f", {_ordinal(row.position + 1)} of {column.total_waiting} in {column.queue}")
    if row.starts:
        line.append(f", starts {row.starts}")
    return line


def _lines(column: Column, height: int) -> list[Text]:
    running, waiting = column.having(State.STARTED), column.having(State.QUEUED)
    title = Text(f"{column.queue}: {len(running)} running, {column.total_waiting} waiting", "bold")
    # Where there is no room for all, the head of the queue matters most.
    shown = running[: max(height - 1 - len(waiting), 2)] + waiting
    lines = [title, *map(_line, shown)]
    return (lines + [Text()] * height)[:height]


def _line(row: Row) -> Text:
    place = "run" if row.position is None else _ordinal(row.position + 1)
    size = f"{row.pods} pod{'' if row.pods == 1 else 's'}"
    priority = "" if row.priority == "normal" else row.priority
    # There is room for the median alone.
    starts = row.starts.partition(",")[0].replace("in about ", "~")
    starts = starts if starts.startswith("~") else "due" if starts else ""
    return Text.assemble(
        (f"{place:>4}", _STYLES[row.state]),
        f" {row.name:<21} {size:<6} ",
        (f"{starts:<6}", "bold"),
        f" {priority}",
    )


def _ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10)
    return f"{number}{suffix or 'th'}"
