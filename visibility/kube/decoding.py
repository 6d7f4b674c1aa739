"""Decodes whatever JSON kube-apiserver can send."""

import json
import re
from typing import Any

import orjson

# No field that is read lies this deep, and what is decoded may have to be encoded again.
_DEEPEST = 100
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


def decode(content: bytes) -> Any:
    """Decodes JSON of any depth, and raises ValueError for anything else.

    Go accepts more than orjson: any user can store ten thousand levels in a job's managedFields.
    One such object must not stop a whole list or watch.
    """
    try:
        return orjson.loads(content)
    except ValueError:
        return json.loads(_pruned(content).decode(errors="replace"))


def _pruned(content: bytes) -> bytes:
    """The document with null in place of every value that is nested too deeply."""
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(content):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST:
                kept += [content[start : token.start()], b"null"]
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    if depth:
        raise ValueError("the document is cut short")
    return b"".join([*kept, content[start:]])
