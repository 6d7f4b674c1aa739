"""Records and usage through the API's handlers, on SQLite and on a real PostgreSQL."""

import asyncio
import random
from collections import Counter

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from apiservice import StatusError
from tests.insight.served import Served, names
from tests.support import objects
from tests.support.objects import job, workload
from tests.support.postgresql import PostgreSQL
from tests.support.records import recording, stored, until
from tests.support.world import World
from visibility.model.names import MAX_EXECUTION_TIME_LABEL, SUBMITTER_ANNOTATION
from visibility.model.times import format_time, parse_time
from visibility.records import connection, reading, recorder, tables, writing
from visibility.records import keeper as keeping
from visibility.records.queries import coverage_of

RECORDS, USAGE = "workloadrecords", "usagesummaries"


@pytest.fixture(scope="module")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    is_shared = request.param == "postgresql"
    return request.getfixturevalue("postgresql").new_database() if is_shared else None


@pytest.fixture
def world(monkeypatch):
    quotas = {"default": {"cpu": 8, "nvidia.com/gpu": 4}}
    world = World.with_queue(
        quotas=quotas,
        preemption={"withinClusterQueue": "LowerPriority"},
        settings="waitForPodsReady: {enable: false}",
    )
    world.create(objects.priority_class("high", 10))
    world.create(objects.namespace("other"), objects.local_queue(namespace="other"))
    monkeypatch.setattr("time.time", lambda: world.now)
    monkeypatch.setattr(keeping, "_PAUSE", 0.01)
    monkeypatch.setattr(keeping, "_PAUSE_AFTER_FAILURE", 0.05)
    return world


@pytest.fixture
async def served(world, url):
    served = Served(world)
    async with recording(served.source, url) as served.keeper:
        yield served


def gpu_job(name, gpus, by="ana", **fields):
    template = objects.pod_template(requests={"cpu": 1, "nvidia.com/gpu": gpus})
    return job(name, template=template, annotations={SUBMITTER_ANNOTATION: by}, **fields)


def run(world, name, seconds=1, **fields):
    world.submit(workload(name, **fields))
    world.wait(seconds)
    world.finish(f"{fields.get('namespace', 'ns')}/{name}")


def delete(world, name):
    world.delete("Workload", "/".join(world[name].key))


async def every_record(served, namespace="ns", **query):
    items, token = [], ""
    while True:
        page = await served.list(RECORDS, namespace, continue_=token, **query)
        items += page["items"]
        if not (token := page["metadata"].get("continue")):
            return items


async def test_a_record_outlives_its_workload(world, served):
    world.submit(gpu_job("train", 4, labels={"sweep": "lr"}))
    world.wait(3599)
    world.submit(gpu_job("urgent", 2, "bo", priority="high", namespace="other"))
    world.wait(600)
    world.finish("other/urgent")
    world.wait(1800)
    world.finish("train")
    name = world["train"].name
    delete(world, "train")
    await stored(served.keeper)

    record = await served.get(RECORDS, "ns", name)
    assert record.items() >= {
        "outcome": "Succeeded",
        "owner": {"kind": "Job", "name": "train"},
        "submitter": "ana",
        "clusterQueueName": "cq",
        "requests": {"cpu": "1", "nvidia.com/gpu": "4"},
        "flavors": ["default"],
        "resourceHours": {"cpu": 1.5, "nvidia.com/gpu": 6},
        "waitedSeconds": 600,
        "ranSeconds": 5400,
        "lastRunSeconds": 1800,
        "runs": 2,
        "evictions": 1,
    }.items()  # fmt: skip
    assert record["timeline"][2]["preemptor"] == {"priority": 10}
    assert names(await served.list(RECORDS, labelSelector="sweep=lr")) == [name]
    assert len((await served.list(RECORDS, ""))["items"]) == 2
    with pytest.raises(StatusError, match="not found"):
        await served.get(RECORDS, "other", name)


async def test_outcomes(world, served):
    world.submit(job("slow", labels={MAX_EXECUTION_TIME_LABEL: "5"}), job("cancelled"))
    world.submit(job("never", 100), job("quick"))
    world.wait(10)
    failed = {"type": "Failed", "status": "True", "message": "too many pods failed"}
    # Its time to live is 0, so it is gone before its Workload is marked.
    world.patch("Job", "quick", {"status": {"conditions": [failed]}})
    for name in ("slow", "cancelled", "never", "quick"):
        delete(world, name)
    await stored(served.keeper)
    found = {r["owner"]["name"]: r for r in await every_record(served)}
    assert {name: (r["outcome"], r["runs"]) for name, r in found.items()} == {
        "slow": ("TimedOut", 1),
        "cancelled": ("Deleted", 1),
        "never": ("Deleted", 0),
        "quick": ("Failed", 1),
    }
    assert found["quick"]["message"] == "too many pods failed"


