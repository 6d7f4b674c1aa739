import asyncio
import re

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apiservice import FieldRequirement, FieldSelector, Query, ResourceAccess, StatusError
from apiservice.auth.access import access_of
from apiservice.http.negotiation import JSON, YAML, View, negotiate
from apiservice.http.yaml_codec import from_yaml, to_yaml
from tests.apiservice.toy import TABLE

fuzz = settings(max_examples=150, database=None, derandomize=True)
VIEWS = (View.OBJECT, View.TABLE)


def soup(*tokens):
    return st.lists(st.sampled_from(tokens) | st.text(max_size=2), max_size=12).map("".join)


def outcome(parse, *arguments):
    try:
        return parse(*arguments)
    except StatusError as error:
        return f"HTTP {error.code}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("+7", 7),
        ("-1", -1),
        ("0" * 30 + "5", 5),
        (str(2**63 - 1), 2**63 - 1),
        (str(-(2**63)), -(2**63)),
        *((bad, "HTTP 400") for bad in ("", "abc", "1.5", "1_0", " 1", "1\n", "٣", str(2**63))),
        pytest.param("9" * 5000, "HTTP 400", id="huge"),
    ],
)
def test_int64(text, expected):
    assert outcome(Query({"n": text}).int64, "n") == expected


@fuzz
@given(soup("-", "+", "0", "9", "922337203685477580"))
def test_int64_agrees_with_python_or_refuses(text):
    value = outcome(Query({"n": text}).int64, "n")
    assert value == "HTTP 400" or (value == int(text) and -(2**63) <= value < 2**63)


async def test_the_first_of_a_repeated_parameter_counts(alice, toy):
    await alice.get("/metrics?limit=1&limit=x")
    assert toy.requests[0].query.int64("limit") == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        (",a=1,,b==2,c!=,", [("a", "1", True), ("b", "2", True), ("c", "", False)]),
        (r"a=x\,y\=z\\", [("a", "x,y=z\\", True)]),
        *((bad, None) for bad in ("a", "a=b=c", r"a=\n", "a=\\", "a in (b)", "a===b", "a!==b")),
    ],
)
def test_field_selectors(text, expected):
    wanted = "HTTP 400" if expected is None else FieldSelector(tuple(expected))
    assert outcome(FieldSelector.parse, text) == wanted


@pytest.mark.parametrize(("text", "matches"), [("", True), ("a=1,b!=1", True), ("a=1,b=1", False)])
def test_field_selector_matching(text, matches):
    assert FieldSelector.parse(text).matches({"a": "1", "b": "2"}.get) is matches


def written(requirements):
    return ",".join(
        field + ("=" if equal else "!=") + re.sub(r"([\\,=])", r"\\\1", value)
        for field, value, equal in requirements
    )


@fuzz
@given(
    st.lists(st.builds(FieldRequirement, st.just("a.b"), soup(*"\\,=!"), st.booleans()), max_size=3)
)
def test_any_value_survives_a_field_selector(requirements):
    assert FieldSelector.parse(written(requirements)).requirements == tuple(requirements)


@fuzz
@given(soup("a", "=", "!=", "==", ",", "\\"))
def test_any_field_selector_is_understood_or_refused(text):
    selector = outcome(FieldSelector.parse, text)
    assert selector == "HTTP 400" or FieldSelector.parse(written(selector.requirements)) == selector


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", (View.OBJECT, JSON)),
        ("text/html, */*;q=0.8", (View.OBJECT, JSON)),
        ("*/*, Application/YAML", (View.OBJECT, YAML)),
        ("application/json;q=0.5, application/yaml", (View.OBJECT, YAML)),
        ("application/json;stream=watch", (View.OBJECT, JSON)),
        (f"{TABLE}beta1, {TABLE}, application/json", (View.TABLE, JSON)),
        ("application/json;q=0", "HTTP 406"),
        ("application/json;q=nan", "HTTP 406"),
        ("application/json;as=Table", "HTTP 406"),
    ],
)
def test_accept(accept, expected):
    assert outcome(negotiate, accept, VIEWS) == expected


@fuzz
@given(soup(JSON, YAML, TABLE, "*/*", ",", ";", ";q=", "0.5", "inf", '"'))
def test_any_accept_gives_an_offer_or_406(accept):
    chosen = outcome(negotiate, accept, VIEWS)
    assert chosen == "HTTP 406" or negotiate(chosen.content_type, VIEWS) == chosen


@fuzz
@given(st.lists(st.sampled_from(["namespaces", "watch", "a", "b", "", ".."]), max_size=7))
def test_any_path_is_accounted_for_in_full(segments):
    tail = "/".join(["a" if not segments else segments[0] or "a", *segments[1:]])
    access = outcome(access_of, "GET", f"/apis/g/v/{tail}", Query({}))
    if access != "HTTP 404":
        assert isinstance(access, ResourceAccess)
        parts = ["watch"] * (access.verb == "watch")
        parts += ["namespaces", access.namespace] * bool(access.namespace)
        parts += filter(None, [access.resource, access.name, access.subresource])
        assert "/".join(parts) == tail.rstrip("/")


@pytest.mark.parametrize("text", ["y", "N", "1e3", "0o17", "089", "no", "2026-01-01T00:00:00Z"])
async def test_yaml_quotes_what_go_would_not_read_as_a_string(text):
    assert await to_yaml(orjson.dumps({"a": text}), "items") == f"a: '{text}'\n".encode()


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(fuzz, max_examples=50)
@given(json_values, st.lists(json_values, max_size=3))
def test_yaml_round_trip(other, items):
    document = {"other": other, "items": items}
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        assert from_yaml(runner.run(to_yaml(orjson.dumps(document), "items"))) == document


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(b"[" * 100_000, id="deep"),
        b"a: !!bool x",
        b"a: !!int ''",
        b"a: !!set {b}",
        b"\xff",
        b"a: 1\n---\nb: 2",
        b"a: !!timestamp [1]",
        b"? [a]\n: b",
    ],
)
def test_unusable_yaml(text):
    with pytest.raises(ValueError, match=r"\w"):
        from_yaml(text)
