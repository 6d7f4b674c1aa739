"""The benchmark's reader and replay."""

import gzip
import random
import subprocess
import sys

import pytest

from tests.bench.estimates.figures import figures
from tests.bench.estimates.replay import Outcome, Replay
from visibility.replay import swf

LINE = "1 50 7 600 4 -1 -1 8 900 -1 1 3 3 -1 -1 -1 -1 -1"


def entries(count):
    """Four users, each with a habit of their own."""
    rng, now, found = random.Random(1), 0, []
    for _ in range(count):
        user, now = rng.randrange(4), now + int(rng.expovariate(1 / 500))
        seconds = int((100, 400, 1500, 3000)[user] * rng.lognormvariate(0, 0.3))
        found.append(swf.Entry(now, seconds, rng.choice([1, 2, 4]), None, user, -1))
    return found


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(" ", "\t").encode("utf-16"),
        lambda text: text.encode("latin-1"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_trace_is_read_however_it_was_saved(tmp_path, encode):
    earlier = "2 10 7 5.0 2 -1 -1 -1 -1 -1 1 -1 -1 -1 -1 -1 -1 -1"
    text = f"; Zürich\n; MaxProcs: 64\n\n{LINE}\n{earlier}\n{LINE.replace('600', '-1')}\n"
    (path := tmp_path / "t.swf").write_bytes(encode(text))
    found = [swf.Entry(10, 5, 2, None, -1, -1), swf.Entry(50, 600, 8, 900, 3, -1, 3, -1)]
    assert swf.read(path) == (found, 64, 1)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot read"),
        (b"; nothing\n", "has no job"),
        (b"\x1f\x8bbroken", "cannot read"),
        (LINE.replace(" ", ",").encode(), "line 1: .* 18 fields"),
        (f"{LINE}\n{LINE[:20]}".encode(), "line 2: .* found 8"),
        (f"{LINE} {LINE}".encode(), "line 1: .* found 36"),
        (LINE.replace("600", "nan").encode(), "line 1: field 4 is 'nan'"),
        (LINE.replace("600", "1e40").encode(), "line 1: field 4"),
    ],
)
def test_a_bad_trace_gets_a_clear_error(tmp_path, content, complaint):
    if content is not None:
        (tmp_path / "t.swf").write_bytes(content)
    with pytest.raises(swf.TraceError, match=complaint):
        swf.read(tmp_path / "t.swf")


def test_no_estimate_depends_on_what_was_still_to_come():
    trace = entries(120)
    cut = trace[79].submitted
    honest = Replay("StrictFIFO", 6).run(trace)
    # Those that have not started by then run ten times as long, and nobody comes after.
    replay = Replay("StrictFIFO", 6)
    waiting = {o.number for o in honest if trace[o.number].submitted + o.waited > cut}
    changed = [
        e._replace(seconds=e.seconds * 10) if n in waiting else e for n, e in enumerate(trace)
    ]
    told = {o.number: (o.p50, o.p90) for o in replay.run(changed[:80])}
    assert len(waiting & told.keys()) > 1
    assert told == {o.number: (o.p50, o.p90) for o in honest if o.number < 80}


@pytest.mark.parametrize("strategy", ["StrictFIFO", "BestEffortFIFO"])
def test_estimates_beat_position_over_rate(strategy):
    result = figures(Replay(strategy, 8).run(entries(300)))
    assert result.within_2x > 0.75 > result.naive_within_2x
    assert 0.8 < result.within_bound < 0.98


def test_scoring():
    outcomes = [
        (60, 9999, 9999),
        (140, 340, 340),
        (140, 341, 341),
        (340, 140, 339),
        (99, None, None),
    ]
    result = figures([Outcome(0, *outcome, None, 0) for outcome in outcomes])
    assert (result.jobs, result.unanswered, result.within_2x, result.within_bound) == (
        4,
        1,
        0.5,
        0.5,
    )


def test_the_command(tmp_path):
    lines = (
        f"{n} {e.submitted} 0 {e.seconds} {e.cpus} -1 -1 -1 -1 -1 1 {e.user} 1 -1 -1 -1 -1 -1\n"
        for n, e in enumerate(entries(40))
    )
    (path := tmp_path / "t.swf").write_text("".join(lines))
    command = [sys.executable, "-m", "tests.bench.estimates", path, "--queue", "StrictFIFO:3"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "can never fit, and are left out" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("| StrictFIFO, 3 CPUs | ")
