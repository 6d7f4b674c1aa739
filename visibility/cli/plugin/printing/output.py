"""Tables, JSON and YAML, as kubectl prints them."""

import json
import sys
from collections.abc import Sequence

from visibility.cli.plugin.printing.terminal import Line, Span, text_of
from visibility.model.document import Document

_GAP = 3


class Table:
    """Lays out rows. Columns only ever widen, so the rows of a watch line up under the first."""

    def __init__(self, headers: Sequence[str] = (), *, indent: str = "", blank: str = "") -> None:
        self._headers, self._indent, self._blank = headers, indent, blank
        self._widths: dict[int, int] = {}

    def lines(self, rows: Sequence[Sequence[Span]]) -> list[Line]:
        rows = [[cell or self._blank for cell in row] for row in rows]
        if rows and self._headers:
            rows, self._headers = [self._headers, *rows], ()
        lengths = [[len(text_of(cell)) for cell in row] for row in rows]
        for row_lengths in lengths:
            for column, length in enumerate(row_lengths):
                self._widths[column] = max(length, self._widths.get(column, 0))
        return [self._padded(*pair) for pair in zip(rows, lengths, strict=True)]

    def _padded(self, row: Sequence[Span], lengths: list[int]) -> Line:
        line: list[Span] = [self._indent]
        last = max((column for column, length in enumerate(lengths) if length), default=0)
        for column in range(last):
            line += [row[column], " " * (self._widths[column] - lengths[column] + _GAP)]
        return [*line, row[last]]


def as_list(items: list[Document]) -> Document:
    return {"apiVersion": "v1", "kind": "List", "metadata": {}, "items": items}


def dump(document: Document, form: str, *, in_stream: bool = False) -> None:
    """Prints JSON or YAML. Both are kept to ASCII, which escapes every control character."""
    if form == "json":
        text = json.dumps(document, indent=4).replace("\x7f", "\\u007f") + "\n"
    else:
        import yaml

        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        text = yaml.dump(
            document, Dumper=dumper, sort_keys=False, explicit_start=in_stream, width=1 << 20
        )
    sys.stdout.write(text)
    sys.stdout.flush()
