import pytest

from tests.support.world import World
from visibility.model.core.shape import parse_shape
from visibility.workload.pod_requests import InvalidResourcesError, pod_requests


def container(request=None, limit=None, sidecar=False, resource="cpu"):
    resources = {
        "requests": {resource: request} if request else {},
        "limits": {resource: limit} if limit else {},
    }
    return {"resources": resources, "restartPolicy": "Always" if sidecar else None}


def requests(spec, limits=(), settings=""):
    """Each of `limits` is a LimitRange of its own."""
    runtime = {"kind": "RuntimeClass", "metadata": {"name": "vm"}}
    limit_ranges = (
        {"kind": "LimitRange", "metadata": {"name": f"limits-{i}", "namespace": "ns"}}
        | {"spec": {"limits": [item]}}
        for i, item in enumerate(limits)
    )
    world = World(
        runtime | {"overhead": {"podFixed": {"cpu": "250m"}}},
        *limit_ranges,
        settings=settings,
    )
    return pod_requests(world.snapshot, "ns", parse_shape(spec))


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [container("1"), container(limit="2")]}, 3000),
        ({"containers": [container("1")], "initContainers": [container("3")]}, 3000),
        ({"containers": [container("2")], "initContainers": [container("1", sidecar=True)]}, 3000),
        ({"initContainers": [container("1", sidecar=True), container("3")]}, 4000),
        ({"initContainers": [container("3"), container("1", sidecar=True)]}, 3000),
        ({"containers": [container("1")], "resources": {"requests": {"cpu": "5"}}}, 5000),
        ({"containers": [container()], "resources": {"limits": {"cpu": "5"}}}, 5000),
        ({"containers": [container("1")], "runtimeClassName": "vm"}, 1250),
        ({"containers": [container("1")], "runtimeClassName": "vm", "overhead": {"cpu": 1}}, 2000),
        ({"containers": [container("400u"), container("400u")]}, 2),
    ],
)
def test_a_pod_costs_what_the_scheduler_will_count(spec, millicores):
    assert requests(spec) == {"cpu": millicores}


DEFAULTS = {"type": "Container", "default": {"cpu": "4"}, "defaultRequest": {"cpu": "1"}}


@pytest.mark.parametrize(
    ("given", "millicores"),
    [
        (container(), 1000),
        (container("2"), 2000),
        # The pod gets its own limit as its request; charging the default would undercharge it.
        (container(limit="3"), 3000),
    ],
)
def test_a_limit_range_fills_in_what_is_missing(given, millicores):
    assert requests({"containers": [given]}, [DEFAULTS]) == {"cpu": millicores}


@pytest.mark.parametrize(
    ("containers", "limits", "message"),
    [
        ([container("2", "1")], [], "more than its limit of 1"),
        ([container("5")], [DEFAULTS], "more than its limit of 4"),
        ([container("1")], [{"type": "Container", "min": {"cpu": "2"}}], "minimum of 2"),
        ([container("2")] * 2, [{"type": "Pod", "max": {"cpu": "3"}}], "the pod asks for 4 cpu"),
        ([container("1", resource="pods")], [], "may not request"),
    ],
)
def test_a_pod_that_could_not_be_created_is_refused(containers, limits, message):
    with pytest.raises(InvalidResourcesError, match=message):
        requests({"containers": containers}, limits)


def defaults(request=None, limit=None):
    given = container(request, limit)["resources"]
    return {"type": "Container", "defaultRequest": given["requests"], "default": given["limits"]}


@pytest.mark.parametrize(
    ("containers", "millicores"),
    [
        ([container()], 4000),
        ([container("1")], 1000),
        ([container("0")], 0),
        # Only Kubernetes 1.37 and later, and those that ignore the pod's limit, make this pod.
        ([container("1"), container()], 1100),
    ],
)
def test_a_pods_limit_is_its_request_unless_a_container_itself_asks(containers, millicores):
    spec = {"containers": containers, "resources": {"limits": {"cpu": "4"}}}
    assert requests(spec, [defaults("100m")]) == {"cpu": millicores}


def test_a_pod_requests_all_the_huge_pages_of_its_limit():
    pages = "hugepages-2Mi"
    spec = {
        "containers": [container(limit="2Mi", resource=pages)],
        "resources": {"limits": {pages: "8Mi"}},
    }
    assert requests(spec, [{"type": "Pod", "max": {pages: "4Mi"}}]) == {pages: 8 << 20}


@pytest.mark.parametrize("side", ["requests", "limits"])
def test_containers_must_fit_into_their_pod(side):
    spec = {"containers": [container()] * 2, "resources": {side: {"cpu": "1"}}}
    with pytest.raises(InvalidResourcesError, match="request 2 cpu, more than the 1 of the whole"):
        requests(spec, [defaults("1")])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("given", "limits", "millicores"),
    [
        (container(), [defaults("1"), defaults("3")], 3000),
        (container(), [defaults("1", "2"), defaults("3", "4")], 3000),
        (container("3"), [defaults("1", "2"), defaults("1", "4")], 3000),
        # The request of 3 would meet the other's limit, so no pod ever has it.
        (container(), [defaults("1", "2"), defaults("3")], 1000),
    ],
)
def test_of_several_limit_ranges_the_costliest_that_makes_a_pod_counts(
    given, limits, millicores, order
):
    assert requests({"containers": [given]}, limits[::order]) == {"cpu": millicores}


def test_a_pod_level_request_that_a_cluster_may_ignore_does_not_hide_a_default():
    spec = {"containers": [container()], "resources": {"requests": {"cpu": "2"}}}
    assert requests(spec, [defaults("1"), defaults("3")]) == {"cpu": 3000}


def test_settings_exclude_and_transform_resources():
    asked = {"cpu": "1", "example.com/dongle": "1", "vendor/slice": "2", "vendor/memory": "10"}
    settings = """
        resources:
          excludeResourcePrefixes: [example.com/]
          transformations:
            - {input: vendor/slice, outputs: {credits: 3}}
            - input: vendor/memory
              strategy: Replace
              multiplyBy: vendor/slice
              outputs: {credits: 1}
    """
    spec = {"containers": [{"resources": {"requests": asked}}]}
    assert requests(spec, settings=settings) == {"cpu": 1000, "vendor/slice": 2, "credits": 26}
