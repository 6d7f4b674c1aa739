"""The history's ConfigMap, on a real kube-apiserver."""

import asyncio
import contextlib

import pytest

from tests.estimates.office import Office
from tests.support import objects
from tests.support.cluster import unique
from visibility.cache.table import Table
from visibility.controllers import history
from visibility.controllers.context import LeaderContext
from visibility.controllers.history import DAMAGED_KEY, KEY, HistoryKeeper
from visibility.insight.estimates.learning import stored
from visibility.kube.client import connect
from visibility.model import kinds
from visibility.model.kueue.catalog import parse_config_map


class Leader:
    """With three runs that are not stored yet."""

    def __init__(self, client, namespace):
        self.namespace, self.path = namespace, kinds.CONFIG_MAP.path(namespace, history.NAME)
        self.client, self.reasons, self.table = client, [], Table()
        self.office = Office().teach(600, 600, 600)
        self.keeper = HistoryKeeper(self.office.estimator, self.table, namespace)
        self.leader = LeaderContext(client, self.office.world.cache, self, contextlib.ExitStack())

    def record(self, kind, about, reason, message, warning):
        self.reasons.append(reason)

    async def given(self, data):
        body = {"metadata": {"name": history.NAME, "annotations": {"kept": "yes"}}, "data": data}
        await self.client.create(kinds.CONFIG_MAP.path(self.namespace), body)

    async def save(self):
        await self.keeper.save(self.leader)
        return await self.see()

    async def see(self):
        document = await self.client.get(self.path)
        self.table.put(parse_config_map(document))
        return document


@pytest.fixture
async def leader(sandbox):
    namespace = unique("history")
    async with connect(str(sandbox.kubeconfig), None) as client:
        await client.create(kinds.NAMESPACE.path(), objects.namespace(namespace))
        yield Leader(client, namespace)


def seconds(document):
    return sorted(run.seconds for run in stored.decode(document["data"][KEY]).queues[0].runs)


async def test_it_is_written_only_when_it_has_changed_or_is_gone(leader):
    first = await leader.save()
    assert seconds(first) == [600] * 3
    assert await leader.save() == first

    await leader.client.delete(leader.path)
    leader.table.remove((leader.namespace, history.NAME))
    assert (await leader.save())["data"] == first["data"]


async def test_what_another_leader_stored_is_merged(leader):
    await leader.given({KEY: stored.encode(Office().teach(7).estimator.history), "note": "mine"})
    document = await leader.save()
    assert seconds(document) == [7, 600, 600, 600]
    assert (document["data"]["note"], document["metadata"]["annotations"]) == (
        "mine",
        {"kept": "yes"},
    )


async def test_damaged_content_is_set_aside(leader):
    await leader.given({KEY: '{"version": 1, "que'})
    document = await leader.save()
    assert (seconds(document), document["data"][DAMAGED_KEY]) == ([600] * 3, '{"version": 1, "que')
    assert leader.reasons == ["HistoryDamaged"]


@pytest.mark.parametrize("text", ['{"version": 2}', "x" * 1_040_000], ids=["newer", "no room"])
async def test_content_that_cannot_be_kept_otherwise_is_left_alone(leader, text):
    await leader.given({KEY: text})
    await leader.see()
    for _ in range(2):
        leader.office.teach(5)
        assert (await leader.save())["data"] == {KEY: text}
    assert leader.reasons == ["HistoryNotStored"]


async def test_a_leader_that_stops_saves_once_more(leader, monkeypatch):
    monkeypatch.setattr(history, "_LAST_TRY", 60)
    writing = asyncio.create_task(leader.keeper.write_during(leader.leader))
    await asyncio.sleep(0)
    writing.cancel()
    await asyncio.wait([writing])
    assert seconds(await leader.see()) == [600] * 3
