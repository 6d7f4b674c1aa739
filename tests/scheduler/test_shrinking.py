"""Jobs with queue-visibility.dev/min-requests, on the pure core."""

import random

import pytest

from tests.support import objects
from tests.support.objects import merged
from tests.support.world import World
from visibility.insight.insight import Insight
from visibility.insight.preview import preview
from visibility.jobframework import documents
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.jobframework.job_workload import stands_for
from visibility.model import names
from visibility.model.core.resizing import GATE, GATE_IS_OFF
from visibility.model.quantity import format_amount
from visibility.scheduler.flavors.shrinking import is_paid_for
from visibility.workload.pod_requests import pod_requests

GPU = "nvidia.com/gpu"


def world_with(quota, **spec):
    return World.with_queue(quotas={"default": quota}, **spec)


def job(least, *containers, name="job", annotations=None, **fields):
    """Each container is given as its `resources`, and they are named c0, c1 and so on."""
    listed = [{"name": f"c{i}", "resources": resources} for i, resources in enumerate(containers)]
    annotations = {names.MIN_REQUESTS_ANNOTATION: least} | (annotations or {})
    template = {"metadata": {}, "spec": {"containers": listed}}
    return objects.job(name, template=template, annotations=annotations, **fields)


def asks(**requests):
    return {"requests": requests}


def submit(world, document, mark="true"):
    world.now += 1
    world.queue_job(document)
    workload = world["/".join(map(document["metadata"].get, ("namespace", "name")))]
    marked = {"metadata": {"annotations": {names.SHRINKABLE_ANNOTATION: mark}}}
    world.patch("Workload", "/".join(workload.key), marked)
    world.settle()


def charged(world, name="job"):
    return {fr.resource: format_amount(fr.resource, n) for fr, n in world[name].usage.items()}


def resources(document):
    return [c["resources"] for c in document["spec"]["template"]["spec"]["containers"]]


def restored(world, started):
    workload = world["job"]
    originals = world.documents["Workload", *workload.key]["spec"]["podSets"]
    return documents.restored(BatchJob.parse(started), started, originals, workload.sizes)


@pytest.mark.parametrize(
    ("quota", "least", "asked", "given"),
    [
        pytest.param({"cpu": 8}, "cpu=1", [asks(cpu="4")], [asks(cpu="4")], id="room for all"),
        pytest.param(
            {"cpu": 2.5}, "cpu=1", [asks(cpu="4")], [asks(cpu="2500m")], id="all there is"
        ),
        pytest.param({"cpu": 1}, "cpu=1", [asks(cpu="4")], [asks(cpu="1")], id="its minimum"),
        pytest.param(
            {"cpu": 8, "memory": "3G"},
            "cpu=1, memory=1G",
            [asks(cpu="4", memory="5G")],
            [asks(cpu="4", memory="2861Mi")],
            id="only what is short",
        ),
        pytest.param(
            {GPU: 3},
            f"{GPU}=2",
            [{"limits": {GPU: "8"}}],
            [{"requests": {GPU: "3"}, "limits": {GPU: "3"}}],
            id="an extended resource",
        ),
        pytest.param(
            {"hugepages-2Mi": "7Mi"},
            "hugepages-2Mi=2Mi",
            [{"limits": {"hugepages-2Mi": "16Mi"}}],
            [{"requests": {"hugepages-2Mi": "6Mi"}, "limits": {"hugepages-2Mi": "6Mi"}}],
            id="whole pages",
        ),
        pytest.param(
            {"cpu": 2, "memory": "2Gi"},
            "cpu=1,memory=1Gi",
            [{"requests": {"cpu": "4", "memory": "4Gi"}, "limits": {"cpu": "8", "memory": "4Gi"}}],
            [{"requests": {"cpu": "2", "memory": "2Gi"}, "limits": {"cpu": "8", "memory": "2Gi"}}],
            id="only an equal limit follows",
        ),
        pytest.param(
            {"cpu": 7},
            "c1:cpu=1,c0:cpu=1",
            [asks(cpu="4"), asks(cpu="4"), asks(cpu="1")],
            [asks(cpu="2"), asks(cpu="4"), asks(cpu="1")],
            id="the first named is served first",
        ),
    ],
)
def test_it_starts_at_the_largest_size_that_fits_and_gets_its_own_back(quota, least, asked, given):
    world = world_with(quota)
    submit(world, job(least, *asked))
    world.restart()
    workload = world["job"]
    started = world.start_patch(workload)
    assert (started["spec"]["suspend"], resources(started)) == (False, given)
    cost = pod_requests(world.snapshot, "ns", BatchJob.parse(started).pod_sets[0].shape)
    assert {fr.resource: n for fr, n in workload.usage.items()} == cost
    assert stands_for(workload, BatchJob.parse(started))
    assert resources(restored(world, started)) == asked


