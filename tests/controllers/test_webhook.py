"""Both webhooks in turn, as kube-apiserver calls them."""

import base64

import orjson
import pytest

from tests.support import objects
from tests.support.objects import merged
from tests.support.world import World
from visibility.cache.cache import Cache
from visibility.controllers.webhook.handler import JobWebhook
from visibility.controllers.webhook.lookups import Lookups
from visibility.controllers.webhook.review import MalformedReviewError
from visibility.controllers.webhook.stamps import Stamps
from visibility.jobframework.scope import namespace_labels
from visibility.model import names
from visibility.model.times import parse_micros

STAMP, OLD_STAMP = names.SUBMITTED_AT_ANNOTATION, "2026-01-01T00:00:00.000000Z"
RUNNING = {"spec": {"suspend": False}}
MINIMUM = names.MIN_REQUESTS_ANNOTATION
POD_LEVEL = {"spec": {"template": {"spec": {"resources": {"requests": {"cpu": "2"}}}}}}


def label(key, value):
    return {"metadata": {"labels": {key: value}}}


def annotation(key, value):
    return {"metadata": {"annotations": {key: value}}}


def requests(**amounts):
    return {"spec": {"template": objects.pod_template(requests=amounts)}}


def containers(*requests):
    listed = [{"name": f"c{i}", "resources": {"requests": r}} for i, r in enumerate(requests)]
    return {"spec": {"template": {"spec": {"containers": listed}}}}


async def review(old, new, user="alice", manager="kubectl", world=None):
    """The Job as it would be stored, and the message if it is refused."""
    return (await review_with_warnings(old, new, user, manager, world))[:2]


async def review_with_warnings(old, new, user="alice", manager="kubectl", world=None):
    async def untrusted(user_info, access):
        return False

    async def read_namespace(path):
        labels = namespace_labels(world.snapshot, path.rpartition("/")[2])
        return {"metadata": {"labels": dict(labels)}}

    world = world or World(objects.namespace("ns"), objects.namespace("kube-system"))
    webhook = JobWebhook(
        world.snapshot, "server", Lookups(world.snapshot, untrusted, read_namespace)
    )
    request = {
        "uid": "1",
        "namespace": new["metadata"]["namespace"],
        "oldObject": old,
        "object": new,
    }
    request |= {"userInfo": {"username": user}, "options": {"fieldManager": manager}}
    mutated = (await webhook.mutate({"request": request}))["response"]
    for operation in orjson.loads(base64.b64decode(mutated.get("patch", "W10="))):
        _, section, field = operation["path"].split("/")
        new = new | {section: new[section] | {field: operation["value"]}}
    answer = (await webhook.validate({"request": request | {"object": new}}))["response"]
    return new, None if answer["allowed"] else answer["status"]["message"], mutated["warnings"]


def stored(*patches):
    job = objects.job("j", 2, parallelism=4, suspend=True, annotations={STAMP: OLD_STAMP})
    for patch in patches:
        job = merged(job, patch)
    return job


@pytest.mark.parametrize(
    ("patch", "refusal"),
    [
        (label(names.QUEUE_LABEL, "Main"), "not a lower-case DNS name"),
        (label(names.MAX_EXECUTION_TIME_LABEL, "0"), "not a positive"),
        (annotation(names.MIN_PARALLELISM_ANNOTATION, "two"), "not a positive"),
        (annotation(names.MIN_PARALLELISM_ANNOTATION, "4"), "must be less than"),
        (annotation(names.EQUAL_COMPLETIONS_ANNOTATION, "true"), "needs an Indexed Job"),
        (annotation(MINIMUM, ""), "not RESOURCE=QUANTITY"),
        (annotation(MINIMUM, "cpu=lots"), "not a quantity"),
        (annotation(MINIMUM, "gpu=1"), "not a resource"),
        (annotation(MINIMUM, "cpu=0"), "more than 0"),
        (annotation(MINIMUM, "cpu=3"), "more than the container's request of 2"),
        (annotation(MINIMUM, "cpu=1,main:cpu=1"), "given twice"),
        (annotation(MINIMUM, "other:cpu=1"), "no container 'other'"),
        (annotation(MINIMUM, "memory=1Gi"), "does not request memory"),
        (annotation(MINIMUM, "nvidia.com/gpu=0.5"), "not a multiple of 1"),
        (annotation(MINIMUM, "cpu=1," * 9), "at most 8"),
        (annotation(MINIMUM, "cpu=1") | containers({"cpu": "2"}, {}), "name one of the pod's"),
        (annotation(MINIMUM, "cpu=1") | POD_LEVEL, "for the whole pod"),
    ],
)
async def test_an_invalid_job_is_refused_with_the_fields_name(patch, refusal):
    _, message = await review(None, stored(patch))
    (field,) = next(iter(patch["metadata"].values()))
    assert refusal in message
    assert field in message


