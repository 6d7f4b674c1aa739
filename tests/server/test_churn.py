"""The small form of the churn benchmark. It counts objects, so load does not matter."""

from tests.bench.churn import churning

WAVES, SIZE = 6, 40


async def test_nothing_is_left_behind_by_workloads_queues_and_readers_that_have_gone(caplog):
    async with churning() as churn:
        leak = churn.replica.cache.planted_leak = set()
        churn.replica.cache.store.namespaces.subscribe(lambda old, new: leak.add((old or new).uid))
        held = []
        for waves in (1, WAVES, WAVES):
            for _ in range(waves):
                await churn.wave(SIZE)
            held.append(await churn.at_rest())

    # A leak grows in both stretches, and by at least one entry for each wave.
    grown = (held[1] - held[0]) & (held[2] - held[1])
    assert {holder for holder, count in grown.items() if count >= WAVES} == {
        "Cache.planted_leak"
    }, grown.most_common(10)
    for what in ("reads", "watch events", "Jobs that ran", "Workloads that ran"):
        assert churn.seen[what] >= WAVES
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []
