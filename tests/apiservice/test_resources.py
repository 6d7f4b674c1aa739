import orjson
import pytest
import yaml

from apiservice import FieldRequirement, Served, StatusError
from tests.apiservice.toy import (
    METADATA,
    METADATA_LIST,
    ROOT,
    STOCK,
    TABLE,
    WIDGETS,
    widget,
    widget_list,
)

PROTOBUF = "application/vnd.kubernetes.protobuf"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (f"{WIDGETS}/one", ("example.com/v1", "a", "one")),
        (WIDGETS, ("example.com/v1", "a", "")),
        (f"{ROOT}/widgets", ("example.com/v1", "", "")),
        (f"{STOCK}?watch=true", ("example.com/v1", "", "top")),
        ("/apis/example.com/v1beta1/shelves/top/stock/", ("example.com/v1beta1", "", "top")),
    ],
)
async def test_handler_learns_its_target(alice, toy, path, expected):
    assert (await alice.get(path)).status == 200
    [request] = toy.requests
    assert (request.api_version, request.namespace, request.name) == expected


@pytest.mark.parametrize(
    ("method", "path", "code", "reason"),
    [
        ("GET", f"{ROOT}/shelves", 404, "NotFound"),
        ("GET", f"{ROOT}/shelves/top", 404, "NotFound"),
        ("GET", f"{ROOT}/widgets/one", 404, "NotFound"),
        ("GET", f"{ROOT}/namespaces/a/shelves/top/stock", 404, "NotFound"),
        ("GET", f"{ROOT}/namespaces/a/gadgets", 404, "NotFound"),
        ("GET", f"{ROOT}/namespaces//widgets", 404, "NotFound"),
        ("GET", f"{STOCK}/more", 404, "NotFound"),
        ("GET", "/apis/example.com/v2/widgets", 404, "NotFound"),
        ("GET", "/nothing", 404, "NotFound"),
        ("POST", STOCK, 405, "MethodNotAllowed"),
        ("POST", f"{WIDGETS}/one", 405, "MethodNotAllowed"),
        ("DELETE", f"{WIDGETS}/one", 405, "MethodNotAllowed"),
        ("GET", f"{ROOT}/watch/shelves/top/stock", 405, "MethodNotAllowed"),
        ("GET", f"{ROOT}/gadgets/one", 405, "MethodNotAllowed"),
        ("POST", "/apis", 405, "MethodNotAllowed"),
        ("GET", "/hook", 405, "MethodNotAllowed"),
        ("GET", f"{WIDGETS}?fieldSelector=colour=red", 400, "BadRequest"),
        ("GET", f"{WIDGETS}?fieldSelector=size", 400, "BadRequest"),
        ("GET", f"{WIDGETS}?sendInitialEvents=true", 422, "Invalid"),
    ],
)
async def test_refusals_never_reach_a_handler(alice, toy, method, path, code, reason):
    response = await alice.request(method, path)
    status = await response.json()
    assert (response.status, status["code"], status["reason"]) == (code, code, reason)
    assert not toy.requests


async def test_not_found_has_details(alice):
    assert await (await alice.get(f"{WIDGETS}/missing")).json() == {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": 'widgets.example.com "missing" not found',
        "reason": "NotFound",
        "code": 404,
        "details": {"name": "missing", "group": "example.com", "kind": "widgets"},
    }


async def test_unavailable_says_when_to_retry(alice, toy):
    toy.result = StatusError.unavailable("warming up", retry_after=3)
    response = await alice.get(STOCK)
    assert (response.status, response.headers["Retry-After"]) == (503, "3")


@pytest.mark.parametrize("error", [KeyError("secret"), ConnectionResetError("secret")])
async def test_a_handler_bug_is_logged_but_not_shown(alice, toy, caplog, error):
    toy.result = error
    response = await alice.get(f"{WIDGETS}/line%0Abreak")
    assert response.status == 500
    assert "secret" not in await response.text()
    assert "secret" in caplog.text
    assert "line\nbreak" not in caplog.text


async def test_encoded_results_go_out_untouched(alice, toy):
    toy.result = b'{ "spaces":  "kept" }'
    assert await (await alice.get(STOCK)).read() == toy.result


async def test_selectors_reach_the_handler(alice, toy):
    await alice.get(WIDGETS, params={"fieldSelector": "size!=3", "labelSelector": "a in (b"})
    [request] = toy.requests
    assert request.field_selector.requirements == (FieldRequirement("size", "3", equal=False),)
    assert request.label_selector == "a in (b"


async def test_a_list_authorized_by_name_shows_only_that_name(alice, kube):
    response = await alice.get(f"{WIDGETS}?fieldSelector=metadata.name=two")
    assert kube.specs[0]["resourceAttributes"]["name"] == "two"
    assert await response.json() == widget_list([widget("two", 2)])