@pytest.mark.parametrize(
    ("patch", "restamped"),
    [
        (requests(cpu="3"), True),
        (requests(cpu="1", memory="1Gi"), True),
        (requests(), True),
        (requests(cpu="1"), False),
        (annotation(MINIMUM, "cpu=1"), False),
        (annotation(MINIMUM, "cpu=1") | requests(cpu="3"), True),
        ({"spec": {"parallelism": 5}}, True),
        ({"spec": {"parallelism": 1}}, False),
        (label(names.QUEUE_LABEL, "other"), True),
        (label(names.PRIORITY_CLASS_LABEL, "high"), False),
        ({"spec": {"template": {"spec": {"nodeSelector": {"pool": "a"}}}}}, False),
    ],
)
async def test_only_growing_or_moving_a_waiting_job_stamps_it_anew(patch, restamped):
    job, message = await review(stored(), stored(patch))
    assert (message, job["metadata"]["annotations"][STAMP] != OLD_STAMP) == (None, restamped)


async def test_dropping_one_containers_request_is_growth_even_if_another_keeps_its_own():
    one = {"cpu": "1"}
    job, _ = await review(stored(containers(one, one)), stored(containers(one, {})))
    assert job["metadata"]["annotations"][STAMP] != OLD_STAMP


PRIORITY = label(names.PRIORITY_CLASS_LABEL, "low")
GATED = annotation(names.GATES_ANNOTATION, "a.example/x,b.example/y")
PARTIAL = annotation(names.MIN_PARALLELISM_ANNOTATION, "1")
FINISHED = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}


@pytest.mark.parametrize(
    ("state", "patch", "allowed"),
    [
        ([RUNNING], PRIORITY, False),
        ([RUNNING, PRIORITY], label(names.PRIORITY_CLASS_LABEL, "high"), True),
        ([PRIORITY], label(names.PRIORITY_CLASS_LABEL, None), False),
        ([RUNNING], label(names.MAX_EXECUTION_TIME_LABEL, "9"), False),
        ([], label(names.MAX_EXECUTION_TIME_LABEL, "9"), True),
        ([GATED], annotation(names.GATES_ANNOTATION, "b.example/y"), True),
        ([RUNNING], annotation(MINIMUM, "cpu=1"), False),
        ([annotation(MINIMUM, "cpu=1")], requests(cpu="1"), True),
        ([annotation(MINIMUM, "cpu=1")], requests(cpu="500m"), False),
        ([RUNNING], {"spec": {"parallelism": 2}}, True),
        ([RUNNING, PARTIAL], {"spec": {"parallelism": 2}}, False),
        ([RUNNING, label(names.QUEUE_LABEL, None)], label(names.QUEUE_LABEL, "lq"), False),
        ([RUNNING, FINISHED], label(names.QUEUE_LABEL, None), True),
        ([{"metadata": {"namespace": "kube-system"}}], RUNNING, True),
    ],
)
async def test_what_may_change_when(state, patch, allowed):
    _, message = await review(stored(*state), stored(*state, patch))
    assert (message is None) is allowed, message


@pytest.mark.parametrize(
    ("user", "manager", "resumed"),
    [("server", names.APP, True), ("server", "kubectl", False), ("alice", names.APP, False)],
)
async def test_only_the_server_resumes_a_job(user, manager, resumed):
    job, message = await review(stored(), stored(RUNNING), user, manager)
    assert (message, job["spec"]["suspend"]) == (None, not resumed)


