"""Reads the Standard Workload Format of the Parallel Workloads Archive."""

import gzip
import json
import math
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from visibility.errors import VisibilityError
from visibility.model.meta import Key
from visibility.model.quantity import Quantities

FIELDS = 18
_LARGEST = 2**31 - 1


class TraceError(VisibilityError):
    """Names the file, and the line where there is one."""


class Entry(NamedTuple):
    submitted: int
    seconds: int
    cpus: float
    limit: int | None
    user: int
    program: int
    group: int = -1
    queue: int = -1
    local_queue: Key | None = None
    priority: int = 0
    requests: Quantities = ()
    """An exported record has these three, and `cpus` follows from its requests."""


class Trace(NamedTuple):
    entries: list[Entry]
    """In order of submission."""
    cpus: int | None
    """Of the machine, if the header says."""
    unusable: int
    """Lines without a time of submission, a run time or a size."""


def read(path: Path, text: str | None = None) -> Trace:
    entries, header, unusable = [], {}, 0
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text or read_text(path)), 1):
        data, _, comment = line.partition(";")
        if size := re.match(r"\s*(MaxProcs|MaxNodes):\s*([1-9][0-9]{0,8})\b", comment):
            header[size[1]] = int(size[2])
        if not data.strip():
            continue
        try:
            entry = _entry(data.split())
        except ValueError as error:
            raise TraceError(f"{path}, line {number}: {error}") from None
        if entry:
            entries.append(entry)
        else:
            unusable += 1
    if not entries:
        raise TraceError(f"{path} has no job with a time of submission, a run time and a size")
    entries.sort(key=lambda entry: entry.submitted)
    return Trace(entries, header.get("MaxProcs") or header.get("MaxNodes"), unusable)


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise TraceError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    # Only comments have anything but ASCII, and in no fixed encoding.
    return data.decode(json.detect_encoding(data), errors="replace").rstrip("\x1a")


def _entry(fields: list[str]) -> Entry | None:
    if len(fields) != FIELDS:
        raise ValueError(
            f"the Standard Workload Format has {FIELDS} fields, separated by spaces; "
            f"found {len(fields)}"
        )
    submitted, seconds, allocated, requested, limit, user, program, group, queue = (
        _number(fields, column) for column in (2, 4, 5, 8, 9, 12, 14, 13, 15)
    )
    cpus = requested if requested > 0 else allocated
    if submitted < 0 or seconds < 0 or cpus <= 0:
        return None
    return Entry(
        submitted, seconds, cpus, limit if limit > 0 else None, user, program, group, queue
    )


def _number(fields: list[str], column: int) -> int:
    text = fields[column - 1]
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) <= _LARGEST:
        raise ValueError(f"field {column} is {text[:20]!r}, not a number up to {_LARGEST}")
    return round(value)
