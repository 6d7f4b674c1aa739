"""Which settings a replica puts in force, and what it does while it knows none."""

import pytest

from tests.insight.served import Served
from tests.support import objects
from tests.support.objects import job, pod_template
from tests.support.world import World
from visibility.cache.cache import Cache
from visibility.cache.table import Table
from visibility.controllers.settings import SettingsLoader
from visibility.jobframework import scope
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.model import names
from visibility.model.kueue.catalog import parse_config_map
from visibility.model.names import Mode

TYPO = "waitForPodReady: {}"


def timeout(seconds):
    return f"waitForPodsReady: {{timeout: {seconds}s}}"


class Replica:
    """A SettingsLoader whose two watches are fed by hand."""

    def __init__(self, cache=None):
        self.cache = cache or Cache()
        self.source, self.copy = Table(), Table()
        self.loader = SettingsLoader(None, self.cache, self.source, self.copy)

    def sees(self, text, version=1, **fields):
        fields = fields or {"data": {names.SETTINGS_KEY: text}}
        self.source.put(_config_map(names.SETTINGS_CONFIG_MAP, version, **fields))
        return self

    def sees_copy(self, text, version):
        data = {names.SETTINGS_KEY: text, "resourceVersion": str(version)}
        self.copy.put(_config_map(names.LAST_GOOD_SETTINGS_CONFIG_MAP, 1, data=data))
        return self

    @property
    def timeout(self):
        known = self.cache.store.settings_known
        return self.cache.store.settings.wait_for_pods_ready.timeout if known else None


def _config_map(name, version, **fields):
    metadata = {"namespace": names.NAMESPACE, "name": name, "resourceVersion": str(version)}
    return parse_config_map({"metadata": metadata, **fields})


def test_the_copy_is_used_whichever_watch_comes_first():
    assert Replica().sees(TYPO, 9).sees_copy(timeout(7), 5).timeout == 7
    assert Replica().sees_copy(timeout(7), 5).sees(TYPO, 9).timeout == 7


def test_a_copy_never_overrides_good_settings_nor_later_ones():
    assert Replica().sees("", 3).sees_copy(timeout(7), 5).timeout == 1800
    replica = Replica().sees_copy(timeout(7), 5).sees(timeout(8), 6).sees(TYPO, 9)
    assert replica.timeout == 8
    # It missed an edit that another replica saw.
    assert replica.sees_copy(timeout(9), 7).timeout == 9


@pytest.mark.parametrize(("text", "version"), [(TYPO, 5), (timeout(7), "five")])
def test_a_damaged_copy_is_no_copy(text, version):
    assert Replica().sees_copy(text, version).sees(TYPO, 9).timeout is None


def test_deleting_the_config_map_in_order_to_create_it_anew_leaves_no_gap():
    replica = Replica().sees(timeout(7))
    replica.source.remove((names.NAMESPACE, names.SETTINGS_CONFIG_MAP))
    assert (replica.timeout, replica.loader.valid) == (7, False)
    assert (replica.sees("", 2).timeout, replica.loader.valid) == (1800, True)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"binaryData": {"config.yaml": "//4="}}, "save it as UTF-8"),
        ({"binaryData": {"settings": "//4="}}, "no key config.yaml, only settings"),
        ({"data": {"config.yml": ""}}, "no key config.yaml, only config.yml"),
    ],
)
def test_settings_in_the_wrong_place_are_not_taken_for_the_defaults(fields, problem):
    replica = Replica().sees("", **fields)
    assert replica.timeout is None
    assert problem in replica.loader.complaint[1]


def test_another_key_is_reported():
    replica = Replica().sees("", data={"config.yaml": timeout(7), "placement": "on"})
    assert (replica.timeout, replica.loader.valid) == (7, True)
    assert "key placement (only config.yaml is read)" in replica.loader.complaint[1]


async def test_nothing_is_admitted_until_the_settings_are_corrected():
    world = World.with_queue(2)
    world.create(objects.limit(max_running=5))
    replica = Replica(world.cache).sees(TYPO)
    uncovered = job("dongle", template=pod_template(requests={"example.com/dongle": 1}))
    limited = job("limited", queue=None, labels={"app": "batch"})
    world.submit(job("queued"), limited, uncovered)
    served = Served(world)

    assert world.admitted() == []
    for name in ("queued", "limited", "dongle"):
        position = await served.position(name)
        assert [blocker["reason"] for blocker in position["blockers"]] == ["InvalidSettings"]
        assert not (position.get("needsChange") or position.get("suggestions"))
        assert "waitForPodReady" not in position["message"]
        assert world[name].waiting_reason == "InvalidSettings"
    preview = await served.preview(job("new"))
    assert (preview["wouldStart"], preview["reason"]) == (False, "InvalidSettings")

    replica.sees("resources: {excludeResourcePrefixes: [example.com/]}", 2)
    world.settle()
    assert world.admitted() == ["dongle", "limited", "queued"]


def test_a_workload_behind_a_strict_head_loses_the_reason_too():
    world = World.with_queue(1, queueingStrategy="StrictFIFO")
    replica = Replica(world.cache).sees(TYPO)
    world.submit(job("head", 2), job("next"))
    replica.sees("", 2)
    world.settle()
    assert world["next"].waiting_reason == "PendingEvaluation"


def test_nothing_is_evicted_for_a_timeout_that_nobody_chose():
    world = World.with_queue()
    world.submit(job("slow"))
    replica = Replica(world.cache).sees(TYPO)
    world.wait(7200)
    assert world.admitted() == ["slow"]
    replica.sees(timeout(3600), 2)
    world.settle()
    assert world["slow"].condition("Evicted").reason == "PodsReadyTimeout"


async def test_a_ready_check_admits_only_once_settings_are_known():
    world = World.with_queue(admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    world.submit(objects.admission_check("budget"), objects.workload("it"))
    replica = Replica(world.cache).sees(TYPO)
    (check,) = world.documents["Workload", "ns", "it"]["status"]["admissionChecks"]
    world.patch("Workload", "it", {"status": {"admissionChecks": [check | {"state": "Ready"}]}})
    world.settle()
    assert world.admitted() == []
    assert (await Served(world).position("it"))["reason"] == "InvalidSettings"
    replica.sees("", 2)
    world.settle()
    assert world.admitted() == ["it"]


def test_a_job_without_a_queue_does_not_slip_through_meanwhile():
    cache = World.with_queue().cache
    Replica(cache).sees(TYPO)
    unlabelled = BatchJob.parse(job("it", queue=None))
    labels = scope.namespace_labels(cache.snapshot, "ns")
    assert scope.managed_by(cache.snapshot, unlabelled, labels) is scope.ManagedBy.EVERY_JOB


async def test_observe_mode_answers_but_calls_it_approximate():
    basics = (objects.namespace("ns"), objects.flavor(), objects.local_queue())
    world = World(*basics, objects.cluster_queue(), objects.workload("it"), mode=Mode.OBSERVE)
    served = Served(world)
    assert not (await served.position("it")).get("approximate")
    replica = Replica(world.cache).sees(TYPO)
    position = await served.position("it")
    assert (position["reason"], position["approximate"]) == ("PendingEvaluation", True)
    assert "every answer is approximate" in replica.loader.complaint[1]
