"""Tells from one reading of a Lease whether it is held."""

from datetime import UTC, datetime, timedelta

from visibility.model.document import Document

# renewTime comes from the holder's clock, not ours.
_CLOCK_SKEW = timedelta(minutes=1)


def duration(lease: Document) -> int:
    return int(lease["spec"].get("leaseDurationSeconds") or 15)


def may_be_held(lease: Document) -> bool:
    return is_fresh(lease, _CLOCK_SKEW)


def is_fresh(lease: Document, grace: timedelta = timedelta()) -> bool:
    spec = lease.get("spec") or {}
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    expiry = datetime.fromisoformat(spec["renewTime"]) + timedelta(seconds=duration(lease))
    return datetime.now(UTC) < expiry + grace