SUSPENDED = {"spec": {"suspend": True}}
BY_DEFAULT = label(names.QUEUE_LABEL, "default")


@pytest.mark.parametrize(
    ("state", "patch", "warning"),
    [
        ([], RUNNING, "resumed when it is admitted"),
        ([], {"spec": {"suspend": None}}, "resumed when it is admitted"),
        ([RUNNING], SUSPENDED, "set spec.active to false"),
        ([], annotation(STAMP, "2001-01-01T00:00:00.000000Z"), "cannot be edited"),
        ([], annotation(names.COVERED_BY_ANNOTATION, "x"), "cannot be edited"),
        ([], GATED, "gates can only be removed"),
        ([annotation(names.GATES_ANNOTATION, "b.example/y")], GATED, "gates can only be removed"),
        ([], annotation(STAMP, None), None),
        ([], {"metadata": {"annotations": None}}, None),
        ([BY_DEFAULT], label(names.QUEUE_LABEL, None), None),
    ],
)
async def test_our_values_are_kept_with_a_warning_where_the_user_may_have_meant_it(
    state, patch, warning
):
    old = stored(*state)
    job, message, warnings = await review_with_warnings(old, stored(*state, patch))
    assert (job, message) == (old, None)
    assert [warning in text for text in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("change", "stops"),
    [
        ({"spec": {"parallelism": 5}}, True),
        (label(names.QUEUE_LABEL, "other"), True),
        (annotation(MINIMUM, "cpu=1"), True),
        ({"spec": {"parallelism": 2}}, False),
        (label("version", "2"), False),
    ],
)
async def test_a_changed_manifest_stops_a_job_only_if_the_change_needs_that(change, stops):
    job, message = await review(stored(RUNNING), stored(change))
    assert (message, job["spec"]["suspend"]) == (None, stops)
    assert merged(job, change) == job


@pytest.mark.parametrize("later", [{}, SUSPENDED, FINISHED], ids=["runs", "stops", "finished"])
@pytest.mark.parametrize("smaller", [PARTIAL, annotation(MINIMUM, "cpu=250m")])
async def test_a_job_that_started_smaller_and_on_a_flavor_stays_as_it_is(smaller, later):
    world = World.with_queue(2)
    flavor = {"nodeLabels": {"pool": "a"}, "tolerations": [{"key": "a", "operator": "Exists"}]}
    world.patch("ResourceFlavor", "default", {"spec": flavor})
    pod = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "own", "operator": "Exists"}]}
    manifest = objects.job(
        "j", template=objects.pod_template(1, **pod), parallelism=4, suspend=True
    )
    world.queue_job(merged(manifest, smaller))
    world.patch("Workload", world["j"].name, annotation(names.SHRINKABLE_ANNOTATION, "true"))
    world.settle()
    waiting, started = world.documents["Job", "ns", "j"], world.start_patch(world["j"])
    assert sum(world["j"].usage.values()) == 2000

    old = merged(started, later)
    job, message = await review(old, waiting | {"status": old.get("status")}, world=world)
    assert message is None
    assert job["metadata"] == old["metadata"]
    assert job["spec"] == old["spec"] | (SUSPENDED["spec"] if later else {})


async def test_our_own_writes_take_no_field_from_the_users_manager():
    def managed(*managers):
        return {"metadata": {"managedFields": [{"manager": name} for name in managers]}}

    old, new = stored(managed("argocd")), stored(RUNNING, managed(names.APP))
    job, _ = await review(old, new, "server", names.APP)
    assert job == stored(RUNNING, managed("argocd"))


async def test_managed_fields_too_deep_to_encode_do_not_keep_us_from_stopping_a_job():
    deep = orjson.loads(b'{"f:a":' * 500 + b"{}" + b"}" * 500)
    old = stored(RUNNING)
    old["metadata"]["managedFields"] = [{"manager": "x", "fieldsV1": deep}]
    new = old | {"spec": old["spec"] | SUSPENDED["spec"]}
    job, message = await review(old, new, "server", names.APP)
    assert (job["spec"]["suspend"], message) == (True, None)


