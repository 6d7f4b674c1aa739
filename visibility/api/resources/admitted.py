"""The `admittedworkloads` subresource of both queue kinds, and of concurrency limits."""

from collections import Counter
from collections.abc import Callable

import msgspec
from sortedcontainers import SortedList

from apiservice import Request, StatusError
from visibility.api import render
from visibility.api.lists.pager import SortedWorkloads, page_of
from visibility.api.source import Source
from visibility.insight.positions.index import ReservationKey, index_key_of, reservation_key
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.names import GROUP
from visibility.model.times import format_time
from visibility.model.vocabulary import PODS_REFUSED, START_REFUSED

KIND = "AdmittedWorkloadsSummary"


class _Place(msgspec.Struct, array_like=True, frozen=True, tag="admitted"):
    queue: Key
    last: ReservationKey


async def get_admitted(source: Source, request: Request) -> bytes:
    keys = (await source.insight()).position_index.reservation_keys
    queue = (request.namespace, request.name)
    if source.reader.queue(queue) is None:
        kind = "localqueue" if request.namespace else "clusterqueue"
        raise StatusError.not_found(GROUP, kind, request.name)
    return await holders_page(source, request, lambda: keys.get(queue))


async def holders_page(
    source: Source, request: Request, keys: "Callable[[], SortedList[ReservationKey] | None]"
) -> bytes:
    position_index = (await source.insight()).position_index

    def holder(key: ReservationKey) -> Workload | None:
        found = position_index.find(key[1:])
        return found if found and found.reservation and reservation_key(found) == key else None

    return await page_of(source, request, KIND, _Place, SortedWorkloads(keys, holder, _item))


def _item(workload: Workload) -> bytes:
    assert workload.admission is not None
    usage = Counter[str]()
    for fr, amount in workload.usage.items():
        usage[fr.resource] += amount
    fields = {
        "phase": index_key_of(workload).phase,
        "since": format_time(reservation_key(workload)[0]),
        "submitter": workload.submitter,
        "reason": next(filter(workload.when, (START_REFUSED, PODS_REFUSED)), ""),
        "flavors": sorted(workload.admission.flavors),
        "usage": render.amounts(usage),
        "assignments": render.assignments(workload.admission.assignments),
        "evicted": workload.evicted,
    }
    given = {name: value for name, value in fields.items() if value}
    return b"%b,%b" % (workload.listing, render.encode(given)[1:])
