"""Whatever is sent to the server, it does not answer 500."""

import base64
import json
from collections import Counter
from pathlib import Path

import msgspec
import orjson
import pytest
import requests
import schemathesis
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.strategies import damaged, fuzz, soup, values
from tests.support import objects
from tests.support.product import OUR_API
from visibility.model import names

SPECS = sorted((Path(__file__).parents[2] / "openapi").glob("v3-*.json"))
OPERATIONS = [
    pytest.param(spec, path, method, id=f"{method} {path.removeprefix('/apis/')}")
    for spec in SPECS
    for path, methods in json.loads(spec.read_text())["paths"].items()
    for method in methods
]
PAGED = [
    f"{queues}/x/{members}"
    for queues in ("clusterqueues", "namespaces/x/localqueues", "namespaces/x/concurrencylimits")
    for members in ("pendingworkloads", "admittedworkloads")
] + ["queuepositions", "clusterqueuesummaries", "namespaces/x/localqueuesummaries"]


@pytest.fixture(scope="module")
def session(server):
    with (
        requests.Session() as session,
        server.pki.serving_ca.cert_pem.tempfile() as authority,
        server.certificate.private_key_and_cert_chain_pem.tempfile() as certificate,
    ):
        session.trust_env, session.verify, session.cert = False, authority, certificate
        yield session


@pytest.mark.parametrize(("spec", "path", "method"), OPERATIONS)
def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(
    server, session, spec, path, method
):
    operation, seen = schemathesis.openapi.from_path(spec)[path][method], Counter()
    cases = st.one_of(
        operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
    )

    @fuzz(15)
    @given(cases, st.data())
    def attempt(case, data):
        # Made-up names alone would get no further than 404, and made-up text no further than 400.
        if data.draw(st.integers(0, 3)) < 3:
            case.path_parameters = dict.fromkeys(case.path_parameters or (), "x")
        case.query = {k: v for k, v in (case.query or {}).items() if data.draw(st.booleans())}
        response = case.call(
            base_url=server.url, session=session, verify=session.verify, allow_redirects=False
        )
        seen[response.status_code] += 1
        assert response.status_code < 500
        if response.status_code < 300 and "watch" not in case.query:
            operation.validate_response(response)

    attempt()
    assert seen.keys() - {401, 403, 404}, "it never got as far as a handler"


@pytest.mark.parametrize("route", PAGED)
def test_a_continue_token_gives_a_page_or_400(server, route):
    path = f"{OUR_API}/{route}"
    token = server.api.get(path, limit=1)["metadata"]["continue"]
    packed = base64.urlsafe_b64decode(token + "==")
    whole = {item["metadata"]["name"] for item in server.api.items(path)}
    spliced = st.builds(
        lambda at, noise: packed[:at] + noise + packed[at + len(noise) :],
        st.integers(0, len(packed)),
        st.binary(min_size=1, max_size=2),
    )
    altered = damaged(msgspec.msgpack.decode(packed)).map(msgspec.msgpack.encode)
    tokens = st.text(min_size=1) | (spliced | altered | st.binary()).map(base64.urlsafe_b64encode)

    @fuzz(60)
    @given(tokens)
    def attempt(token):
        response = server.api.request("GET", path, params={"continue": token})
        assert response.status in (200, 400)
        if response.status == 200:
            assert {item["metadata"]["name"] for item in response.json()["items"]} <= whole

    attempt()


TABLE = ";as=Table;g=meta.k8s.io;v=v1"
METADATA = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


@fuzz(200)
@given(
    st.sampled_from(["/apis", "/openapi/v3", *(f"{OUR_API}/{route}" for route in PAGED[-4:])]),
    soup("application/json", "application/yaml", "*/*", TABLE, METADATA, ",", ";q=", "0.5", most=5),
)
def test_any_accept_gets_what_the_content_type_says_or_406(server, path, accept):
    sendable = bytes(byte for byte in accept.encode() if byte >= 32 and byte != 127)
    response = server.api.request("GET", path, headers={"Accept": sendable})
    is_json = response.headers["Content-Type"].startswith("application/json")
    document = orjson.loads(response.body) if is_json else yaml.safe_load(response.body)
    assert response.status == (406 if document.get("kind") == "Status" else 200)


def elaborate_job():
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    selector = {"matchLabels": {"app": "batch"}}
    apart = {"topologyKey": "zone", "labelSelector": selector}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    resources = {"requests": {"cpu": "1"}, "limits": {"memory": "1Gi"}}
    template = objects.pod_template(
        2,
        initContainers=[{"name": "side", "restartPolicy": "Always", "resources": resources}],
        overhead={"cpu": "10m"},
        nodeSelector={"pool": "a"},
        tolerations=[{"key": "spot", "operator": "Equal", "value": "yes", "effect": "NoSchedule"}],
        affinity={
            "nodeAffinity": {required: {"nodeSelectorTerms": [term]}},
            "podAntiAffinity": {required: [apart]},
        },
        topologySpreadConstraints=[apart | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    )
    template["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return objects.job(
        "new",
        queue="x",
        namespace="x",
        template=template,
        labels={"app": "batch"},
        annotations={names.MIN_REQUESTS_ANNOTATION: "cpu=1"},
        completions=2,
        activeDeadlineSeconds=60,
        suspend=True,
    )


def test_the_documents_are_good_before_they_are_damaged(server):
    server.api.create(f"{OUR_API}/namespaces/x/queuepreviews", {"spec": {"job": elaborate_job()}})
    for path in (names.MUTATE_JOBS_PATH, names.VALIDATE_JOBS_PATH):
        assert "allowed" in server.api.create(path, review())["response"]


@fuzz(200)
@given(damaged({"spec": {"job": elaborate_job()}}))
def test_a_damaged_job_gets_a_preview_or_a_clear_refusal(server, body):
    response = server.api.request("POST", f"{OUR_API}/namespaces/x/queuepreviews", body)
    assert response.status in (201, 400, 422)


def review():
    job = elaborate_job()
    job["metadata"]["ownerReferences"] = [
        {"kind": "CronJob", "name": "a", "uid": "1", "controller": True}
    ]
    user = {"username": "alice", "groups": ["users"]}
    return {"request": {"uid": "1", "namespace": "x", "userInfo": user, "object": job}}


@fuzz(200)
@given(
    st.sampled_from([names.MUTATE_JOBS_PATH, names.VALIDATE_JOBS_PATH]),
    damaged(review()),
    st.none() | st.just(elaborate_job()) | values,
)
def test_a_damaged_admission_review_gets_an_answer_or_400(server, path, body, old):
    if isinstance(body["request"], dict):
        body["request"]["oldObject"] = old
    assert server.api.request("POST", path, body).status in (200, 400)
