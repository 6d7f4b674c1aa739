"""The `admittedworkloads` subresource of both queue kinds."""

import itertools
from collections import Counter
from collections.abc import Iterator

import msgspec

from apiservice import Request, StatusError
from visibility.api import render
from visibility.api.paging import continued, encode_token, envelope, label_selector, window
from visibility.api.source import Source
from visibility.cluster.pacing import Pacer
from visibility.insight.directory import Directory, Tenure, shelf_of, tenure
from visibility.model.meta import Key
from visibility.model.names import GROUP
from visibility.model.selectors import matches
from visibility.model.times import format_time
from visibility.model.workload import Workload

KIND = "AdmittedWorkloadsSummary"
_BATCH = 256
_FIRST: Tenure = (-(2**63), "", "")


class _Place(msgspec.Struct, array_like=True, frozen=True, tag="admitted"):
    queue: Key
    last: Tenure


async def get_admitted(source: Source, request: Request) -> bytes:
    (offset, limit), selector = window(request), label_selector(request)
    place, queue = continued(request, _Place), (request.namespace, request.name)
    if place and place.queue != queue:
        raise StatusError.bad_request("continue is a token of another queue")
    directory, pacer = (await source.insight()).directory, Pacer()
    snapshot = source.snapshot
    if queue not in (snapshot.local_queues if request.namespace else snapshot.cluster_queues):
        kind = "localqueue" if request.namespace else "clusterqueue"
        raise StatusError.not_found(GROUP, kind, request.name)

    tenures = directory.tenures.get(queue, ())
    total, last = len(tenures), _FIRST
    if place:
        offset, last = 0, place.last
    elif offset and total and not selector:
        offset, last = 0, tenures[min(offset, total) - 1]
    items: list[bytes] = []
    token = ""
    for workload in _holders(directory, queue, last) if limit else ():
        if matches(selector, workload.labels) and (offset := offset - 1) < 0:
            if len(items) == limit:
                token = encode_token(_Place(queue, last))
                break
            items.append(_item(workload))
            last = tenure(workload)
        await pacer.breathe()
    return envelope(request, KIND, {"continue": token}, items, total=total)


def _holders(directory: Directory, queue: Key, after: Tenure) -> Iterator[Workload]:
    """Holders may come and go between steps."""
    while tenures := directory.tenures.get(queue):
        batch = list(itertools.islice(tenures.irange(after, inclusive=(False, True)), _BATCH))
        if not batch:
            return
        for after in batch:
            workload = directory.find(after[1:])
            if workload and workload.reservation and tenure(workload) == after:
                yield workload


def _item(workload: Workload) -> bytes:
    assert workload.admission is not None
    usage = Counter[str]()
    for slot, amount in workload.usage.items():
        usage[slot.resource] += amount
    fields = {
        "phase": shelf_of(workload).phase,
        "since": format_time(tenure(workload)[0]),
        "flavors": sorted(workload.admission.flavors),
        "usage": render.amounts(usage),
        "assignments": render.assignments(workload.admission.grants),
        "evicted": workload.evicted,
    }
    given = {name: value for name, value in fields.items() if value}
    return b"%b,%b" % (workload.listing, render.encode(given)[1:])
