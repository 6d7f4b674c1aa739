"""position, list, why and top, once."""

import json
import time

import pytest
import yaml

from tests.cli.plugin.standin import (
    JOBS,
    OURS,
    POSITIONS,
    denied,
    in_turn,
    job,
    listing,
    position,
    status,
)
from visibility.cli.plugin.printing import words
from visibility.model.times import format_time

GPU = "nvidia.com/gpu"
HOSTILE = "a\x1b]0;title\x07\r\n\x9b2J\x7f\u202eb"


@pytest.mark.parametrize(
    ("index", "text"),
    [
        *enumerate(["1st", "2nd", "3rd", "4th"]),
        *enumerate(["11th", "12th", "13th"], 10),
        *[(20, "21st"), (111, "112th"), (4999, "5,000th"), (5000, "5,001st")],
    ],
)
def test_ordinals(index, text):
    assert words.ordinal(index) == text


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (-5, "0s"),
        (59, "59s"),
        (60, "1m"),
        (200, "3m20s"),
        (870, "14m"),
        (7500, "2h5m"),
        (1e6, "11d"),
    ],
)
def test_durations(seconds, text):
    assert words.duration(seconds) == text


def test_why_in_full(cluster, queue):
    short = {"reason": "WaitingForQuota", "message": "m", "flavor": "a100", "resource": GPU}
    short |= {"requested": "8", "free": "2", "limit": "16", "lent": "4", "borrowed": "0"}
    taint = {"reason": "NoMatchingFlavor", "message": "m", "flavor": "spot"}
    cluster.routes[POSITIONS] = listing(
        position(
            since=format_time(time.time() - 14 * 60),
            message=f"Waiting for quota: needs 8 {GPU}.",
            blockers=[short, taint | {"taint": "spot=true:NoSchedule"}],
            ahead={"count": 2, "requests": {"cpu": "3", GPU: "12"}},
            suggestions=[{"message": "It would start now with a toleration for spot."}],
        )
    )
    assert queue("why job/train-7").out == (
        "train-7 is 3rd of 120 in ClusterQueue research (1st of 4 in vision/main), waiting 14m.\n"
        "Waiting for quota: needs 8 nvidia.com/gpu.\n"
        "  a100   2 of 16 free (4 lent to other queues)\n"
        "  spot   taint spot=true:NoSchedule is not tolerated\n"
        "Ahead of it: 2 workloads asking for 12 nvidia.com/gpu.\n"
        "It would start now with a toleration for spot.\n"
    )


@pytest.mark.parametrize(
    ("target", "selector"),
    [
        ("train-7", "owner.name=train-7"),
        ("job/train-7", "owner.name=train-7"),
        ("job.batch/train-7", "owner.name=train-7"),
        ("jobs train-7", "owner.name=train-7"),
        ("workload/job-train-7-1", "metadata.name=job-train-7-1"),
        ("job-train-7-1", "metadata.name=job-train-7-1"),
    ],
)
def test_targets(cluster, queue, target, selector):
    cluster.routes[POSITIONS] = listing(position())
    assert queue(f"position {target}").out.startswith("train-7 is 3rd of 120 in")
    assert cluster.requests[-1].query["fieldSelector"] == selector


def test_a_bare_name_prefers_the_job_to_another_kind_of_owner(cluster, queue):
    ray = position(place=6, owner={"kind": "RayJob", "name": "train-7"})
    cluster.routes[POSITIONS] = listing(ray, position())
    assert queue("position train-7").out.startswith("train-7 is 3rd")
    assert queue("position rayjob/train-7").out.startswith("rayjob/train-7 is 7th")


def test_documents_count_from_zero(cluster, queue):
    cluster.routes[POSITIONS] = listing(position())
    one = json.loads(queue("position train-7 -o json").out)
    assert (one["kind"], one["positionInClusterQueue"]) == ("QueuePosition", 2)
    assert yaml.safe_load(queue("list -oyaml").out)["items"] == [one]


@pytest.mark.parametrize(
    ("stored", "phase", "text"),
    [
        (job(ended="Complete"), "Finished", "train-7 finished, and is no longer in a queue.\n"),
        (job(ended="Failed"), "Finished", "train-7 failed, and is no longer in a queue.\n"),
        (job(queue=None), "NotQueued", "train-7 is in no queue: it has no kueue.x-k8s.io/queue"),
        (job(queue=None, suspend=False), "NotQueued", "train-7 is running outside any queue"),
    ],
)
def test_a_job_without_a_position(cluster, queue, stored, phase, text):
    cluster.routes |= {POSITIONS: listing(), f"{JOBS}/train-7": stored}
    for command in ("position", "why"):
        result = queue(f"{command} train-7")
        assert (result.code, result.out[: len(text)]) == (0, text)
    assert json.loads(queue("position train-7 -o json").out)["phase"] == phase


def test_a_job_of_a_moment_ago_is_given_time_to_appear(cluster, queue, pauses):
    cluster.routes[POSITIONS] = in_turn(listing(), listing(), listing(position()))
    cluster.routes[f"{JOBS}/train-7"] = job()
    assert "3rd of 120" in queue("position job/train-7").out


