"""The statements that change the database. Any replica may repeat any of them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Table, bindparam, case, delete, or_, select, update
from sqlalchemy.dialects import postgresql, sqlite

from visibility.records import tables
from visibility.records.queries import Account
from visibility.records.record import Outcome, WorkloadRecord

Row = dict[str, Any]
_FAILURES = (Outcome.FAILED, Outcome.TIMED_OUT)
_PRUNED_AT_ONCE = 5000


def add(connection: Connection, records: Sequence[WorkloadRecord]) -> int:
    """Stores those that are not stored yet, with their usage, and returns how many they are."""
    # Replicas that lock rows in the same order cannot deadlock.
    by_uid = {each.uid: each for each in sorted(records, key=lambda each: each.uid)}
    if not by_uid:
        return 0
    insert = _insert(connection, tables.records).on_conflict_do_nothing()
    rows = list(map(_row, by_uid.values()))
    new = connection.scalars(insert.returning(tables.records.c.uid), rows).all()
    _add_estimates(connection, list(by_uid.values()))
    _add_usage(connection, [by_uid[uid] for uid in new])
    return len(new)


def cover(connection: Connection, periods: Sequence[Row]) -> None:
    """Notes periods without a loss. A known one keeps its start, which pruning may have moved."""
    insert = _insert(connection, tables.coverage)
    latest = {"until": insert.excluded.until, "dropped": insert.excluded.dropped}
    if periods:
        connection.execute(
            insert.on_conflict_do_update(index_elements=["id"], set_=latest), periods
        )


def prune(connection: Connection, before: int, most: int | None) -> bool:
    """Deletes some of what ended before a time, or exceeds a count. True if more is left."""
    ended, coverage, series = tables.records.c.ended, tables.coverage.c, tables.series.c
    if most is not None:
        excess = connection.scalar(select(ended).order_by(ended.desc()).offset(most).limit(1))
        before = max(before, excess + 1) if excess else before
    step = connection.scalar(select(ended).order_by(ended).offset(_PRUNED_AT_ONCE).limit(1))
    horizon = before if step is None else min(before, step + 1)
    connection.execute(delete(tables.records).where(ended < horizon))
    for table in (tables.allocations, tables.endings):
        is_old = table.c.series.in_(select(series.id)), table.c.ended < horizon
        connection.execute(delete(table).where(*is_old))
    connection.execute(delete(tables.series).where(series.last_ended < horizon))
    connection.execute(delete(tables.coverage).where(coverage.until < horizon))
    connection.execute(
        update(tables.coverage).where(coverage.since < horizon).values(since=horizon)
    )
    return horizon < before


def _insert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    return (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(table)


def _account(record: WorkloadRecord) -> Account:
    return Account(*(getattr(record, name) for name in Account._fields))


def _row(record: WorkloadRecord) -> Row:
    return {
        **_account(record)._asdict(),
        **{name: getattr(record, name) for name in ("uid", "name", "owner_name", "ended")},
        "outcome": str(record.outcome),
        "body": msgspec.json.encode(replace(record, first_estimate=None)),
    }


def _add_estimates(connection: Connection, records: list[WorkloadRecord]) -> None:
    rows = [
        {"record": each.uid, "made": first.made, "p50": first.p50, "p90": first.p90}
        for each in records
        if (first := each.first_estimate)
    ]
    stored = tables.records.c
    is_earlier = or_(stored.estimate_made.is_(None), stored.estimate_made > bindparam("made"))
    values: Row = {f"estimate_{name}": bindparam(name) for name in ("made", "p50", "p90")}
    if rows:
        statement = update(tables.records).where(stored.uid == bindparam("record"), is_earlier)
        connection.execute(statement.values(values), rows)


def _add_usage(connection: Connection, records: list[WorkloadRecord]) -> None:
    series: dict[tuple[Account, str, str], Row] = {}

    def series_of(account: Account, ended: int, flavor: str = "", resource: str = "") -> int:
        if (row := series.get(key := (account, flavor, resource))) is None:
            digest = hashlib.blake2b(msgspec.json.encode(key), digest_size=8).digest()
            row = series[key] = account._asdict() | {"flavor": flavor, "resource": resource}
            row |= {"id": int.from_bytes(digest, signed=True), "last_ended": ended}
        row["last_ended"] = max(row["last_ended"], ended)
        return int(row["id"])

    endings, allocations = [], []
    for record in records:
        account, timeline = _account(record), record.timeline
        endings.append(
            {
                "series": series_of(account, record.ended),
                "ended": record.ended,
                "started": int(timeline.runs > 0),
                "failed": int(record.outcome in _FAILURES),
                "evictions": timeline.evictions,
                "waited": timeline.waited_seconds if timeline.runs else 0,
            }
        )
        for each in timeline.allocations:
            paying = account._replace(cluster_queue=each.cluster_queue)
            allocations += [
                {
                    "series": series_of(paying, each.end, charge.flavor, charge.resource),
                    "started": each.start,
                    "ended": each.end,
                    "amount_per_second": charge.amount_seconds / (each.end - each.start),
                }
                for charge in each.charges
                if charge.amount_seconds and each.end > each.start
            ]
    insert = _insert(connection, tables.series)
    new, old = insert.excluded.last_ended, tables.series.c.last_ended
    upsert = insert.on_conflict_do_update(
        index_elements=["id"], set_={old: case((new > old, new), else_=old)}
    )
    for statement, rows in (
        (upsert, sorted(series.values(), key=lambda row: row["id"])),
        (tables.endings.insert(), endings),
        (tables.allocations.insert(), allocations),
    ):
        if rows:
            connection.execute(statement, rows)
