"""Reads the objects in manifest files."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from visibility.errors import VisibilityError

_MAX_BYTES = 16 << 20
_MAX_DEPTH = 100
_SUFFIXES = (".json", ".yaml", ".yml")
_STDIN = "standard input"
# Pasted from a web page or a word processor. They parse, as part of a key or a value.
_LOOKALIKE = re.compile(
    r"^[ -]*([\xa0\u200b])|^[^#'\"\n]*:(\xa0)|^[^#'\"\n]*: +([\u201c\u2018])", re.M
)
_STRAYS = {r"^```": "a Markdown fence", r"^ {0,4}(//|/\*) ": "a comment that JSON does not allow"}


class _Reader(yaml.reader.Reader):
    """PyYAML's decoding of bytes. It is left to the parsers which characters they take."""

    def check_printable(self, data: str) -> None:
        if "\0" in data:
            super().check_printable(data)


class _Loader(yaml.CSafeLoader):
    """Reads scalars as kubectl does, and refuses a key that would silently replace another."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice (is a --- missing?)",
                        problem_mark=key.start_mark,
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def _text(self, node: yaml.ScalarNode) -> object:
        return node.value

    def _fraction(self, node: yaml.ScalarNode) -> object:
        return node.value if ":" in node.value else _number(self.construct_yaml_float(node))

    def _integer(self, node: yaml.ScalarNode) -> object:
        return node.value if ":" in node.value else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader._text)
_Loader.add_constructor("tag:yaml.org,2002:value", _Loader._text)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader._fraction)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader._integer)


def read_all(names: Iterable[str]) -> Iterator[tuple[str, list[Any]]]:
    """What to call each file, and its documents. A directory stands for the manifests in it."""
    return ((source, documents) for source, _, documents in read_with_text(names))


def read_with_text(names: Iterable[str]) -> Iterator[tuple[str, str, list[Any]]]:
    for name in names:
        source = _STDIN if name == "-" else name
        try:
            if name != "-" and Path(name).is_dir():
                inside = [f for f in Path(name).iterdir() if f.suffix in _SUFFIXES and f.is_file()]
                yield from read_with_text(sorted(map(str, inside)))
            else:
                content = _read(name)
                yield source, _decode(content), parse(content)
        except OSError as error:
            raise VisibilityError(f"{source}: {error.strerror}") from None
        except ValueError as error:
            raise VisibilityError(f"{source}: {error}") from None


def parse(content: bytes) -> list[Any]:
    """The documents in JSON or YAML. Raises ValueError, with the line where there is one."""
    text = _decode(content)
    json_error = None
    if text.lstrip().startswith(("{", "[")):
        try:
            return list(_json_values(text))
        except json.JSONDecodeError as error:
            # It may be YAML in flow style, or JSON documents with --- between them.
            json_error = f"not valid JSON at line {error.lineno}: {error.msg}"
        except RecursionError:
            raise ValueError("is nested too deeply") from None
    try:
        return _yaml_documents(text)
    except (yaml.YAMLError, LookupError) as error:
        raise ValueError(_stray(text) or json_error or _yaml_problem(error, text)) from None


def _read(name: str) -> bytes:
    if name == "-":
        content = sys.stdin.buffer.read(_MAX_BYTES + 1) if sys.stdin else b""
    else:
        with Path(name).open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ValueError(f"is larger than {_MAX_BYTES >> 20} MiB")
    return content


def _decode(content: bytes) -> str:
    try:
        text = _Reader(content).prefix(len(content)).removesuffix("\0")
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ValueError(
            f"is not a text file in UTF-8: line {line} has the byte {error.character:#04x}; "
            "save it as UTF-8"
        ) from None
    # Files that were joined with cat have a byte-order mark each.
    return re.sub("\r+\n|\r", "\n", text.replace("\ufeff", "").rstrip("\x1a"))


def _json_values(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(
        object_pairs_hook=_without_repeats, parse_float=_number, parse_constant=_number
    )
    blank, index = re.compile(r"\s*"), 0
    while (gap := blank.match(text, index)) and gap.end() < len(text):
        value, index = decoder.raw_decode(text, gap.end())
        yield value


def _number(written: str | float) -> float:
    """A finite number, whole if it can be: kubectl sends 2.0 as 2, so it is good for a count."""
    if not math.isfinite(number := float(written)):
        raise ValueError(f"{written} is not a finite number")
    return int(number) if number.is_integer() else number


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"{key} is given twice in one object")
        mapping[key] = value
    return mapping


def _yaml_documents(text: str) -> list[Any]:
    # libyaml recurses without a limit, and would crash.
    depth, prose = 0, set[int]()
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise ValueError("is nested too deeply")
        if isinstance(event, yaml.ScalarEvent) and event.style:
            assert event.start_mark and event.end_mark
            prose.update(range(event.start_mark.line, event.end_mark.line + 1))
    _refuse_lookalikes(text, prose)
    return [document for document in yaml.load_all(text, _Loader) if document is not None]


def _refuse_lookalikes(text: str, prose: set[int]) -> None:
    for match in _LOOKALIKE.finditer(text):
        if (line := text.count("\n", 0, match.start())) not in prose:
            from unicodedata import name

            character = name(match[0][-1]).lower()
            raise ValueError(f"line {line + 1} has a {character}; type the plain character")


def _stray(text: str) -> str | None:
    for pattern, what in _STRAYS.items():
        if match := re.search(pattern, text, re.M):
            line = text.count("\n", 0, match.start()) + 1
            return f"line {line} is {what}; remove it"
    return None


def _yaml_problem(error: Exception, text: str) -> str:
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        return f"not valid YAML: {str(error).splitlines()[0]}"
    _refuse_lookalikes(text, set())
    number = error.problem_mark.line
    line = "".join(text.split("\n")[number : number + 1])
    problem = error.problem
    if re.match(r" *\t", line):
        problem = "it is indented with a tab; use spaces"
    elif "{{" in line:
        problem = "it is a template; render it first"
    return f"not valid YAML at line {number + 1}: {problem}"
