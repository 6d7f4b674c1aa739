"""YAML to and from JSON."""

import re
from typing import Any

import orjson
import yaml

from apiservice.http.slices import decode_slices, split

_MAX_DEPTH = 100
# Each costs the parser some 500 bytes, however short its text.
MAX_YAML_VALUES = 50_000


class _Dumper(yaml.CSafeDumper):
    """Also quotes the strings that only Go's parser would take for a boolean or a number."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"[yYnN]\Z"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(0[oOxXbB][0-9a-fA-F_]+|\.?[0-9][0-9_]*\.?[0-9_]*([eE][-+]?[0-9]+)?)\Z"),
    list("-+.0123456789"),
)


class _Loader(yaml.CSafeLoader):
    """Leaves timestamps as the strings they are in JSON."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


async def to_yaml(body: bytes, key: str) -> bytes:
    """Converts JSON to YAML, in slices of the array `key`, which may be long."""
    envelope, elements = split(body, key)
    if not elements:
        return _dump(orjson.loads(body))
    parts = [_dump(envelope) if envelope else b"", f"{key}:\n".encode()]
    parts += [_dump(batch) async for batch in decode_slices(elements)]
    return b"".join(parts)


def from_yaml(text: bytes) -> Any:
    """Parses YAML, or raises ValueError. Aliases and deep nesting could exhaust memory or stack."""
    try:
        depth = values = 0
        for event in yaml.parse(text, _Loader):
            if isinstance(event, yaml.AliasEvent):
                raise ValueError("aliases are not supported")
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            values += isinstance(event, yaml.NodeEvent)
            if values > MAX_YAML_VALUES:
                raise ValueError(f"more than {MAX_YAML_VALUES} keys and values; send JSON")
            if depth > _MAX_DEPTH:
                raise ValueError(f"nested deeper than {_MAX_DEPTH} levels")
        return orjson.loads(orjson.dumps(yaml.load(text, _Loader), option=orjson.OPT_NON_STR_KEYS))
    # PyYAML lets the last two escape for a value that does not fit its tag, as in `!!bool x`.
    except (yaml.YAMLError, orjson.JSONEncodeError, LookupError, OverflowError) as error:
        raise ValueError(" ".join(str(error).split())) from error


def _dump(value: object) -> bytes:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, encoding="utf-8")
