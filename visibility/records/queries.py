"""Questions to the records, and their answers."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from visibility.model.kueue.timeline import Allocation
from visibility.model.selectors import Selector
from visibility.records.record import WorkloadRecord

END_OF_TIME = 2**40


class UnavailableError(Exception):
    """The database is slow, away or unusable. The text is for the log, not for tenants."""


class Match(NamedTuple):
    column: str
    value: str
    equal: bool = True


class Filter(NamedTuple):
    since: int = 0
    until: int = END_OF_TIME
    """Exclusive."""
    matches: tuple[Match, ...] = ()

    def allows(self, account: "Account") -> bool:
        return all((getattr(account, m.column) == m.value) == m.equal for m in self.matches)


class RecordQuery(NamedTuple):
    filter: Filter
    limit: int
    labels: Selector = ()
    before: tuple[int, str] | None = None
    """The end time and UID at which the last page stopped."""


class Coverage(NamedTuple):
    recorded_since: int
    complete_since: int
    dropped: int
    """How many records a replica had no room for. Another may have stored some of them."""


class RecordPage(NamedTuple):
    records: list[WorkloadRecord]
    next: tuple[int, str] | None
    coverage: Coverage


class Account(NamedTuple):
    """All that usage can be grouped or filtered by."""

    namespace: str
    namespace_uid: str
    local_queue: str
    cluster_queue: str
    submitter: str


@dataclass(slots=True)
class Totals:
    """The counts and waits are of the Workloads that ended in the period."""

    ended: int = 0
    started: int = 0
    failed: int = 0
    evictions: int = 0
    waited_seconds: int = 0
    """Of those that started."""
    longest_wait_seconds: int = 0
    running: int = 0
    amount_seconds: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By flavor and resource."""

    def add(self, other: "Totals") -> None:
        self.ended += other.ended
        self.started += other.started
        self.failed += other.failed
        self.evictions += other.evictions
        self.waited_seconds += other.waited_seconds
        self.longest_wait_seconds = max(self.longest_wait_seconds, other.longest_wait_seconds)
        self.running += other.running
        self.amount_seconds.update(other.amount_seconds)

    def charge(self, allocation: Allocation, since: int, until: int) -> None:
        """Adds the part of an allocation that lies in the period."""
        if (within := min(allocation.end, until) - max(allocation.start, since)) > 0:
            part = within / (allocation.end - allocation.start)
            for each in allocation.charges:
                self.amount_seconds[each.flavor, each.resource] += round(each.amount_seconds * part)


class UsagePage(NamedTuple):
    accounts: dict[Account, Totals]
    coverage: Coverage


class RecordSource(Protocol):
    """Both raise UnavailableError."""

    async def page(self, query: RecordQuery) -> RecordPage: ...

    async def usage(self, wanted: Filter) -> UsagePage: ...


def coverage_of(periods: Iterable[tuple[int, int, int]], now: int) -> Coverage:
    """Merges the periods in which some replica missed nothing: since, until and records dropped."""
    ordered = sorted(periods) or [(now, now, 0)]
    complete_since, reach = ordered[0][0], ordered[0][1]
    for since, until, _ in ordered:
        if since > reach:
            complete_since = since
        reach = max(reach, until)
    return Coverage(ordered[0][0], complete_since, sum(dropped for *_, dropped in ordered))
