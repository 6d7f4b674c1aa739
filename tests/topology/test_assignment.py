"""Which domains a pod set gets, whom it preempts for them, and what it is told."""

import pytest

from tests.insight.served import Served
from tests.support import objects, on_nodes
from tests.support.racks import hosts, job, node, racks, request
from tests.support.world import World
from visibility.model.core.nodes import HOSTNAME
from visibility.model.kueue import topology
from visibility.model.kueue.topology import TopologyAssignment
from visibility.scheduler.topology.ranks import releases
from visibility.scheduler.topology.replacement import without_host

PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}
SIZES = {"a1x": 2, "a1y": 2, "a2x": 3, "b3x": 1, "b3y": 1, "b3z": 1, "b4x": 2}


@pytest.mark.parametrize(
    ("pods", "asked", "expected"),
    [
        (2, {"required": "rack"}, {"b4x": 2}),
        (4, {"required": "rack"}, {"a1x": 2, "a1y": 2}),
        (5, {"required": "rack"}, None),
        (5, {"preferred": "rack"}, {"b3x": 1, "b3y": 1, "b3z": 1, "b4x": 2}),
        (9, {"preferred": "rack"}, {"a1x": 2, "a1y": 2, "a2x": 3, "b4x": 2}),
        (3, {"required": HOSTNAME}, {"a2x": 3}),
        (4, {}, {"b3x": 1, "b3y": 1, "b3z": 1, "a1x": 1}),
        (4, {"required": "block", "slices": (HOSTNAME, 2)}, {"a1x": 2, "a1y": 2}),
        (8, {"required": "block", "slices": (HOSTNAME, 2)}, None),
        (6, {"slices": ("rack", 3)}, {"a1x": 2, "a1y": 1, "a2x": 3}),
        (3, {"required": "block", "slices": (HOSTNAME, 2)}, {"a1x": 2, "a1y": 1}),
    ],
)
def test_domains(pods, asked, expected):
    world = racks(SIZES)
    world.submit(job("it", pods, **asked))
    assert hosts(world, "it") == expected


def test_other_pods_take_room_and_so_do_assigned_ones_bound_or_not():
    world = racks({"a1x": 4}, on_nodes.pod("daemon", "a1x"))
    world.submit(job("first", 2), job("second", 2))
    assert world.admitted() == ["first"]
    bound = on_nodes.pods_of(world, "first", "a1x", "a1x")
    world.create(*(objects.merged(p, {"metadata": {"annotations": request()}}) for p in bound))
    world.submit(job("third", 1))
    assert world.admitted() == ["first", "third"]
    world.finish("third")
    world.delete("Pod", "daemon")
    world.settle()
    assert world.admitted() == ["first", "second"]


@pytest.mark.parametrize(
    "change", [{"spec": {"unschedulable": True}}, {"status": {"conditions": []}}], ids=str
)
async def test_a_node_out_of_service_is_not_used_and_is_no_reason_to_give_up(change):
    world = racks({"a1x": 1, "a1y": 1})
    world.patch("Node", "a1y", change)
    world.submit(job("it", 2, required="rack"))
    position = await Served(world).position("it")
    assert (position["reason"], "needsChange" in position) == ("WaitingForNodes", False)


async def test_why_gives_the_numbers():
    world = racks(dict.fromkeys(["a1w", "a1x", "a1y", "a1z", "a2x"], 1))
    world.submit(job("big", 5, required="rack"), job("a", 3, required="rack"))
    world.submit(job("it", 3, required="rack"))
    served = Served(world)
    big, waiting = await served.position("big"), await served.position("it")
    assert (big["reason"], big["needsChange"]) == ("TopologyPlacementFailed", True)
    assert big["message"].endswith("needs 5 nodes in one rack; the largest rack has 4.")
    assert big["estimate"] == {"basis": "NeverFits"}
    assert waiting["message"].endswith("needs 3 nodes in one rack; the best rack has 1 of 4 free.")
    assert "needsChange" not in waiting

    world.create(node("a1v", 1))
    world.finish("a")
    assert world.admitted() == ["big"]


