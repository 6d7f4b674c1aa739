"""How history, usage, timelines and sweeps are printed."""

import csv
import io
import time

import pytest

from visibility.cli.plugin.printing import sweep
from visibility.cli.plugin.printing.explanation import explain
from visibility.cli.plugin.printing.terminal import text_of
from visibility.cli.plugin.reading.routes import OURS
from visibility.model.times import format_time

RECORDS = f"{OURS}/namespaces/vision/workloadrecords"
USAGE = f"{OURS}/usagesummaries"
THEN = "2026-01-01T00:00:00Z"
COVERAGE = {"completeSince": THEN, "recordedSince": THEN, "dropped": 0}
FORMULAS = ["=cmd|' /C calc'!A0", "+1", "-2+3", "@SUM(A1)", " =1", "a;=1", "\t=1", 'x"\n=1,y']


def record(name, **fields):
    times = dict.fromkeys(("submitTime", "endTime"), THEN)
    figures = {"waitedSeconds": 60, "ranSeconds": 7200, "runs": 1, "evictions": 0, "priority": -1}
    metadata = {"name": f"job-{name}", "namespace": "vision"}
    owner = {"kind": "Job", "name": name}
    return {"metadata": metadata, "owner": owner, "outcome": "Succeeded"} | times | figures | fields


def page(*items, token="", **fields):
    return {"metadata": {"continue": token}, "items": list(items)} | COVERAGE | fields


def text(lines):
    return ["".join(map(text_of, line)) for line in lines]


@pytest.mark.parametrize("name", FORMULAS)
def test_no_cell_of_a_csv_is_a_formula(cluster, queue, name):
    cluster.routes[RECORDS] = page(record("a", submitter=name, message=name))
    counts = dict.fromkeys(("ended", "started", "failed", "evictions", "running"), 1)
    cluster.routes[USAGE] = page({"submitter": name} | counts, since=THEN, until=THEN)
    for line in ("history -o csv", "usage --by submitter -o csv"):
        out = queue(line).out
        [row] = csv.DictReader(io.StringIO(out))
        assert row["submitter"].replace("'", "")[-1] == name[-1]
        parts = [part.lstrip() for part in row["submitter"].split(";")]
        assert not [part for part in parts if part.startswith(("=", "+", "-", "@"))]
        assert (out.count("\n"), row.get("priority", "-1")) == (2, "-1")


def test_history_follows_empty_pages_and_says_what_may_be_missing(cluster, queue):
    gap = {"completeSince": "2026-02-01T00:00:00Z", "dropped": 3}
    pages = {
        None: page(token="2"),
        "2": page(record("b"), token="3"),
        "3": page(record("a"), **gap),
    }
    cluster.routes[RECORDS] = lambda request: pages[request.query.get("continue")]
    result = queue("history -l sweep=lr --since 7d -o name")
    assert result.out == "job/b\njob/a\n"
    assert "complete since 2026-02-01" in result.err
    assert "Up to 3 records found no room" in result.err
    assert len({request.query["since"] for request in cluster.requests}) == 1
    assert queue("history -o csv").out.count("submitTime") == 1


@pytest.mark.parametrize(
    "line",
    [
        "history --since yesterday",
        "history --since 2026-13-01",
        "usage --since 1h --until 2h",
        "history --limit=-1",
        "list --mine --submitter bo",
        "hold",
        "why a --mine",
    ],
)
def test_a_wrong_command_line_is_one_line(cluster, queue, line):
    code, out, err = queue(line)
    assert (code, out, err.count("\n")) == (2, "", 1)


def test_two_vendors_gpus_get_a_column_each(cluster, queue):
    counts = dict.fromkeys(("ended", "started", "failed", "evictions", "running"), 0)
    hours = {"amd.com/gpu": 2, "nvidia.com/gpu": 1200.04, "cpu": 0.001}
    item = {"clusterQueueName": "lab", "resourceHours": hours} | counts
    cluster.routes[USAGE] = page(item, since=THEN, until=THEN)
    header, row = (line.split() for line in queue("usage").out.splitlines())
    assert header[1:4] == ["AMD.COM/GPU-HOURS", "NVIDIA.COM/GPU-HOURS", "CPU-HOURS"]
    assert row[:4] == ["lab", "2.00", "1,200.0", "<0.01"]


def test_a_sweep_of_200_takes_a_few_lines():
    def member(n):
        start = time.time() + 600 + 60 * n
        return {
            "metadata": {"name": f"job-lr-{n}", "namespace": "vision"},
            "owner": {"kind": "Job", "name": f"lr-{n}"},
            "phase": "Waiting",
            "state": "Waiting",
            "reason": "WaitingForQuota",
            "clusterQueueName": "lab",
            "positionInClusterQueue": n,
            "pendingInClusterQueue": 300,
            "estimate": {f"p{p}StartTime": format_time(start) for p in (50, 90)},
            "expectedEndTime": format_time(start + 3630),
        }

    items = list(map(member, range(198)))
    stuck = {"state": "Stuck", "reason": "ExceedsMaxQuota", "estimate": {"basis": "NeverFits"}}
    items += [{k: v for k, v in member(198).items() if k != "expectedEndTime"} | stuck]
    items += [member(199) | {"phase": "Finished", "reason": "Failed"}]
    first, *rest = text(sweep.summary(items))
    assert (first, len(rest)) == ("200 Jobs: 198 waiting, 1 stuck, 1 failed.", 8)
    assert rest[3] == "In ClusterQueue lab: 1st to 199th of 300."
    assert rest[4].startswith("The first should start in about 10m")
    assert rest[5].startswith("The last should start in about 3h,")
    assert rest[6] == "No start time can be given for 1 of those that wait."
    assert rest[7].startswith("The 198 with a time should have ended in about 4h27m")


def test_why_leaves_out_the_flavors_that_the_jobs_own_selector_excludes():
    short = {"reason": "WaitingForQuota", "flavor": "a100", "message": "needs 1 gpu of a100"}
    excluded = {"reason": "NoMatchingFlavor", "flavor": "t4", "nodeLabel": "gpu=t4", "message": "x"}
    item = {"phase": "Waiting", "reason": "WaitingForQuota", "blockers": [short, excluded]}
    assert "t4" not in str(text(explain(item, wide=False)))
    assert "t4" in str(text(explain(item, wide=True)))
    hopeless = item | {"reason": "NoMatchingFlavor", "blockers": [excluded]}
    assert "t4" in str(text(explain(hopeless, wide=False)))