async def test_the_first_estimate_that_anybody_was_given_is_kept(world, served):
    for number in range(4):
        run(world, f"earlier{number}", 100, cpu=8)
    world.submit(workload("runs", 8), workload("waits", 8))
    first = (await served.position("waits"))["estimate"]
    world.wait(500)
    world.submit(workload("passes", 8, priority=-1))
    async with asyncio.timeout(30):
        while (await served.position("waits"))["estimate"] == first:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    world.finish("runs")
    world.finish("waits")
    await stored(served.keeper)
    kept = (await served.get(RECORDS, "ns", "waits"))["firstEstimate"]
    assert kept["p50StartTime"] == first["p50StartTime"]
    assert "firstEstimate" not in await served.get(RECORDS, "ns", "runs")


async def test_pages_periods_and_selectors(world, served, monkeypatch):
    monkeypatch.setattr(reading, "MOST_SCANNED", 70)
    began = world.now
    # Many end within one second, where only the UID gives an order.
    for batch in range(6):
        world.now += 100
        made = [workload(f"w{batch}-{n}", 99, labels={"rare": str(n == 7)}) for n in range(100)]
        world.create(*made)
        for each in made:
            delete(world, each["metadata"]["name"])
    await stored(served.keeper)
    every = await every_record(served, limit=37)
    assert len({r["metadata"]["uid"] for r in every}) == len(every) == 600
    assert [r["endTime"] for r in every] == sorted((r["endTime"] for r in every), reverse=True)
    period = {"since": format_time(began + 200), "until": format_time(began + 400)}
    assert {r["metadata"]["name"][:2] for r in await every_record(served, **period)} == {"w1", "w2"}
    assert len(await every_record(served, since="150s")) == 200
    assert len(await every_record(served, labelSelector="rare=True", limit=2)) == 6
    assert await every_record(served, fieldSelector="outcome!=Deleted") == []
    for bad in ({"since": "yesterday"}, {"since": "1h", "until": "2h"}, {"continue_": "x"}):
        with pytest.raises(StatusError) as refusal:
            await served.list(RECORDS, **bad)
        assert refusal.value.code == 400


@pytest.mark.parametrize(
    "name", ["x'; DROP TABLE workload_records; --", "%s %(a)s :b ?", "a\0é" * 900]
)
async def test_users_text_stays_text(world, served, name):
    run(world, "odd", annotations={SUBMITTER_ANNOTATION: name})
    run(world, "plain", annotations={SUBMITTER_ANNOTATION: "ana"})
    await stored(served.keeper)
    kept = name[:320].replace("\0", "\ufffd")
    page = await served.list(RECORDS, fieldSelector=f"submitter={name[:320]}")
    assert [(r["metadata"]["name"], r["submitter"]) for r in page["items"]] == [("odd", kept)]
    usage = await served.list(USAGE, by="submitter")
    assert {each["submitter"] for each in usage["items"]} == {kept, "ana"}


async def test_usage_equals_a_sum_taken_second_by_second(world, served):
    rng, used = random.Random(1), []
    for number in range(60):
        namespace, priority = rng.choice(["ns", "other"]), rng.choice([None, None, "high"])
        fields = {"namespace": namespace, "priority": priority}
        world.queue_job(gpu_job(f"j{number}", rng.randint(1, 3), rng.choice("ab"), **fields))
        world.settle()
        running = [w for w in world.store.workloads.values() if w.reservation]
        used += [(world.now + s, w) for s in range(20) for w in running]
        world.now += 20
        if rng.random() < 0.7:
            ending = "/".join(rng.choice(running).key)
            (world.finish if rng.random() < 0.7 else lambda name: delete(world, name))(ending)
    await stored(served.keeper)
    since, until_ = world.now - 905, world.now - 133
    for by, field, key in (("submitter",) * 3, ("namespace",) * 3):
        expected = Counter()
        for second, each in used:
            if since <= second < until_:
                expected[getattr(each, field)] += each.usage["default", "nvidia.com/gpu"]
        period = {"since": format_time(since), "until": format_time(until_)}
        items = (await served.list(USAGE, "", by=by, **period))["items"]
        assert {
            i[key]: round(i["resourceHours"]["nvidia.com/gpu"] * 3600) for i in items
        } == expected

    [own] = (await served.list(USAGE))["items"]
    records = [r for r in await every_record(served) if r["runs"]]
    waits = [r["waitedSeconds"] for r in records]
    assert (own["localQueueName"], own["started"]) == ("lq", len(records))
    assert own["meanWaitSeconds"] == round(sum(waits) / len(waits))
    assert own["longestWaitSeconds"] == max(waits) > 0


async def test_a_new_tenant_of_an_old_namespace_sees_none_of_its_records(world, served):
    run(world, "old", 100)
    await stored(served.keeper)
    delete(world, "old")
    world.delete("Namespace", "ns")
    world.create(objects.namespace("ns"))
    assert await every_record(served) == (await served.list(USAGE))["items"] == []
    assert len(await every_record(served, "")) == 1


