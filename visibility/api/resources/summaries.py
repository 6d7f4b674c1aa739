"""Getting and listing `clusterqueuesummaries` and `localqueuesummaries`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec

from apiservice import Request, StatusError
from visibility.api import render
from visibility.api.lists import paging
from visibility.api.models.common import Work
from visibility.api.models.summaries import (
    ClusterQueueSummary,
    CohortQuota,
    CohortUse,
    Head,
    HeldBy,
    LocalQueueSummary,
    QuotaUse,
    WithoutQueue,
)
from visibility.api.render import plans
from visibility.api.source import Source
from visibility.cache.queues.order import Positioned
from visibility.cache.queues.rank_tree import RankTree
from visibility.cache.quota.tree import QuotaNode
from visibility.insight.explain.causes import headline, shortage
from visibility.insight.explain.lending import Lending
from visibility.insight.insight import Insight
from visibility.insight.positions.reason_counts import ReasonCounts
from visibility.insight.positions.without_queue import KINDS, count_without_queue
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.kueue.workload import Usage
from visibility.model.meta import Key
from visibility.model.names import GROUP
from visibility.model.selectors import matches
from visibility.model.times import format_time
from visibility.model.vocabulary import StopPolicy
from visibility.pacing import Pacer


class _Place(msgspec.Struct, array_like=True, frozen=True, tag="summaries"):
    last: Key


class Summaries:
    """The handlers for the summaries of one kind of queue."""

    def __init__(self, source: Source, *, namespaced: bool) -> None:
        self._source = source
        self._namespaced = namespaced
        self.model = LocalQueueSummary if namespaced else ClusterQueueSummary
        self.kind = self.model.__name__
        self.resource = "localqueuesummaries" if namespaced else "clusterqueuesummaries"

    async def get(self, request: Request) -> bytes:
        key, is_detailed = (request.namespace, request.name), request.query.flag("detail")
        if (summary := await self._summary(key, Pacer(), is_detailed)) is None:
            raise StatusError.not_found(GROUP, self.resource, request.name)
        return summary

    async def list(self, request: Request) -> bytes:
        insight, pacer = await self._source.insight(), Pacer()
        labels, fields = paging.label_selector(request), request.field_selector
        limit, place = paging.list_limit(request), paging.continued(request, _Place)
        items, token = [], ""
        index = insight.position_index
        every = index.local_queues if self._namespaced else index.cluster_queues
        scope = index.local_queues_in(request.namespace) if request.namespace else every
        keys = [key for key in scope if place is None or key > place.last]
        for key in keys:
            values = {"metadata.namespace": key[0], "metadata.name": key[1]}
            queue = insight.reader.queue(key)
            selected = (
                queue and matches(labels, queue.labels) and fields.matches(values.__getitem__)
            )
            if selected and (summary := await self._summary(key, pacer)):
                items.append(summary)
                if len(items) == limit and key != keys[-1]:
                    token = paging.encode_token(_Place(key))
                    break
            await self._source.yield_if_due(pacer)
        is_whole = not (place or labels or fields.requirements)
        rest = await self._without_queue(request.namespace, pacer) if is_whole else {}
        metadata = {"continue": token}
        return await paging.envelope(request, f"{self.kind}List", metadata, items, **rest)

    async def _without_queue(self, namespace: str, pacer: Pacer) -> dict[str, WithoutQueue]:
        insight, counts = await self._source.insight(), ReasonCounts()
        for _ in count_without_queue(insight, self.kind.removesuffix("Summary"), namespace, counts):
            await self._source.yield_if_due(pacer)
        totals = WithoutQueue(states=_by_name(counts.states), reasons=_by_name(counts.reasons))
        return {"withoutQueue": totals} if totals.states else {}

    async def _summary(self, key: Key, pacer: Pacer, is_detailed: bool = False) -> bytes | None:
        insight, counts = await self._source.insight(), ReasonCounts()
        local_queues = [key] if self._namespaced else list(insight.reader.local_queues_of(key[1]))
        for _ in counts.take(insight, local_queues):
            await self._source.yield_if_due(pacer)
        return await self._source.ask(lambda: self._render(insight, key, counts, is_detailed))

    def _render(
        self, insight: Insight, key: Key, counts: ReasonCounts, is_detailed: bool
    ) -> bytes | None:
        if (queue := insight.reader.queue(key)) is None:
            return None
        inactivity, usage = insight.reader.inactivity(queue), insight.reader.usage(queue)
        states: dict[Any, int] = {
            **counts.states,
            **insight.position_index.holders_by_state.get(key, {}),
        }
        summary = self.model(
            active=inactivity is None,
            **(inactivity._asdict() if inactivity else {}),
            reserving=len(usage.holders),
            admitted=usage.admitted_count,
            **_local(insight, queue) if isinstance(queue, LocalQueue) else _cluster(insight, queue),
            **_details(insight, queue) if is_detailed else {},
            states=_by_name(states),
            reasons=_by_name(counts.reasons),
            held_by=_held_by(insight, counts),
            permanent_reasons=counts.permanent,
            oldest_pending_since="" if counts.oldest is None else format_time(counts.oldest),
        )
        metadata = {"name": queue.name, "namespace": queue.namespace, "labels": queue.labels}
        return render.whole_object(self.kind, metadata, summary)


def _by_name(counts: Mapping[Any, int]) -> dict[str, int]:
    return {str(name): count for name, count in sorted(counts.items()) if count}


def _held_by(insight: Insight, counts: ReasonCounts) -> list[HeldBy]:
    holding = Counter[Key]()
    for key, count in counts.held_in.items():
        local, queue = insight.reader.local_queue(key), insight.reader.cluster_queue_of(key)
        if local and local.stopped:
            holding[key] += count
        elif queue and queue.policy.stop is not StopPolicy.NONE:
            holding[queue.key] += count
    return [
        HeldBy(kind=KINDS[bool(namespace)], namespace=namespace, name=name, count=count)
        for (namespace, name), count in holding.most_common()
    ]


def _details(insight: Insight, queue: ClusterQueue | LocalQueue) -> dict[str, Any]:
    if isinstance(queue, LocalQueue):
        # What runs on which nodes is not a tenant's to see.
        fed = insight.reader.cluster_queue(queue.cluster_queue)
        return {"backfill": plans.backfill(insight.backfill_plan(fed) if fed else None)}
    return {
        "backfill": plans.backfill(insight.backfill_plan(queue)),
        "topology": [plans.flavor_room(each) for each in insight.room_by_domain(queue)],
    }


def _cluster(insight: Insight, queue: ClusterQueue) -> dict[str, Any]:
    ranks = insight.reader.order.queues[queue.name].ranks
    return _quota(insight, queue) | _pending(insight, queue, ranks, insight.head(queue))


def _local(insight: Insight, local: LocalQueue) -> dict[str, Any]:
    reader = insight.reader
    fields = {
        "cluster_queue_name": local.cluster_queue,
        "pending": Work(count=0),
        "pending_in_cluster_queue": 0,
    }
    if queue := reader.cluster_queue(local.cluster_queue):
        fields |= _quota(insight, queue, reader.usage(local).reserved)
        fields["pending_in_cluster_queue"] = len(reader.order.queues[queue.name])
        if (lq_order := reader.order.lq_orders.get(local.key)) and lq_order.queue:
            first = next(lq_order.queue.walk_local_queue(lq_order, 0), None)
            fields |= _pending(insight, queue, lq_order.ranks, first)
    return fields


def _quota(insight: Insight, queue: ClusterQueue, local: Usage | None = None) -> dict[str, Any]:
    node, quotas = insight.reader.quota(queue), []
    lending = insight.evaluations.of(queue).lending
    cohorts = [_cohort(insight, lending, cohort) for cohort in node.ancestors()][::-1]
    for fr in queue.policy.quotas:
        figures = {**shortage(node, fr)._asdict(), "used": node.usage.get(fr, 0)}
        figures["lent"] = lending.lent(node, fr)
        if local is not None:
            figures["used_by_local_queue"] = local.get(fr, 0)
        spelled = {name: render.quantity(fr.resource, n) for name, n in figures.items()}
        quotas.append(QuotaUse(flavor=fr.flavor, resource=fr.resource, **spelled))
    return {
        "queueing_strategy": "StrictFIFO" if queue.policy.strict else "BestEffortFIFO",
        "cohort_path": [cohort.name for cohort in cohorts],
        "cohorts": [cohort for cohort in cohorts if cohort.quotas or cohort.fair_sharing],
        "quotas": quotas,
        "fair_sharing": render.fair_share(insight.fair_share(node)),
        **render.approximate(insight.doubts.of(queue)),
    }


def _cohort(insight: Insight, lending: Lending, node: QuotaNode) -> CohortUse:
    quotas = [
        CohortQuota(
            flavor=fr.flavor,
            resource=fr.resource,
            nominal=render.quantity(fr.resource, quota.nominal),
            lent=render.quantity(fr.resource, lending.lent(node, fr)),
        )
        for fr, quota in node.quotas.items()
    ]
    share = render.fair_share(insight.fair_share(node))
    return CohortUse(name=node.name, quotas=quotas, fair_sharing=share)


def _pending(
    insight: Insight, queue: ClusterQueue, ranks: RankTree, first: Positioned | None
) -> dict[str, Any]:
    requests = render.amounts(insight.request_totals.total(ranks.weight, queue))
    fields: dict[str, Any] = {"pending": Work(count=len(ranks), requests=requests)}
    if first:
        workload, place, _ = first
        why = insight.why(workload)
        fields["head"] = Head(
            namespace=workload.namespace,
            name=workload.name,
            owner=render.owner(workload),
            priority=workload.priority,
            position_in_cluster_queue=place,
            since=format_time(insight.since(workload)),
            requests=render.amounts(insight.request_totals.of(workload, queue)),
            reason=why.reason,
            message=headline(why.causes),
            blockers=[render.blocker(cause) for cause in why.causes],
        )
    return fields
