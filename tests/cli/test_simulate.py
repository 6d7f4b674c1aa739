"""`visibility simulate`, on traces small enough to work out by hand."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import objects
from tests.support.backfill import ON
from tests.support.objects import merged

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
