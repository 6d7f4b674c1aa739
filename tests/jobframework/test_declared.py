"""The kinds with a suspend field: those that we ship, and one that is declared in the settings."""

import pytest

from tests.support import frameworks, objects
from tests.support.frameworks import CREW_DECLARATION, EVERY_KIND, SUSPENDING
from tests.support.objects import merged
from tests.support.world import World
from visibility.jobframework import documents
from visibility.jobframework.job_workload import stands_for, with_progress
from visibility.jobframework.registry import Registry
from visibility.jobframework.scope import ManagedBy
from visibility.jobframework.validation import JobUpdate, needs_stamp, refusals
from visibility.model.settings import parse_settings

REGISTRY = Registry(parse_settings(EVERY_KIND)[0].integrations)


def parse(document):
    return REGISTRY.adapter_for(document).parse(merged(document, {"metadata": {"uid": "1"}}))


def suspended(document):
    return parse(document).with_suspend(document, True)


def start(document):
    """The Workload of a suspended job, its stored pod sets, and the job once it is started."""
    world, job = World.with_queue(quotas={"default": {"cpu": 99, "memory": "1Gi"}}), parse(document)
    tainted = {"nodeLabels": {"pool": "a"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
    world.create(merged(objects.flavor(), {"spec": tainted}))
    body = documents.new_workload(job, job.charged_templates(document), {})
    world.submit(body)
    (workload,), originals = world.store.workloads.values(), body["spec"]["podSets"]
    flavors = list(world.store.flavors.values())
    return workload, originals, documents.started(job, document, workload, originals, flavors)


@pytest.mark.parametrize("kind", SUSPENDING)
def test_every_pod_set_starts_on_its_flavor_and_is_restored(kind):
    document = suspended(SUSPENDING[kind]("it"))
    workload, originals, running = start(document)
    job = parse(running)
    assert (job.started, job.suspended, workload.job_ref) == (True, False, job.ref)
    assert {(p.shape.node_selector, len(p.shape.tolerations)) for p in job.pod_sets} == {
        ((("pool", "a"),), 1)
    }
    assert stands_for(workload, job)
    assert not stands_for(workload, parse(SUSPENDING[kind]("it", 3)))

    restored = parse(documents.restored(job, suspended(running), originals))
    assert (restored.started, restored.pod_sets) == (False, parse(document).pod_sets)


@pytest.mark.parametrize("kind", SUSPENDING)
def test_it_cannot_resume_itself_or_grow(kind):
    def edit(old, new):
        return JobUpdate(parse(old), parse(new), None, None, ManagedBy.QUEUE)

    small, large = SUSPENDING[kind]("it", 2), SUSPENDING[kind]("it", 3)
    (resuming,) = refusals(edit(suspended(small), small))
    assert f"this {kind} waits in LocalQueue lq" in resuming
    (growing,) = refusals(edit(small, large))
    assert growing.startswith("the number of pods can be raised only while")
    assert needs_stamp(edit(suspended(small), suspended(large)))
    assert not needs_stamp(edit(suspended(large), suspended(small)))


def test_a_running_job_cannot_leave_its_flavors_nodes():
    _, _, running = start(suspended(frameworks.ray_cluster("it")))
    elsewhere = {"headGroupSpec": {"template": {"spec": {"nodeSelector": {"pool": "b"}}}}}
    edit = JobUpdate(
        parse(running), parse(merged(running, {"spec": elsewhere})), None, None, ManagedBy.QUEUE
    )
    assert "their nodes can change only while" in next(refusals(edit))


def test_an_app_wrapper_gets_its_flavor_beside_its_objects_which_stay_as_they_are():
    document = suspended(frameworks.app_wrapper("it"))
    components = zip(
        document["spec"]["components"], start(document)[2]["spec"]["components"], strict=True
    )
    for before, after in components:
        assert after["template"] == before["template"]
        assert [info["nodeSelector"] for info in after["podSetInfos"]] == [{"pool": "a"}]


def test_an_app_wrapper_is_charged_for_what_it_wraps_whatever_it_declares():
    document = frameworks.app_wrapper("it", 5)
    document["spec"]["components"][1]["podSets"] = [
        {"path": "template.spec.template", "replicas": 1}
    ]
    assert [each.count for each in parse(document).pod_sets] == [1, 5]


def conditions(*types):
    return {"conditions": [{"type": each, "status": "True", "message": each} for each in types]}


def jobs(**counts):
    return {"replicatedJobsStatus": [{"name": name, **each} for name, each in counts.items()]}


# A status, and whether it means ready, has pods, and succeeded.
STATES = [
    ("JobSet", {}, (False, False, None)),
    ("JobSet", jobs(driver={"ready": 1, "active": 1}, workers={"ready": 1}), (False, True, None)),
    (
        "JobSet",
        jobs(driver={"succeeded": 1}, workers={"ready": 2, "active": 2}),
        (True, True, None),
    ),
    ("JobSet", conditions("Completed"), (False, False, True)),
    ("JobSet", conditions("Failed"), (False, False, False)),
    ("RayCluster", {}, (False, False, None)),
    ("RayCluster", {"state": "ready"}, (True, True, None)),
    ("RayJob", {}, (False, False, None)),
    ("RayJob", {"jobDeploymentStatus": "Suspending"}, (False, True, None)),
    ("RayJob", {"jobDeploymentStatus": "Suspended"}, (False, False, None)),
    ("RayJob", {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}, (False, True, True)),
    ("RayJob", {"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}, (False, True, False)),
    ("TFJob", {"replicaStatuses": {"PS": {}, "Worker": {"active": 0}}}, (False, False, None)),
    (
        "MPIJob",
        conditions("Running") | {"replicaStatuses": {"Worker": {"active": 2}}},
        (True, True, None),
    ),
    ("PyTorchJob", conditions("Created", "Succeeded"), (False, False, True)),
    ("AppWrapper", conditions("QuotaReserved", "PodsReady"), (True, True, None)),
    ("AppWrapper", {"phase": "Failed"} | conditions("ResourcesDeployed"), (False, False, None)),
    ("AppWrapper", {"phase": "Failed"}, (False, False, False)),
    ("Crew", {"phase": "Working"}, (True, True, None)),
]


@pytest.mark.parametrize(("kind", "status", "expected"), STATES)
def test_what_a_status_means(kind, status, expected):
    job = parse(SUSPENDING[kind]("it") | {"status": status})
    is_ready = all(each.ready == each.count for each in job.pod_sets)
    assert not job.problem
    assert (is_ready, job.has_live_pods, job.outcome and job.outcome.succeeded) == expected


def test_the_finished_jobs_of_a_job_set_give_back_their_quota():
    workload, _, running = start(suspended(frameworks.job_set("it", 3)))
    job = parse(running | {"status": jobs(driver={"succeeded": 1}, workers={"succeeded": 1})})
    assert with_progress(workload, job, 0).reclaimable == (("driver", 1), ("workers", 3))


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        (None, "it must have 1 to 18 pod templates"),
        ("two", "spec.roles must be a list or a map"),
        ([3], "spec.roles.0 must be an object"),
        ([{"name": "a"}], "spec.roles.0.template is not a pod template"),
        (
            [{"name": "a", "size": "2", "template": frameworks.template()}],
            "2 is not a number of pods",
        ),
        (
            [{"name": "a", "size": -1, "template": frameworks.template()}],
            "-1 is not a number of pods",
        ),
        ([{"name": "a b", "template": frameworks.template()}], "'a b' cannot name a pod set"),
        ([{"name": "a", "template": frameworks.template()}] * 2, "'a' cannot name a pod set"),
        ([{}] * 19, "at most 18 items"),
    ],
)
def test_an_object_that_does_not_fit_its_declaration_is_refused_with_the_cause(roles, cause):
    job = parse(frameworks.crew("it") | {"spec": {"roles": roles}})
    assert cause in next(refusals(JobUpdate(None, job, None, None)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rayClusterSpec": {"enableInTreeAutoscaling": True}}, "would add pods"),
        ({"shutdownAfterJobFinishes": None}, "would outlive its quota"),
    ],
)
def test_a_ray_job_that_could_exceed_its_quota_is_refused(change, cause):
    job = parse(suspended(merged(frameworks.ray_job("it"), {"spec": change})))
    (refusal,) = refusals(JobUpdate(None, job, None, None))
    assert cause in refusal


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("size}", "'size *'}", "'size *' is not JMESPath"),
        ("size}", "'total(size)'}", "there is no function total()"),
        ("size}", "'named(size)'}", "named() takes 2 arguments"),
        ("podSets", "podsets", "did you mean `podSets`?"),
        ("spec.policy.paused", "status.paused", "integrations.custom[0].suspend"),
        ("      suspend: spec.policy.paused\n", "", "needs `suspend` and `podSets`"),
        ("example.com/v1", "apps/v1", "cannot be a custom kind"),
        ("example.com/v1", "kueue.x-k8s.io/v1", "cannot be a custom kind"),
    ],
)
def test_a_wrong_declaration_is_refused_with_the_cause(old, new, cause):
    with pytest.raises(ValueError) as refused:
        parse_settings("integrations:" + CREW_DECLARATION.replace(old, new))
    assert cause in str(refused.value)


