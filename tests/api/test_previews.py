"""Previews of Jobs as people save them."""

import copy

import msgspec
import pytest

from apiservice import StatusError
from tests.insight.served import Served
from tests.support import frameworks, objects
from tests.support.objects import job, merged, pod_template
from tests.support.world import World
from visibility.api.models.positions import QueuePreviewStatus
from visibility.model import names
from visibility.model.names import Mode


@pytest.fixture
def served():
    return Served(World.with_queue(2))


async def test_a_job_that_fits_would_start_and_nothing_is_stored(served):
    status = await served.preview(job("new", template=pod_template(requests={"cpu": 0.5})))
    msgspec.convert(status, QueuePreviewStatus)
    assert (status["wouldStart"], status["phase"]) == (True, "Admitted")
    assert status["assignments"] == [
        {"podSet": "main", "count": 1, "flavors": {"cpu": "default"}, "usage": {"cpu": "500m"}}
    ]
    assert (await served.list())["items"] == []


async def test_a_job_that_waits_is_given_its_place(served):
    high = objects.priority_class("high", 5)
    served.world.submit(high, job("running", 2), job("waiting"))
    last, first = [await served.preview(job("new", priority=p)) for p in (None, "high")]
    assert (last["wouldStart"], last["positionInClusterQueue"]) == (False, 1)
    assert (first["positionInClusterQueue"], first["pendingInClusterQueue"]) == (0, 2)


async def test_victims_are_counted():
    world = World.with_queue(2, preemption={"withinClusterQueue": "LowerPriority"})
    world.submit(objects.priority_class("high", 5), job("a"), job("b"))
    status = await Served(world).preview(job("new", 2, priority="high"))
    assert (status["wouldStart"], status["victims"]) == (True, 2)
    assert status["reason"] == "WaitingForPreemptedWorkloads"


async def test_defaults_are_those_of_kube_apiserver(served):
    saved = job("new")
    saved["spec"]["template"]["metadata"] = {"labels": saved["metadata"]["labels"]}
    saved["spec"]["parallelism"] = None
    saved |= {"metadata": {"generateName": "new-", "creationTimestamp": None}, "status": {}}
    status = await served.preview(saved, "ns")
    assert (status["localQueueName"], status["requests"]) == ("lq", {"cpu": "1"})


async def test_an_exported_job_earns_no_place_with_its_stamp(served):
    served.world.submit(job("running", 2), job("waiting"))
    stamp = {names.SUBMITTED_AT_ANNOTATION: "2020-01-01T00:00:00.000000Z"}
    status = await served.preview(job("waiting", annotations=stamp))
    assert status["positionInClusterQueue"] == 1
    assert status["warnings"] == ["a Job named waiting exists already"]


async def test_what_the_webhook_would_refuse_would_not_start(served):
    status = await served.preview(job("new", annotations={names.MIN_PARALLELISM_ANNOTATION: "3"}))
    assert (status["wouldStart"], status["reason"]) == (False, "Refused")
    assert "must be less than" in status["message"]


async def test_a_missing_priority_class_gives_no_place(served):
    status = await served.preview(job("new", priority="none"))
    assert (status["wouldStart"], status["reason"]) == (False, "Misconfigured")
    assert "positionInClusterQueue" not in status


@pytest.mark.parametrize("suspend", [False, True])
async def test_a_job_without_a_queue_is_not_queued(served, suspend):
    status = await served.preview(job("new", 99, queue=None, suspend=suspend))
    assert status["wouldStart"] is not suspend
    assert "would not be queued" in status["warnings"][0]


async def test_beside_kueue_the_local_queue_named_default_takes_it():
    queues = (objects.flavor(), objects.cluster_queue(), objects.local_queue("default"))
    status = await Served(World(*queues, mode=Mode.OBSERVE)).preview(job("new", 99, queue=None))
    assert (status["localQueueName"], status["reason"]) == ("default", "ExceedsMaxQuota")


@pytest.mark.parametrize(
    ("patch", "complaint"),
    [
        ({"kind": "CronJob"}, "spec.job.kind"),
        ({"spec": None}, "missing required field `spec`"),
        ({"spec": {"parallelism": -1}}, "spec.job.spec.parallelism"),
        ({"spec": {"completions": 2**31}}, "spec.job.spec.completions"),
        ({"metadata": {"namespace": "other"}}, "must be 'ns'"),
        ({"metadata": {"labels": {"tier": 1}}}, "spec.job.metadata.labels"),
        ({"metadata": {"labels": {"tier": "\x1b[2J"}}}, "'tier' has an invalid value"),
        ({"spec": {"template": {"spec": {"containers": []}}}}, "spec.containers"),
        ({"spec": {"template": pod_template("lots")}}, "'lots' is not a quantity"),
        ({"spec": {"template": pod_template(tolerations=[{"key": "a"}] * 9000)}}, "more than"),
    ],
)
async def test_what_is_not_a_job_gets_422_with_the_field(served, patch, complaint):
    with pytest.raises(StatusError) as refusal:
        await served.preview(merged(job("new"), patch), "ns")
    assert refusal.value.code == 422
    assert complaint in refusal.value.message


def paths(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from paths(child, (*path, key))


async def test_no_value_in_any_field_gives_a_server_error(served):
    term = {"matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    template = pod_template(
        affinity={"nodeAffinity": required},
        tolerations=[{"key": "a", "tolerationSeconds": 1}],
        nodeSelector={"a": "b"},
        initContainers=[{"resources": {"limits": {"cpu": 1}}, "restartPolicy": "Always"}],
        priorityClassName="",
        overhead={"cpu": 1},
    )
    original, codes = job("new", template=template, completions=2, suspend=True), set()
    for path in paths({"job": original}):
        for value in (None, True, 0, -1, 2**63, 1e308, "", "é" * 300, [], [None], {}, {"": []}):
            parent = body = {"job": copy.deepcopy(original)}
            for key in path[:-1]:
                parent = parent[key]
            parent[path[-1] if path else "job"] = value
            try:
                msgspec.convert(await served.preview(body["job"], "ns"), QueuePreviewStatus)
                codes.add(201)
            except StatusError as error:
                codes.add(error.code)
    assert codes == {201, 422}


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize(
    ("make", "pods"),
    [
        (frameworks.pod, 1),
        (frameworks.stateful_set, 1),
        (frameworks.job_set, 5),
        (frameworks.crew, 3),
    ],
)
async def test_other_kinds_are_previewed_alike_in_both_modes(mode, make, pods):
    basics = (objects.namespace("ns"), objects.flavor(), objects.local_queue())
    world = World(*basics, objects.cluster_queue(cpu=5), mode=mode, settings=frameworks.EVERY_KIND)
    status = await Served(world).preview(make("it"))
    assert (status["wouldStart"], sum(a["count"] for a in status["assignments"])) == (True, pods)
    world.submit(objects.workload("running", 5))
    status = await Served(world).preview(make("it"))
    assert (status["reason"], status["positionInClusterQueue"]) == ("WaitingForQuota", 0)


async def test_a_kind_that_is_off_would_not_be_queued(served):
    status = await served.preview(frameworks.pod("it", 20))
    assert status["warnings"] == [
        "the Pod would not be queued: the setting integrations.frameworks does not list pod"
    ]
