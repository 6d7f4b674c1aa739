"""Cohort fair sharing: shares, whose turn it is, who is preempted, and what people are told."""

import random
from collections import Counter

import pytest

from tests.insight.served import Served
from tests.scheduler.clusters import RandomCluster
from tests.support import objects
from tests.support.depth import share
from tests.support.recordings import FAIR_SHARING
from tests.support.world import World
from visibility.cli.plugin.printing import cohort
from visibility.controllers.status.queue_status import cluster_queue_status
from visibility.model import names
from visibility.model.kueue.catalog import ConfigMap
from visibility.model.quantity import parse_quantity
from visibility.model.settings import parse_settings
from visibility.model.settings.stored import read_copy

RECLAIMS = {"preemption": {"reclaimWithinCohort": "Any"}}


def lab(cpu=12, settings=FAIR_SHARING, **teams):
    """A cohort with all the quota. Each team has a namespace and a ClusterQueue of its name."""
    pool = objects.cohort("lab", {"default": {"cpu": cpu}})
    world = World(objects.flavor(), pool, settings=settings)
    for name, spec in teams.items():
        queue = objects.cluster_queue(name, **{"cpu": 0, "cohortName": "lab", **spec})
        world.create(objects.namespace(name), queue, objects.local_queue("lq", name, name))
    return world


def weight(value, **spec):
    return {"fairSharing": {"weight": value}, **spec}


def sweep(team, count, cpu=1):
    return [objects.job(f"job{n}", cpu, namespace=team) for n in range(count)]


def running(world):
    return Counter(name.partition("/")[0] for name in world.admitted())


def queue_all(world, *sweeps):
    for jobs in sweeps:
        for job in jobs:
            world.now += 1
            world.queue_job(job)
    world.settle()


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (1, 1, {"a": 6, "b": 6}),
        (1, 3, {"a": 3, "b": 9}),
        (0, 1, {"b": 12}),
        (0, 0, {"a": 6, "b": 6}),
    ],
)
def test_preemption_ends_at_the_weights(a, b, expected):
    world = lab(a=weight(a, **RECLAIMS), b=weight(b, **RECLAIMS))
    world.submit(*sweep("a", 12), *sweep("b", 12))
    assert running(world) == expected
    assert world["a/job11"].condition("Preempted").reason == "InCohortFairSharing"


def test_freed_quota_goes_to_the_lowest_share_and_not_to_the_oldest():
    world = lab(a={}, b={})
    world.submit(*sweep("a", 20), *sweep("b", 1))
    world.finish("a/job0")
    assert running(world) == {"a": 11, "b": 1}


def test_shares_are_compared_level_by_level():
    world = lab(a={"cohortName": "left"}, b={"cohortName": "left"}, c={})
    world.create(objects.cohort("left", parentName="lab", **weight(2)))
    queue_all(world, sweep("a", 12), sweep("b", 12), sweep("c", 12))
    assert running(world) == {"a": 4, "b": 4, "c": 4}


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("LessThanOrEqualToFinalShare", {"a": 1}), ("LessThanInitialShare", {"b": 1})],
)
def test_only_the_initial_share_lets_a_large_workload_be_preempted(strategy, expected):
    world = lab(settings=f"fairSharing: {{preemptionStrategies: [{strategy}]}}", a={}, b=RECLAIMS)
    world.submit(*sweep("a", 1, 12), *sweep("b", 1, 2))
    assert running(world) == expected


def test_the_status_has_the_share_only_under_fair_sharing():
    def shares():
        queues = map(world.store.cluster_queues.named, "abc")
        return [cluster_queue_status(world.cache, q, 0)["fairSharing"] for q in queues]

    world = lab(a=weight(2), b=weight(0), c={})
    world.submit(*sweep("a", 1), *sweep("b", 1))
    assert [each["weightedShare"] for each in shares()] == [42, 2**63 - 1, 0]
    world.configure("")
    assert shares() == [None] * 3


@pytest.mark.parametrize("seed", sorted({*share(range(200), one_in=20), 15, 31, 37, 145, 355}))
def test_preemption_always_ends(seed):
    """Kueue's rules alone go on for ever in 15, 31 and 145. `settle` fails if they do."""
    cluster = RandomCluster(random.Random(seed), fair_sharing=True)
    cluster.world.slow_pods = False
    for _ in range(70):
        cluster.event()
        cluster.world.settle()
    assert cluster.world.scheduler.idle


