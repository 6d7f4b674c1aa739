"""Previews beside a running Kueue, compared with what it then does. See docs/concepts/modes.md."""

import gzip
from pathlib import Path

import orjson

FIXTURE = Path(__file__).parents[1] / "fixtures" / "beside-kueue" / "scenarios.json.gz"


def load():
    return orjson.loads(gzip.decompress(FIXTURE.read_bytes()))


def outcome(workload):
    """The flavors on which a new Workload was started, True if it has lost them again, or None."""
    status = workload.get("status") or {}
    if admission := status.get("admission"):
        return flavors(admission["podSetAssignments"])
    return any(each["type"] == "Evicted" for each in status.get("conditions", ())) or None


def flavors(assignments):
    return sorted({name for each in assignments for name in each.get("flavors", {}).values()})


def agrees(preview, workload):
    """Given a preview's status, and the Workload that Kueue made of that Job, at rest."""
    started = outcome(workload)
    if not (preview["wouldStart"] and started):
        return not (preview["wouldStart"] or started)
    return started in (True, flavors(preview["assignments"]))
