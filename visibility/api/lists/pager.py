"""Paging through a sorted list of Workloads that may change between one step and the next."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sortedcontainers import SortedList

from apiservice import Request, StatusError
from visibility.api.lists.paging import continued, encode_token, envelope, label_selector, window
from visibility.api.source import Source
from visibility.model.kueue.workload import Workload
from visibility.model.selectors import matches
from visibility.pacing import Pacer

K = TypeVar("K", bound=bytes | tuple[Any, ...])

_BATCH = 256


@dataclass(frozen=True)
class SortedWorkloads(Generic[K]):
    keys: "Callable[[], SortedList[K] | None]"
    find: Callable[[K], Workload | None]
    render: Callable[[Workload], bytes]

    def after(self, last: K | None) -> Iterator[tuple[K, Workload]]:
        while keys := self.keys():
            batch = list(itertools.islice(keys.irange(last, inclusive=(False, True)), _BATCH))
            if not batch:
                return
            for last in batch:
                if workload := self.find(last):
                    yield last, workload


async def page_of(
    source: Source, request: Request, kind: str, token: type[Any], workloads: SortedWorkloads[K]
) -> bytes:
    """One page of the Workloads. `token` is a Struct of `queue` and `last`, one of their keys."""
    (offset, limit), selector = window(request), label_selector(request)
    place, queue = continued(request, token), (request.namespace, request.name)
    if place and place.queue != queue:
        raise StatusError.bad_request("continue is a token of another queue")
    keys, pacer = workloads.keys(), Pacer()
    total, last = len(keys or ()), None
    if place:
        offset, last = 0, place.last
    elif offset and keys and not selector:
        offset, last = 0, keys[min(offset, total) - 1]
    items: list[bytes] = []
    following = ""
    for key, workload in workloads.after(last) if limit else ():
        if matches(selector, workload.labels) and (offset := offset - 1) < 0:
            if len(items) == limit:
                following = encode_token(token(queue, last))
                break
            items.append(workloads.render(workload))
            last = key
        await source.yield_if_due(pacer)
    return await envelope(request, kind, {"continue": following}, items, total=total)
