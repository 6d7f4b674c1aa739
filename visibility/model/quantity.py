"""Kubernetes quantities, as exact integers.

A parsed quantity counts nanos, the finest unit Kubernetes keeps. Quota is kept in amounts:
millicores for cpu, whole units for everything else.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

NANO = 10**9
MAX_LENGTH = 64
MAX_EXPONENT = 40
_MAX_NANOS = (2**63 - 1) * NANO

_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SYNTAX = re.compile(
    r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))"
)

Quantities = tuple[tuple[str, int], ...]
"""Nanos by resource, sorted by name so that equal lists are equal and hashable."""


def parse_quantity(value: object) -> int:
    """A quantity in nanos, rounded up. Raises ValueError if it is malformed or negative."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("a quantity is a number, or text such as 500m or 2Gi")
    text = str(value).strip()
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a quantity has at most {MAX_LENGTH} characters")
    return _parse(text)


@lru_cache(maxsize=4096)
def _parse(text: str) -> int:
    match = _SYNTAX.fullmatch(text)
    if not match or not (match[2] or match[3]):
        raise ValueError(f"{text!r} is not a quantity")
    sign, whole, fraction, exponent, suffix = match.groups("")
    power = int(exponent) if exponent else _DECIMAL.get(suffix, 0)
    if abs(power) > MAX_EXPONENT:
        raise ValueError(f"{text!r} is out of range")
    digits = int(whole + fraction) * _BINARY.get(suffix, 1)
    if sign == "-" and digits:
        raise ValueError(f"{text!r} is negative")
    power += 9 - len(fraction)
    nanos: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    if nanos > _MAX_NANOS:
        raise ValueError(f"{text!r} is out of range")
    return nanos


def parse_quantities(values: Mapping[str, object] | None) -> Quantities:
    parsed = []
    for resource, value in (values or {}).items():
        try:
            parsed.append((resource, 0 if value is None else parse_quantity(value)))
        except ValueError as error:
            raise ValueError(f"{resource}: {error}") from None
    return tuple(sorted(parsed))


def nanos_per_amount(resource: str) -> int:
    return NANO // 1000 if resource == "cpu" else NANO


def to_amount(resource: str, nanos: int) -> int:
    return -(-nanos // nanos_per_amount(resource))


def format_amount(resource: str, amount: int) -> str:
    """The shortest exact spelling: 1500m, 2, 512Mi, 2G."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    spellings = [str(amount)]
    if amount and (resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")):
        units = _BINARY | {suffix: 10**power for suffix, power in _DECIMAL.items() if power > 0}
        spellings += [f"{amount // u}{suffix}" for suffix, u in units.items() if amount % u == 0]
    return min(spellings, key=len)


def format_nanos(nanos: int) -> str:
    for suffix, unit in (("", NANO), ("m", 10**6), ("u", 10**3)):
        if nanos % unit == 0:
            return f"{nanos // unit}{suffix}"
    return f"{nanos}n"
