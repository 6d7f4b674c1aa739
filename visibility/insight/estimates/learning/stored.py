"""Encodes the history as JSON for its ConfigMap, and decodes it."""

from typing import Annotated

import msgspec
from msgspec import Meta

from visibility.insight.estimates.learning.calibration import Calibration
from visibility.insight.estimates.learning.history import MOST_RUNS, RUNS_PER_QUEUE, History
from visibility.insight.estimates.learning.runs import Run

VERSION = 1
MOST_BYTES = 384 << 10

_LEAST_RUNS = 4
# No run takes fewer bytes than this in practice.
_RUN_BYTES = 40

_Name = Annotated[str, Meta(max_length=253)]


class DamagedError(ValueError):
    """The text is not a history."""


class NewerError(ValueError):
    """A later release wrote it."""


class _Header(msgspec.Struct):
    version: Annotated[int, Meta(ge=1)]


class Queue(msgspec.Struct, omit_defaults=True):
    namespace: _Name
    name: _Name
    runs: Annotated[tuple[Run, ...], Meta(max_length=RUNS_PER_QUEUE)]
    earlier: Annotated[tuple[Run, ...], Meta(max_length=MOST_RUNS)] = ()
    """Kept apart, so that a release that takes no more than `runs` can still read the rest."""


class Stored(_Header):
    queues: list[Queue] = []
    calibrations: dict[_Name, Calibration] = {}


def decode(text: str) -> Stored:
    try:
        if (version := msgspec.json.decode(text, type=_Header).version) > VERSION:
            raise NewerError(f"it has format version {version}, and this release knows {VERSION}")
        return msgspec.json.decode(text, type=Stored)
    except (msgspec.DecodeError, RecursionError) as error:
        raise DamagedError(str(error)[:200]) from error


def encode(history: History, most_bytes: int = MOST_BYTES) -> str:
    """The history as JSON. To fit, it drops each queue's older runs, then the idlest queues."""
    queues = sorted(history.runs.items(), key=lambda entry: entry[1][0], reverse=True)
    calibrations, depth = list(history.calibrations.items()), MOST_RUNS
    while depth > _LEAST_RUNS and (
        sum(min(depth, len(runs)) for _, runs in queues) * _RUN_BYTES > most_bytes
    ):
        depth //= 2
    while True:
        cut = min(depth, RUNS_PER_QUEUE)
        kept = [Queue(*key, runs[:cut], runs[cut:depth]) for key, runs in queues]
        text = msgspec.json.encode(Stored(VERSION, kept, dict(calibrations)))
        if len(text) <= most_bytes or not (queues or calibrations):
            return text.decode()
        if depth > _LEAST_RUNS:
            depth //= 2
        else:
            queues = queues[: len(queues) * 3 // 4]
            calibrations = calibrations[-(-len(calibrations) // 4) :]
