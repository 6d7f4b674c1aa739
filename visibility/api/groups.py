"""Every API group, version and resource that is served."""

from collections.abc import Sequence
from functools import partial

from apiservice import GroupVersion, Parameter, Resource, Subresource
from visibility.api import pending
from visibility.api.models import members
from visibility.api.source import Source
from visibility.model.names import GROUP, KUEUE_VISIBILITY_GROUP, Mode

TITLE = "Queue Visibility"

_WINDOW = (
    Parameter("offset", "How many items to skip.", "integer"),
    Parameter(
        "limit",
        f"How many items to return: {pending.DEFAULT_LIMIT} if absent or 0, "
        f"and at most {pending.MAX_LIMIT}.",
        "integer",
    ),
)
_PAGING = (
    Parameter("labelSelector", "Returns only Workloads with these labels."),
    Parameter("continue", "The previous page's metadata.continue. Takes the place of offset."),
)


def groups(source: Source) -> list[GroupVersion]:
    ours = Subresource(
        name="pendingworkloads",
        kind=pending.KIND,
        model=members.Summary,
        get=partial(pending.get_pending, source),
        description="The Workloads that wait in a queue, in order, with their total.",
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
    served = [GroupVersion(GROUP, "v1", _queues([ours]))]
    if source.snapshot.mode is Mode.ADMIT:
        for version in ("v1beta2", "v1beta1"):
            served.append(GroupVersion(KUEUE_VISIBILITY_GROUP, version, _queues([kueues])))
    return served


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
