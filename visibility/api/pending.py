"""The `pendingworkloads` subresources: Kueue's, and ours with its additions."""

import asyncio
import itertools
from collections.abc import Sequence

from apiservice import Request, StatusError
from visibility.api.listing import Cursor, Listing, select
from visibility.api.source import Source
from visibility.model.names import GROUP, KUEUE_VISIBILITY_GROUP
from visibility.model.selectors import Selector, parse_selector_text
from visibility.snapshot.order import Placed

KIND = "PendingWorkloadsSummary"
DEFAULT_LIMIT = 1000
MAX_LIMIT = 100_000

_ITEM = b'%b,"positionInClusterQueue":%d,"positionInLocalQueue":%d}'
_SUMMARY = b'{"kind":"' + KIND.encode() + b'","apiVersion":"%b","metadata":{%b},%b"items":[%b]}'
_RENDER_SLICE = 5000


async def get_kueue_pending(source: Source, request: Request) -> bytes:
    offset, limit = _window(request)
    listing = Listing(source.read(), request, KUEUE_VISIBILITY_GROUP)
    items = await _render(list(itertools.islice(listing.walk(offset), limit)))
    return _SUMMARY % (request.api_version.encode(), b"", b"", items)


async def get_pending(source: Source, request: Request) -> bytes:
    offset, limit = _window(request)
    selector, token = label_selector(request), request.query.get("continue")
    after = Cursor.decode(token) if token else None
    snapshot = source.read()
    listing = Listing(snapshot, request, GROUP)
    if selector:
        page = await select(
            snapshot, request, GROUP, selector, after, 0 if after else offset, limit
        )
    else:
        page = listing.page(listing.offset_after(after) if after else offset, limit)
    metadata = b'"continue":"%b"' % page.next.encode().encode() if page.next else b""
    fields = b'"total":%d,' % listing.total
    if snapshot.is_approximate(listing.cluster_queue):
        fields += b'"approximate":true,'
    return _SUMMARY % (request.api_version.encode(), metadata, fields, await _render(page.items))


def label_selector(request: Request) -> Selector:
    if not (text := request.label_selector):
        return ()
    try:
        return parse_selector_text(text)
    except ValueError as error:
        raise StatusError.bad_request(f"labelSelector: {error}") from None


def _window(request: Request) -> tuple[int, int]:
    """As in Kueue: a negative offset is 0, a limit of 0 the default, a negative limit no items."""
    offset, limit = request.query.int64("offset"), request.query.int64("limit")
    return max(0, offset), max(0, min(limit or DEFAULT_LIMIT, MAX_LIMIT))


async def _render(items: Sequence[Placed]) -> bytes:
    slices = []
    for start in range(0, len(items), _RENDER_SLICE):
        if start:
            await asyncio.sleep(0)
        part = items[start : start + _RENDER_SLICE]
        slices.append(b",".join([_ITEM % (w.listing, whole, local) for w, whole, local in part]))
    return b",".join(slices)
