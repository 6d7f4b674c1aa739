from tests.support.objects import job
from tests.support.world import World
from visibility.controllers.jobs import start_order
from visibility.controllers.jobs.start_order import StartOrder


def lined_up(*names):
    world, called = World.with_queue(9), []
    line = StartOrder(lambda key: called.append(key[1]))
    for name in names:
        world.submit(job(name))
        line.join(("ns", name), world[name])
    return line, called


def test_each_is_called_when_those_before_it_have_left():
    line, called = lined_up("a", "b", "c")
    assert [line.may_start(("ns", name)) for name in "abc"] == [True, False, False]
    line.leave(("ns", "b"))
    assert called == []
    line.leave(("ns", "a"))
    assert (called, line.may_start(("ns", "c"))) == (["c"], True)


def test_one_that_is_stuck_is_passed(monkeypatch):
    line, _ = lined_up("stuck", "next")
    monkeypatch.setattr(start_order, "PATIENCE", -1)
    assert line.may_start(("ns", "next"))
