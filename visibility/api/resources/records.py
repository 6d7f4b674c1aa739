"""Getting and listing `workloadrecords`, and listing `usagesummaries`."""

import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import quote

import msgspec

from apiservice import Request, StatusError
from visibility.api.lists import paging
from visibility.api.render import records as render
from visibility.api.source import Source
from visibility.model.names import GROUP
from visibility.model.times import format_time, parse_long_duration, parse_micros
from visibility.pacing import Pacer
from visibility.records.queries import (
    END_OF_TIME,
    Filter,
    Match,
    RecordQuery,
    RecordSource,
    Totals,
    UnavailableError,
)
from visibility.records.unfinished import add_unfinished

log = logging.getLogger(__name__)

RECORDS, USAGE = "workloadrecords", "usagesummaries"
MOST_RECORDS = 1000
ACCOUNT_FIELDS = {
    "localQueueName": "local_queue",
    "clusterQueueName": "cluster_queue",
    "submitter": "submitter",
}
RECORD_FIELDS = ACCOUNT_FIELDS | {"owner.name": "owner_name", "outcome": "outcome"}
_COLUMNS = RECORD_FIELDS | {"metadata.name": "name", "metadata.namespace": "namespace"}
GROUPS = {
    "clusterQueue": ("cluster_queue",),
    "localQueue": ("namespace", "local_queue", "cluster_queue"),
    "namespace": ("namespace",),
    "submitter": ("submitter",),
}
_WEEK = 7 * 86400


class _Place(msgspec.Struct, array_like=True, frozen=True, tag="records"):
    ended: Annotated[int, msgspec.Meta(ge=0, le=END_OF_TIME)]
    uid: str


async def get_record(source: Source, request: Request) -> bytes:
    """A name may have been used again. This gives the latest."""
    matches = (*_of_namespace(source, request), Match("name", request.name))
    with _records(source) as records:
        page = await records.page(RecordQuery(Filter(matches=matches), limit=1))
    if not page.records:
        raise StatusError.not_found(GROUP, RECORDS, request.name)
    return render.record(page.records[0], page.coverage, await source.names_others(request))


async def list_records(source: Source, request: Request) -> bytes:
    place = paging.continued(request, _Place)
    query = RecordQuery(
        _filter(source, request, default_since=0),
        min(paging.list_limit(request) or MOST_RECORDS, MOST_RECORDS),
        paging.label_selector(request),
        (place.ended, place.uid) if place else None,
    )
    with _records(source) as records:
        page = await records.page(query)
    items, pacer, names_others = [], Pacer(), await source.names_others(request)
    for record in page.records:
        items.append(render.record(record, page.coverage, names_others))
        await pacer.yield_if_due()
    metadata = {"continue": paging.encode_token(_Place(*page.next)) if page.next else ""}
    coverage = render.coverage(page.coverage)
    return await paging.envelope(request, "WorkloadRecordList", metadata, items, **coverage)


async def list_usage(source: Source, request: Request) -> bytes:
    by = request.query.get("by") or ("localQueue" if request.namespace else "clusterQueue")
    if by not in GROUPS:
        raise StatusError.bad_request(f"by must be one of {', '.join(GROUPS)}")
    if request.label_selector or any(
        each.field == "metadata.name" for each in request.field_selector.requirements
    ):
        raise StatusError.bad_request(f"{USAGE} cannot be selected by name or label")
    now = int(time.time())
    wanted = _filter(source, request, default_since=now - _WEEK)
    with _records(source) as records:
        accounts, coverage = await records.usage(wanted)
    groups, pacer = defaultdict[tuple[str, ...], Totals](Totals), Pacer()
    await pacer.run(add_unfinished(await source.insight(), wanted, now, accounts))
    for account, totals in accounts.items():
        groups[tuple(getattr(account, field) for field in GROUPS[by])].add(totals)
        await pacer.yield_if_due()
    items = []
    for values in sorted(groups):
        group = dict(zip(GROUPS[by], values, strict=True))
        name = quote(".".join(values), safe="@:") or "unknown"
        metadata = {"name": name, "namespace": request.namespace or group.get("namespace")}
        items.append(render.usage(metadata, group, groups[values], coverage))
        await pacer.yield_if_due()
    period = {"since": format_time(wanted.since), "until": format_time(min(wanted.until, now))}
    fields = period | render.coverage(coverage)
    return await paging.envelope(request, "UsageSummaryList", {}, items, **fields)


@contextlib.contextmanager
def _records(source: Source) -> Iterator[RecordSource]:
    if source.records is None:
        raise StatusError.not_found(GROUP, RECORDS, "")
    try:
        yield source.records
    except UnavailableError as error:
        log.info("cannot read records: %s", error)
        message = "the database of records is not answering; the server's log says why"
        raise StatusError.unavailable(message) from None


def _filter(source: Source, request: Request, default_since: int) -> Filter:
    since, until = _time(request, "since", default_since), _time(request, "until", END_OF_TIME)
    if since > until:
        raise StatusError.bad_request("since must not be later than until")
    asked = (Match(_COLUMNS[f], v, equal) for f, v, equal in request.field_selector.requirements)
    return Filter(since, until, (*_of_namespace(source, request), *asked))


def _of_namespace(source: Source, request: Request) -> tuple[Match, ...]:
    reader = source.read()
    if not request.namespace:
        return ()
    namespace = reader.namespace(request.namespace)
    uid = namespace.uid if namespace else "none"
    return (Match("namespace", request.namespace), Match("namespace_uid", uid))


def _time(request: Request, name: str, default: int) -> int:
    if not (text := request.query.get(name)):
        return default
    with contextlib.suppress(ValueError):
        return max(0, int(time.time() - parse_long_duration(text)))
    with contextlib.suppress(ValueError, OverflowError):
        moment = parse_micros(text) // 1_000_000
        format_time(moment)
        return max(0, moment)
    raise StatusError.bad_request(f"{name} must be like 7d, 90m or 2026-01-31T00:00:00Z")
