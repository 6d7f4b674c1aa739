"""The tables, as the latest migration leaves them. Times are seconds since the epoch."""

from sqlalchemy import BigInteger, Column, Double, Index, LargeBinary, MetaData, Table, Text

metadata = MetaData()


def _texts(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


def _numbers(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, nullable=False) for name in names]


_ACCOUNT = ("namespace", "namespace_uid", "local_queue", "cluster_queue", "submitter")

records = Table(
    "workload_records",
    metadata,
    Column("uid", Text, primary_key=True),
    *_texts(*_ACCOUNT, "name", "owner_name", "outcome"),
    *_numbers("ended"),
    Column("body", LargeBinary, nullable=False),
    # Apart from the body, since the replica that gave it may not be the first to write.
    *(Column(name, BigInteger) for name in ("estimate_made", "estimate_p50", "estimate_p90")),
    Index("records_by_end", "ended"),
    Index("records_by_namespace", "namespace", "ended"),
    Index("records_by_name", "namespace", "name", "ended"),
    Index("records_by_owner", "namespace", "owner_name", "ended"),
    Index("records_by_submitter", "submitter", "ended"),
    Index("records_by_cluster_queue", "cluster_queue", "ended"),
)

# Usage is summed for each series along an index, which spares a sort of every row in the period.
series = Table(
    "usage_series",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    *_texts(*_ACCOUNT, "flavor", "resource"),
    *_numbers("last_ended"),
)
allocations = Table(
    "usage_allocations",
    metadata,
    *_numbers("series", "ended", "started"),
    Column("amount_per_second", Double, nullable=False),
    Index("allocations_by_series", "series", "ended", "started", "amount_per_second"),
)
endings = Table(
    "usage_endings",
    metadata,
    *_numbers("series", "ended", "started", "failed", "evictions", "waited"),
    Index("endings_by_series", "series", "ended", "started", "failed", "evictions", "waited"),
)

# One row for each period in which one replica has missed nothing.
coverage = Table(
    "record_coverage",
    metadata,
    Column("id", Text, primary_key=True),
    *_numbers("since", "until", "dropped"),
)
