import pytest

from visibility.model.selectors import matches, parse_selector, parse_selector_text

LABELS = {"team": "a", "example.com/tier": "3", "empty": ""}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("team=a", True),
        (" team == a , example.com/tier ", True),
        ("team!=a", False),
        ("other!=a", True),
        ("team in (b, a)", True),
        ("team notin(a)", False),
        ("other notin (a)", True),
        ("!team", False),
        ("!other,empty=", True),
        ("example.com/tier>2", True),
        ("example.com/tier<3", False),
        ("team>0", False),
    ],
)
def test_text(text, expected):
    assert matches(parse_selector_text(text), LABELS) is expected


@pytest.mark.parametrize(
    "text",
    [
        "=a",
        "a,",
        ",a",
        "a b",
        "a in b",
        "a in (b",
        "a=b=c",
        "a>x",
        "a=\x1b",
        "/a",
        "A.b/c",
        "a," * 3000,
    ],
)
def test_bad_text_is_refused_without_echoing_control_characters(text):
    with pytest.raises(ValueError, match=r"^[ -~]+$"):
        parse_selector_text(text)


def test_an_object_needs_its_labels_and_its_expressions():
    absent = {"key": "other", "operator": "DoesNotExist"}
    selector = parse_selector({"matchLabels": {"team": "a"}, "matchExpressions": [absent]})
    assert [matches(selector, labels) for labels in (LABELS, {}, LABELS | {"other": ""})] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "expression",
    [
        {"key": "a", "operator": "In"},
        {"key": "a", "operator": "Exists", "values": ["b"]},
        {"key": "a", "operator": "Near", "values": ["b"]},
        {"key": "a", "operator": "In", "values": [1]},
    ],
)
def test_a_bad_expression_is_refused(expression):
    with pytest.raises(ValueError, match=r"operator|strings"):
        parse_selector({"matchExpressions": [expression]})
