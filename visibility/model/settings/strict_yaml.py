"""Reads YAML into typed records as Kubernetes's strict decoder does.

A repeated or unknown key is an error, and a null is a value that is not set.
"""

import contextlib
import difflib
from typing import Any

import yaml
from msgspec import inspect
from yaml._yaml import CParser
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

_SHORT_BOOLEANS = {"y": True, "Y": True, "n": False, "N": False}


class _Loader(Composer, CParser, SafeConstructor, Resolver):
    """Parses with libyaml, which takes tabs where Go does, and composes in Python.

    In Python, nesting that is too deep raises an error. In C it would end the process.
    """

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        for base in (Composer, SafeConstructor, Resolver):
            base.__init__(self)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, lines = super().compose_mapping_node(anchor), dict[str, int]()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                line = key.start_mark.line + 1
                if first := lines.get(key.value):
                    raise ValueError(f"line {line} repeats the key `{key.value}` of line {first}")
                lines[key.value] = line
        return node


# JSON has no dates, so Kubernetes keeps them as text.
_Loader.yaml_constructors = SafeConstructor.yaml_constructors | {
    "tag:yaml.org,2002:timestamp": SafeConstructor.construct_yaml_str
}


def load_documents(text: str) -> list[Any]:
    """The documents that are not empty. Raises ValueError."""
    try:
        documents = yaml.load_all(text, _Loader)  # type: ignore[arg-type]
        return [document for document in documents if document is not None]
    except (yaml.YAMLError, RecursionError) as error:
        detail = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
            # Quoted, a tab or a no-break space can be seen.
            detail += "".join(f": {line[:80]!r}" for line in text.splitlines()[mark.line :][:1])
        raise ValueError(f"not valid YAML: {detail}") from None


def conform(value: Any, type_: type) -> Any:
    """A copy of `value`, ready for `msgspec.convert`. Raises ValueError for an unknown key."""
    return _conform(value, inspect.type_info(type_), "")


def _conform(value: Any, info: inspect.Type, path: str) -> Any:
    match info, value:
        case inspect.UnionType(types=(optional, inspect.NoneType())), _:
            return _conform(value, optional, path)
        case inspect.StructType(fields=fields), dict() | None:
            return _fields(value or {}, {field.encode_name: field.type for field in fields}, path)
        case inspect.DictType(value_type=each), dict():
            return {str(key): _conform(item, each, path) for key, item in value.items()}
        case inspect.VarTupleType(item_type=each), list():
            return [_conform(item, each, f"{path}[{n}]") for n, item in enumerate(value)]
        # In a map or a list, Go reads a null as the zero value.
        case inspect.StrType(), None:
            return ""
        case _, None:
            return 0
        # Go's YAML has more spellings than PyYAML: y and n, 1e-9, and 5.0 for an integer.
        case inspect.BoolType(), str():
            return _SHORT_BOOLEANS.get(value, value)
        case inspect.IntType() | inspect.FloatType(), str() | float():
            with contextlib.suppress(ValueError):
                number = float(value)
                return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return value


def _fields(given: dict[Any, Any], types: dict[str, inspect.Type], path: str) -> dict[str, Any]:
    prefix = f"{path}." if path else ""
    for key in given:
        if key not in types:
            near = difflib.get_close_matches(str(key)[:80], types, n=1)
            hint = f"; did you mean `{near[0]}`?" if near else ""
            raise ValueError(f"unknown key `{prefix}{str(key)[:80]}`{hint}")
    return {k: _conform(v, types[k], prefix + k) for k, v in given.items() if v is not None}
