"""wait and -w, through every way a watch can end."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.cli.plugin.standin import (
    JOBS,
    POSITIONS,
    Stream,
    denied,
    in_turn,
    job,
    listing,
    position,
    status,
)
from visibility.cli.plugin.commands import wait

RUNNING = position(place=None, version="9", phase="Admitted")
STARTS = Stream([("MODIFIED", RUNNING)], stays_open=True)
HOPELESS = position(reason="ExceedsMaxQuota", message="Too big.", needsChange=True)
REVOKED = denied("watch", "queuepositions", "queue-visibility.dev")
PLUGIN = [sys.executable, "-c", "from visibility.cli.plugin import main; main()"]


@pytest.fixture
def cluster(cluster):
    cluster.routes[POSITIONS] = listing(position())
    return cluster


def versions(cluster):
    return [r.query["resourceVersion"] for r in cluster.requests if "watch" in r.query]


def test_a_watch_that_ends_is_resumed_where_it_stopped(cluster, queue):
    cluster.watches[POSITIONS] = in_turn(
        Stream([("MODIFIED", position(place=1, version="2"))]),
        Stream([("BOOKMARK", {"metadata": {"resourceVersion": "3"}})]),
        STARTS,
    )
    result = queue("wait job/train-7")
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith("train-7 is 3rd of 120")
    assert result.out.endswith("train-7 is running, admitted by ClusterQueue research.\n")
    assert "\x1b" not in result.out
    assert versions(cluster) == ["1", "2", "3"]


@pytest.mark.parametrize("expiry", [status(410), Stream([("ERROR", status(410).body)])])
def test_what_was_missed_is_found_by_listing_again(cluster, queue, expiry):
    cluster.routes[POSITIONS] = in_turn(listing(position()), listing(position()), listing(RUNNING))
    cluster.watches[POSITIONS] = expiry
    result = queue("wait job/train-7")
    assert (result.code, result.err) == (0, "")


@pytest.mark.parametrize("outage", [status(503, Retry_After="1"), status(429), status(500), None])
def test_an_outage_is_ridden_out(cluster, queue, outage):
    cluster.watches[POSITIONS] = in_turn(outage, outage, STARTS)
    assert queue("wait job/train-7").code == 0
    assert len(versions(cluster)) == 3


def test_a_right_that_is_taken_away_ends_it(cluster, queue):
    cluster.watches[POSITIONS] = REVOKED
    result = queue("wait job/train-7")
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert "may not watch queuepositions" in result.err


@pytest.mark.parametrize(
    ("item", "flags", "code", "complaint"),
    [
        (position(), "--timeout 0", 3, "did not start within 0s"),
        (position(), "--timeout 1s", 3, "did not start within 1s"),
        (HOPELESS, "", 4, "can never start"),
        (HOPELESS, "--timeout 0", 4, "can never start"),
        (HOPELESS, "--keep-waiting --timeout 1", 3, "did not start"),
    ],
)
def test_exit_codes(cluster, queue, monkeypatch, item, flags, code, complaint):
    monkeypatch.setattr(wait, "_GRACE_SECONDS", 0.1)
    cluster.routes[POSITIONS] = listing(item)
    result = queue(f"wait job/train-7 {flags}")
    assert (result.code, result.out.count("\n"), result.err.count("\n")) == (code, 1, 1)
    assert complaint in result.err


@pytest.mark.parametrize(("first", "ending"), [(0, "stand: it is new\n"), (1, "stand\n")])
def test_the_server_says_which_blocker_is_permanent(cluster, queue, first, ending):
    blockers = [
        {"reason": "Suspended", "message": "it is held"},
        {"reason": "OfALaterRelease", "message": "it is new", "permanent": True},
    ][first:]
    cluster.routes[POSITIONS] = listing(
        position(**blockers[0], blockers=blockers, needsChange=True)
    )
    result = queue("wait job/train-7 --timeout 0")
    assert result.code == 4
    assert result.err.endswith(ending)


def test_a_job_that_arrives_before_its_queue_is_not_given_up(cluster, queue, monkeypatch):
    monkeypatch.setattr(wait, "_GRACE_SECONDS", 600)
    cluster.routes[POSITIONS] = listing(HOPELESS)
    cluster.watches[POSITIONS] = STARTS
    assert queue("wait job/train-7").code == 0


@pytest.mark.parametrize(
    ("stored", "code", "last"),
    [
        (status(404), 5, "train-7 was deleted."),
        (job(ended="Failed"), 5, "train-7 failed, and is no longer in a queue."),
        (job(ended="Complete"), 0, "train-7 finished, and is no longer in a queue."),
    ],
)
def test_when_the_position_goes_the_job_tells_why(cluster, queue, stored, code, last):
    cluster.routes[f"{JOBS}/train-7"] = stored
    cluster.watches[POSITIONS] = Stream([("DELETED", position())], stays_open=True)
    result = queue("wait job/train-7")
    assert (result.code, result.out.splitlines()[-1]) == (code, last)


def test_a_job_that_gets_another_workload_is_still_followed(cluster, queue):
    cluster.routes[f"{JOBS}/train-7"] = job()
    successor = RUNNING | {"metadata": {"namespace": "vision", "name": "another"}}
    cluster.watches[POSITIONS] = in_turn(
        Stream([("DELETED", position())]), Stream([("ADDED", successor)], stays_open=True)
    )
    result = queue("wait job/train-7 -o json")
    assert (result.code, json.loads(result.out)["metadata"]["name"]) == (0, "another")


def test_a_selector_waits_for_all_that_matched(cluster, queue):
    cluster.routes[POSITIONS] = listing(position(), position("other"))
    cluster.watches[POSITIONS] = STARTS
    assert queue("wait -l sweep=lr --timeout 1s").err == "error: other did not start within 1s\n"
    other = position("other", None, phase="Admitted")
    cluster.watches[POSITIONS] = Stream([("MODIFIED", RUNNING), ("MODIFIED", other)], True)
    assert queue("wait -l sweep=lr").code == 0


@pytest.fixture
def start():
    """The plugin as a process, for what only ends when it is interrupted."""
    started = []

    def run(line, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        started.append(subprocess.Popen([*PLUGIN, *line.split()], **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def test_list_prints_a_row_for_each_change_that_shows(cluster, start):
    unseen = position(version="2", message="not in the table")
    stranger = position("stranger", None, phase="Admitted")
    events = [unseen, position(place=1), stranger, RUNNING]
    cluster.watches[POSITIONS] = Stream(
        [*(("MODIFIED", item) for item in events), ("DELETED", RUNNING)], stays_open=True
    )
    process = start("list -w")
    rows = [process.stdout.readline() for _ in range(5)]
    column = rows[0].index("STATUS")
    assert [(row.split()[1], row[column:].split()[0]) for row in rows[1:]] == [
        ("3rd", "Waiting"),
        ("2nd", "Waiting"),
        ("-", "Running"),
        ("-", "Gone"),
    ]
    process.send_signal(signal.SIGINT)
    assert (process.wait(), process.stderr.read()) == (130, "error: interrupted\n")


def test_an_outage_is_told_once(cluster, start):
    cluster.watches[POSITIONS] = status(503, "restarting")
    process = start("position train-7 -w")
    assert "restarting (still trying)" in process.stderr.readline()
    cluster.watches[POSITIONS] = Stream([("DELETED", position())], stays_open=True)
    assert process.stdout.read().endswith("train-7 was deleted.\n")
    assert process.wait() == 0


def test_on_a_terminal_the_line_is_drawn_over(cluster, start):
    cluster.routes[POSITIONS] = listing(position(message="Waiting. " * 30))
    cluster.watches[POSITIONS] = STARTS
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    assert start("wait train-7", stdout=terminal, env=environment).wait() == 0
    drawn = ""
    while "is running" not in drawn:
        drawn += os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    progress, _, rest = drawn.rpartition("\x1b[2A\x1b[J")
    assert progress.split("\x1b[K\r\n")[1] == ("Waiting. " * 30)[:76] + "..."
    assert rest.startswith("train-7 is running")