async def test_a_tenant_is_told_why_it_goes_first_but_not_before_whom():
    world = lab(rivals={}, b={})
    world.submit(*sweep("rivals", 13), *sweep("b", 1))
    served = Served(world)
    ours, theirs = await served.position("b/job0"), await served.position("rivals/job12")
    assert ours["fairSharing"] == {
        "weight": "1",
        "weightedShare": 0,
        "message": "Under fair sharing, another ClusterQueue has borrowed 12 cpu at weight 1, "
        "and yours borrowed nothing at weight 1, so yours goes first.",
    }
    assert (theirs["fairSharing"]["weightedShare"], theirs["fairSharing"]["borrowed"]) == (
        1000,
        "12",
    )
    assert "rivals" not in str([ours, await served.get("localqueuesummaries", "b", "lq")])


async def test_an_admin_sees_who_borrows_and_who_lends():
    world = lab(4, a={}, b={"cpu": 4}, c={"cpu": 8})
    world.submit(*sweep("a", 8))
    everyone = cohort.members(
        "lab", (await Served(world).list("clusterqueuesummaries", ""))["items"]
    )
    assert [row[2:] for row in cohort.loans(everyone)] == [
        ["a", "0", "8", "8", "0"],
        ["b", "4", "0", "0", "2"],
        ["c", "8", "0", "0", "4"],
        ["cohort/lab", "4", "0", "0", "2"],
        ["(total)", "16", "8", "8", "8"],
    ]
    assert cohort.who_goes_first("lab", everyone) == [
        [
            "a has borrowed 8 cpu at weight 1, and b has borrowed nothing at weight 1, "
            "so b goes first."
        ]
    ]


@pytest.mark.parametrize("seed", range(6))
async def test_what_is_lent_adds_up_to_what_is_borrowed(seed):
    cluster = RandomCluster(random.Random(seed))
    for _ in range(40):
        cluster.submit()
    cluster.world.settle()
    summaries = (await Served(cluster.world).list("clusterqueuesummaries", ""))["items"]
    cohorts = {each["name"]: each for s in summaries for each in s.get("cohorts", ())}
    borrowed, lent = Counter(), Counter()
    for quota in (q for each in (*summaries, *cohorts.values()) for q in each.get("quotas", ())):
        borrowed[quota["flavor"], quota["resource"]] += parse_quantity(quota.get("borrowed", 0))
        lent[quota["flavor"], quota["resource"]] += parse_quantity(quota["lent"])
    nodes = cluster.world.snapshot.quota.cohorts
    unseen = [
        c
        for c in nodes.values()
        if c.name not in cohorts and any(q.nominal for q in c.quotas.values())
    ]
    assert borrowed.total() > 0
    assert lent <= borrowed if unseen else lent == borrowed


@pytest.mark.parametrize(
    ("text", "strategies"),
    [
        ("fairSharing: {}", 2),
        ("fairSharing: {preemptionStrategies: [LessThanInitialShare]}", 1),
        ("fairSharing: {enable: false}", None),
        ("{apiVersion: config.kueue.x-k8s.io/v1beta1, fairSharing: {enable: true}}", 2),
        ("{apiVersion: config.kueue.x-k8s.io/v1beta1, fairSharing: {}}", None),
    ],
)
def test_the_setting(text, strategies):
    sharing = parse_settings(text)[0].fair_sharing
    assert (sharing and len(sharing.preemption_strategies)) == strategies


@pytest.mark.parametrize("given", ["Fairest", "LessThanInitialShare, LessThanOrEqualToFinalShare"])
def test_a_bad_strategy_is_refused_but_an_earlier_releases_good_copy_still_opens(given):
    text = f"fairSharing: {{preemptionStrategies: [{given}]}}\nplacement: {{enabled: true}}"
    with pytest.raises(ValueError, match="preemptionStrategies"):
        parse_settings(text)
    copy = ConfigMap(name="copy", data={names.SETTINGS_KEY: text, "resourceVersion": "1"})
    assert read_copy(copy).settings == parse_settings("placement: {enabled: true}")[0]


@pytest.mark.parametrize(
    ("preemptions", "seconds_run", "preempts"),
    [(3, 0, True), (4, 0, False), (4, 600, True), (6, 10**6, True), (7, 10**6, False)],
)
def test_one_that_is_preempted_too_often_no_longer_preempts_to_borrow(
    preemptions, seconds_run, preempts
):
    world = lab(a={}, b=RECLAIMS)
    world.submit(*sweep("a", 12))
    evictions = [{"reason": "Preempted", "underlyingCause": "", "count": preemptions}]
    preempted = {"type": "Preempted", "status": "True", "reason": "InCohortFairSharing"}
    status = {
        "conditions": [preempted],
        "schedulingStats": {"evictions": evictions},
        "accumulatedPastExecutionTimeSeconds": seconds_run,
    }
    world.submit(objects.workload("it", namespace="b") | {"status": status})
    assert world["b/it"].admitted == preempts
