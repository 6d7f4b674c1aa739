"""What is kept of a Workload that has ended. Its JSON form is stored, so fields are only added."""

from enum import StrEnum

import msgspec

from visibility.model.kueue.timeline import Timeline


class Outcome(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    TIMED_OUT = "TimedOut"
    DELETED = "Deleted"
    UNKNOWN = "Unknown"
    """It went while the replica had no watch, and may have finished first."""


class FirstEstimate(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    made: int
    p50: int
    p90: int


class WorkloadRecord(msgspec.Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    uid: str
    namespace: str
    namespace_uid: str
    """A later namespace of the same name may be another tenant's, who must not see this."""
    name: str
    outcome: Outcome
    timeline: Timeline
    message: str = ""
    owner_kind: str = ""
    owner_name: str = ""
    submitter: str = ""
    labels: dict[str, str] = {}
    local_queue: str = ""
    cluster_queue: str = ""
    priority: int = 0
    pods: int = 0
    requests: dict[str, int] = {}
    time_limit: int = 0
    first_estimate: FirstEstimate | None = None

    @property
    def ended(self) -> int:
        return self.timeline.counted_until
