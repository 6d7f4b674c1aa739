"""What lists share: label selectors, limits, continue tokens and the envelope."""

import asyncio
import base64
from typing import TypeVar

import msgspec

from apiservice import Request, StatusError
from visibility.model.selectors import Selector, parse_selector_text

T = TypeVar("T")

DEFAULT_LIMIT = 1000
MAX_LIMIT = 100_000
_MAX_TOKEN_LENGTH = 2048
_JOINED_AT_ONCE = 1000


def label_selector(request: Request) -> Selector:
    if not (text := request.label_selector):
        return ()
    try:
        return parse_selector_text(text)
    except ValueError as error:
        raise StatusError.bad_request(f"labelSelector: {error}") from None


def window(request: Request) -> tuple[int, int]:
    """Offset and limit as Kueue reads them: a limit of 0 is the default, a negative one none."""
    offset, limit = request.query.int64("offset"), request.query.int64("limit")
    return max(0, offset), max(0, min(limit or DEFAULT_LIMIT, MAX_LIMIT))


def list_limit(request: Request) -> int | None:
    """The limit as kube-apiserver reads it: without a positive one, the list is whole."""
    if request.query.get("resourceVersionMatch") == "Exact":
        raise StatusError.expired("only the present is served, so no version can be had exactly")
    limit = request.query.int64("limit")
    return limit if limit > 0 else None


def encode_token(place: object) -> str:
    """A continue token for a place in a list. Whoever is given it can read it."""
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(place)).rstrip(b"=").decode()


def continued(request: Request, type_: type[T]) -> T | None:
    if not (token := request.query.get("continue")):
        return None
    try:
        if len(token) > _MAX_TOKEN_LENGTH:
            raise ValueError
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(token + "=="), type=type_)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise StatusError.bad_request("continue is not a token of this server") from None


async def envelope(
    request: Request, kind: str, metadata: dict[str, str], items: list[bytes], **fields: object
) -> bytes:
    given = {key: value for key, value in metadata.items() if value}
    opening = {"kind": kind, "apiVersion": request.api_version, "metadata": given, **fields}
    parts = items.copy() or [b""]
    parts[0] = b'%b,"items":[%b' % (msgspec.json.encode(opening)[:-1], parts[0])
    parts[-1] += b"]}"
    if len(parts) <= _JOINED_AT_ONCE:
        return b",".join(parts)
    # A very long join would hold up the event loop, and lets other threads run.
    return await asyncio.to_thread(b",".join, parts)
