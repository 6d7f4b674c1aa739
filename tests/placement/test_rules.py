"""How many pods fit, and what is said of the rest."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.insight.served import Served
from tests.placement.cases import cases
from tests.placement.model import allowed, allowed_order
from tests.support import objects, on_nodes
from tests.support.on_nodes import APP, DEDICATED, HOSTNAME, ZONE, job, node, node_pool, pod, spread
from visibility.model import names
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.scheduler.placement.attempts import attempt
from visibility.scheduler.placement.pod_requirements import PodSetRequest

TWO_ZONES = [node("a1"), node("b1")]
TAINTED_ZONE = [*TWO_ZONES, node("c1", taints=[DEDICATED])]
SSD = {"nodeSelector": {"disk": "ssd"}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def affinity(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def needs(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def wanting(*requirements):
    return affinity({"matchExpressions": list(requirements)})


def others(*nodes, cpu=0, **fields):
    return [pod(f"other-{n}", on, cpu, **{"labels": APP} | fields) for n, on in enumerate(nodes)]


def own(key):
    return spread(labelSelector={"matchLabels": {key: "it"}})


CASES = {
    "room": (TWO_ZONES, job("it", 8), "All 8 pods fit."),
    "fragments": (
        TWO_ZONES,
        job("it", 3, cpu=3),
        "2 of 3 pods fit: 2 nodes have no room for 3 more cpu.",
    ),
    "pods of any namespace take room, even while they terminate": (
        [node("a1"), pod("p", "a1", 3, namespace="x", deletionTimestamp="2027-01-01T00:00:00Z")],
        job("it", 2),
        "1 of 2 pods fit: 1 node has no room for 1 more cpu.",
    ),
    "pod count": (
        [node("a1", pods=2), *others("a1")],
        job("it", 2),
        "1 of 2 pods fit: 1 node has no room for another pod.",
    ),
    "a resource that no node has": (
        TWO_ZONES,
        objects.job("it", template=objects.pod_template(requests={"example.com/fpga": "1"})),
        "0 of 1 pod fits: 2 nodes have no room for 1 more example.com/fpga.",
    ),
    "each kind of bar": (
        [
            node("a1", unschedulable=True, labels={"disk": "ssd"}),
            node("a2", taints=[DEDICATED], labels={"disk": "ssd"}),
            node("a3"),
        ],
        job("it", pod_spec=SSD),
        "0 of 1 pod fits: 1 node is cordoned, 1 node has the taint dedicated=db:NoSchedule, "
        "1 node is ruled out by its node selector or affinity.",
    ),
    "no nodes": ([], job("it"), "0 of 1 pod fits: there is no such node."),
    "tolerating everything passes a cordon": (
        [node("a1", unschedulable=True, taints=[DEDICATED])],
        job("it", pod_spec={"tolerations": [{"operator": "Exists"}]}),
        "Its pod fits.",
    ),
    "matchFields": (
        TWO_ZONES,
        job("it", 8, pod_spec=affinity({"matchFields": [needs("metadata.name", "In", "b1")]})),
        "4 of 8 pods fit",
    ),
    "an empty term matches nothing": (TWO_ZONES, job("it", pod_spec=affinity({})), "0 of 1"),
    "a RuntimeClass selects nodes": (
        [
            *TWO_ZONES,
            {"kind": "RuntimeClass", "metadata": {"name": "vm"}}
            | {
                "scheduling": {"nodeSelector": {ZONE: "zone-a"}},
                "overhead": {"podFixed": {"cpu": 1}},
            },
        ],
        job("it", 8, pod_spec={"runtimeClassName": "vm"}),
        "2 of 8 pods fit",
    ),
    "a tainted zone counts": (
        [*TAINTED_ZONE, node("a2")],
        job("it", 8, spread()),
        "2 of 8 pods fit: zone-c has no untainted node and maxSkew is 1; "
        "nodeTaintsPolicy: Honor would let all 8 start.",
    ),
    "unless taints are honoured": (
        TAINTED_ZONE,
        job("it", 8, spread(nodeTaintsPolicy="Honor")),
        "All 8 pods fit.",
    ),
    "an unselected zone counts if affinity is ignored": (
        [node("a1", labels={"disk": "ssd"}), node("b1")],
        job("it", 3, spread(nodeAffinityPolicy="Ignore"), pod_spec=SSD),
        "1 of 3 pods fit: zone-b has no node that its node selector and affinity allow and "
        "maxSkew is 1; nodeAffinityPolicy: Honor would let all 3 start.",
    ),
    "a full zone counts": (
        [node("a1", 8), node("b1", 1)],
        job("it", 4, spread()),
        "3 of 4 pods fit: zone-b has no node with room for 1 more cpu and maxSkew is 1; "
        "maxSkew: 2 would let all 4 start.",
    ),
    "minDomains": (
        TWO_ZONES,
        job("it", 4, spread(minDomains=3)),
        f"2 of 4 pods fit: {ZONE} has 2 domains, minDomains is 3 and maxSkew is 1; "
        "minDomains: 2 would let all 4 start.",
    ),
    "ScheduleAnyway bars nothing": (
        TAINTED_ZONE,
        job("it", 8, spread(whenUnsatisfiable="ScheduleAnyway")),
        "All 8 pods fit.",
    ),
    "a node without the key": (
        TWO_ZONES,
        job("it", 1, spread("rack")),
        "2 nodes have no label rack",
    ),
    "running pods count": ([*TAINTED_ZONE, *others("a1", "b1")], job("it", 2, spread()), "0 of 2"),
    "not those of other namespaces": (
        [*TAINTED_ZONE, *others("a1", "b1", namespace="x")],
        job("it", 2, spread()),
        "All 2",
    ),
    **{
        f"nor those of other Jobs, by {key}": (
            [*TAINTED_ZONE, *others("a1", "b1")],
            job("it", 3, spread(matchLabelKeys=[key])),
            "2 of 3",
        )
        for key in (*names.JOB_NAME_LABELS, *names.JOB_UID_LABELS, names.LOCAL_QUEUE_LABEL)
    },
    "a selector for the Job's own name": (TAINTED_ZONE, job("it", 3, own("job-name")), "2 of 3"),
    "a selector that lists names": (
        [*TAINTED_ZONE, *others("a1", labels={"job-name": "twin"})],
        job(
            "it",
            3,
            spread(labelSelector={"matchExpressions": [needs("job-name", "In", "it", "twin")]}),
        ),
        "1 of 3",
    ),
    "an empty selector counts nothing": (
        TAINTED_ZONE,
        job("it", 8, spread(labelSelector={})),
        "All 8",
    ),
    "two billion pods": (TWO_ZONES, job("it", 2**31 - 1, spread()), "8 of 2147483647 pods fit"),
    "scale-up": (
        [node("a1"), node_pool()],
        job("it", 6),
        "All 6 pods fit after a scale-up, 2 on new nodes from NodePool auto.",
    ),
    "scale-up from nothing, in zones that are not known yet": (
        [node_pool()],
        job("it", 2**31 - 1, spread(), spread(HOSTNAME), cpu=0),
        "pods fit after a scale-up",
    ),
    "a pool's zones are domains": (
        [*TWO_ZONES, node_pool(zones=["zone-b", "zone-c"])],
        job("it", 6, spread()),
        "All 6 pods fit after a scale-up, 2 on new nodes from NodePool auto.",
    ),
    "a pool's zones satisfy minDomains": (
        [*TWO_ZONES, node_pool(zones=["zone-c"])],
        job("it", 6, spread(minDomains=3)),
        "All 6 pods fit after a scale-up",
    ),
    "a tainted pool's zones count": (
        [
            node("a1", 1),
            node_pool("db", ["zone-c"], taints=[DEDICATED]),
            node_pool(zones=["zone-a"]),
        ],
        job("it", 3, spread()),
        "1 of 3 pods fit: zone-c depends on NodePool db, which has the taint "
        "dedicated=db:NoSchedule, and maxSkew is 1; nodeTaintsPolicy: Honor would let all 3 start.",
    ),
    "though not for kube-scheduler": (
        [*TWO_ZONES, node_pool("db", ["zone-c"], taints=[DEDICATED])],
        job("it", 4, spread()),
        "kube-scheduler does not count the NodePools' domains, and may place them all",
    ),
    "an unselected pool's zones count only if affinity is ignored": (
        [node_pool("hdd", ["zone-c"]), node_pool("ssd", ["zone-a"], labels={"disk": "ssd"})],
        job("it", 3, spread(nodeAffinityPolicy="Ignore"), pod_spec=SSD),
        "1 of 3 pods fit (1 on new nodes from NodePool ssd): zone-c depends on NodePool hdd, which "
        "is ruled out by its node selector or affinity, and maxSkew is 1; "
        "nodeAffinityPolicy: Honor would let all 3 start.",
    ),
    "with a pool, there is always an empty host": (
        [*TWO_ZONES, node_pool()],
        job("it", 5, spread(HOSTNAME)),
        "3 on new nodes",
    ),
    "but not once it is at its limit": (
        [*TWO_ZONES, node_pool(limits={"cpu": 8}) | {"status": {"resources": {"cpu": "8"}}}],
        job("it", 5, spread(HOSTNAME)),
        "All 5 pods fit.",
    ),
    "a pool's limits": (
        [node_pool(limits={"cpu": 10}) | {"status": {"resources": {"cpu": "7"}}}],
        job("it", 4),
        "3 of 4 pods fit (3 on new nodes from NodePool auto): there is no such node, "
        "NodePool auto is at its cpu limit.",
    ),
    "a pool of fixed size": ([node_pool(replicas=2)], job("it"), "NodePool auto adds no nodes now"),
    "a label from the cloud": (
        [node_pool(requirements=[needs("karpenter.k8s.aws/instance-cpu", "Gte", "8")])],
        job("it", pod_spec=wanting(needs("karpenter.k8s.aws/instance-cpu", "Lt", "9"))),
        "Its pod fits after a scale-up",
    ),
    "one that the pool rules out": (
        [node_pool(requirements=[needs("kubernetes.io/arch", "NotIn", "arm64")])],
        job("it", pod_spec={"nodeSelector": {"kubernetes.io/arch": "arm64"}}),
        "NodePool auto is ruled out by its node selector or affinity",
    ),
    "a host by name": (
        [node_pool()],
        job("it", pod_spec={"nodeSelector": {HOSTNAME: "a1"}}),
        "0 of 1",
    ),
    "a malformed pool": ([node_pool(requirements=[needs("a", "Near")])], job("it"), "0 of 1"),
}


async def placement(documents, submitted):
    quotas = {"default": {"cpu": 2**40, "example.com/fpga": 8}}
    return (await Served(on_nodes.cluster(*documents, quotas=quotas)).preview(submitted))[
        "placement"
    ]


@pytest.mark.parametrize("name", CASES)
async def test_message(name):
    documents, submitted, message = CASES[name]
    assert message in (await placement(documents, submitted))["message"]


async def test_the_numbers_name_no_pod():
    strangers = others("a1", "a1", cpu="10m", namespace="secret-team")
    found = await placement([*TAINTED_ZONE, *strangers], job("it", 6, spread()))

    domains = [{"name": f"zone-{z}", "pods": n} for z, n in zip("abc", (1, 1, 0), strict=True)]
    assert found["podSets"] == [
        {
            "name": "main",
            "flavors": ["default"],
            "pods": 6,
            "fitting": 2,
            "spread": [{"topologyKey": ZONE, "maxSkew": 1, "totalDomains": 3, "domains": domains}],
            "obstacles": [
                {"reason": "TopologySpread", "subject": ZONE, "nodes": 2},
                {"reason": "Tainted", "subject": "dedicated=db:NoSchedule", "nodes": 1},
            ],
            "remedy": "nodeTaintsPolicy: Honor",
        }
    ]
    assert "secret" not in str(found) and "other-" not in str(found)


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": ZONE}]}}}, "pod affinity"),
        (
            {"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": ZONE}]}}},
            "pod anti-affinity",
        ),
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}, "volumes"),
        ({"resourceClaims": [{"name": "gpu"}]}, "device claims"),
        ({"schedulingGates": [{"name": "g"}]}, "scheduling gates"),
        ({"schedulerName": "other"}, "a scheduler other than the default"),
        ({"containers": [{"name": "c", "ports": [{"hostPort": 80}]}]}, "host ports"),
        (
            {"topologySpreadConstraints": [spread(matchLabelKeys=[names.COMPLETION_INDEX_LABEL])]},
            "topology spread by completion index",
        ),
        (
            wanting(*(needs(f"k{n}", "Exists") for n in range(65))),
            "more than 64 rules for node labels",
        ),
    ],
)
async def test_what_is_not_modelled_is_named_and_blocks_nothing(spec, named):
    status = await Served(on_nodes.cluster(*TAINTED_ZONE, required=True)).preview(
        job("it", 4, pod_spec=spec)
    )
    assert (status["wouldStart"], status["placement"]["notModelled"]) == (True, [named])


@pytest.mark.parametrize(
    ("constraints", "problem"),
    [
        ([spread(max_skew=0)], "[0]: Expected `int` >= 1 - at `$.maxSkew`"),
        ([spread(max_skew="1")], "maxSkew"),
        ([spread(nodeTaintsPolicy="honor")], "nodeTaintsPolicy"),
        ([{"maxSkew": 1}], "topologyKey"),
        ([spread(labelSelector={"matchExpressions": [{"key": "a"}]})], "not a selector operator"),
        (
            [spread(labelSelector=None, matchLabelKeys=["a"])],
            "matchLabelKeys needs a labelSelector",
        ),
        ([spread(whenUnsatisfiable="ScheduleAnyway", minDomains=2)], "minDomains needs"),
        ([spread(max_skew=9), spread()], "[1]: an earlier constraint has the same topologyKey"),
        ([None], "Expected `object`"),
        ("zone", "expected a list"),
    ],
)
async def test_a_malformed_constraint_is_reported_and_blocks_nothing(constraints, problem):
    world = on_nodes.cluster(*TAINTED_ZONE, required=True, cpu=4)
    template = on_nodes.template(topologySpreadConstraints=constraints)
    world.submit(*(objects.workload(name, count=4, template=template) for name in ("it", "next")))

    assert world.admitted() == ["it"]
    [reported] = (await Served(world).position("next"))["placement"]["malformed"]
    assert problem in reported


@settings(max_examples=100)
@given(st.integers(0, 10**6), st.integers(0, 35))
def test_each_pod_goes_where_it_is_allowed_until_none_is(seed, combination):
    """The fast way of placing many, against the plain rule for one."""
    case = cases(seed, combination + 1)[-1]
    world = on_nodes.cluster(*case.nodes, *case.pods)
    world.queue_job(case.job("it", 12))
    cache, workload = world.cache, world[f"{case.name}-it"]

    found = attempt(
        cache.snapshot,
        cache.snapshot.assumed_pods,
        SchedulingRequest.of(workload),
        PodSetRequest(workload.pod_sets[0], (), 12),
    )
    chosen = [name for name, pods in found.placement.nodes.items() for _ in range(pods)]
    assert allowed_order(cache, workload, chosen) is not None
    assert len(chosen) == 12 or not allowed(cache, workload, chosen)


def test_the_jobs_of_a_sweep_share_their_rules():
    world = on_nodes.cluster()
    for name in ("one", "two"):
        by_name = spread(HOSTNAME, labelSelector={"matchLabels": {"job-name": name}})
        by_uid = spread(matchLabelKeys=[names.CONTROLLER_UID_LABEL])
        labels = APP | {"run": name, names.JOB_NAME_LABELS[0]: name}
        world.queue_job(job(name, 2, by_name, by_uid, pod_spec={"labels": labels}))
    assert world["one"].pod_sets is world["two"].pod_sets
