"""Which Jobs the webhook is called for."""

import itertools

import pytest

from tests.support import frameworks, objects
from tests.support.world import World
from visibility.controllers.webhook import registration
from visibility.install.manifests import load
from visibility.jobframework import scope
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.model import names
from visibility.model.frameworks.shipped import FRAMEWORKS
from visibility.model.selectors import matches, parse_selector

(SHIPPED,) = next(
    manifest.body["webhooks"]
    for manifest in load(names.Mode.ADMIT)
    if manifest.kind.name == "MutatingWebhookConfiguration"
)
NAMESPACES = {
    "plain": {},
    "opted": {"queued": "yes"},
    "sent": {"queued": "yes", names.DEFAULT_QUEUE_LABEL: "main"},
    "with-default": {},
    "limited": {"queued": "yes"},
    "kube-system": {"queued": "yes", names.DEFAULT_QUEUE_LABEL: "main"},
}


def entries(world):
    wanted = registration.coverage(world.snapshot).entries
    every = registration.webhooks(world.snapshot, SHIPPED, wanted, mutating=True)
    # That for CronJobs sees them all, and holds none.
    return [entry for entry in every if entry["failurePolicy"] == "Fail"]


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "manageJobsWithoutQueueName: true",
        "managedJobsNamespaceSelector: {}",
        "manageJobsWithoutQueueName: true\n"
        "managedJobsNamespaceSelector: {matchLabels: {queued: 'yes'}}",
    ],
)
def test_the_webhook_is_called_for_exactly_the_jobs_that_would_be_managed(settings):
    world = World(
        *(objects.namespace(name, **labels) for name, labels in NAMESPACES.items()),
        objects.local_queue("default", namespace="with-default"),
        objects.limit("own", namespace="limited"),
        objects.limit(
            "all",
            namespace=None,
            selector={"matchLabels": {"app": "etl"}},
            namespaceSelector={"matchLabels": {"queued": "yes"}},
        ),
        settings=settings,
    )
    outcomes = set()
    for name in NAMESPACES:
        namespace = scope.namespace_labels(world.snapshot, name)
        for labels in ({}, {"app": "batch"}, {"app": "etl"}, {names.QUEUE_LABEL: "lq"}):
            job = BatchJob.parse(objects.job("j", queue=None, namespace=name, labels=labels))
            job = scope.with_default_queue(world.snapshot, job, namespace)
            called = any(
                matches(parse_selector(entry["objectSelector"]), labels)
                and matches(parse_selector(entry["namespaceSelector"]), namespace)
                for entry in entries(world)
            )
            assert called is (scope.managed_by(world.snapshot, job, namespace) is not None), (
                name,
                labels,
            )
            assert not (called and name == "kube-system")
            outcomes.add(called)
    assert outcomes == {True, False}


def test_the_default_settings_leave_the_shipped_entry_as_it_is():
    assert entries(World())[0] == SHIPPED


def test_a_system_namespace_is_managed_only_if_it_is_named():
    settings = (
        "managedJobsNamespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}"
    )
    cache = World(settings=settings).cache
    system = scope.namespace_labels(cache.snapshot, "kube-system")
    assert scope.in_scope(cache.snapshot, system, BatchJob.parse(objects.job("it")))


def test_tenants_cannot_grow_the_configuration_without_bound_or_crowd_out_the_admin():
    def own(index):
        return objects.limit(namespace=f"n{index}", selector={"matchLabels": {"n": str(index)}})

    world = World(*map(own, range(300)), objects.limit("admin", namespace=None))
    covered = registration.coverage(world.snapshot).limits
    assert len(covered) == registration.MOST_LIMIT_ENTRIES
    assert world.snapshot.limits.find(("", "admin")).coverage in covered


def test_a_limit_that_kube_apiserver_would_refuse_as_a_selector_gets_no_entry():
    world = World(objects.limit(selector={"matchLabels": {"a" * 64: "b"}}))
    assert "spec.selector" in world.snapshot.limits.find(("ns", "few")).problem
    assert entries(world) == entries(World())


def test_one_namespaces_huge_selectors_leave_room_for_a_later_one():
    def huge(index):
        values = [f"{index}-{n:060}" for n in range(32)]
        expressions = [{"key": f"k{k}", "operator": "In", "values": values} for k in range(8)]
        return objects.limit(f"l{index}", selector={"matchExpressions": expressions})

    world = World(*map(huge, range(16)), objects.limit(namespace="tidy"))
    tidy = world.snapshot.limits.find(("tidy", "few"))
    assert registration.coverage(world.snapshot).limits == {tidy.coverage}


def test_a_limit_on_a_label_that_workloads_do_not_carry_is_invalid():
    world = World(objects.limit(perLabel="applyset.kubernetes.io/part-of"))
    assert "does not carry the label" in world.snapshot.limits.find(("ns", "few")).problem
    assert entries(world) == entries(World())


def is_called(world, document):
    where = scope.namespace_labels(world.snapshot, document["metadata"]["namespace"])
    return any(
        matches(parse_selector(entry["objectSelector"]), document["metadata"]["labels"])
        and matches(parse_selector(entry["namespaceSelector"]), where)
        and any(
            f"{document['kind'].lower()}s" in rule["resources"] for rule in entry.get("rules", ())
        )
        for entry in entries(world)
    )


@pytest.mark.parametrize(
    "kinds", ["batch/job", "pod", "deployment, jobset.x-k8s.io/jobset", ", ".join(FRAMEWORKS)]
)
@pytest.mark.parametrize(
    "settings",
    [
        "",
        "manageJobsWithoutQueueName: true",
        "manageJobsWithoutQueueName: true\nmanagedJobsNamespaceSelector:\n  matchExpressions:\n"
        "    - {key: kubernetes.io/metadata.name, operator: In, values: [plain, kube-system]}",
    ],
)
def test_it_is_called_for_exactly_the_objects_of_other_kinds_that_would_be_managed(kinds, settings):
    world = World(
        *(objects.namespace(name, **labels) for name, labels in NAMESPACES.items()),
        objects.namespace(names.NAMESPACE),
        objects.limit("all", namespace="limited", selector={}),
        settings=f"integrations: {{frameworks: [{kinds}]}}\n{settings}",
    )
    makers = (objects.job, frameworks.pod, frameworks.deployment, frameworks.job_set)
    outcomes = set()
    for make, namespace, queue in itertools.product(
        makers, (*NAMESPACES, names.NAMESPACE), ("lq", None)
    ):
        document = make("it", namespace=namespace, queue=queue)
        document["metadata"].setdefault("labels", {})
        where = scope.namespace_labels(world.snapshot, namespace)
        job = world.store.registry.adapter_for(document).parse(document)
        job = scope.with_default_queue(world.snapshot, job, where)
        is_managed = scope.managed_by(world.snapshot, job, where) is not None
        assert is_called(world, document) == is_managed, document["metadata"]
        assert not (is_managed and not job.suspend_path and namespace in names.UNMANAGED_NAMESPACES)
        outcomes.add(is_managed)
    assert outcomes == {True, False}
