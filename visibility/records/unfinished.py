"""The usage of Workloads that have not ended, and so have no record yet."""

from visibility.cache.timelines.extension import counted
from visibility.insight.insight import Insight
from visibility.model.steps import Steps
from visibility.records.queries import Account, Filter, Totals
from visibility.records.recorder import account_of


def add_unfinished(
    insight: Insight, wanted: Filter, now: int, accounts: dict[Account, Totals]
) -> Steps[None]:
    cache = insight.cache
    namespace = next((m.value for m in wanted.matches if m.column == "namespace" and m.equal), "")
    for key in [*cache.snapshot.reservations.holders.keys() | cache.timelines.evicted]:
        workload = cache.store.workloads.find(key) if namespace in ("", key[0]) else None
        if workload and not workload.finished:
            timeline = counted(cache.timelines.of(workload), now)
            for each in timeline.allocations:
                account = account_of(cache, workload)._replace(cluster_queue=each.cluster_queue)
                is_within = each.end >= wanted.since and each.start < wanted.until
                if is_within and wanted.allows(account):
                    totals = accounts.setdefault(account, Totals())
                    totals.charge(each, wanted.since, wanted.until)
                    totals.running += (
                        timeline.stage.holds_quota and each is timeline.allocations[-1]
                    )
        yield
