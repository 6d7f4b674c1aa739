"""Every API group, version and resource that is served."""

from collections.abc import Sequence
from functools import partial

from apiservice import GroupVersion, Parameter, Resource, Subresource
from visibility.api import admitted, paging, pending, positions, previews, submission, tables
from visibility.api.models import members
from visibility.api.models.positions import QueuePosition, QueuePreview
from visibility.api.selection import SHELF_FIELDS
from visibility.api.source import Source
from visibility.api.summaries import Summaries
from visibility.api.watch import Watches
from visibility.model.names import GROUP, KUEUE_VISIBILITY_GROUP, Mode

TITLE = "Queue Visibility"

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
    kueues = Subresource(
        name="pendingworkloads",
        kind=pending.KIND,
        model=members.KueueSummary,
        get=partial(pending.get_kueue_pending, source),
        description="The Workloads that wait in a queue, in order.",
        parameters=_WINDOW,
    )
    served = [GroupVersion(GROUP, "v1", [*_queues([ours, holders]), *_insights(source)])]
    if source.snapshot.mode is Mode.ADMIT:
        for version in ("v1beta2", "v1beta1"):
            served.append(GroupVersion(KUEUE_VISIBILITY_GROUP, version, _queues([kueues])))
    return served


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
            selectable_fields=("owner.name", *SHELF_FIELDS),
            columns=tables.POSITIONS,
        ),
        Resource(
            name="queuepreviews",
            kind=submission.KIND,
            namespaced=True,
            model=QueuePreview,
            create=partial(previews.create_preview, source),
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
                columns=columns,
            )
        )
    return resources


def _queues(subresources: Sequence[Subresource]) -> list[Resource]:
    return [
        Resource(
            name=f"{singular}s",
            singular=singular,
            kind=pending.KIND,
            namespaced=namespaced,
            subresources=subresources,
        )
        for singular, namespaced in (("clusterqueue", False), ("localqueue", True))
    ]