@pytest.mark.parametrize(
    ("written", "enabled", "notice"),
    [
        ("{}", ["batch/job"], None),
        ("{frameworks: []}", ["batch/job"], None),
        ("{frameworks: [pod, pod]}", ["pod"], None),
        ("{frameworks: [Job]}", ["batch/job"], "did you mean batch/job?"),
        ("{frameworks: [pod, trainer.kubeflow.org/trainjob]}", ["pod"], "no such kind is shipped"),
        ("{frameworks: pod}", ["batch/job"], "it is not a list"),
        ("{externalFrameworks: [A.v1.example.com]}", ["batch/job"], "externalFrameworks"),
        ("7", ["batch/job"], "integrations"),
    ],
)
def test_whatever_an_earlier_release_took_for_integrations_is_still_valid(written, enabled, notice):
    settings, ignored = parse_settings(f"integrations: {written}")
    assert list(Registry(settings.integrations).enabled) == enabled
    assert [notice in each for each in ignored] == [True] * bool(notice)


def test_a_kind_may_share_its_name_with_another():
    volcano = CREW_DECLARATION.replace("example.com", "batch.volcano.sh").replace("Crew", "Job")
    registry = Registry(parse_settings(f"integrations:{volcano}")[0].integrations)
    assert list(registry.enabled) == ["batch/job", "batch.volcano.sh/job"]