async def test_retention_removes_records_and_their_usage(world, served, monkeypatch):
    monkeypatch.setattr(writing, "_PRUNED_AT_ONCE", 2)
    world.configure("records: {retention: 2d}")
    for number in range(7):
        run(world, f"old{number}", 100)
    await stored(served.keeper)
    world.wait(86400)
    run(world, "new", 3600)
    world.wait(86400)
    async with asyncio.timeout(30):
        while (page := await served.list(RECORDS)) and names(page) != ["new"]:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    assert parse_time(page["completeSince"]) == world.now - 2 * 86400
    [usage] = (await served.list(USAGE))["items"]
    assert (usage["ended"], usage["resourceHours"]) == (1, {"cpu": 1})


def test_the_migrations_give_the_tables(url, tmp_path):
    engine = connection.postgresql_engine(url) if url else connection.sqlite_engine(tmp_path)
    for _ in range(2):
        with engine.begin() as open_:
            connection.migrate(open_)
    with engine.begin() as open_:
        options = {"version_table": "record_schema_version"}
        assert (
            compare_metadata(MigrationContext.configure(open_, opts=options), tables.metadata) == []
        )
        open_.execute(text("UPDATE record_schema_version SET version_num = '99'"))
        with pytest.raises(Exception, match="of a later release"):
            connection.migrate(open_)
    engine.dispose()


async def test_replicas_write_each_record_once_through_an_outage(world, postgresql, caplog):
    url, served = postgresql.new_database(), Served(world)
    async with recording(Served(world).source, url) as other, recording(served.source, url) as one:
        run(world, "before", 3600)
        await stored(one, other)
        postgresql.stop()
        for number in range(250):
            run(world, f"during{number}", 36)
            delete(world, f"during{number}")
        await until(lambda: one.problem)
        with pytest.raises(StatusError) as refusal:
            await served.list(RECORDS)
        assert (refusal.value.code, "127.0.0.1" in str(refusal.value)) == (503, False)
        postgresql.start()
        await stored(one, other)
        [usage] = (await served.list(USAGE))["items"]
        assert (usage["ended"], usage["resourceHours"]) == (251, {"cpu": 3.5})
    assert postgresql.password not in caplog.text


async def test_a_database_that_hangs_holds_up_nothing_else(world, postgresql, monkeypatch):
    monkeypatch.setattr("visibility.records.database._READ_SECONDS", 0.2)
    served = Served(world)
    async with recording(served.source, postgresql.new_database()) as keeper:
        await served.list(RECORDS)
        with postgresql.frozen():
            run(world, "ends")
            world.submit(workload("runs"))
            for _ in range(connection.READERS + 1):
                with pytest.raises(StatusError, match="not answering"):
                    await served.list(RECORDS)
            assert (await served.position("runs"))["phase"] == "Admitted"
        await stored(keeper)
        assert names(await served.list(RECORDS)) == ["ends"]


async def test_a_loss_is_counted_and_shown(world, postgresql, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_BUFFERED", 3)
    served = Served(world)
    async with recording(served.source, postgresql.new_database()) as keeper:
        whole = await served.list(RECORDS)
        postgresql.stop()
        await until(lambda: keeper.problem or run(world, f"kept{world.now:.0f}"))
        kept = len(keeper.recorder)
        for number in range(10):
            run(world, f"gone{number}", 60)
            delete(world, f"gone{number}")
            await asyncio.sleep(0.03)
        postgresql.start()
        await stored(keeper)
        page = await served.list(RECORDS)
    assert (whole["dropped"], page["dropped"]) == (0, 7)
    assert len(page["items"]) >= kept + 3
    assert page["recordedSince"] == whole["completeSince"]
    assert parse_time(page["completeSince"]) >= world.now


async def test_embedded_records_move_to_postgresql_and_a_bad_url_is_not_quoted(
    world, postgresql, caplog
):
    served = Served(world)
    async with recording(served.source) as keeper:
        since = (await served.list(RECORDS))["completeSince"]
        run(world, "early")
        delete(world, "early")
        await stored(keeper)
        keeper.use("postgres:/ana:hunter2@nowhere")
        await until(lambda: keeper.problem)
        assert "is not like postgresql://" in caplog.text
        assert "hunter2" not in caplog.text
        keeper.use(url := postgresql.new_database())
        await stored(keeper)
    async with recording(served.source, url):
        page = await served.list(RECORDS)
    assert (names(page), page["recordedSince"]) == (["early"], since)


def test_records_are_complete_since_the_last_gap_between_replicas():
    periods = [(0, 50, 0), (40, 100, 0), (10, 20, 0), (130, 200, 2), (190, 300, 0)]
    assert coverage_of(periods, 300) == (0, 130, 2)
    assert coverage_of(periods[:3], 300) == (0, 0, 0)