def test_below_its_minimum_it_waits_and_is_told_of_the_minimum():
    world = world_with({"cpu": 4})
    world.submit(objects.workload("holder", 3))
    submit(world, job("cpu=2", asks(cpu="8")))
    waiting = world["job"].condition("QuotaReserved")
    assert (waiting.reason, "needs 2 cpu" in waiting.message) == ("WaitingForQuota", True)
    assert Insight(world.cache).why(world["job"]).reason == "WaitingForQuota"
    world.finish("holder")
    assert charged(world) == {"cpu": "4"}


@pytest.mark.parametrize("mark", [None, GATE_IS_OFF])
def test_it_is_not_shrunk_unless_the_cluster_is_known_to_allow_it(mark):
    world = world_with({"cpu": 2})
    submit(world, job("cpu=1", asks(cpu="4")), mark)
    assert world["job"].waiting_reason == "ExceedsMaxQuota"
    causes = Insight(world.cache).why(world["job"]).causes
    assert (GATE in causes[-1].message) is bool(mark)


def test_a_bare_workload_is_never_shrunk():
    world = world_with({"cpu": 2})
    marks = {names.MIN_REQUESTS_ANNOTATION: "cpu=1", names.SHRINKABLE_ANNOTATION: "true"}
    world.submit(objects.workload("bare", 4, annotations=marks))
    assert world.admitted() == []


def test_it_does_not_pass_a_strict_head():
    world = world_with({"cpu": 2}, queueingStrategy="StrictFIFO")
    world.submit(objects.workload("holder", 1), objects.workload("head", 2))
    submit(world, job("cpu=1", asks(cpu="4")))
    assert world.pending() == ["head", "job"]


def test_adding_a_minimum_while_it_waits_keeps_its_place():
    world = world_with({"cpu": 2}, queueingStrategy="StrictFIFO")
    submit(world, job(None, asks(cpu="4")))
    world.submit(objects.workload("next", 1))
    least = {names.MIN_REQUESTS_ANNOTATION: "cpu=1"}
    world.patch("Job", "job", {"metadata": {"annotations": least}})
    world.settle()
    assert (charged(world), world.pending()) == ({"cpu": "2"}, ["next"])


@pytest.mark.parametrize(("cpu", "pods", "each"), [(12, 3, "4"), (5, 2, "2500m")])
def test_pods_are_given_up_before_requests(cpu, pods, each):
    world, fewest = world_with({"cpu": cpu}), {names.MIN_PARALLELISM_ANNOTATION: "2"}
    submit(world, job("cpu=1", asks(cpu="4"), parallelism=4, annotations=fewest))
    started = world.start_patch(world["job"])
    assert (started["spec"]["parallelism"], resources(started)) == (pods, [asks(cpu=each)])


@pytest.mark.parametrize("type_", ["Container", "Pod"])
@pytest.mark.parametrize(("cpu", "expected"), [(2, {}), (3, {"cpu": "3"})])
def test_a_limit_range_raises_the_minimum(type_, cpu, expected):
    world = world_with({"cpu": cpu})
    spec = {"limits": [{"type": type_, "min": {"cpu": "2500m"}}]}
    world.create({"kind": "LimitRange", "metadata": {"namespace": "ns", "name": "l"}, "spec": spec})
    submit(world, job("cpu=1", asks(cpu="8")))
    assert charged(world) == expected


