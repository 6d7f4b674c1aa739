"""CRDs that are deleted, switched off and brought back, under a server in admit mode."""

import pytest

from tests.support import objects
from tests.support.cluster import consistently, eventually
from tests.support.product import OUR_API, Product
from tests.support.proxy import FaultyProxy
from tests.support.team import Team
from visibility.model import kinds
from visibility.sandbox import Sandbox

UNUSED = (
    kinds.ADMISSION_CHECK,
    kinds.CLUSTER_CONCURRENCY_LIMIT,
    kinds.COHORT,
    kinds.CONCURRENCY_LIMIT,
    kinds.WORKLOAD_PRIORITY_CLASS,
)
SUMMARIES = f"{OUR_API}/clusterqueuesummaries"


@pytest.fixture(scope="module")
def own():
    with Sandbox(scheduler=False, kubelet=False, nodes=()) as sandbox, Product(sandbox) as product:
        yield product
        assert not any("Traceback" in server.output() for server in product.servers)


def crd_path(kind):
    return kinds.CRD.path(name=f"{kind.plural}.{kind.api_version.split('/')[0]}")


def serve(api, kind, served):
    versions = [each | {"served": served} for each in api.get(crd_path(kind))["spec"]["versions"]]
    api.patch(crd_path(kind), {"spec": {"versions": versions}})
    eventually(lambda: api.status(kind.path()), 200 if served else 404)


def refusal(product):
    """Our own. Until it sees the server again, the aggregator refuses in plain text."""
    answer = product.api.request("GET", SUMMARIES)
    return answer.json().get("message", "") if "json" in answer.headers["Content-Type"] else ""


def test_unused_kinds_are_empty_without_their_crds_and_count_again_with_them(own):
    team = Team(own, 1)
    for kind in UNUSED:
        own.api.delete(crd_path(kind))
    eventually(lambda: own.server.output().count("count as empty"), len(UNUSED))
    team.add_workload("first")
    eventually(team.admitted, ["first"])

    # A server that starts without them answers and admits too.
    own.server.stop()
    own.serve()
    own.wait_until_available()
    team.add_workload("second")
    eventually(team.pending, ["second"])
    own.api.delete(team.workload_path("first"))
    eventually(team.admitted, ["second"])

    own.install()
    eventually(lambda: own.create(objects.limit(namespace=None)))
    limit = kinds.CLUSTER_CONCURRENCY_LIMIT.path(name="few")
    eventually(lambda: own.api.get(limit).get("status", {}).get("firstEnforcedTime"))


def test_a_limit_whose_crd_is_only_switched_off_is_not_taken_for_gone(own):
    kind, team = kinds.CONCURRENCY_LIMIT, Team(own, 1)
    own.create(objects.limit(namespace=team.name))
    serve(own.api, kind, served=False)
    own.server.stop()
    own.serve(until="waiting for the CRD of concurrencylimits")
    team.add_workload("held")

    eventually(lambda: refusal(own).partition("; ")[2], "it is behind on concurrencylimits")
    consistently(team.admitted, [])
    serve(own.api, kind, served=True)
    eventually(team.admitted, ["held"])


def test_a_503_names_every_kind_that_is_behind_and_no_other(own):
    slow = (kinds.JOB.path(), kinds.COHORT.path())
    own.server.stop()
    with FaultyProxy(own.sandbox, own.kubeconfig) as proxy:
        proxy.fault = lambda c: "hold" if c.path in slow and c.query["limit"] != "1" else None
        own.serve(kubeconfig=proxy.kubeconfig, until="serving")
        eventually(
            lambda: refusal(own),
            "the server has not caught up with the cluster yet; it is behind on cohorts, jobs",
        )
        own.server.stop()
