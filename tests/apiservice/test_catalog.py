import json
import re

import msgspec
import pytest
from openapi_spec_validator import validate

from apiservice import ConfigurationError, GroupVersion, Resource, openapi_v2, openapi_v3
from tests.apiservice.toy import ROOT, Part

INFO = {"title": "Toy", "version": "1"}
ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}


def aggregated(version):
    return f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"


def api_of(*models):
    resources = [
        Resource(name=f"r{i}", kind=f"Kind{i}", namespaced=False, model=model, get=print)
        for i, model in enumerate(models)
    ]
    return GroupVersion("example.com", "v1", resources)


async def test_legacy_discovery(alice):
    [group] = (await (await alice.get("/apis")).json())["groups"]
    assert [version["version"] for version in group["versions"]] == ["v1", "v1beta1"]
    assert group["preferredVersion"]["groupVersion"] == "example.com/v1"
    assert (await (await alice.get("/apis/example.com")).json())["kind"] == "APIGroup"

    response = await alice.get(ROOT, headers={"If-None-Match": "*"})
    resources = (await response.json())["resources"]
    assert [(r["name"], r["kind"], r["namespaced"], r["verbs"]) for r in resources] == [
        ("widgets", "Widget", True, ["create", "get", "list", "watch"]),
        ("gadgets", "Gadget", False, ["list", "watch"]),
        ("shelves", "Stock", False, []),
        ("shelves/stock", "Stock", False, ["get"]),
    ]
    assert resources[0]["shortNames"] == ["wd"]


@pytest.mark.parametrize("version", ["v2", "v2beta1"])
async def test_aggregated_discovery(alice, version):
    accept = {"Accept": f"{aggregated('v9')},{aggregated(version)},application/json"}
    response = await alice.get("/apis", headers=accept)
    assert response.headers["Content-Type"] == aggregated(version)
    document = await response.json()
    assert document["apiVersion"] == f"apidiscovery.k8s.io/{version}"
    kind = {"group": "example.com", "version": "v1beta1", "kind": "Stock"}
    assert document["items"][0]["versions"][1]["resources"] == [
        {
            "resource": "shelves",
            "responseKind": kind,
            "scope": "Cluster",
            "singularResource": "shelf",
            "verbs": [],
            "subresources": [{"subresource": "stock", "responseKind": kind, "verbs": ["get"]}],
        }
    ]
    cached = {**accept, "If-None-Match": response.headers["ETag"]}
    assert (await alice.get("/apis", headers=cached)).status == 304


async def test_empty_lists_are_not_null(start, toy):
    toy.apis = [api_of()]
    assert (await (await (await start()).proxy().get(ROOT)).json())["resources"] == []


async def test_served_openapi_is_what_can_be_published(alice, toy):
    assert await (await alice.get("/openapi/v2")).json() == openapi_v2(toy.apis, **INFO)
    index = (await (await alice.get("/openapi/v3")).json())["paths"]
    assert list(index) == ["apis/example.com/v1", "apis/example.com/v1beta1"]
    url = index["apis/example.com/v1"]["serverRelativeURL"]
    response = await alice.get(url)
    assert await response.json() == openapi_v3(toy.apis[0], **INFO)
    assert "immutable" in response.headers["Cache-Control"]
    assert "immutable" not in (await alice.get(url + "0")).headers["Cache-Control"]


@pytest.mark.parametrize("swagger", [True, False])
def test_documents_are_valid_and_every_reference_resolves(toy, swagger):
    document = openapi_v2(toy.apis, **INFO) if swagger else openapi_v3(toy.apis[0], **INFO)
    validate(document)
    models = document["definitions"] if swagger else document["components"]["schemas"]
    references = re.findall(
        r'"\$ref": "#/(?:definitions|components/schemas)/(.*?)"', json.dumps(document)
    )
    assert set(references) == set(models)
    assert all(re.fullmatch(r"com\.example\.v1(beta1)?\.\w+", name) for name in models)
    widget = models["com.example.v1.Widget"]
    assert widget["x-kubernetes-group-version-kind"] == [toy.apis[0].kind("Widget")]
    assert {"apiVersion", "kind", "metadata", "size"} <= set(widget["properties"])
    assert widget["properties"]["mainPart"]["description"] == "The part that matters."
    assert f"{ROOT}/shelves" not in document["paths"]
    stock = document["paths"][ROOT + "/shelves/{name}/stock"]["get"]
    assert [parameter["name"] for parameter in stock["parameters"]] == ["name", "offset"]


@pytest.mark.parametrize(
    ("annotation", "schema"),
    [
        (int | None, {"type": "integer", "format": "int64"}),
        (int | str, ANYTHING),
        (dict, {"type": "object", **ANYTHING}),
        (dict[str, str], {"type": "object", "additionalProperties": {"type": "string"}}),
        (tuple[int, str], {"type": "array", "items": ANYTHING, "minItems": 2, "maxItems": 2}),
        (Part | None, {"$ref": "#/definitions/com.example.v1.Part"}),
    ],
)
def test_types_are_reduced_to_what_swagger_has(annotation, schema):
    document = openapi_v2([api_of(msgspec.defstruct("Model", [("field", annotation)]))], **INFO)
    assert document["definitions"]["com.example.v1.Kind0"]["properties"]["field"] == schema


def test_two_models_cannot_share_a_name():
    other_part = msgspec.defstruct("Part", [("weight", int)])
    models = [msgspec.defstruct("Model", [("part", part)]) for part in (Part, other_part)]
    with pytest.raises(ConfigurationError, match="two models named Part"):
        openapi_v2([api_of(*models)], **INFO)


def test_a_dangling_reference_is_never_published():
    with pytest.raises(ConfigurationError, match="Nowhere"):
        openapi_v2([api_of({"properties": {"a": {"$ref": "Nowhere"}}})], **INFO)
