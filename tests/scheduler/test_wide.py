"""On a wide cluster, work follows change and nothing starves. Work is counted in verdicts."""

import itertools
import random

import pytest

from tests.support import objects, wide
from tests.support.depth import share
from tests.support.objects import cluster_queue, local_queue, workload
from tests.support.wide import Wide
from tests.support.world import World, verdict_on
from visibility.cache.quota.tree import QuotaNode
from visibility.insight.insight import Insight
from visibility.model.steps import run_to_end
from visibility.scheduler import decide
from visibility.simulation.simulation import Simulation


@pytest.fixture
def verdicts(monkeypatch):
    """The ClusterQueue of each verdict, whoever asks."""
    asked, on_quota = [], decide.decide_on_quota

    def counted(snapshot, queue, request):
        asked.append(queue.name)
        return on_quota(snapshot, queue, request)

    monkeypatch.setattr(decide, "decide_on_quota", counted)
    return asked


def settle(world):
    """As `World.settle`, but it stores no reasons, which would mean a look at every Workload."""
    run_to_end(world.simulation.settle())


def many_local_queues(count, shapes, settings="", **spec):
    """ClusterQueue `cq` is full, and each of its LocalQueues holds a Workload that must wait."""
    world = World.with_queue(8, settings=settings, **spec)
    world.submit(workload("a", 4), workload("b", 4))
    world.create(*(local_queue(f"lq{n}") for n in range(count)))
    sizes = (f"{4000 - n % shapes}m" for n in range(count))
    world.create(*(workload(f"w{n}", size, queue=f"lq{n}") for n, size in enumerate(sizes)))
    return world


@pytest.mark.parametrize("sharing", [False, True])
def test_a_thousand_local_queues_share_their_verdicts(verdicts, sharing):
    mode = "UsageBasedAdmissionFairSharing" if sharing else "NoAdmissionFairSharing"
    settings = "admissionFairSharing: {usageHalfLifeTime: 1h}"
    world = many_local_queues(1000, 10, settings, admissionScope={"admissionMode": mode})
    verdicts.clear()
    settle(world)
    assert len(verdicts) == 10

    first = world.pending()[0]
    verdicts.clear()
    world.complete("a")
    settle(world)
    assert (world.admitted(), len(verdicts)) == (["b", first], 2)


def test_a_finish_that_can_help_nobody_costs_no_verdict(verdicts):
    world = many_local_queues(300, 300, cohortName="all")
    world.create(cluster_queue("sibling", 1, cohortName="all"), local_queue("side", "sibling"))
    world.create(workload("short", queue="side"))
    settle(world)
    verdicts.clear()
    world.complete("short")
    settle(world)
    assert verdicts == []


@pytest.fixture(scope="module", params=[Wide(160), Wide(160, 4, nested=True)], ids=str)
def wide_world(request):
    world = World(*request.param.documents())
    settle(world)
    return world


def test_a_finish_costs_a_few_verdicts_in_a_large_cohort(wide_world, verdicts):
    before = set(wide_world.snapshot.reservations.holders)
    for n in range(20):
        wide_world.complete(f"team{n * 7}/running-0")
        settle(wide_world)
    # Waking the cohort would take 400 for each.
    assert len(verdicts) < 20 * 20
    assert len(wide_world.snapshot.reservations.holders.keys() - before) >= 15


def test_a_search_for_victims_visits_only_the_queues_that_it_takes_from(wide_world, monkeypatch):
    visited, borrowed = set(), QuotaNode.borrowed
    monkeypatch.setattr(QuotaNode, "borrowed", lambda n, fr: visited.add(n.name) or borrowed(n, fr))
    wide_world.create(wide.workload("reclaimer", "team158", 4, "16Gi", 0, wide.START))
    queue = wide_world.store.cluster_queues.named("cq158")
    verdict = verdict_on(wide_world.snapshot, queue, wide_world["team158/reclaimer"])
    assert verdict.victims and len(visited) <= 16
    wide_world.delete("Workload", "team158/reclaimer")