def test_an_init_container_is_not_shrunk_and_still_counts():
    world, init = world_with({"cpu": 2}), {"initContainers": [{"resources": asks(cpu="3")}]}
    submit(world, merged(job("cpu=1", asks(cpu="4")), {"spec": {"template": {"spec": init}}}))
    assert world["job"].waiting_reason == "ExceedsMaxQuota"


def test_a_job_at_full_size_never_runs_on_the_smaller_quota():
    world = world_with({"cpu": 2})
    submit(world, job("cpu=1", asks(cpu="4")))
    workload, waiting = world["job"], world.documents["Job", "ns", "job"]
    regrown = world.start_patch(workload)
    regrown["spec"]["template"]["spec"]["containers"] = [{"resources": asks(cpu="4")}]
    assert stands_for(workload, BatchJob.parse(waiting))
    assert not stands_for(workload, BatchJob.parse(regrown))
    assert not stands_for(workload, BatchJob.parse(merged(waiting, {"spec": {"suspend": False}})))

    assert is_paid_for(world.snapshot, workload)
    stored = world.documents["Workload", *workload.key]
    del stored["status"]["admission"]["podSetAssignments"][0]["shrunkRequests"]
    world.restart()
    assert not is_paid_for(world.snapshot, world["job"])


def test_restoring_keeps_what_the_user_has_edited_since():
    world = world_with({"cpu": 2, "memory": "2Gi"})
    submit(world, job("cpu=1,memory=1Gi", asks(cpu="4", memory="4Gi")))
    edited = world.start_patch(world["job"])
    edited["spec"]["template"]["spec"]["containers"] = [{"resources": asks(cpu="1", memory="2Gi")}]
    assert resources(restored(world, edited)) == [asks(cpu="1", memory="4Gi")]


@pytest.mark.parametrize(
    ("mark", "starts", "warns"),
    [("true", True, False), (GATE_IS_OFF, False, False), ("", False, True)],
)
def test_a_preview_goes_by_what_earlier_jobs_showed(mark, starts, warns):
    world = world_with({"cpu": 3})
    submit(world, job("cpu=5", asks(cpu="6"), name="earlier"), mark)
    document = job("cpu=1", asks(cpu="4"))
    answer = preview(Insight(world.fresh_cache()), BatchJob.parse(document), world.now + 1)
    assert (answer.would_start, bool(answer.warnings)) == (starts, warns)
    submit(world, document, mark)
    admission = world["job"].admission
    assert answer.position.assignments == (admission.assignments if admission else ())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "policy",
    [
        {"reclaimWithinCohort": "Any"},
        {"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "LowerPriority"}},
        {"reclaimWithinCohort": "LowerPriority", "withinClusterQueue": "LowerPriority"},
        {
            "reclaimWithinCohort": "Any",
            "withinClusterQueue": "LowerPriority",
            "borrowWithinCohort": {"policy": "LowerPriority"},
        },
    ],
)
def test_a_preempting_cohort_comes_to_rest_within_its_quota(policy, seed):
    chance, teams = random.Random(seed), ("a", "b", "c")
    world = World(objects.flavor(), *(objects.priority_class(f"p{n}", n) for n in range(3)))
    for team in teams:
        queue = objects.cluster_queue(team, 4, cohortName="all", preemption=policy)
        world.create(objects.namespace(team), queue, objects.local_queue("lq", team, team))
    shrunk = 0
    for number in range(20):
        full, team = chance.randint(2, 16), chance.choice(teams)
        fields = {"name": f"j{number}", "namespace": team, "priority": f"p{chance.randrange(3)}"}
        submit(world, job(f"cpu={chance.randint(1, min(full, 5))}", asks(cpu=str(full)), **fields))
        running = [w for w in world.store.workloads.values() if w.admitted]
        shapes = [
            BatchJob.parse(world.start_patch(workload)).pod_sets[0].shape for workload in running
        ]
        assert sum(pod_requests(world.snapshot, "a", shape)["cpu"] for shape in shapes) <= 12_000
        shrunk += any(workload.sizes for workload in running)
        if chance.random() < 0.3:
            world.finish("/".join(chance.choice(running).key))
    assert shrunk
