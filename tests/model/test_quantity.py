import pytest
from hypothesis import given
from hypothesis import strategies as st

from visibility.model.quantity import NANO, format_amount, format_nanos, parse_quantity, to_amount


@pytest.mark.parametrize(
    ("value", "nanos"),
    [
        ("1", NANO),
        (2, 2 * NANO),
        (0.1, NANO // 10),
        (1e-05, 10_000),
        ("250m", NANO // 4),
        (".5", NANO // 2),
        ("5.", 5 * NANO),
        ("+3k", 3000 * NANO),
        ("1.5Gi", 3 * 2**29 * NANO),
        ("2e9", 2 * 10**9 * NANO),
        ("1E3", 1000 * NANO),
        ("1E", 10**18 * NANO),
        ("0.1n", 1),
        ("-0", 0),
    ],
)
def test_parses(value, nanos):
    assert parse_quantity(value) == nanos


@pytest.mark.parametrize(
    "value",
    [
        "",
        ".",
        "lots",
        "1K",
        "1 Gi",
        "1e",
        "-1",
        "1e999999999",
        "9" * 65,
        "10E",
        "٣",
        True,
        None,
        [],
    ],
)
def test_refuses(value):
    with pytest.raises(ValueError, match=r"quantity|negative|range"):
        parse_quantity(value)


@pytest.mark.parametrize(
    ("resource", "given", "shown"),
    [
        ("cpu", "1.5", "1500m"),
        ("cpu", "2000m", "2"),
        ("cpu", "1u", "1m"),
        ("memory", "0.5Gi", "512Mi"),
        ("memory", "2e9", "2G"),
        ("memory", "100m", "1"),
        ("nvidia.com/gpu", "1024", "1024"),
    ],
)
def test_amounts_round_up_and_read_well(resource, given, shown):
    assert format_amount(resource, to_amount(resource, parse_quantity(given))) == shown


@given(st.sampled_from(["cpu", "memory", "pods"]), st.integers(0, 2**63 - 1))
def test_what_is_written_reads_back(resource, amount):
    assert to_amount(resource, parse_quantity(format_amount(resource, amount))) == amount
    assert parse_quantity(format_nanos(amount)) == amount
