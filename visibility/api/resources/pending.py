"""The `pendingworkloads` subresources: Kueue's, and ours with its additions."""

import io
import itertools
from operator import attrgetter

import orjson

from apiservice import Request
from visibility.api import render
from visibility.api.lists.listing import Cursor, Listing, select
from visibility.api.lists.paging import continued, encode_token, label_selector, window
from visibility.api.resources.details import Details
from visibility.api.source import Source
from visibility.cache.queues.columns import PageColumns
from visibility.model.names import GROUP, KUEUE_VISIBILITY_GROUP
from visibility.pacing import Pacer

KIND = "PendingWorkloadsSummary"

_ITEM = b'%b,"positionInClusterQueue":%d,"positionInLocalQueue":%d}'
_OPENING = b'{"kind":"' + KIND.encode() + b'","apiVersion":"%b","metadata":{%b},%b"items":['
_RENDER_SLICE = 2000

_listing = attrgetter("listing")


async def get_kueue_pending(source: Source, request: Request) -> bytes:
    offset, limit = window(request)
    listing = Listing(source.read(), request, KUEUE_VISIBILITY_GROUP)
    return await _render(_begin(request), listing.page_columns(offset, limit))


async def get_pending(source: Source, request: Request) -> bytes:
    offset, limit = window(request)
    selector, after = label_selector(request), continued(request, Cursor)
    reader = source.read()
    listing = Listing(reader, request, GROUP)
    if selector:
        page = await select(reader, request, selector, after, 0 if after else offset, limit)
    else:
        page = listing.page(listing.offset_after(after) if after else offset, limit)
    metadata = b'"continue":"%b"' % encode_token(page.next).encode() if page.next else b""
    fields = b'"total":%d,' % listing.total
    if doubts := reader.order_doubts(listing.cluster_queue):
        fields += b'"approximate":true,"approximateReasons":%b,' % orjson.dumps(doubts)
    body = _begin(request, metadata, fields)
    if request.query.flag("detail"):
        return await _render_in_detail(body, source, page.items)
    return await _render(body, page.items)


def _begin(request: Request, metadata: bytes = b"", fields: bytes = b"") -> io.BytesIO:
    """Opens a body that grows in place. Joining megabytes at the end would stall the event loop."""
    body = io.BytesIO()
    body.write(_OPENING % (request.api_version.encode(), metadata, fields))
    return body


def _end(body: io.BytesIO) -> bytes:
    body.write(b"]}")
    return body.getvalue()


async def _render_in_detail(body: io.BytesIO, source: Source, items: PageColumns) -> bytes:
    details, pacer, comma = Details(source, await source.insight()), Pacer(), b""
    for workload, whole, local in items.placed:
        detail = await details.of(workload)
        plain = _ITEM % (workload.listing, whole, local)
        body.write(b"%b%b,%b" % (comma, plain[:-1], render.encode(detail)[1:]))
        comma = b","
        await source.yield_if_due(pacer)
    return _end(body)


async def _render(body: io.BytesIO, items: PageColumns) -> bytes:
    """Renders the items. One format for a whole slice takes under half the time of one each."""
    workloads, pacer = items.workloads, Pacer()
    whole, local = iter(items.in_cluster_queue), iter(items.in_local_queue)
    for start in range(0, len(workloads), _RENDER_SLICE):
        if start:
            body.write(b",")
            await pacer.yield_if_due()
        part = workloads[start : start + _RENDER_SLICE]
        values: list[object] = [None] * (3 * len(part))
        values[::3] = map(_listing, part)
        values[1::3] = itertools.islice(whole, len(part))
        values[2::3] = itertools.islice(local, len(part))
        body.write(b",".join([_ITEM] * len(part)) % tuple(values))
    return _end(body)
