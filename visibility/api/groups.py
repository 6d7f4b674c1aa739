"""Every API group, version and resource that is served."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from apiservice import GroupVersion, Parameter, Resource, Subresource
from visibility.api.lists import paging
from visibility.api.lists.selection import INDEXED_FIELDS
from visibility.api.models import members
from visibility.api.models.positions import PositionList, QueuePosition, QueuePreview
from visibility.api.models.records import RecordList, UsageList, UsageSummary, WorkloadRecord
from visibility.api.models.summaries import SummaryList
from visibility.api.models.what_if import QueueWhatIf
from visibility.api.render import tables
from visibility.api.resources import (
    admitted,
    limits,
    pending,
    positions,
    previews,
    records,
    submission,
    what_ifs,
)
from visibility.api.resources.summaries import Summaries
from visibility.api.source import Source
from visibility.api.watch.stream import Watches
from visibility.model.names import GROUP, KUEUE_VISIBILITY_GROUP, Mode

TITLE = "Queue Visibility"

_KUEUE_VERSIONS = ("v1beta2", "v1beta1")
_WINDOW = (
    Parameter("offset", "How many items to skip.", "integer"),
    Parameter(
        "limit",
        f"How many items to return: {paging.DEFAULT_LIMIT} if absent or 0, "
        f"and at most {paging.MAX_LIMIT}.",
        "integer",
    ),
)
_PAGING = (
    Parameter("labelSelector", "Returns only Workloads with these labels."),
    Parameter("continue", "The previous page's metadata.continue. Takes the place of offset."),
)
_DETAIL = Parameter("detail", "Adds each Workload's requests and reason.", "boolean")
_SEARCH = Parameter(
    "nameContains", "Only those whose owner's name has this text, or with no owner, their own name."
)
_END = Parameter("detail", "In a get or a list, adds expectedEndTime.", "boolean")
_OTHERS = Parameter(
    "showOthers",
    "In a get or a list, names preemptors and victims of other namespaces too, for a user who may "
    "list queuepositions across the cluster.",
    "boolean",
)
_IN_ORDER = (
    Parameter(
        "orderBy",
        "In a list, `queue` gives at most 1000 by their place, with their total. It cannot be "
        "watched, and takes offset, state and withoutQueue.",
    ),
    Parameter("offset", "With orderBy: how many items to skip.", "integer"),
    Parameter("state", "With orderBy: only these states, separated by commas."),
    Parameter("withoutQueue", "With orderBy: only those with no ClusterQueue, or no LocalQueue."),
)
_PLANS = Parameter("detail", "In a get, adds backfill and topology.", "boolean")
_PERIOD = (
    Parameter("since", "A time in RFC 3339, or how long ago, such as 7d."),
    Parameter("until", "The same for the end of the period, which is left out."),
)
_BY = Parameter("by", f"What to group by: {', '.join(records.GROUPS)}.")


def groups(source: Source) -> list[GroupVersion]:
    ours = Subresource(
        name="pendingworkloads",
        kind=pending.KIND,
        model=members.Summary,
        get=partial(pending.get_pending, source),
        description="The Workloads that wait in a queue, in order, with their total.",
        parameters=(*_WINDOW, *_PAGING, _DETAIL),
    )
    holders = Subresource(
        name="admittedworkloads",
        kind=admitted.KIND,
        model=members.AdmittedWorkloadsSummary,
        get=partial(admitted.get_admitted, source),
        description="The Workloads that hold a queue's quota, oldest first, with their total.",
        parameters=(*_WINDOW, *_PAGING),
    )
    kueues = replace(
        ours,
        model=members.KueueSummary,
        get=partial(pending.get_kueue_pending, source),
        description="The Workloads that wait in a queue, in order.",
        parameters=_WINDOW,
    )
    resources = [*_queues([ours, holders]), *_insights(source), *_records(source)]
    if source.reader.mode is Mode.OBSERVE:
        return [GroupVersion(GROUP, "v1", resources)]
    of_limits = [
        replace(
            ours,
            get=partial(limits.get_pending, source),
            description="The Workloads that wait under a limit, in order, with their total.",
        ),
        replace(
            holders,
            get=partial(limits.get_admitted, source),
            description="The Workloads that hold a limit's slots, oldest first, with their total.",
        ),
    ]
    resources += _queues(of_limits, ("clusterconcurrencylimit", "concurrencylimit"))
    of_kueue = [GroupVersion(KUEUE_VISIBILITY_GROUP, v, _queues([kueues])) for v in _KUEUE_VERSIONS]
    return [GroupVersion(GROUP, "v1", resources), *of_kueue]


def _insights(source: Source) -> list[Resource]:
    resources = [
        Resource(
            name=positions.RESOURCE,
            kind="QueuePosition",
            namespaced=True,
            short_names=["qp"],
            model=QueuePosition,
            get=partial(positions.get_position, source),
            list=partial(positions.list_positions, source),
            watch=Watches(source).watch,
            marks_initial_events_end=True,
            selectable_fields=("owner.name", "submitter", *INDEXED_FIELDS),
            parameters=[_SEARCH, _OTHERS, _END, *_IN_ORDER],
            list_fields=PositionList,
            columns=tables.POSITIONS,
        ),
        Resource(
            name="queuepreviews",
            kind=submission.KIND,
            namespaced=True,
            model=QueuePreview,
            create=partial(previews.create_preview, source),
        ),
        Resource(
            name=what_ifs.RESOURCE,
            kind=what_ifs.KIND,
            namespaced=False,
            model=QueueWhatIf,
            create=what_ifs.WhatIfs(source).create,
        ),
    ]
    for namespaced, columns in ((False, tables.CLUSTER_QUEUES), (True, tables.LOCAL_QUEUES)):
        summaries = Summaries(source, namespaced=namespaced)
        resources.append(
            Resource(
                name=summaries.resource,
                kind=summaries.kind,
                namespaced=namespaced,
                model=summaries.model,
                get=summaries.get,
                list=summaries.list,
                list_fields=SummaryList,
                parameters=[_PLANS],
                columns=columns,
            )
        )
    return resources


def _records(source: Source) -> list[Resource]:
    return [
        Resource(
            name=records.RECORDS,
            kind="WorkloadRecord",
            namespaced=True,
            model=WorkloadRecord,
            list_fields=RecordList,
            get=partial(records.get_record, source),
            list=partial(records.list_records, source),
            selectable_fields=tuple(records.RECORD_FIELDS),
            parameters=(*_PERIOD, _OTHERS),
            columns=tables.RECORDS,
        ),
        Resource(
            name=records.USAGE,
            kind="UsageSummary",
            namespaced=True,
            model=UsageSummary,
            list_fields=UsageList,
            list=partial(records.list_usage, source),
            selectable_fields=tuple(records.ACCOUNT_FIELDS),
            parameters=(*_PERIOD, _BY),
            columns=tables.USAGE,
        ),
    ]


def _queues(
    subresources: Sequence[Subresource], singulars: Sequence[str] = ("clusterqueue", "localqueue")
) -> list[Resource]:
    """A cluster-scoped and a namespaced resource that have nothing but these subresources."""
    return [
        Resource(
            name=f"{singular}s",
            singular=singular,
            kind=pending.KIND,
            namespaced=namespaced,
            subresources=subresources,
        )
        for singular, namespaced in zip(singulars, (False, True), strict=True)
    ]
