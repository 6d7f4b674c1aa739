"""Every version of some objects, to check what held at each moment and not just at the end."""

import contextlib

import orjson


@contextlib.contextmanager
def history(team, kind):
    """Yields a list that, after the block, holds every event of a kind in the team's namespace."""
    path, versions = kind.path(team.name), []
    start = team.api.get(path)["metadata"]["resourceVersion"]
    yield versions
    query = {"watch": "true", "resourceVersion": start, "timeoutSeconds": 2}
    events = map(orjson.loads, team.api.request("GET", path, params=query).body.splitlines())
    versions += [(event["type"], event["object"]) for event in events]
    assert {type_ for type_, _ in versions} <= {"ADDED", "MODIFIED", "DELETED"}


def peak(versions, counts):
    """The most objects for which `counts` was true at once."""
    now, most = {}, 0
    for type_, document in versions:
        now[document["metadata"]["uid"]] = type_ != "DELETED" and counts(document)
        most = max(most, sum(now.values()))
    return most


def start_order(job_versions):
    """A Job's name for each time that it went from suspended to running."""
    suspended, order = {}, []
    for _, job in job_versions:
        name = job["metadata"]["name"]
        if suspended.get(name, True) and not job["spec"]["suspend"]:
            order.append(name)
        suspended[name] = job["spec"]["suspend"]
    return order