@pytest.mark.parametrize(
    ("path", "accept", "kind"),
    [
        (WIDGETS, f"{PROTOBUF},application/json", "WidgetList"),
        (WIDGETS, f"{TABLE},application/json", "Table"),
        (f"{WIDGETS}/one", TABLE, "Table"),
        (WIDGETS, METADATA_LIST, "PartialObjectMetadataList"),
        (f"{WIDGETS}/one", METADATA, "PartialObjectMetadata"),
        (f"{ROOT}/gadgets", f"{TABLE},application/json", "WidgetList"),
        (WIDGETS, METADATA, "Status"),
        (STOCK, TABLE, "Status"),
        (STOCK, "text/html", "Status"),
    ],
)
async def test_negotiation(alice, path, accept, kind):
    response = await alice.get(path, headers={"Accept": accept})
    assert (await response.json())["kind"] == kind
    assert response.status == (406 if kind == "Status" else 200)


async def test_table(alice):
    table = await (await alice.get(WIDGETS, headers={"Accept": TABLE})).json()
    columns = [(column["name"], column["priority"]) for column in table["columnDefinitions"]]
    assert columns == [("Name", 0), ("Size", 0), ("Double", 1)]
    assert [row["cells"] for row in table["rows"]] == [["one", 1, 2], ["two", 2, 4]]
    assert table["rows"][0]["object"]["metadata"] == widget("one")["metadata"]
    assert table["metadata"] == {"resourceVersion": "9"}


@pytest.mark.parametrize(
    ("include", "kind"),
    [("Object", "Widget"), ("Metadata", "PartialObjectMetadata"), ("None", None)],
)
async def test_include_object(alice, include, kind):
    response = await alice.get(f"{WIDGETS}?includeObject={include}", headers={"Accept": TABLE})
    assert (await response.json())["rows"][0].get("object", {}).get("kind") == kind


async def test_unknown_include_object(alice):
    response = await alice.get(f"{WIDGETS}?includeObject=All", headers={"Accept": TABLE})
    assert response.status == 400


@pytest.mark.parametrize("count", [0, 1, 1500])
@pytest.mark.parametrize("encode", [orjson.dumps, dict])
async def test_yaml_and_json_agree(alice, toy, count, encode):
    expected = widget_list([widget(f"w{i}", i) for i in range(count)])
    toy.result = encode(expected)
    assert await (await alice.get(WIDGETS)).json() == expected
    response = await alice.get(WIDGETS, headers={"Accept": "application/yaml"})
    assert response.content_type == "application/yaml"
    assert yaml.load(await response.read(), yaml.CSafeLoader) == expected


@pytest.mark.parametrize(
    ("size", "accept", "encoding"),
    [
        (1000, "gzip", None),
        (200_000, "deflate, gzip", "gzip"),
        (2_000_000, "gzip", "gzip"),
        (2_000_000, "gzip;q=0", None),
    ],
)
async def test_gzip(alice, toy, size, accept, encoding):
    toy.result = {"text": "x" * size}
    response = await alice.get(STOCK, headers={"Accept-Encoding": accept})
    assert response.headers.get("Content-Encoding") == encoding
    assert await response.json() == toy.result


async def test_head_leaves_the_connection_usable(alice, toy):
    toy.result = {"text": "x" * 200_000}
    assert await (await alice.head(STOCK)).read() == b""
    assert await (await alice.get(STOCK)).json() == toy.result


@pytest.mark.parametrize(
    ("content_type", "body", "code"),
    [
        ("application/json; charset=utf-8", '{"kind": "Widget", "size": 3}', 201),
        ("application/yaml", "kind: Widget\nsize: 3", 201),
        ("text/plain", "{}", 415),
        ("application/json", "{", 400),
        ("application/json", "[]", 400),
        ("application/json", '{"kind": "Job"}', 400),
        ("application/json", '{"metadata": []}', 400),
        ("application/json", '{"metadata": {"namespace": "b"}}', 400),
        pytest.param("application/json", '{"a":' * 400 + "1" + "}" * 400, 400, id="deep"),
        ("application/yaml", "a: &x [1]\nb: *x", 400),
    ],
)
async def test_create(alice, content_type, body, code):
    response = await alice.post(WIDGETS, data=body, headers={"Content-Type": content_type})
    assert response.status == code
    if code == 201:
        assert await response.json() == {"kind": "Widget", "size": 3}


async def test_expect_continue(alice):
    response = await alice.post(WIDGETS, json={"size": 1}, expect100=True)
    assert await response.json() == {"size": 1}


async def test_served_labels_are_never_made_up_by_a_client(running, alice):
    await alice.get(STOCK)
    await alice.get("/metrics")
    await alice.request("PURGE", f"{ROOT}/made-up")
    assert all(isinstance(served, Served) for served in running.served)
    assert [(s.verb, s.endpoint, s.code) for s in running.served] == [
        ("get", "shelves/stock", 200),
        ("get", "/metrics", 200),
        ("other", "", 404),
    ]
