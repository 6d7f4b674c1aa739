import asyncio

from apiservice.http.outbox import Outbox


async def test_the_first_line_goes_at_once_and_those_that_follow_go_together():
    outbox, written = Outbox(), asyncio.Queue()
    sending = asyncio.create_task(outbox.send(written.put))
    await outbox.put(b"a\n")
    await asyncio.sleep(0)
    assert written.get_nowait() == b"a\n"
    for line in (b"b\n", b"c\n"):
        await outbox.put(line)
    assert await written.get() == b"b\nc\n"
    sending.cancel()


async def test_a_full_outbox_holds_its_writer_until_it_is_taken():
    outbox, line = Outbox(), b"x" * 100_000
    putting = asyncio.create_task(outbox.put(line))
    await asyncio.sleep(0.01)
    assert not putting.done()
    assert outbox.take() == line
    await putting