def test_too_small_a_topology_shows_while_quota_is_short_too():
    world = racks({"a1x": 2, "a2x": 2}, cpu=4)
    world.submit(job("a", 2), job("it", 3, required="rack"))
    assert world["it"].waiting_reason == "TopologyPlacementFailed"


def test_preemption_frees_one_domain_and_spares_the_rest():
    world = racks({"a1x": 2, "a2x": 2}, objects.priority_class("high", 9), **PREEMPTS)
    world.submit(*(job(name, 1) for name in ("x1", "x2", "y1")))
    world.submit(job("it", 2, required="rack", priority="high"))
    assert (hosts(world, "it"), world.admitted()) == ({"a2x": 2}, ["it", "x1", "x2"])


def test_spread_and_topology_hold_together_and_preemption_frees_nodes_for_both():
    sizes = {"a1x": 3, "a2x": 1, "a2y": 1, "a2z": 1}
    world = racks(sizes, objects.priority_class("high", 9), **PREEMPTS)
    world.submit(job("low", 1))
    assert hosts(world, "low") == {"a2x": 1}
    spread = on_nodes.spread(HOSTNAME, minDomains=3)
    world.submit(job("it", 3, spread, required="rack", priority="high"))
    assert hosts(world, "it") == {"a2x": 1, "a2y": 1, "a2z": 1}
    assert hosts(world, "low") == {"a1x": 1}


def test_a_queue_that_requires_placement_preempts_to_free_a_node():
    nodes = (on_nodes.node("a1", 1), on_nodes.node("b1", 1), objects.priority_class("high", 9))
    world = on_nodes.cluster(*nodes, required=True, **PREEMPTS)
    world.submit(on_nodes.job("low"), on_nodes.job("it", 2, on_nodes.spread(), priority="high"))
    assert world.admitted() == ["it"]


def test_the_pod_sets_of_a_group_share_a_domain():
    world = racks({"a1x": 2, "a2x": 2, "a2y": 2})
    together = {"topologyRequest": {"required": "rack", "podSetGroupName": "g"}}
    document = objects.workload("it", count=2)
    (workers,) = document["spec"]["podSets"]
    leader = {"name": "leader", "count": 1, "template": objects.pod_template(2)}
    document["spec"]["podSets"] = [leader | together, workers | together]
    world.submit(document)
    assert (hosts(world, "it", 0), hosts(world, "it", 1)) == ({"a2x": 1}, {"a2y": 2})


def test_without_a_host_level_the_assignment_names_every_level():
    world = racks({"a1x": 1, "a1y": 1, "a2x": 1}, levels=("block", "rack"))
    world.submit(job("it", 2, required="rack"), job("next", 2), job("last", 1))
    stored = world.documents["Workload", *world["it"].key]["status"]["admission"]
    assert stored["podSetAssignments"][0]["topologyAssignment"] == {
        "levels": ["block", "rack"],
        "slices": [
            {
                "domainCount": 1,
                "valuesPerLevel": [{"universal": "a"}, {"universal": "1"}],
                "podCounts": {"universal": 2},
            }
        ],
    }
    assert world.admitted() == ["it", "last"]


def test_a_started_job_is_gated():
    world = racks({"a1x": 1})
    world.submit(job("it", 1, required="rack"))
    template = world.start_patch(world["it"])["spec"]["template"]
    assert template["spec"]["schedulingGates"] == [{"name": topology.GATE}]


def test_which_flavors_suit_a_request():
    quotas = {"racked": {"cpu": 9}, "plain": {"cpu": 9}}
    world = racks({"a1x": 4}, objects.flavor("plain"), quotas=quotas)
    world.submit(
        objects.job("none"), job("rack", 1, required="rack"), job("row", 1, required="row")
    )
    assert [world[name].admission.flavors for name in ("none", "rack")] == [{"plain"}, {"racked"}]
    assert world["row"].waiting_reason == "NoMatchingFlavor"
    world.delete("Topology", "racks")
    world.settle()
    assert "no such Topology: racks" in world["row"].condition("QuotaReserved").message


