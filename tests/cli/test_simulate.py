"""`visibility simulate`, on traces small enough to work out by hand."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import objects
from tests.support.backfill import ON
from tests.support.objects import merged
from visibility.replay import export, figures, swf
from visibility.replay.setup import build

PLAIN = objects.cluster_queue(cpu=4)


def line(submitted, seconds, cpus, limit=-1, user=1):
    return f"1 {submitted} 0 {seconds} {cpus} -1 -1 {cpus} {limit} -1 1 {user} 1 1 1 1 -1 -1\n"


# A stream of small jobs that overlap, and one that needs everything.
STREAM = (
    line(0, 1000, 2, 1000)
    + line(1, 100, 4, 100)
    + "".join(line(n, 1000, 2, 1000) for n in range(500, 5000, 900))
)


@pytest.fixture
def simulate(tmp_path):
    def run(trace, *setups, flags=("-o", "json")):
        (tmp_path / "t.swf").write_text(trace)
        command = [
            Path(sys.executable).with_name("visibility"),
            "simulate",
            "--trace",
            "t.swf",
            *flags,
        ]
        for number, documents in enumerate(setups):
            (tmp_path / f"{number}.yaml").write_text(yaml.safe_dump_all(documents))
            command += ["-f", f"{number}.yaml"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def test_it_compares_two_set_ups(simulate):
    plain, backfill = (
        each["total"]
        for each in json.loads(simulate(STREAM, [PLAIN], [merged(PLAIN, ON)]).stdout)["setups"]
    )
    assert (plain["largeMeanWaitSeconds"], plain["promises"]) == (5099, 0)
    assert plain["utilisation"] == round((6 * 2000 + 400) / (4 * 5200), 4)
    assert (backfill["largeMeanWaitSeconds"], backfill["promisesBroken"]) == (999, 0)
    assert backfill["promises"] > 0


def test_it_prints_a_table_and_draws(simulate, tmp_path):
    rows = simulate(
        STREAM, [PLAIN], [merged(PLAIN, ON)], flags=("--plot", "p.svg")
    ).stdout.splitlines()
    assert [row.split()[:3] for row in rows] == [
        ["SET-UP", "CLUSTERQUEUE", "JOBS"],
        ["0.yaml", "cq", "7"],
        ["1.yaml", "cq", "7"],
    ]
    assert "1.yaml" in (tmp_path / "p.svg").read_text()


def test_a_preempted_job_begins_again_and_one_that_never_fits_is_counted(simulate):
    spec = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    queues = [objects.cluster_queue(name, 2, **spec) for name in "ab"]
    trace = line(0, 100, 4, user=7) + line(10, 50, 2, user=3) + line(20, 1, 5, user=3)
    a, b = json.loads(simulate(trace, queues).stdout)["setups"][0]["clusterQueues"]
    assert (a["preemptions"], a["meanWaitSeconds"], a["utilisation"]) == (1, 50, 440 / 320)
    assert (b["jobs"], b["neverRan"], b["longestWaitSeconds"]) == (2, 1, 0)


_UNUSABLE = {
    "t.swf, line 2: field 4 is 'x'": (line(0, 1, 1) + line(0, "x", 1), [PLAIN]),
    "t.swf has no job": ("; MaxProcs: 4", [PLAIN]),
    "0.yaml: there is no ClusterQueue": (STREAM, [objects.flavor()]),
    "0.yaml: ClusterQueue cq: unknown key `quota`": (
        STREAM,
        [merged(PLAIN, {"spec": {"quota": 1}})],
    ),
    "needs ClusterQueue other": (STREAM, [PLAIN, objects.local_queue(cluster_queue="other")]),
    "--resource may be a, b": (STREAM, [objects.cluster_queue(quotas={"f": {"a": 1, "b": 1}})]),
}


@pytest.mark.parametrize("cause", _UNUSABLE)
def test_what_cannot_be_used_is_told_in_one_line(simulate, cause):
    result = simulate(*_UNUSABLE[cause])
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr


EXPORT = """\
namespace,workload,submitter,localQueueName,priority,requests,submitTime,lastRunSeconds,runs
ns,c,bo,lq,10,"cpu=2,memory=1Gi",2026-01-01T00:00:20Z,100,1
ns,never,bo,lq,0,cpu=9,2026-01-01T00:00:15Z,0,0
ns,b,ana,lq,0,cpu=2,2026-01-01T00:00:10Z,100,1
ns,a,ana,lq,0,cpu=1500m,2026-01-01T00:00:00Z,100,1
"""


def replayed(tmp_path, text):
    (trace := tmp_path / "export.csv").write_bytes(text.encode())
    queues = [("f", objects.cluster_queue(cpu=2)), ("f", objects.local_queue())]
    jobs = export.read(trace, swf.read_text(trace))
    _, outcomes = figures.replay("f", build("f", queues, print), jobs.entries, None, id)
    return [outcome.waited for outcome in outcomes], jobs.unusable


@pytest.mark.parametrize(
    "text",
    [
        EXPORT,
        "\ufeff" + EXPORT.replace("\n", "\r\n"),
        EXPORT * 2,
        "\n".join(map(";".join, csv.reader(EXPORT.splitlines()))),
        EXPORT.replace("submitTime", "SUBMITTIME").replace(",100,", ",1.0E2,"),
    ],
)
def test_an_export_is_replayed_with_its_priorities_and_requests(tmp_path, text):
    assert replayed(tmp_path, text)[0] == [0, 190, 80]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (EXPORT.replace(",", ";"), "line 2: cpu: .* is not a quantity"),
        (EXPORT.replace(",100,1\nns,a", ",100\nns,a"), "line 4 does not have one field"),
        (EXPORT.replace("00:00:10Z", "00:00:10"), "line 4: .* has no time zone"),
        ('{"items": [{"runs": 1}]}', "item 1: 'submitTime' is missing"),
    ],
)
def test_a_damaged_export_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(swf.TraceError, match=cause):
        replayed(tmp_path, text)
