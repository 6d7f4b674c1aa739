"""To be queued, a made-up kind with two pod sets needs an adapter and a line in the registry."""

import pytest

from tests.apiservice.toy import until
from tests.support import objects
from tests.support.memory_cluster import MemoryCluster, serving
from tests.support.objects import merged
from tests.support.world import World
from visibility.jobframework import documents
from visibility.jobframework.job import Job, JobPodSet
from visibility.jobframework.job_workload import stands_for, with_progress
from visibility.jobframework.registry import JOB_KINDS
from visibility.jobframework.scope import ManagedBy
from visibility.jobframework.validation import JobUpdate, needs_stamp, refusals
from visibility.model import names
from visibility.model.kinds import Kind


class Crew(Job, frozen=True, gc=False, kw_only=True):
    kind = Kind("example.com/v1", "Crew", "crews")
    suspend_path = ("spec", "policy", "paused")

    @classmethod
    def template_paths(cls, document):
        return [("spec", "roles", i, "template") for i in range(len(document["spec"]["roles"]))]

    @classmethod
    def parse(cls, document):
        status = document.get("status", {})
        roles = document["spec"]["roles"]
        return cls.build(
            document, [JobPodSet(r["name"], r["size"], **status.get(r["name"], {})) for r in roles]
        )


def crew(workers=3, paused=True):
    roles = [
        {"name": "leader", "size": 1, "template": objects.pod_template(4)},
        {"name": "workers", "size": workers, "template": objects.pod_template(1)},
    ]
    metadata = {"namespace": "ns", "name": "it", "uid": "1", "labels": {names.QUEUE_LABEL: "lq"}}
    spec = {"policy": {"paused": paused}, "roles": roles}
    return {"apiVersion": "example.com/v1", "kind": "Crew", "metadata": metadata, "spec": spec}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(JOB_KINDS, "Crew", Crew)


@pytest.fixture
def world():
    """The leader fills one flavor, so the workers get the other."""
    world = World.with_queue(quotas={"big": {"cpu": 4}, "small": {"cpu": 3}})
    for name in ("big", "small"):
        world.create(merged(objects.flavor(name), {"spec": {"nodeLabels": {"size": name}}}))
    world.create(crew(), documents.new_workload(Crew.parse(crew()), crew(), {}))
    world.settle()
    return world


def start(world):
    """The Workload, its stored pod sets, and the Crew once it is started."""
    (workload,) = world.store.workloads.values()
    originals = world.documents["Workload", *workload.key]["spec"]["podSets"]
    flavors = list(world.store.flavors.values())
    job = world.store.jobs.of(workload)
    return workload, originals, documents.started(job, crew(), workload, originals, flavors)


def test_its_workload_has_both_pod_sets_and_stands_only_for_what_it_covers(world):
    workload, _, running = start(world)
    assert workload.name.startswith("crew-it-")
    assert [(p.name, p.count) for p in workload.pod_sets] == [("leader", 1), ("workers", 3)]
    assert stands_for(workload, Crew.parse(crew()))
    assert stands_for(workload, Crew.parse(running))
    assert not stands_for(workload, Crew.parse(crew(workers=4)))


def test_each_pod_set_starts_on_its_own_flavor_and_is_restored(world):
    _, originals, running = start(world)
    job = Crew.parse(running)
    assert (job.started, job.suspended) == (True, False)
    selectors = [role["template"]["spec"]["nodeSelector"] for role in running["spec"]["roles"]]
    assert selectors == [{"size": "big"}, {"size": "small"}]

    restored = Crew.parse(documents.restored(job, running, originals))
    assert (restored.started, restored.pod_sets) == (False, Crew.parse(crew()).pod_sets)


@pytest.mark.parametrize(
    ("workers", "reclaimable", "ready"),
    [({"ready": 2}, (), False), ({"ready": 3, "completed": 2, "live": 1}, (("workers", 2),), True)],
)
def test_progress_is_counted_by_pod_set(world, workers, reclaimable, ready):
    workload, _, running = start(world)
    job = Crew.parse(running | {"status": {"leader": {"ready": 1}, "workers": workers}})
    after = with_progress(workload, job, world.now)
    assert (after.reclaimable, after.condition("PodsReady").true) == (reclaimable, ready)


def test_it_cannot_resume_itself_or_grow_in_any_pod_set():
    def edit(old, new):
        return JobUpdate(Crew.parse(old), Crew.parse(new), None, None, ManagedBy.QUEUE)

    assert list(refusals(edit(crew(), crew(paused=False)))) == [
        "spec.policy.paused: this Crew waits in LocalQueue lq and is resumed when it is admitted"
    ]
    assert list(refusals(edit(crew(paused=False), crew(workers=4, paused=False)))) == [
        "the number of pods can be raised only while the Crew is suspended, which queues it again"
    ]
    assert needs_stamp(edit(crew(), crew(workers=4)))
    assert not needs_stamp(edit(crew(), crew(workers=2)))


async def test_the_controllers_start_it_beside_a_job_of_the_same_name():
    cluster = MemoryCluster()
    cluster.add(objects.namespace("ns"), objects.flavor(), objects.local_queue())
    cluster.add(objects.cluster_queue(cpu=8), crew(), objects.job("it", suspend=True))
    async with serving(cluster) as (replica, _):
        jobs = replica.cache.store.jobs
        await until(
            lambda: [job.started and not job.suspended for job in jobs.each()] == [True] * 2
        )
        assert sorted(len(w.pod_sets) for w in replica.cache.store.workloads.values()) == [1, 2]
