"""The statements that read the database. Users' text reaches them only as bound values."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Table, case, func, or_, select

from visibility.model.selectors import matches
from visibility.records import tables
from visibility.records.queries import (
    Account,
    Coverage,
    Filter,
    RecordPage,
    RecordQuery,
    Totals,
    UsagePage,
    coverage_of,
)
from visibility.records.record import FirstEstimate, WorkloadRecord

MOST_SCANNED = 10_000
"""For one page with a label selector, which no index serves."""
_decode = msgspec.json.Decoder(WorkloadRecord).decode


def page(connection: Connection, query: RecordQuery) -> RecordPage:
    """The latest records first."""
    stored, (since, until, _) = tables.records.c, query.filter
    estimate = (stored.estimate_made, stored.estimate_p50, stored.estimate_p90)
    statement = select(stored.body, *estimate).order_by(stored.ended.desc(), stored.uid.desc())
    if query.before:
        ended, uid = query.before
        until = min(until, ended + 1)
        statement = statement.where(or_(stored.ended < ended, stored.uid < _text(uid)))
    statement = statement.where(
        stored.ended >= since, stored.ended < until, *_matching(tables.records, query.filter)
    )
    scanned = MOST_SCANNED if query.labels else query.limit
    found, last, following = list[WorkloadRecord](), None, None
    with connection.execute(statement.limit(scanned + 1)) as rows:
        for index, row in enumerate(rows):
            if last and (index == scanned or len(found) == query.limit):
                following = (last.ended, last.uid)
                break
            if matches(query.labels, (last := _record(row)).labels):
                found.append(last)
    return RecordPage(found, following, coverage(connection))


def usage(connection: Connection, wanted: Filter) -> UsagePage:
    series, (since, until, _) = tables.series.c, wanted
    chosen = (series.last_ended >= since, *_matching(tables.series, wanted))
    account = [series[name] for name in Account._fields]
    totals = defaultdict[Account, Totals](Totals)

    held = tables.allocations.c
    end = case((held.ended < until, held.ended), else_=until)
    start = case((held.started > since, held.started), else_=since)
    used = select(func.sum(held.amount_per_second * (end - start))).where(
        held.series == series.id, held.ended > since, held.started < until
    )
    statement = select(used.scalar_subquery(), series.flavor, series.resource, *account)
    for amount, flavor, resource, *whose in connection.execute(
        statement.where(series.resource != "", *chosen)
    ):
        if amount:
            totals[Account(*whose)].amount_seconds[flavor, resource] = round(amount)

    ends = tables.endings.c
    sums = map(func.sum, (ends.started, ends.failed, ends.evictions, ends.waited))
    statement = (
        select(*account, func.count(), *sums, func.max(ends.waited))
        .join_from(tables.series, tables.endings, ends.series == series.id)
        .where(series.resource == "", ends.ended >= since, ends.ended < until, *chosen)
        .group_by(series.id)
    )
    for row in connection.execute(statement):
        figures: list[Any] = [int(figure) for figure in row[len(account) :]]
        totals[Account(*row[: len(account)])].add(Totals(*figures))
    return UsagePage(totals, coverage(connection))


def coverage(connection: Connection) -> Coverage:
    stored = tables.coverage.c
    periods = connection.execute(select(stored.since, stored.until, stored.dropped))
    return coverage_of(((since, until, n) for since, until, n in periods), int(time.time()))


def _matching(table: Table, wanted: Filter) -> Iterator[ColumnElement[bool]]:
    for name, value, equal in wanted.matches:
        yield table.c[name] == _text(value) if equal else table.c[name] != _text(value)


def _text(value: str) -> str:
    """What no database takes is in no record either."""
    return value.encode(errors="replace").decode().replace("\0", "\ufffd")


def _record(row: Sequence[Any]) -> WorkloadRecord:
    body, *estimate = row
    record = _decode(body)
    return replace(record, first_estimate=FirstEstimate(*estimate)) if estimate[0] else record
