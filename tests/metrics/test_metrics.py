import copy
import json
import math
import random
import re
from pathlib import Path
from unittest import mock

import pytest
import yaml

from apiservice import Served
from tests.insight.served import request
from tests.support import objects
from tests.support.exposition import Exposition
from tests.support.objects import workload
from tests.support.world import World
from visibility.api.source import Source
from visibility.insight.insight import Insight
from visibility.metrics import reasons
from visibility.metrics.endpoint import Health, Metrics
from visibility.model.names import Mode
from visibility.records.recorder import Recorder
from visibility.workload import transitions

ROOT = Path(__file__).parents[2]
NAME = re.compile(r"\b(?:kueue|queue_visibility)_\w+")
HIGH = {
    "priority": 10,
    "priorityClassRef": {"kind": "WorkloadPriorityClass", "name": "high"},
}


class Replica:
    def __init__(self, world):
        self.world, self.fresh = world, True
        self.health = Health(leading=True, staleness=1.5, settings_valid=True)
        source = Source(world.cache, lambda: self.fresh)
        keeper = mock.Mock(problem="", recorder=Recorder(source.unchecked_insight, lambda: True))
        self.metrics = Metrics(world.cache, source, "1.0", lambda: self.health, keeper)

    async def scrape(self):
        with mock.patch("time.time", lambda: self.world.now):
            return Exposition((await self.metrics.route.handler(request())).decode())


@pytest.fixture
def world():
    world = World.with_queue(2, preemption={"withinClusterQueue": "LowerPriority"})
    world.create(objects.priority_class("high", 10))
    return world


@pytest.fixture
def replica(world):
    return Replica(world)


async def test_the_state_of_a_queue(world, replica):
    world.submit(workload("runs", "1500m"), workload("waits"), workload("huge", 3))
    world.wait(100)
    seen = await replica.scrape()
    assert seen.by("status", "kueue_pending_workloads") == {"active": 0, "inadmissible": 2}
    assert seen.by("reason", "queue_visibility_pending_workloads", cluster_queue="cq") == {
        "WaitingForQuota": 1,
        "ExceedsMaxQuota": 1,
    }
    assert seen.value("queue_visibility_oldest_wait_seconds") == 101
    assert seen.value("kueue_admitted_active_workloads", replica_role="leader") == 1
    assert seen.value("kueue_cluster_queue_status", status="active") == 1
    fr = {"cluster_queue": "cq", "cohort": "", "flavor": "default", "resource": "cpu"}
    assert seen.value("kueue_cluster_queue_nominal_quota", **fr) == 2
    assert seen.value("kueue_cluster_queue_resource_usage", **fr) == 1.5
    assert seen.value("kueue_cluster_queue_borrowing_limit", **fr) == math.inf


async def test_behind_a_strict_head_workloads_are_active():
    world = World.with_queue(2, queueingStrategy="StrictFIFO")
    replica = Replica(world)
    world.submit(workload("runs"), workload("head", 2), workload("behind"))
    seen = await replica.scrape()
    assert seen.by("status", "kueue_pending_workloads") == {"active": 1, "inadmissible": 1}


async def test_a_head_is_stalled_only_since_the_last_reservation(world, replica):
    world.submit(workload("long"), workload("head", 2))
    world.wait(1000)
    name = "queue_visibility_head_stalled_seconds"
    assert (await replica.scrape()).by("reason", name) == {"WaitingForQuota": 1000}
    world.submit(workload("small"))
    world.finish("small")
    world.delete("Workload", "small")
    world.wait(7)
    assert (await replica.scrape()).value(name) == 7
    world.finish("long")
    assert (await replica.scrape()).value(name) is None


async def test_admissions_waits_and_evictions_are_counted(world, replica):
    world.submit(workload("victim", 2))
    world.submit(workload("urgent", 2, **HIGH))
    world.wait(30)
    world.finish("urgent")
    seen = await replica.scrape()
    assert seen.by("priority_class", "kueue_admitted_workloads_total") == {"": 2, "high": 1}
    assert seen.by("priority_class", "kueue_finished_workloads_total") == {"high": 1}
    assert seen.by("reason", "kueue_evicted_workloads_total") == {"Preempted": 1}
    # The second wait counts from the eviction.
    assert seen.value("kueue_admission_wait_time_seconds_sum", priority_class="") == 30
    waits = seen.by("le", "kueue_admission_wait_time_seconds_bucket", priority_class="")
    assert (waits["1.0"], waits["20.0"], waits["40.0"]) == (1, 1, 2)


async def test_a_deactivation_has_its_cause(world, replica):
    world.submit(workload("slow", maximumExecutionTimeSeconds=10))
    world.wait(11)
    causes = (await replica.scrape()).by(
        "underlying_cause", "kueue_evicted_workloads_total", reason="Deactivated"
    )
    assert causes == {"MaximumExecutionTimeExceeded": 1}


