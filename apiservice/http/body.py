"""Reading a request's body, in bounded memory."""

import asyncio

import orjson
from aiohttp import web

from apiservice.http.negotiation import JSON, YAML
from apiservice.http.yaml_codec import from_yaml
from apiservice.request import Document
from apiservice.status import StatusError

_ANSWER_DEPTH = 32


def expected_size(http: web.BaseRequest, limit: int) -> int:
    """The most memory that the body can take, or 413. An unknown length counts in full."""
    length = limit if http.content_length is None and http.body_exists else http.content_length
    if length and length > limit:
        raise _too_large(limit)
    return length or 1


async def read_object(http: web.BaseRequest, limit: int, *, allow_yaml: bool) -> Document:
    """Reads and decodes a body whose `expected_size` has been checked."""
    media_type = http.content_type if http.headers.get("Content-Type") else JSON
    accepted = (JSON, YAML) if allow_yaml else (JSON,)
    if media_type not in accepted:
        raise StatusError(415, f"the body must be {' or '.join(accepted)}")
    data = await _read(http, limit)
    try:
        if media_type == JSON:
            document = orjson.loads(data)
        else:
            document = await asyncio.to_thread(from_yaml, data)
    except ValueError as error:
        raise StatusError.bad_request(f"the body is not valid {media_type}: {error}") from error
    if not isinstance(document, dict):
        raise StatusError.bad_request("the body must be an object")
    if _is_too_deep(document):
        raise StatusError.bad_request("the body is nested too deeply")
    return document


def _is_too_deep(document: Document) -> bool:
    """Whether a handler could not quote it in an answer: orjson reads deeper than it writes."""
    quoted: object = document
    for _ in range(_ANSWER_DEPTH):
        quoted = [quoted]
    try:
        orjson.dumps(quoted)
    except orjson.JSONEncodeError:
        return True
    return False


async def _read(http: web.BaseRequest, limit: int) -> bytes:
    if http.headers.get("Expect", "").lower() == "100-continue" and http.transport:
        http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    data = bytearray()
    try:
        while chunk := await http.content.readany():
            data += chunk
            if len(data) > limit:
                raise _too_large(limit)
    except (web.RequestPayloadError, ConnectionError) as error:
        raise StatusError.bad_request("the body is incomplete") from error
    return bytes(data)


def _too_large(limit: int) -> StatusError:
    return StatusError(413, f"the body is larger than {limit} bytes")