def test_editing_one_cluster_queue_costs_no_verdict_in_its_siblings(wide_world, verdicts):
    wide_world.patch("ClusterQueue", "cq1", {"spec": {"queueingStrategy": "StrictFIFO"}})
    settle(wide_world)
    assert set(verdicts) == {"cq1"}


def test_a_sibling_with_less_quota_changes_the_stored_reason():
    world = World.with_queue(0, cohortName="all")
    world.create(cluster_queue("lender", 4, cohortName="all"))
    world.submit(workload("a", 2), workload("big", 3))
    for cpu, reason in ((2, "ExceedsMaxQuota"), (4, "WaitingForQuota")):
        groups = objects.resource_groups({"default": {"cpu": cpu}})
        world.patch("ClusterQueue", "lender", {"spec": {"resourceGroups": groups}})
        world.settle()
        assert world["big"].waiting_reason == reason


def test_a_question_does_bounded_work_and_says_so_until_the_heads_are_known(verdicts):
    world = many_local_queues(1000, 1000, quotas={"default": {"cpu": 9}})
    world.create(workload("small", priority=-1))
    insight = Insight(world.cache)
    verdicts.clear()

    def position():
        return insight.position(world["small"], world.now)

    hasty = position()
    assert hasty.doubts and "about to be admitted" not in hasty.why.causes[0].message
    assert len(verdicts) < 150
    patient = run_to_end(insight.evaluations.ask(position))
    assert not patient.doubts and "about to be admitted" in patient.why.causes[0].message


@pytest.mark.parametrize("seed", share(range(60), one_in=10))
def test_nothing_that_fits_starves_under_continual_finishes(seed, verdicts):
    """A Workload finishes at nearly every pause of the scheduler, and others wait for its quota.

    The one that fits is last in its queue. It needs a flavor that nobody else wants.
    """
    rng = random.Random(seed)
    world, rivals = contended_cohort(rng)
    simulation = Simulation(world.snapshot)
    running = [holder.workload for holder in world.snapshot.reservations.holders.values()]
    if rng.random() < 0.5:
        run_to_end(simulation.settle())
    world.create(workload("fits", queue="lq0", template=on("spare", 1), priority=-1))
    verdicts.clear()

    for _ in simulation.settle():
        if world["fits"].reservation:
            break
        assert len(verdicts) <= 4 * rivals, "it starves"
        # Either one finishes, or the last that did runs again, so that the cohort stays full.
        if gone := [each for each in running if each.key not in world.store.workloads]:
            world.store.workloads.put(gone[0])
        if not gone or rng.random() < 0.8:
            world.store.workloads.remove(rng.choice(running).key)
    assert world["fits"].reservation


def on(flavor, cpu):
    return objects.pod_template(cpu, nodeSelector={"pool": flavor})


def contended_cohort(rng):
    """Returns it with the number of shapes that wait. Some fit after a finish, and some never."""
    world = World(*(objects.flavor(f, nodeLabels={"pool": f}) for f in ("busy", "spare")))
    queues, local_queues = rng.choice([1, 3, 20]), rng.choice([20, 200])
    quotas = {"busy": {"cpu": 12}, "spare": {"cpu": 1}}
    for n in range(queues):
        preemption = {"reclaimWithinCohort": rng.choice(["Never", "LowerPriority", "Any"])}
        world.create(
            cluster_queue(f"cq{n}", quotas=quotas, cohortName="all", preemption=preemption)
        )
    world.create(*(local_queue(f"lq{n}", f"cq{n % queues}") for n in range(local_queues)))
    holders = itertools.product(range(queues), range(6))
    world.create(
        *(workload(f"r{q}-{n}", queue=f"lq{q}", template=on("busy", 2)) for q, n in holders)
    )
    world.settle()
    for n in range(local_queues):
        template = on("busy", f"{rng.choice([1500, 11000]) + n}m")
        document = workload(f"w{n}", queue=f"lq{n}", template=template)
        if rng.random() < 0.3:
            # No threshold is known for these, so every finish wakes them.
            document["spec"]["podSets"].insert(
                0, {"name": "first", "count": 1, "template": on("busy", "10m")}
            )
        world.create(document)
    return world, local_queues