async def test_a_follower_reports_state_but_counts_nothing(world, replica):
    replica.health = replica.health._replace(leading=False)
    world.submit(workload("runs"))
    seen = await replica.scrape()
    assert seen.value("queue_visibility_leader") == 0
    assert seen.by("replica_role", "kueue_admitted_active_workloads") == {"follower": 1}
    assert seen.value("kueue_admitted_workloads_total") is None


async def test_a_stale_replica_says_so_and_nothing_of_queues(world, replica):
    replica.fresh, replica.health = False, Health(True, math.inf, False)
    seen = await replica.scrape()
    assert seen.value("queue_visibility_snapshot_staleness_seconds") == math.inf
    assert seen.value("queue_visibility_settings_valid") == 0
    assert [s for s in seen.samples if "cluster_queue" in s.labels] == []


async def test_beside_kueue_its_names_are_left_to_it():
    basics = (objects.namespace("ns"), objects.flavor(), objects.local_queue())
    world = World(*basics, objects.cluster_queue(), workload("huge", 3), mode=Mode.OBSERVE)
    seen = await Replica(world).scrape()
    assert seen.by("reason", "queue_visibility_pending_workloads") == {"ExceedsMaxQuota": 1}
    assert [s for s in seen.samples if s.name.startswith("kueue_")] == []


async def test_tenants_cannot_add_series_and_deleted_objects_leave_none(world, replica):
    async def series_after(count):
        for _ in range(count):
            name = f"made-up-{len(world.documents)}"
            reference = {"kind": "WorkloadPriorityClass", "name": name}
            world.submit(
                workload(name, priorityClassRef=reference), workload(f"{name}-", queue=name)
            )
            for reason in (name, f"DeactivatedDueTo{name}"):
                world.write(world[name], transitions.evict(world[name], reason, "", world.now))
                world.write(world[name], transitions.without_condition(world[name], "Evicted"))
            world.finish(name)
        return {(s.name, *s.labels.values()) for s in (await replica.scrape()).samples}

    first = await series_after(1)
    assert await series_after(5) == first
    assert "made-up" not in str(first)

    world.submit(workload("urgent", **HIGH))
    assert "'high'" in str(await series_after(0))
    world.delete("WorkloadPriorityClass", "high")
    assert "'high'" not in str(await series_after(0))
    world.delete("ClusterQueue", "cq")
    assert "'cq'" not in str(await series_after(0))


async def test_quota_gauges_follow_usage_and_edits_and_can_be_switched_off(world, replica):
    async def quota_and_usage():
        seen = await replica.scrape()
        assert seen.value("kueue_cluster_queue_status", status="active") == 1
        names = ("nominal_quota", "resource_reservation")
        return [seen.by("resource", f"kueue_cluster_queue_{name}") for name in names]

    def set_quotas(quotas):
        spec = objects.cluster_queue(quotas={"default": quotas})["spec"]
        world.patch("ClusterQueue", "cq", {"spec": spec})

    assert await quota_and_usage() == [{"cpu": 2}, {"cpu": 0}]
    world.submit(workload("runs"))
    assert await quota_and_usage() == [{"cpu": 2}, {"cpu": 1}]
    odd = 'a"b\\c'
    for quotas in ({"cpu": 3, odd: 5}, {odd: 5, "cpu": 3}):
        set_quotas(quotas)
        assert await quota_and_usage() == [quotas, {"cpu": 1, odd: 0}]
    world.configure("metrics: {enableClusterQueueResources: false}")
    assert await quota_and_usage() == [{}, {}]


def teams(count):
    """One full ClusterQueue, and in each of its LocalQueues a Workload that waits."""
    world = World.with_queue(2)
    world.submit(workload("runs", 2))
    for n in range(count):
        world.create(objects.local_queue(f"lq{n}"), workload(f"w{n}", queue=f"lq{n}"))
    world.settle()
    return world


async def test_a_scrape_asks_for_few_reasons_and_each_gets_its_turn(monkeypatch):
    monkeypatch.setattr(reasons, "WORK_PER_SCRAPE", 8)
    world = teams(12)
    replica = Replica(world)

    async def scrape():
        with mock.patch.object(Insight, "why", autospec=True, side_effect=Insight.why) as why:
            seen = await replica.scrape()
        lags = seen.value("queue_visibility_reasons_age_seconds") > 0
        return seen.by("reason", "queue_visibility_pending_workloads"), why.call_count, lags

    for lags in (True, True, False):
        assert await scrape() == ({"WaitingForQuota": 12}, 4, lags)
    assert await scrape() == ({"WaitingForQuota": 12}, 0, False)
    # Those that come and go are counted at once, with the reason of their shape.
    world.delete("Workload", "w10")
    world.create(workload("more", queue="lq11"))
    world.delete("Workload", "w11")
    assert await scrape() == ({"WaitingForQuota": 11}, 4, True)

    world.delete("ResourceFlavor", "default")
    found = [await scrape() for _ in range(3)]
    assert [counts["Suspended"] for counts, _, _ in found] == [4, 8, 11]
    assert [lags for _, _, lags in found] == [True, True, False]

    # What the leader stores does not wait for a turn.
    world.settle()
    world.create(objects.flavor())
    world.settle()
    assert (await scrape())[0] == {"WaitingForQuota": 11}


