"""Work on large JSON documents a slice at a time, so that the event loop keeps turning.

A thread would not do: JSON and YAML codecs hold the interpreter lock.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Any

import msgspec
import orjson

from apiservice.request import Document, Result

_SLICE_BYTES = 16 << 10
_SLICE_ITEMS = 1000
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw] | None)


async def encode(result: Result) -> bytes:
    if isinstance(result, bytes):
        return result
    items = result.get("items")
    if not isinstance(items, list) or len(items) <= _SLICE_ITEMS:
        return orjson.dumps(result)
    parts = []
    for start in range(0, len(items), _SLICE_ITEMS):
        parts.append(orjson.dumps(items[start : start + _SLICE_ITEMS])[1:-1])
        await asyncio.sleep(0)
    return _assemble(result, "items", parts)


def split(body: bytes, key: str) -> tuple[Document, Sequence[msgspec.Raw]]:
    """A document without its array `key`, and the elements of that array, still encoded."""
    members = _MEMBERS.decode(body)
    elements = _ELEMENTS.decode(members.pop(key, b"[]")) or []
    return {name: msgspec.json.decode(raw) for name, raw in members.items()}, elements


async def decode_slices(elements: Iterable[msgspec.Raw]) -> AsyncIterator[list[Any]]:
    batch, size = [], 0
    for element in elements:
        batch.append(msgspec.json.decode(element))
        size += len(element)
        if size >= _SLICE_BYTES:
            yield batch
            batch, size = [], 0
            await asyncio.sleep(0)
    if batch:
        yield batch


async def rebuild(
    envelope: Document,
    key: str,
    elements: Iterable[msgspec.Raw],
    convert: Callable[[Document], Document | None],
) -> bytes:
    """`envelope` with the converted elements under `key`. None drops an element."""
    parts = []
    async for batch in decode_slices(elements):
        if kept := [converted for item in batch if (converted := convert(item)) is not None]:
            parts.append(orjson.dumps(kept)[1:-1])
    return _assemble(envelope, key, parts)


def _assemble(envelope: Document, key: str, parts: list[bytes]) -> bytes:
    others = {name: value for name, value in envelope.items() if name != key}
    opening = orjson.dumps({**others, key: []}).removesuffix(b"]}")
    separated = [piece for part in parts for piece in (b",", part)][1:]
    return b"".join([opening, *separated, b"]}"])