def test_an_unknown_job_gets_the_near_name(cluster, queue):
    cluster.routes[POSITIONS] = listing(position())
    assert queue("position job/trian-7") == (
        1,
        "",
        'error: there is no job "trian-7" in namespace vision; did you mean train-7?\n',
    )


def test_list_joins_pages_and_puts_them_in_the_order_of_the_queue(cluster, queue):
    running = position("a", None, phase="Admitted")
    lost = position("b", None, reason="Misconfigured", clusterQueueName="")
    pages = {
        None: listing(running, lost, position("c", 99, approximate=True), **{"continue": "2"}),
        "2": listing(position("long-name", 9, reason="WaitingForQuota", priority=100)),
    }
    cluster.routes[POSITIONS] = lambda request: pages[request.query.get("continue")]
    assert [line[:82].rstrip() for line in queue("list").out.splitlines()] == [
        "NAME        POSITION        LOCALQUEUE   CLUSTERQUEUE   PRIORITY   STATUS",
        "long-name   10th of 120     main         research       100        WaitingForQuota",
        "c           ~100th of 120   main         research       0          Waiting",
        "b           -               main         -              0          Misconfigured",
    ]
    assert queue("list").out.split()[6:9] == ["FOR", "REQUESTS", "SUBMITTER"]
    rows = queue("list --running --no-headers").out.splitlines()
    assert [row.split()[0] for row in rows] == ["long-name", "c", "a", "b"]


def test_a_list_that_expires_half_way_is_read_again(cluster, queue):
    first = listing(position("gone"), **{"continue": "2"})
    cluster.routes[POSITIONS] = in_turn(first, status(410), listing(position("a"), position("b")))
    assert [row.split()[0] for row in queue("list --no-headers").out.splitlines()] == ["a", "b"]


def test_list_leaves_the_filtering_to_the_server(cluster, queue):
    cluster.routes[f"{OURS}/queuepositions"] = listing()
    result = queue("list -A -l sweep=lr -q main -c a,b")
    assert result == (0, "", "Nothing that matches is waiting in any namespace.\n")
    query = cluster.requests[0].query
    assert query["labelSelector"] == "sweep=lr"
    assert query["fieldSelector"] == r"localQueueName=main,clusterQueueName=a\,b"


@pytest.mark.parametrize(
    "line",
    ["why train-7", "list -o wide", "list -o json", "list -o yaml", "wait train-7 --timeout 0"],
)
def test_text_from_the_cluster_cannot_act_on_the_terminal(cluster, queue, line):
    blocker = {"reason": "R", "message": HOSTILE, "flavor": HOSTILE}
    item = position(message=HOSTILE, localQueueName=HOSTILE, blockers=[blocker])
    cluster.routes[POSITIONS] = listing(item)
    out = queue(line).out
    assert "title" in out
    assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("variables", "colored"),
    [({}, True), ({"NO_COLOR": "1"}, False), ({"NO_COLOR": ""}, True), ({"TERM": "dumb"}, False)],
)
def test_color_on_a_terminal(cluster, queue, monkeypatch, variables, colored):
    cluster.routes[POSITIONS] = listing(position())
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    for name, value in ({"TERM": "xterm"} | variables).items():
        monkeypatch.setenv(name, value)
    assert ("\x1b[" in queue("position train-7").out) == colored


def summary(name, **fields):
    quota = {"flavor": "a100", "resource": GPU, "nominal": "16", "used": "14", "free": "2"}
    return {
        "metadata": {"name": name},
        "active": True,
        "admitted": 3,
        "pending": {"count": 1200},
        "quotas": [quota | {"borrowed": "0", "lent": "0"}],
    } | fields


def test_top_shows_a_tenant_each_cluster_queue_once(cluster, queue):
    head = {"name": "w", "owner": {"kind": "Job", "name": "train-5"}, "reason": "WaitingForQuota"}
    cluster.routes[f"{OURS}/clusterqueuesummaries"] = denied(
        "list", "clusterqueuesummaries", "queue-visibility.dev", None
    )
    cluster.routes[f"{OURS}/namespaces/vision/localqueuesummaries"] = listing(
        summary("main", clusterQueueName="research", head=head),
        summary("old", clusterQueueName="research", active=False, reason="Stopped"),
    )
    assert queue("top").out == (
        "LOCALQUEUE   CLUSTERQUEUE   RUNNING   WAITING   OLDEST   NEXT      STATUS\n"
        "main         research       3         1,200     -        train-5   WaitingForQuota\n"
        "old          research       3         1,200     -        -         Stopped\n"
        "\n"
        "CLUSTERQUEUE   FLAVOR   RESOURCE         USED   QUOTA   FREE   USE\n"
        "research       a100     nvidia.com/gpu   14     16      2      [########..]  88%\n"
    )
    refused = queue("top clusterqueues")
    assert (refused.code, refused.out) == (1, "")
    assert "ask for the role queue-visibility-admin" in refused.err