async def test_a_request_has_no_effect_where_no_flavor_has_a_topology():
    world = World.with_queue()
    preview = await Served(world).preview(job("it", 1, required="rack"))
    assert preview["wouldStart"]
    assert "no ResourceFlavor has a topologyName" in preview["warnings"][0]


@pytest.mark.parametrize(
    ("annotations", "complaint"),
    [
        (request(required="rack") | request(preferred="rack"), "rule each other out"),
        (request(required="no spaces"), "is not the name of a node label"),
        ({topology.UNCONSTRAINED_ANNOTATION: "yes"}, "must be true or false"),
        ({topology.SLICE_SIZE_ANNOTATION: "2"}, "need each other"),
        (request(slices=("rack", 0)), topology.SLICE_SIZE_ANNOTATION),
        (request(slices=("rack", "two")), topology.SLICE_SIZE_ANNOTATION),
        ({topology.SLICES_ANNOTATION: "[{"}, topology.SLICES_ANNOTATION),
        (
            {topology.SLICES_ANNOTATION: '[{"topology":"a","size":3},{"topology":"b","size":2}]'},
            "each dividing the one before",
        ),
    ],
)
def test_a_bad_annotation_is_named(annotations, complaint):
    with pytest.raises(ValueError, match=complaint):
        topology.annotated_request(annotations)


def test_both_of_kueues_formats_are_read():
    expected = TopologyAssignment(("host",), ((("n-1.x",), 2), (("n-2.x",), 2)))
    names = {"individual": {"prefix": "n-", "suffix": ".x", "roots": ["1", "2"]}}
    sliced = [{"domainCount": 2, "valuesPerLevel": [names], "podCounts": {"universal": 2}}]
    listed = [{"values": [f"n-{n}.x"], "count": 2} for n in (1, 2)]
    for form in ({"slices": sliced}, {"domains": listed}):
        assert topology.parse_assignment({"levels": ["host"], **form}) == expected
    assert topology.parse_assignment(topology.render_assignment(expected)) == expected
    assert topology.parse_assignment({"levels": ["host"], "slices": [{"domainCount": "x"}]}) is None


def test_pods_are_released_by_rank_and_never_beyond_a_domains_count():
    world = racks({"a1x": 2, "a1y": 1})
    world.submit(job("it", 3))
    for index, pod in enumerate(on_nodes.pods_of(world, "it", *[None] * 4)):
        rank = {"labels": {"batch.kubernetes.io/job-completion-index": str(3 - index)}}
        gate = {"schedulingGates": [{"name": topology.GATE}]}
        world.create(objects.merged(pod, {"metadata": rank, "spec": gate}))
    pods = world.snapshot.assumed_pods.topology_pods(world["it"], "main")
    assignment = world["it"].admission.assignments[0].topology
    released = releases(assignment, pods, {})
    assert [(pod.index, *host) for pod, host in released] == [
        ("0", "a1x"),
        ("1", "a1x"),
        ("2", "a1y"),
    ]
    assert releases(assignment, pods, {pod.topology.uid: host for pod, host in released}) == []


@pytest.mark.parametrize(
    ("asked", "replaced"),
    [
        ({"required": "rack"}, {"a1z": 1, "a1y": 1}),
        ({"required": "block", "slices": ("rack", 2)}, {"a1z": 1, "a1y": 1}),
    ],
)
def test_a_failed_node_is_replaced_within_the_domain_and_keeps_its_rank(asked, replaced):
    world = racks({"a1x": 1, "a1y": 1, "a2x": 1})
    world.submit(job("it", 2, **asked))
    world.delete("Node", "a1x")
    assert without_host(world.snapshot, world["it"], "a1x") is None
    world.create(node("a1z", 2))
    (given,) = without_host(world.snapshot, world["it"], "a1x").assignments
    assert [(*values, n) for values, n in given.topology.domains] == list(replaced.items())
