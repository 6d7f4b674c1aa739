import pytest

from tests.support.world import World
from visibility.admission.totals import InvalidResourcesError, pod_requests
from visibility.model.shape import parse_shape


def container(request=None, limit=None, sidecar=False, resource="cpu"):
    resources = {
        "requests": {resource: request} if request else {},
        "limits": {resource: limit} if limit else {},
    }
    return {"resources": resources, "restartPolicy": "Always" if sidecar else None}


def requests(spec, limits=(), settings=""):
    runtime = {"kind": "RuntimeClass", "metadata": {"name": "vm"}}
    limit_range = {"kind": "LimitRange", "metadata": {"name": "limits", "namespace": "ns"}}
    world = World(
        runtime | {"overhead": {"podFixed": {"cpu": "250m"}}},
        limit_range | {"spec": {"limits": list(limits)}},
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
        ({"containers": [container("400u"), container("400u")]}, 1),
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
