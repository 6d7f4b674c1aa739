"""A Workload's timeline: what has happened to it, and the time and quota that it has used."""

from enum import StrEnum
from typing import Any

import msgspec

from visibility.model.document import Document
from visibility.model.times import format_time, parse_time

_TIMES = frozenset({"countedUntil", "end", "reservedAt", "runningSince", "start", "time"})


class EventType(StrEnum):
    SUBMITTED = "Submitted"
    QUOTA_RESERVED = "QuotaReserved"
    """Only where admission does not follow at once."""
    ADMITTED = "Admitted"
    EVICTED = "Evicted"
    QUOTA_RELEASED = "QuotaReleased"
    RESIZED = "Resized"
    HELD = "Held"
    RELEASED = "Released"
    FINISHED = "Finished"
    DELETED = "Deleted"


class Stage(StrEnum):
    """What the time since the last event counts as."""

    WAITING = "Waiting"
    HELD = "Held"
    RESERVED = "Reserved"
    RUNNING = "Running"
    STOPPING = "Stopping"
    ENDED = "Ended"

    @property
    def holds_quota(self) -> bool:
        return self in (Stage.RESERVED, Stage.RUNNING, Stage.STOPPING)


class _Part(msgspec.Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    pass


class WorkloadReference(_Part, frozen=True):
    """Another Workload. The fields from `namespace` on are private to that namespace."""

    uid: str
    kind: str = ""
    """Of its owner."""
    priority: int | None = None
    namespace: str = ""
    name: str = ""
    owner_name: str = ""
    submitter: str = ""

    def seen_from(self, namespace: str) -> "WorkloadReference":
        if namespace == self.namespace:
            return self
        return WorkloadReference(self.uid, self.kind, self.priority)


class Event(_Part, frozen=True):
    type: EventType
    time: int
    reason: str = ""
    message: str = ""
    ran_seconds: int | None = None
    """Of the run that it ends."""
    preemptor: WorkloadReference | None = None


class Charge(_Part, frozen=True):
    flavor: str
    resource: str
    amount: int
    """What it held last."""
    amount_seconds: float = 0


class Allocation(_Part, frozen=True):
    """The quota that it has held from one reservation on."""

    cluster_queue: str
    start: int
    end: int
    charges: tuple[Charge, ...]


class Timeline(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """The totals cover all that has happened up to `counted_until`, also where events are cut."""

    events: tuple[Event, ...]
    counted_until: int
    stage: Stage = Stage.WAITING
    reserved_at: int = 0
    running_since: int = 0
    waited_seconds: int = 0
    held_seconds: int = 0
    ran_seconds: int = 0
    runs: int = 0
    evictions: int = 0
    allocations: tuple[Allocation, ...] = ()
    omitted_events: int = 0
    incomplete: bool = False
    """It had been evicted before it was first seen, so its earlier runs are known only in sum."""


def parse_timeline(stored: Document | None) -> Timeline | None:
    """One that a later release wrote, and that cannot be read, counts as absent."""
    try:
        return msgspec.convert(_with_times(stored, parse_time), Timeline) if stored else None
    except msgspec.ValidationError:
        return None


def render_timeline(timeline: Timeline) -> Document:
    """It has every field, so that as a merge patch it replaces the stored one whole."""
    document: Document = _with_times(msgspec.to_builtins(timeline), format_time)
    return document


def _with_times(value: Any, convert: Any) -> Any:
    if isinstance(value, dict):
        return {k: convert(v) if k in _TIMES else _with_times(v, convert) for k, v in value.items()}
    return [_with_times(v, convert) for v in value] if isinstance(value, list | tuple) else value
