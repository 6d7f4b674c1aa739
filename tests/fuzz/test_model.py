"""Quantities and label selectors, against a second opinion on what they mean."""

import math
import re
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.strategies import fuzz, soup, values
from visibility.model.quantity import MAX_EXPONENT, NANO, parse_quantity
from visibility.model.selectors import (
    matches,
    parse_selector,
    parse_selector_text,
    render_selector,
)

UNITS = {f"{letter}i": Fraction(1024) ** n for n, letter in enumerate("KMGTPE", 1)}
UNITS |= {letter.strip(): Fraction(1000) ** n for n, letter in enumerate("num kMGTPE", -3)}


def outcome(parse, given):
    """None if it is refused, in a short message with nothing that a terminal would act on."""
    try:
        return parse(given)
    except ValueError as error:
        assert str(error).isprintable()
        assert len(str(error)) < 1000
        return None


def nanos_of(text):
    """Or None, by Python's own arithmetic."""
    number, suffix = re.fullmatch(r"([-+0-9.]*)(.*)", text.strip(), re.DOTALL).groups()
    unit = UNITS.get(suffix)
    if re.fullmatch("[eE][-+]?[0-9]+", suffix) and abs(int(suffix[1:])) <= MAX_EXPONENT:
        unit = Fraction(10) ** int(suffix[1:])
    try:
        amount = Fraction(number) * unit
    except (ValueError, TypeError):
        return None
    return math.ceil(amount * NANO) if 0 <= amount < 2**63 - 1 + Fraction(1, NANO) else None


digits = st.text("0123456789", max_size=20)
exponents = st.builds("{}{}".format, st.sampled_from("eE"), st.integers(-45, 45) | st.integers())
quantities = st.tuples(
    st.sampled_from(["", "", "+", "-"]),
    digits,
    st.just("") | digits.map(".{}".format),
    st.sampled_from(sorted(UNITS)) | exponents,
).map("".join)


@fuzz(500)
@given(quantities | soup(*"0159.+-eEmi ", "Ki", most=6))
def test_a_quantity_is_exact_or_refused(text):
    assert outcome(parse_quantity, text) == (nanos_of(text) if len(text.strip()) <= 64 else None)


@fuzz(100)
@given(values | st.floats() | st.integers())
def test_any_json_value_is_a_quantity_or_refused(value):
    nanos = outcome(parse_quantity, value)
    assert nanos is None or nanos == nanos_of(str(value))


keys = st.sampled_from(["a", "in", "notin", "example.com/b"])
words = st.sampled_from(["", "1", "07", "in", "x-y"])
spaces = st.sampled_from(["", " ", "\t "])


@st.composite
def requirements(draw):
    """As text, and as a function of labels."""
    key, word, several = draw(keys), draw(words), draw(st.lists(words, min_size=1, max_size=3))
    number, gap = draw(st.integers(0, 9)), draw(spaces)
    listed = f"{gap}({gap}{f'{gap},'.join(several)})"

    def as_number(labels):
        return int(labels[key]) if labels.get(key, "").isdecimal() else math.nan

    forms = [
        (key, lambda labels: key in labels),
        (f"!{gap}{key}", lambda labels: key not in labels),
        (f"{key}{gap}={gap}{word}", lambda labels: labels.get(key) == word),
        (f"{key}=={word}", lambda labels: labels.get(key) == word),
        (f"{key}{gap}!={word}", lambda labels: labels.get(key) != word),
        (f"{key} in{listed}", lambda labels: labels.get(key) in several),
        (f"{key} notin{listed}", lambda labels: labels.get(key) not in several),
        (f"{key}>{gap}{number}", lambda labels: as_number(labels) > number),
        (f"{key}{gap}<{number}", lambda labels: as_number(labels) < number),
    ]
    return forms[draw(st.integers(0, len(forms) - 1))]


@fuzz(300)
@given(st.lists(requirements(), max_size=3), spaces, st.dictionaries(keys, words))
def test_a_selector_means_what_it_says(terms, gap, labels):
    selector = parse_selector_text(f"{gap},{gap}".join(text for text, _ in terms))
    assert matches(selector, labels) == all(holds(labels) for _, holds in terms)


@fuzz(500)
@given(soup("a", "b/c", "1", " in ", " notin ", "(", ")", ",", "=", "!", "<", " ", most=8))
def test_any_text_is_a_selector_or_refused(text):
    selector = outcome(parse_selector_text, text)
    if selector and not any(term.operator in ("Gt", "Lt") for term in selector):
        assert parse_selector(render_selector(selector)) == selector
    for term in selector or ():
        assert all(word in text for word in (term.key, *term.values))
        assert term.matches({term.key: "1"}) in (True, False)
