"""Label selectors, from objects and from query strings, and node selector terms."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from visibility.model.document import Document

MAX_SELECTOR_LENGTH = 4096
# Each is tried on every Workload that a read scans.
MAX_REQUIREMENTS = 32

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*")
_VALUE = re.compile(f"(?:{_NAME})?")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_WORD = r"[^\s,()=!<>]"
_CLAUSE = re.compile(
    rf"\s*+(?:!\s*+(?P<absent>{_WORD}++)"
    rf"|(?P<key>{_WORD}++)\s*+"
    rf"(?:(?P<sign>==|=|!=|<|>)\s*+(?P<value>{_WORD}*+)"
    r"|(?P<word>in|notin)\s*+\((?P<values>[^()]*+)\))?)"
    r"\s*+(?P<end>,|\Z)"
)
_SIGNS = {"=": "In", "==": "In", "!=": "NotIn", ">": "Gt", "<": "Lt"}
_WORDS = {"in": "In", "notin": "NotIn"}


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == "Gt" else int(value) < bound


Selector = tuple[Requirement, ...]
"""Requirements that must all hold, so the empty selector matches everything."""


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.matches(labels) for requirement in selector)


def is_subdomain(text: str) -> bool:
    return len(text) <= 253 and _SUBDOMAIN.fullmatch(text) is not None


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(name) and is_label_value(name) and (not slash or is_subdomain(prefix))


def is_label_value(text: str) -> bool:
    return _VALUE.fullmatch(text) is not None


def parse_requirement(document: Document) -> Requirement:
    values = document.get("values") or []
    if not isinstance(values, list):
        raise ValueError("a requirement's values must be a list")
    return _checked(document.get("key"), document.get("operator"), *values)


def parse_selector(document: Document) -> Selector:
    """Reads `matchLabels` and `matchExpressions`. What it accepts, kube-apiserver accepts too."""
    labels = sorted((document.get("matchLabels") or {}).items())
    selector = (
        *(_checked(key, "In", value) for key, value in labels),
        *map(parse_requirement, document.get("matchExpressions") or ()),
    )
    for requirement in selector:
        if (operator := requirement.operator) in ("Gt", "Lt"):
            raise ValueError(f"{requirement.key}: operator {operator} is for nodes only")
        _check_values(requirement)
    return selector


def render_selector(selector: Selector) -> Document:
    expressions = [
        {"key": key, "operator": operator} | ({"values": list(values)} if values else {})
        for key, operator, values in selector
    ]
    return {"matchExpressions": expressions} if expressions else {}


def selector_text(selector: Selector) -> str:
    """The notation of `kubectl -l`."""

    def clause(key: str, operator: str, values: tuple[str, ...]) -> str:
        if operator in ("Exists", "DoesNotExist"):
            return key if operator == "Exists" else f"!{key}"
        if len(values) == 1:
            return key + next(s for s, name in _SIGNS.items() if name == operator) + values[0]
        return f"{key} {operator.lower()} ({','.join(values)})"

    return ",".join(clause(*each) for each in selector)


def parse_selector_text(text: str) -> Selector:
    """Reads the notation of `kubectl -l`: `team=a,tier in (x,y),!paused`."""
    if len(text) > MAX_SELECTOR_LENGTH:
        raise ValueError(f"a selector has at most {MAX_SELECTOR_LENGTH} characters")
    requirements: list[Requirement] = []
    position, more = 0, bool(text.strip())
    while more:
        if len(requirements) == MAX_REQUIREMENTS:
            raise ValueError(f"a selector has at most {MAX_REQUIREMENTS} requirements")
        clause = _CLAUSE.match(text, position)
        if clause is None:
            raise ValueError(f"expected a requirement at {text[position : position + 40]!r}")
        if clause["absent"]:
            requirement = _checked(clause["absent"], "DoesNotExist")
        elif clause["sign"]:
            requirement = _checked(clause["key"], _SIGNS[clause["sign"]], clause["value"])
        elif clause["word"]:
            values = [value.strip() for value in clause["values"].split(",")]
            requirement = _checked(clause["key"], _WORDS[clause["word"]], *values)
        else:
            requirement = _checked(clause["key"], "Exists")
        _check_values(requirement)
        requirements.append(requirement)
        position, more = clause.end(), bool(clause["end"])
    return tuple(requirements)


def _check_values(requirement: Requirement) -> None:
    for value in requirement.values:
        if not is_label_value(value):
            raise ValueError(f"{value[:80]!r} is not a valid label value")


def _checked(key: object, operator: object, *given: object) -> Requirement:
    values = tuple(value for value in given if isinstance(value, str))
    if not isinstance(key, str) or len(values) != len(given):
        raise ValueError("a requirement's key and values must be strings")
    if not is_label_key(key):
        raise ValueError(f"{key[:80]!r} is not a valid label key")
    match operator:
        case "In" | "NotIn":
            wanted, valid = "at least one value", bool(values)
        case "Exists" | "DoesNotExist":
            wanted, valid = "no values", not values
        case "Gt" | "Lt":
            wanted, valid = "one integer", len(values) == 1 and bool(_INTEGER.fullmatch(values[0]))
        case _:
            raise ValueError(f"{key}: {str(operator)[:80]!r} is not a selector operator")
    if not valid:
        raise ValueError(f"{key}: operator {operator} takes {wanted}")
    return Requirement(key, str(operator), values)
