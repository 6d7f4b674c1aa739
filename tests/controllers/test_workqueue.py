import asyncio

from visibility.controllers import workqueue
from visibility.controllers.workqueue import NotYetError, WorkQueue
from visibility.kube.errors import ApiError


async def run_until(queue, done):
    task = asyncio.create_task(queue.run())
    await done.wait()
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def test_a_key_is_never_worked_on_twice_at_once_and_a_change_meanwhile_is_not_lost():
    log, done = [], asyncio.Event()

    async def reconcile(key):
        log.append("begin")
        if len(log) == 1:
            queue.add(key)
            queue.add(key)
        await asyncio.sleep(0.01)
        log.append("end")
        if len(log) == 4:
            done.set()

    queue = WorkQueue("thing", reconcile, workers=4)
    queue.add_all([("a", "b")] * 3)
    await run_until(queue, done)
    assert log == ["begin", "end", "begin", "end"]


async def test_every_kind_of_failure_is_retried_and_stops_no_other_key(monkeypatch):
    monkeypatch.setattr(workqueue, "_FIRST_RETRY", 0.001)
    failures = [NotYetError(), ApiError(500, "", "broken"), ZeroDivisionError()]
    finished, done = [], asyncio.Event()

    async def reconcile(key):
        if key[1] == "bad" and failures:
            raise failures.pop()
        finished.append(key[1])
        if key[1] == "bad":
            done.set()

    queue = WorkQueue("thing", reconcile, workers=1)
    queue.add_all([("", "bad"), ("", "good")])
    await run_until(queue, done)
    assert (failures, finished) == ([], ["good", "bad"])