@pytest.mark.parametrize(("step_back", "follows"), [(0.5, False), (86_400, True)])
def test_stamps_rise_through_a_small_step_of_the_clock_and_follow_a_large_one(
    monkeypatch, step_back, follows
):
    source, stamps = Stamps(), []
    for seconds in (1_800_000_000 + step_back, 1_800_000_000):
        monkeypatch.setattr("time.time_ns", lambda seconds=seconds: int(seconds * 10**9))
        stamps.append(parse_micros(source.next()))
    assert stamps[1] == (1_800_000_000 * 10**6 if follows else stamps[0] + 1)


NULL_SPEC = {"uid": "1", "namespace": "ns", "userInfo": {"username": "a"}}
NULL_SPEC["object"] = objects.job("job") | {"spec": None}


@pytest.mark.parametrize(
    "body", [{}, {"request": []}, {"request": {"object": {"metadata": 1}}}, {"request": NULL_SPEC}]
)
async def test_a_body_that_is_no_review_is_refused(body):
    with pytest.raises(MalformedReviewError):
        await JobWebhook(Cache().snapshot, "server", None).mutate(body)


LIMITED = {"metadata": {"labels": {names.QUEUE_LABEL: None, "app": "batch"}}}
UNLIMITED = label("app", None)
UNSTAMPED = annotation(STAMP, None)


@pytest.mark.parametrize(
    ("state", "patch", "outcome"),
    [
        (None, RUNNING, "held anew"),
        ([], RUNNING, "held"),
        ([], {"spec": {"parallelism": 9}}, "held"),
        ([RUNNING], {"spec": {"parallelism": 9}}, "runs"),
        ([RUNNING], label(names.QUEUE_LABEL, "lq"), "refused"),
        ([], label(names.QUEUE_LABEL, "lq"), "held anew"),
        # Paused before the limit existed.
        ([UNSTAMPED], RUNNING, "held anew"),
        ([UNSTAMPED], label("note", "x"), "paused"),
        # Its stamp was written while the webhook was not looking.
        ([UNLIMITED], label("app", "batch"), "held anew"),
        ([UNLIMITED, RUNNING], label("app", "batch"), "runs unstamped"),
    ],
)
async def test_a_job_under_a_limit(state, patch, outcome):
    world = World(objects.namespace("ns"), objects.limit())
    old = None if state is None else stored(LIMITED, *state)
    job, message = await review(old, stored(LIMITED, *(state or ()), patch), world=world)
    stamp = job["metadata"]["annotations"].get(STAMP)
    if job["spec"]["suspend"]:
        seen = {None: "paused", OLD_STAMP: "held"}.get(stamp, "held anew")
    else:
        seen = "runs" if stamp else "runs unstamped"
    assert ("refused" if message else seen) == outcome


@pytest.mark.parametrize(
    ("namespace_labels", "local_queue", "given", "queue", "sent_to"),
    [
        ({names.DEFAULT_QUEUE_LABEL: "main"}, {}, None, "main", "main"),
        ({names.DEFAULT_QUEUE_LABEL: "main"}, {}, "other", "other", None),
        ({}, {}, None, "default", None),
        ({}, {}, "main", "main", None),
        ({}, {"stopPolicy": "Hold"}, None, None, None),
    ],
)
async def test_which_queue_a_new_job_gets(namespace_labels, local_queue, given, queue, sent_to):
    default = objects.local_queue("default", **local_queue)
    world = World(objects.namespace("ns", **namespace_labels), default)
    claimed = {names.SENT_TO_ANNOTATION: "main"} if given else {}
    job, _ = await review(None, objects.job("j", queue=given, annotations=claimed), world=world)
    metadata = job["metadata"]
    assert metadata["labels"].get(names.QUEUE_LABEL) == queue
    assert metadata["annotations"].get(names.SENT_TO_ANNOTATION) == sent_to
    assert job["spec"].get("suspend", False) is bool(queue)
