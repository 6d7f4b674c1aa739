"""Records, usage and coverage."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, LargeBinary, Text

revision = "1"
down_revision = None

_ACCOUNT = ("namespace", "namespace_uid", "local_queue", "cluster_queue", "submitter")
_ENDING = ("series", "ended", "started", "failed", "evictions", "waited")


def upgrade() -> None:
    op.create_table(
        "workload_records",
        Column("uid", Text, primary_key=True),
        *_texts(*_ACCOUNT, "name", "owner_name", "outcome"),
        *_numbers("ended"),
        Column("body", LargeBinary, nullable=False),
        *(Column(name, BigInteger) for name in ("estimate_made", "estimate_p50", "estimate_p90")),
    )
    for name, columns in {
        "end": [],
        "namespace": ["namespace"],
        "name": ["namespace", "name"],
        "owner": ["namespace", "owner_name"],
        "submitter": ["submitter"],
        "cluster_queue": ["cluster_queue"],
    }.items():
        op.create_index(f"records_by_{name}", "workload_records", [*columns, "ended"])
    op.create_table(
        "usage_series",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        *_texts(*_ACCOUNT, "flavor", "resource"),
        *_numbers("last_ended"),
    )
    op.create_table(
        "usage_allocations",
        *_numbers("series", "ended", "started"),
        Column("amount_per_second", Double, nullable=False),
    )
    columns = ["series", "ended", "started", "amount_per_second"]
    op.create_index("allocations_by_series", "usage_allocations", columns)
    op.create_table("usage_endings", *_numbers(*_ENDING))
    op.create_index("endings_by_series", "usage_endings", _ENDING)
    op.create_table(
        "record_coverage",
        Column("id", Text, primary_key=True),
        *_numbers("since", "until", "dropped"),
    )


def _texts(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


def _numbers(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, nullable=False) for name in names]
