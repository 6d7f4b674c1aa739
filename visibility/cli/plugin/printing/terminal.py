"""All text goes out through here, so that none of it can act on the terminal."""

import os
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from visibility.cli.reporting import printable


class Style(StrEnum):
    PLAIN = ""
    BOLD = "1"
    FAINT = "2"
    BAD = "31"
    GOOD = "32"
    WAITING = "33"


class Styled(NamedTuple):
    text: str
    style: Style = Style.PLAIN


Span = str | Styled
Line = Sequence[Span]


def is_live() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def text_of(span: Span) -> str:
    return printable(span if isinstance(span, str) else span.text)


def show(lines: Iterable[Line]) -> None:
    colored = _is_colored()
    sys.stdout.writelines(_render(line, colored) + "\n" for line in lines)
    sys.stdout.flush()


def note(message: str) -> None:
    """Prints on standard error, which keeps it out of what scripts read."""
    print(printable(message), file=sys.stderr, flush=True)


class Live:
    """Lines that are drawn over the previous ones."""

    def __init__(self) -> None:
        self._height = 0

    def draw(self, lines: Sequence[Line]) -> None:
        # The cursor cannot return over a line that wrapped, or one that scrolled away.
        columns, rows = os.get_terminal_size()
        lines = lines[: max(1, (rows or 24) - 1)]
        colored = _is_colored()
        drawn = [_render(_clipped(line, (columns or 80) - 1), colored) for line in lines]
        back = f"\r\x1b[{self._height}A" if self._height else ""
        sys.stdout.write(back + "".join(f"{line}\x1b[K\n" for line in drawn) + "\x1b[J")
        sys.stdout.flush()
        self._height = len(drawn)

    def clear(self) -> None:
        self.draw([])


def _is_colored() -> bool:
    return is_live() and not os.environ.get("NO_COLOR")


def _render(line: Line, colored: bool) -> str:
    return "".join(
        f"\x1b[{span.style}m{text_of(span)}\x1b[0m"
        if colored and isinstance(span, Styled) and span.style
        else text_of(span)
        for span in line
    )


def _clipped(line: Line, width: int) -> Line:
    kept: list[Span] = []
    for span in line:
        text, style = text_of(span), Style.PLAIN if isinstance(span, str) else span.style
        if len(text) > width:
            return [*kept, Styled(text[: max(0, width - 3)] + "..."[:width], style)]
        kept.append(Styled(text, style))
        width -= len(text)
    return kept
