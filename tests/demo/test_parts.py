import io
from types import SimpleNamespace

import pytest
from rich.console import Console

from visibility.demo import existing
from visibility.demo.board import Column, Row, State
from visibility.demo.flow import BACKLOG, MOST_JOBS, needs_a_job
from visibility.demo.view import View
from visibility.errors import VisibilityError


def column(**counts):
    rows = [
        Row(f"team/{state}-{n}", State(state), 1, "normal", n if state == "queued" else None)
        for state, count in counts.items()
        for n in range(count)
    ]
    return Column("training", counts.get("queued", 0), rows)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"queued": BACKLOG - 1, "started": 4, "finished": 50}, True),
        ({"queued": BACKLOG}, False),
        ({"submitted": BACKLOG}, False),
        ({"started": MOST_JOBS}, False),
    ],
)
def test_the_flow_is_bounded_whatever_the_server_does(counts, expected):
    assert needs_a_job(column(**counts)) is expected


def test_a_pipe_gets_each_change_once():
    output = io.StringIO()
    with View(Console(file=output, force_terminal=False)).showing() as show:
        for state, position in [
            ("submitted", None),
            ("queued", 11),
            ("queued", 2),
            ("started", None),
        ]:
            show([Column("training", 20, [Row("team/[b]job", State(state), 1, "", position)])])

    assert [line.split(maxsplit=1)[1] for line in output.getvalue().splitlines()] == [
        "queued    team/[b]job, 12th of 20 in training",
        "started   team/[b]job",
    ]


def test_a_long_queue_does_not_push_the_commands_off_a_small_terminal():
    output = io.StringIO()
    view = View(
        Console(file=output, force_terminal=True, force_interactive=True, width=80, height=24)
    )
    view.invite(["export " + "x" * 100, "kubectl one", "kubectl two"], "A note")
    with view.showing() as show:
        show([column(started=8, queued=30)] * 2)
        screen = output.getvalue()

    assert "8 running, 30 waiting" in screen
    assert "1st" in screen
    assert len(screen.strip().splitlines()) + 1 < 24


async def test_a_remote_cluster_is_not_assumed_to_reach_this_machine():
    async def nothing():
        return []

    client = SimpleNamespace(host="https://cluster.example:6443", notice="Cluster: example")
    server = SimpleNamespace(installed=nothing)

    with pytest.raises(VisibilityError, match="give --image REF, or --external HOST:PORT"):
        await existing.installation(client, server, None, view=None).__aenter__()
