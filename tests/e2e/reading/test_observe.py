"""Observe mode on a bare control plane, where stand-in CRDs take the place of Kueue."""

from pathlib import Path

import orjson
import pytest
import yaml

from tests.install.plane import Plane
from tests.support import objects
from tests.support.cluster import Api, eventually, unique
from tests.support.product import OUR_API, Product, collection
from visibility.install.manifests import deploy_directory
from visibility.model import kinds, names
from visibility.sandbox import Sandbox

SERVER = f"system:serviceaccount:{names.NAMESPACE}:{names.APP}"
OLDEST = (kinds.WORKLOAD, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE, kinds.RESOURCE_FLAVOR)
LATER = (kinds.COHORT, kinds.ADMISSION_CHECK, kinds.TOPOLOGY, kinds.WORKLOAD_PRIORITY_CLASS)
LONG_AGO = {names.SUBMITTED_AT_ANNOTATION: "2001-01-01T00:00:00.000000Z"}
PODS = Path(__file__).parents[2] / "cases" / "beside-kueue" / "pods.yaml"
ORDER = ["b/urgent", "a/plain", "b/retried", "a/stamped", "a/idle"]


def stand_in(kind, *versions):
    """Serves the last of these versions, and takes any content."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": kinds.CRD.api_version,
        "kind": kinds.CRD.name,
        "metadata": {"name": f"{kind.plural}.{names.KUEUE_GROUP}"},
        "spec": {
            "group": names.KUEUE_GROUP,
            "scope": "Namespaced" if kind in (kinds.WORKLOAD, kinds.LOCAL_QUEUE) else "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [
                {"name": v, "served": v == versions[-1], "storage": v == versions[-1]}
                | {"schema": schema}
                for v in versions
            ],
        },
    }


def define(api, wanted, *versions):
    for kind in wanted:
        crd = stand_in(kind, *versions)
        path = kinds.CRD.path(name=crd["metadata"]["name"])
        api.patch(path, crd) if api.find(path) else api.create(kinds.CRD.path(), crd)
    for kind in wanted:
        path = f"/apis/{names.KUEUE_GROUP}/{versions[-1]}/{kind.plural}"
        eventually(lambda path=path: api.status(path), 200)


def create(api, version, *documents):
    for document in documents:
        document = document | {"apiVersion": f"{names.KUEUE_GROUP}/{version}"}
        api.create(collection(document), document)


def requeued(name, namespace, at, **options):
    evicted = {"type": "Evicted", "status": "True", "reason": "AdmissionCheck", "message": ""}
    status = {"conditions": [evicted | {"lastTransitionTime": at}]}
    return objects.workload(name, namespace=namespace, **options) | {"status": status}


def scene():
    return (
        objects.flavor(),
        objects.cluster_queue(cpu=9),
        objects.cluster_queue(
            "by-usage", admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"}
        ),
        objects.local_queue(namespace="a"),
        objects.local_queue(namespace="b"),
        objects.workload("idle", namespace="a", priority=-1),
        requeued("stamped", "a", "2200-01-01T00:00:00Z", annotations=LONG_AGO),
        requeued("retried", "b", "2100-01-01T00:00:00Z"),
        objects.workload("plain", namespace="a"),
        objects.workload("urgent", namespace="b", priority=7),
        objects.workload("inactive", namespace="a", active=False),
    )


def summary(api, queue="clusterqueues/cq"):
    return api.get(f"{OUR_API}/{queue}/pendingworkloads")


def order(api):
    return ["{namespace}/{name}".format(**item["metadata"]) for item in summary(api)["items"]]


@pytest.fixture(scope="module")
def audit_log(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "log"


@pytest.fixture(scope="module")
def sandbox(audit_log):
    policy = audit_log.with_name("policy")
    rules = [{"level": "Metadata", "users": [SERVER], "omitStages": ["RequestReceived"]}]
    policy.write_bytes(
        orjson.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules})
    )
    with Sandbox(
        controller_manager=False,
        scheduler=False,
        kubelet=False,
        nodes=(),
        apiserver_flags=[f"--audit-policy-file={policy}", f"--audit-log-path={audit_log}"],
    ) as running:
        yield running


@pytest.fixture(scope="module")
def api(sandbox):
    with Api.from_kubeconfig(sandbox.kubeconfig) as client:
        for name in "ab":
            client.create(kinds.NAMESPACE.path(), objects.namespace(name))
        yield client


@pytest.fixture(scope="class")
def observer(request, sandbox, api):
    define(api, request.cls.served, request.cls.version)
    create(api, request.cls.version, *scene())
    with Product(sandbox, "observe") as product:
        yield product
    assert "Traceback" not in product.server.output()
    Plane(sandbox, api).wipe(crds=True)


class Observing:
    """What holds beside any Kueue."""

    def test_gives_kueues_order(self, observer, api):
        assert order(api) == ORDER
        local = summary(api, "namespaces/b/localqueues/lq")["items"]
        places = [(i["positionInClusterQueue"], i["positionInLocalQueue"]) for i in local]
        assert places == [(0, 0), (2, 1)]

    def test_says_where_the_order_is_approximate(self, observer, api):
        assert "approximate" not in summary(api)
        assert summary(api, "clusterqueues/by-usage")["approximate"] is True

    def test_local_gives_the_same_order_with_the_example_role(self, observer, sandbox):
        kubectl, name = observer.kubectl, unique("reader")
        kubectl("apply", "-f", deploy_directory() / "examples" / "local-reader.yaml")
        role = "--clusterrole=queue-local-reader"
        kubectl("create", "clusterrolebinding", name, role, f"--user={name}")

        def places(*flags, **options):
            items = kubectl.json("queue", "list", "-A", *flags, **options)["items"]
            fields = ("positionInClusterQueue", "state", "reason", "message", "approximateReasons")
            # Incomplete pod groups are listed only for those who may read Pods.
            items = [item for item in items if item["reason"] != "IncompletePodGroup"]
            return [(item["metadata"]["uid"], *map(item.get, fields)) for item in items]

        expected = places()
        assert len(expected) >= 6
        eventually(lambda: places("--local", kubeconfig=sandbox.kubeconfig_for(name)), expected)

    def test_registers_only_our_own_group(self, observer, api):
        services = [each["spec"] for each in api.items(kinds.API_SERVICE.path())]
        assert [spec["group"] for spec in services if spec.get("service")] == [names.GROUP]
        assert api.items(kinds.MUTATING_WEBHOOKS.path()) == []
        assert api.items(kinds.VALIDATING_WEBHOOKS.path()) == []

    def test_writes_only_its_own_objects(self, observer, audit_log):
        def calls():
            # The last line may still be being written.
            return [orjson.loads(line) for line in audit_log.read_bytes().split(b"\n")[:-1]]

        def written():
            writes = [call for call in calls() if call["verb"] not in ("get", "list", "watch")]
            resources = {call["objectRef"]["resource"] for call in writes}
            return {resource for resource in resources if not resource.endswith("reviews")}

        eventually(written, {"apiservices", "configmaps", "leases", "secrets"})
        assert [call for call in calls() if call["responseStatus"]["code"] == 403] == []
        assert "forbidden" not in observer.server.output().lower()


class TestBesideV1beta2(Observing):
    version, served = "v1beta2", OLDEST + LATER

    @pytest.mark.parametrize("command", [("install", "--external", "localhost:1"), ("serve",)])
    def test_admit_mode_refuses(self, observer, api, command):
        before = api.items(kinds.CRD.path())
        result = observer.kubectl.visibility(*command, check=False)
        assert result.returncode == 1
        assert "--mode observe" in result.stderr
        assert api.items(kinds.CRD.path()) == before

    def test_follows_the_configuration_in_the_namespace_of_kueues_webhooks(self, observer, api):
        def configure(namespace, text):
            metadata = {"name": "kueue-manager-config", "namespace": namespace}
            source = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
            observer.kubectl.apply(source | {"data": {"controller_manager_config.yaml": text}})

        def doubts():
            return str(api.get(f"{OUR_API}/clusterqueuesummaries/cq").get("approximateReasons"))

        service = {"namespace": "b", "name": "kueue", "path": "/mutate-kueue-x-k8s-io-v1beta2-x"}
        hook = {"name": "a.kb.io", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
        hooks = {"webhooks": [hook | {"clientConfig": {"service": service}}]}
        path = kinds.MUTATING_WEBHOOKS.path(name=(name := "kueue-mutating-webhook-configuration"))
        api.create(kinds.MUTATING_WEBHOOKS.path(), {"metadata": {"name": name}} | hooks)
        configure("a", "featureGates: {PartialAdmission: false}")
        configure("b", "{featureGates: {PriorityBoost: true}, multiKueue: {gcInterval: 1m}}")
        eventually(lambda: "PriorityBoost=true" in doubts())
        assert "PartialAdmission" not in doubts()
        assert (
            "Approximate: Not modelled"
            in observer.kubectl("queue", "why", "plain", "-n", "a").stdout
        )
        found = observer.kubectl.visibility("doctor", check=False).stdout
        assert (
            "b/kueue-manager-config; not modelled: the feature gate PriorityBoost=true; multiK"
            in found
        )
        configure("b", "{}")
        eventually(doubts, "None")
        assert 'kueue_decisions_total{decision="admission",expected="true"} 0' in observer.scrape()
        api.delete(path)

    def test_a_pod_leads_to_its_group_and_an_incomplete_group_is_listed(self, observer, api):
        observer.create(objects.namespace("team-a"))
        observer.kubectl("create", "serviceaccount", "default", "-n", "team-a")
        for pod in yaml.safe_load_all(PODS.read_text()):
            gated = {"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}}
            observer.create(objects.merged(pod, gated))
        single = objects.workload("pod-jupyter-1", namespace="team-a")
        owner = {
            "apiVersion": "v1",
            "kind": "Pod",
            "name": "jupyter",
            "uid": "1",
            "controller": True,
        }
        single["metadata"]["ownerReferences"] = [owner]
        create(api, "v1beta2", objects.workload("mpi", namespace="team-a"), single)

        def run(*words):
            return observer.kubectl("queue", *words, "-n", "team-a").stdout

        eventually(lambda: "pod/jupyter" in run("list"))
        assert run("position", "pod/jupyter").startswith("pod/jupyter ")
        assert run("position", "pod/mpi-0").startswith("workload/mpi ")
        assert "It has 1 of its 2 Pods" in run("why", "pod/half-0")
        assert "IncompletePodGroup" in next(r for r in run("list").splitlines() if "half" in r)

    def test_holds_and_records_a_workload_with_the_submitter_that_the_settings_name(
        self, observer, api
    ):
        template = objects.pod_template(annotations={"example.com/user": "admin"})
        create(api, "v1beta2", objects.workload("mine", namespace="a", template=template))

        def run(line):
            return observer.kubectl("queue", *line.split(), "-n", "a").stdout

        eventually(lambda: "a/mine" in order(api))
        observer.configure("submitter: {annotation: example.com/user}")
        eventually(lambda: run("list --mine -o name"), "workload/mine\n")
        assert run("hold --mine") == "workload/mine is held.\n"
        assert order(api) == ORDER
        assert run("release inactive") == "workload/inactive is not held.\n"
        run("release mine")
        api.delete(kinds.WORKLOAD.path("a", "mine"))
        [record] = eventually(lambda: orjson.loads(run("history --mine -o json"))["items"])
        steps = [event["type"] for event in record["timeline"]]
        assert steps == ["Submitted", "Held", "Released", "Deleted"]

    def test_a_kind_whose_crd_is_deleted_is_empty(self, observer, api):
        api.delete(kinds.CRD.path(name=f"cohorts.{names.KUEUE_GROUP}"))
        eventually(lambda: "no CRD for cohorts" in observer.server.output())
        assert order(api) == ORDER


class TestBesideAnOldKueue(Observing):
    """It serves only v1beta1, and lacks the later kinds."""

    version, served = "v1beta1", OLDEST

    def test_follows_an_upgrade_that_drops_v1beta1(self, observer, api):
        define(api, OLDEST, "v1beta1", "v1beta2")
        define(api, LATER, "v1beta2")
        eventually(lambda: api.status(f"/apis/{names.KUEUE_GROUP}/v1beta1/workloads"), 404)
        eventually(lambda: "serves cohorts in kueue" in observer.server.output())
        create(api, "v1beta2", objects.workload("new", namespace="a", priority=9))
        api.delete(kinds.WORKLOAD.path("a", "idle"))
        eventually(lambda: order(api), ["a/new", *ORDER[:-1]])
        assert "forbidden" not in observer.server.output().lower()

    def test_uninstalling_stops_the_server_and_leaves_kueues_objects(self, observer, api):
        def theirs():
            path = api.get(f"/apis/{names.KUEUE_GROUP}")["preferredVersion"]["groupVersion"]
            return [api.items(f"/apis/{path}/{kind.plural}") for kind in OLDEST]

        before = theirs()
        observer.kubectl.visibility("uninstall")
        assert observer.server.wait(timeout=60) == 0
        assert theirs() == before
