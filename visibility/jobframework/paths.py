"""Reads and replaces a nested field of a document, by the keys and indexes that lead to it."""

from typing import Any

Path = tuple[str | int, ...]


def at(document: Any, path: Path) -> Any:
    """The object at the path, or an empty one if it is absent."""
    for step in path:
        document = document[step] if isinstance(step, int) else document.get(step) or {}
    return document


def with_value(document: Any, path: Path, value: object) -> Any:
    """A copy with this value at the path. It shares all that is not on the way there."""
    if not path:
        return value
    copy = document.copy()
    copy[path[0]] = with_value(at(document, path[:1]), path[1:], value)
    return copy


def dotted(path: Path) -> str:
    return ".".join(map(str, path))
