import random

import orjson
import pytest

from tests.estimates.office import Office
from tests.support.objects import workload
from tests.support.world import World
from visibility.insight.estimates.learning import history as history_module
from visibility.insight.estimates.learning import stored
from visibility.insight.estimates.learning.calibration import Calibration
from visibility.insight.estimates.learning.history import History
from visibility.insight.estimates.learning.runs import Run, _family
from visibility.model.steps import run_to_end


def run(number):
    return Run(1_800_000_000 + number // 2, 4_000_000_000 + number, 86_400, 2**32, 2**32, 86_400)


def test_replicas_agree_whatever_the_order_and_however_often():
    runs, learned = [run(n) for n in range(300)], []
    for seed in range(3):
        history = History()
        for each in random.Random(seed).sample(runs * 2, 600):
            history.add(("ns", "lq"), (each,))
        learned.append(history.of(("ns", "lq")))
    assert learned == [tuple(reversed(runs[-256:]))] * 3


def test_it_outlives_the_workloads_and_the_process():
    first = Office().teach(600, 600, 600)
    first.add(workload("a"), workload("b"))
    first.forecast("b")
    first.world.wait(600)
    first.world.finish("a")
    second = Office()
    run_to_end(second.estimator.restore(stored.decode(stored.encode(first.estimator.history))))
    assert second.estimator.history.runs == first.estimator.history.runs
    assert second.estimator.history.calibrations == first.estimator.history.calibrations != {}
    second.add(workload("c"), workload("d"))
    assert second.waits("d") == [pytest.approx(600, rel=0.05)]


def test_workloads_that_finished_before_the_start_are_learned():
    world = World.with_queue()
    world.submit(workload("a"))
    world.wait(42)
    world.finish("a")
    assert [r.seconds for r in Office(world).estimator.history.of(("", "cq"))] == [42]


def test_memory_and_text_are_bounded_and_keep_the_latest():
    history, full = History(), Calibration(1, (-123456.789,) * 30, ((1234.56789,) * 80,) * 2)
    for n in range(1500):
        name = f"{n:0253}"
        history.add(("n" * 63, name), tuple(run(100 * n - k) for k in range(32)))
        history.calibrate(name, full)
    assert len(history.runs) <= history_module.MOST_QUEUES
    assert len(history.calibrations) == history_module.MOST_CALIBRATIONS
    for most in (stored.MOST_BYTES, 4096):
        text = stored.encode(history, most)
        assert len(text) <= most
        latest = stored.decode(text).queues[0]
        assert (latest.name, latest.runs[0]) == (name, run(149_900))


def test_many_local_queues_push_out_no_cluster_queue():
    history = History()
    for n in range(2000):
        history.add(history_module.pool(f"cq{n}"), (run(n),))
    for n in range(5000):
        history.add((f"team{n}", "lq"), (run(2000 + n),))
    assert all(history.of(history_module.pool(f"cq{n}")) for n in range(2000))
    assert len(history.runs) <= 2000 + history_module.MOST_QUEUES


def queue(*runs):
    return orjson.dumps({"version": 1, "queues": [{"namespace": "", "name": "cq", "runs": runs}]})


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"[]",
        b"{}",
        b'{"version": "1"}',
        b'{"version": 1, "queues": [',
        b'{"version": 1, "x": ' + b"[" * 100_000,
        b'{"version": 1, "calibrations": {"cq": {"moments": [1]}}}',
        queue([1, 2, -3, 4, 5, 6]),
        queue([1, 2, 1e99, 4, 5, 6]),
        queue([1, 2]),
    ],
    ids=range(10),
)
def test_damage_is_an_error(text):
    with pytest.raises(stored.DamagedError):
        stored.decode(text.decode())


def test_a_later_format_is_not_damage():
    with pytest.raises(stored.NewerError, match="version 2"):
        stored.decode('{"version": 2, "queues": "anything"}')


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("nightly-29104560", "nightly-29106000", True),
        ("train-x7k2p", "train-bqfzt", True),
        ("sweep-3-lr0.1", "sweep-12-lr0.003", True),
        ("train1", "train22", True),
        ("train-small", "train-large", False),
        ("train-7", "lint-7", False),
    ],
)
def test_owners_are_alike_but_for_their_serial_numbers(one, other, alike):
    assert (_family("Job", one) == _family("Job", other)) == alike


def test_the_runs_past_the_first_32_are_stored_apart_and_restored():
    history, office = History(), Office()
    history.add(("ns", "lq"), tuple(map(run, range(200))))
    (written,) = orjson.loads(text := stored.encode(history))["queues"]
    assert (len(written["runs"]), len(written["earlier"])) == (32, 168)
    run_to_end(office.estimator.restore(stored.decode(text)))
    assert office.estimator.history.runs == history.runs


def test_with_many_local_queues_each_keeps_fewer_runs():
    history = History()
    for n in range(1000):
        history.add((f"team{n}", "lq"), (run(n),))
    history.add(("ns", "lq"), tuple(map(run, range(200))))
    assert len(history.of(("ns", "lq"))) == 32
