"""The only requests that are passed on to the cluster."""

import re
from urllib.parse import parse_qsl

from visibility.dashboard.refusal import RefusalError
from visibility.model.names import GROUP

API = f"/apis/{GROUP}/v1"

# No percent sign and no dot segment, so nobody on the way can read a path differently.
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
_IN = rf"namespaces/{_NAME}"
_MEMBERS = rf"{_NAME}/(pending|admitted)workloads"
_ROUTES = {
    "GET": (
        rf"clusterqueuesummaries(/{_NAME})?",
        rf"(clusterqueues|clusterconcurrencylimits)/{_MEMBERS}",
        r"(localqueuesummaries|queuepositions|usagesummaries|workloadrecords)",
        rf"{_IN}/(localqueuesummaries|queuepositions|workloadrecords)(/{_NAME})?",
        rf"{_IN}/usagesummaries",
        rf"{_IN}/(localqueues|concurrencylimits)/{_MEMBERS}",
    ),
    "POST": (rf"{_IN}/queuepreviews",),
}
_PARAMETERS = frozenset(
    {"continue", "detail", "fieldSelector", "labelSelector", "limit", "nameContains", "offset"}
    | {"by", "orderBy", "showOthers", "since", "state", "until", "withoutQueue"}
)


def allowed_query(method: str, path: str, query: str) -> dict[str, str]:
    """The parameters of a request that may be passed on. `path` is as it was sent."""
    route = path.removeprefix(f"{API}/")
    if route == path or not any(re.fullmatch(each, route) for each in _ROUTES.get(method, ())):
        raise RefusalError(403, "NotPassedOn", "the dashboard only reads queues and previews Jobs")
    parameters = dict(parse_qsl(query, keep_blank_values=True))
    if unknown := parameters.keys() - _PARAMETERS:
        raise RefusalError(400, "NotPassedOn", f"the parameter {min(unknown)!r} is not passed on")
    return parameters
