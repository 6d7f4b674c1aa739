"""Converts the text of a file. A document that needs no change stays as it is, to the byte."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import LiteralScalarString

from visibility.convert.fields import is_earlier, upgrade

_SEPARATOR = re.compile(r"(^---[ \t]*(?:#.*)?\n)", re.M)
_COMMENT = re.compile(r"(?:^|\s)(#.*)", re.M)
_MENTION = re.compile(r"kueue\.x-k8s\.io/v1(alpha|beta)1")
_LIST_UNDER_KEY = re.compile(r"^( *)\w+: *\n( *)- ", re.M)


def convert(text: str, tell: Callable[[str], None]) -> str:
    """`tell` is given what has no equivalent. Raises ValueError, which names the object."""
    parts = _SEPARATOR.split(text if text.endswith("\n") else f"{text}\n")
    return "".join(_converted(part, tell) if _MENTION.search(part) else part for part in parts)


def _converted(text: str, tell: Callable[[str], None]) -> str:
    yaml, output = _round_trip(text), io.StringIO()
    try:
        documents = list(yaml.load_all(text))
        changed = [each for each in _objects(documents) if _convert_object(each, tell)]
    except (YAMLError, RecursionError) as error:
        raise ValueError(f"not valid YAML: {' '.join(str(error).split())[:200]}") from None
    if not changed:
        return text
    yaml.dump_all(documents, output)
    result = output.getvalue()
    # A comment goes with the field before it, and that may have been left out.
    lost = (comment for comment in _COMMENT.findall(text) if comment.rstrip() not in result)
    return result + "".join(f"{comment}\n" for comment in lost)


def _round_trip(text: str) -> YAML:
    """A reader and writer that indents lists as this text does."""
    yaml, first = YAML(), _LIST_UNDER_KEY.search(text)
    offset = len(first[2]) - len(first[1]) if first else 0
    yaml.preserve_quotes, yaml.width = True, 2**20
    yaml.indent(mapping=max(2, offset), sequence=offset + 2, offset=offset)
    return yaml


def _objects(documents: list[Any]) -> Iterator[Any]:
    for document in documents:
        if isinstance(document, list):
            yield from _objects(document)
        elif isinstance(document, dict):
            yield document
            if str(document.get("kind")).endswith("List"):
                yield from _objects([document.get("items")])


def _convert_object(document: Any, tell: Callable[[str], None]) -> bool:
    """Returns whether anything changed."""
    kind, metadata, version = (
        str(document.get("kind")),
        document.get("metadata"),
        document.get("apiVersion"),
    )
    name = f"{kind} {metadata.get('name', '')}".strip() if isinstance(metadata, dict) else kind
    try:
        if kind == "ConfigMap" or "kind" not in document:
            return _convert_values(document, tell)
        if is_earlier(document):
            for note in upgrade(document):
                tell(f"{name}: {note}")
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return bool(document.get("apiVersion") != version)


def _convert_values(data: dict[str, Any], tell: Callable[[str], None]) -> bool:
    """Kueue's Configuration is installed as text: in a ConfigMap, a patch, or Helm's values."""
    is_changed = False
    for key, value in list(data.items()):
        if isinstance(value, dict):
            is_changed |= _convert_values(value, tell)
        elif isinstance(value, str) and re.search("^kind: *.?Configuration", value, re.M):
            converted = convert(value, tell)
            if converted.rstrip() != value.rstrip():
                data[key], is_changed = LiteralScalarString(converted), True
    return is_changed