@pytest.mark.parametrize("seed", range(5))
async def test_what_is_kept_between_scrapes_gives_what_a_new_replica_would(seed):
    rng, world = random.Random(seed), teams(3)
    replica = Replica(world)

    def gauges(seen):
        families = (f for f in seen.families if f.type == "gauge")
        samples = (s for f in families for s in f.samples if "cluster_queue" in s.labels)
        return {(s.name, *sorted(s.labels.items())): s.value for s in samples}

    for step in range(40):
        local, some = f"lq{rng.randrange(3)}", rng.choice(list(world.store.workloads.values()))
        match rng.randrange(6):
            case 0:
                world.finish(some.name)
            case 1:
                stop = rng.choice(["None", "Hold"])
                world.patch("LocalQueue", local, {"spec": {"stopPolicy": stop}})
            case 2:
                strategy = rng.choice(["StrictFIFO", "BestEffortFIFO"])
                world.patch("ClusterQueue", "cq", {"spec": {"queueingStrategy": strategy}})
            case 3:
                world.patch("Workload", some.name, {"spec": {"active": not some.active}})
            case _:
                world.submit(workload(f"new{step}", rng.randint(1, 3), queue=local))
        world.wait(1)
        other = copy.copy(world)
        other.restart()
        kept, new = gauges(await replica.scrape()), gauges(await Replica(other).scrape())
        # A new replica does not know of reservations that have been given up.
        stalled = [key for key in new if "stalled" in key[0]]
        assert kept | {key: new[key] for key in stalled if key in kept} == new


async def test_requests_are_counted_and_watches_have_no_latency(replica):
    for verb, code in (("list", 200), ("list", 200), ("list", 429), ("watch", 200)):
        replica.metrics.requests.count(Served(verb, "queuepositions", code, 0.25))
    seen = await replica.scrape()
    assert seen.by("code", "queue_visibility_requests_total", verb="list") == {"200": 2, "429": 1}
    assert seen.by("verb", "queue_visibility_request_duration_seconds_sum") == {"list": 0.75}


async def test_the_manual_the_alerts_and_the_dashboard_name_what_is_exported(world, replica):
    world.configure("fairSharing: {}")
    world.create(objects.cohort("lab", {"default": {"cpu": 1}}))
    world.submit(workload("runs", 2), workload("waits"))
    observed = World(*world.documents.values(), mode=Mode.OBSERVE)
    observer = Replica(observed)
    await observer.scrape()
    observed.create(workload("more"))
    more, admission = observed["more"], world["runs"].admission
    observed.write(more, transitions.reserve(more, admission, [], observed.now))
    families = [*(await replica.scrape()).families, *(await observer.scrape()).families]
    exported = {f.name + "_total" * (f.type == "counter") for f in families if NAME.match(f.name)}
    assert set(NAME.findall((ROOT / "docs/reference/metrics.md").read_text())) == exported

    dashboard = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())
    alerts = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())
    used = {name.removesuffix("_bucket") for name in NAME.findall(str([dashboard, alerts]))}
    assert used
    assert used <= exported


async def test_local_queues_and_cohorts_have_kueues_series():
    world = World.with_queue(2, cohortName="inner")
    world.create(objects.cohort("inner", parentName="top"))
    world.create(objects.cohort("top", {"default": {"cpu": 1}}))
    replica = Replica(world)
    world.submit(workload("runs", "2500m"), workload("waits"))
    seen = await replica.scrape()
    local = {"name": "lq", "namespace": "ns"}
    pending = seen.by("status", "kueue_local_queue_pending_workloads", **local)
    assert pending == {"active": 0, "inadmissible": 1}
    assert seen.by("resource", "kueue_local_queue_resource_usage", **local) == {"cpu": 2.5}
    assert seen.by("name", "kueue_local_queue_admitted_workloads_total") == {"lq": 1}
    assert seen.by("cohort", "kueue_cohort_subtree_quota") == {"inner": 2, "top": 3}
    held = seen.by("cohort", "kueue_cohort_subtree_resource_reservations")
    assert held == {"inner": 2.5, "top": 2.5}
    admitted = seen.by("cohort", "kueue_cohort_subtree_admitted_workloads_total")
    assert admitted == {"inner": 1, "top": 1}
    assert seen.by("cohort", "kueue_cohort_info", root_cohort="top") == {"inner": 1, "top": 1}

    world.configure("metrics: {localQueueMetrics: {enable: false}}")
    assert not [f for f in (await replica.scrape()).families if "local_queue" in f.name]


async def test_resource_seconds_count_the_quota_that_is_held(world, replica, monkeypatch):
    monkeypatch.setattr("time.time", lambda: world.now)
    world.submit(workload("first", "1500m"))
    world.wait(100)
    world.finish("first")
    world.submit(workload("second", 2))
    world.wait(10)
    seen = await replica.scrape()
    assert seen.by("resource", "queue_visibility_resource_seconds_total") == {"cpu": 170}
