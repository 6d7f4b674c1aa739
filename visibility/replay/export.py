"""Reads what `kubectl queue history` prints with -o json or -o csv."""

import contextlib
import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path

from visibility.model.document import Document
from visibility.model.quantity import parse_quantities
from visibility.model.selectors import is_subdomain
from visibility.model.times import parse_micros
from visibility.replay.swf import Entry, Trace, TraceError

_NEEDED = ("submitTime", "lastRunSeconds", "runs", "requests")
_OPTIONAL = ("localQueueName", "namespace", "priority", "submitter", "timeLimitSeconds", "workload")
_COLUMNS = {name.lower(): name for name in (*_NEEDED, *_OPTIONAL)}


def is_export(text: str) -> bool:
    start = text.lstrip()[:2000]
    return start.startswith(("{", "[", "apiVersion:")) or "submittime" in start.lower()


def read(path: Path, text: str) -> Trace:
    entries, unusable, numbers = list[Entry](), 0, dict[tuple[str, object], int]()
    seen: set[object] = set()
    try:
        for where, row in _rows(text.strip()):
            try:
                entry = _entry(row, numbers)
            except (ValueError, TypeError, AttributeError, KeyError, OverflowError) as error:
                lacking = f"{error} is missing" if isinstance(error, KeyError) else error
                raise ValueError(f"{where}: {lacking}") from None
            # Exports of periods that overlap may have been joined.
            identity = (row.get("namespace"), row.get("workload"), row["submitTime"])
            if entry is None:
                unusable += 1
            elif identity not in seen or not row.get("workload"):
                seen.add(identity)
                entries.append(entry)
    except (ValueError, csv.Error, RecursionError) as error:
        raise TraceError(f"{path}: {error}") from None
    if not entries:
        raise TraceError(f"{path} has no record of a Job that ran")
    # The export has the latest first.
    entries.reverse()
    entries.sort(key=lambda entry: entry.submitted)
    began = entries[0].submitted
    return Trace(
        [each._replace(submitted=each.submitted - began) for each in entries], None, unusable
    )


def _rows(text: str) -> Iterator[tuple[str, Document]]:
    if text.startswith("apiVersion:"):
        raise ValueError("it is YAML; export with -o json or -o csv")
    if text.startswith(("{", "[")):
        document = json.loads(text)
        items = document.get("items") if isinstance(document, dict) else document
        if not isinstance(items, list) or not all(isinstance(each, dict) for each in items):
            raise ValueError("it is not the JSON of `kubectl queue history`")
        for number, item in enumerate(items, 1):
            metadata = item.get("metadata")
            known = metadata if isinstance(metadata, dict) else {}
            names = {
                "namespace": str(known.get("namespace", "")),
                "workload": str(known.get("name")),
            }
            yield f"item {number}", {"lastRunSeconds": 0, "requests": {}} | item | names
        return
    # Spreadsheets save with semicolons or tabs, too.
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    lines = io.StringIO(text, newline=None)
    reader = csv.DictReader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    header = [name.strip() for name in reader.fieldnames or ()]
    reader.fieldnames = columns = [_COLUMNS.get(name.lower(), name) for name in header]
    if lacking := [name for name in _NEEDED if name not in columns]:
        raise ValueError(f"its first line must name the columns, and lacks {lacking[0]}")
    for row in reader:
        values = [value.strip() for value in row.values() if isinstance(value, str)]
        if not any(values) or values == header:
            continue
        if len(values) != len(row) or len(set(columns)) != len(columns):
            raise ValueError(f"line {reader.line_num} does not have one field for each column")
        fields: Document = dict(zip(columns, values, strict=True))
        amounts = (each.partition("=") for each in fields["requests"].split(",") if each)
        fields["requests"] = {name.strip(): amount for name, _, amount in amounts}
        yield f"line {reader.line_num}", fields


def _entry(row: Document, numbers: dict[tuple[str, object], int]) -> Entry | None:
    """None for a Job that never ran, whose run time nobody knows."""

    def number(column: str, value: object) -> int:
        return numbers.setdefault((column, str(value)), len(numbers))

    try:
        submitted = parse_micros(row["submitTime"]) // 10**6
    except ValueError as error:
        raise ValueError(f"submitTime must be like 2026-01-31T08:00:00Z: {error}") from None
    requests = tuple(each for each in parse_quantities(row["requests"]) if each[1])
    if not (_whole(row, "runs") and requests):
        return None
    namespace, queue = row.get("namespace", ""), row.get("localQueueName", "")
    return Entry(
        submitted,
        max(0, _whole(row, "lastRunSeconds")),
        0,
        max(0, _whole(row, "timeLimitSeconds")) or None,
        user=number("user", row.get("submitter")),
        program=-1,
        group=number("group", namespace),
        queue=number("queue", (namespace, queue)),
        local_queue=(namespace, queue) if is_subdomain(queue) else None,
        priority=_whole(row, "priority"),
        requests=requests,
    )


def _whole(row: Document, column: str) -> int:
    text = str(row.get(column) or 0)
    with contextlib.suppress(ValueError):
        if (number := float(text)).is_integer() and abs(number) < 2**31:
            return int(number)
    raise ValueError(f"{column} is {text[:20]!r}, not a whole number")
