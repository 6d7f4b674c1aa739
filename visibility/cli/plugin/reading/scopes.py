"""Turns flags into a Scope, and tells an empty answer from a mistyped name."""

import json

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.errors import ApiError, ignoring
from visibility.cli.plugin.reading.routes import OURS
from visibility.cli.plugin.reading.targets import Scope
from visibility.cli.reporting import UsageError
from visibility.errors import VisibilityError
from visibility.model.document import Document

_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def scope_of(client: Client, options: Options) -> Scope:
    if options.submitter is not None and (options.mine or not options.submitter):
        raise UsageError("give either --mine, or --submitter with a user's name")
    submitter = options.submitter or ""
    if options.mine:
        submitter = who_am_i(client)
    fields = {
        "localQueueName": options.localqueue,
        "clusterQueueName": options.clusterqueue,
        "submitter": submitter,
    }
    return Scope("" if options.all_namespaces else client.namespace, options.selector, fields)


def who_am_i(client: Client) -> str:
    question = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    review = client.post(_WHO_AM_I, json.dumps(question).encode())
    return str(review["status"]["userInfo"]["username"])


def require_existing(client: Client, scope: Scope) -> None:
    """Raises if the scope's namespace or queue does not exist, as far as the user may know."""
    namespace, fields = scope.namespace, scope.fields
    if namespace and _is_missing(client, path("/api/v1", "", "namespaces", namespace)):
        raise VisibilityError(f'there is no namespace "{namespace}"')
    if not (fields.get("localQueueName") or fields.get("clusterQueueName")):
        return
    local_queues, is_known = list[Document](), False
    with ignoring(403, 404):
        local_queues, _ = client.collect(path(OURS, namespace, "localqueuesummaries"), {})
        is_known = True
    name = fields.get("localQueueName")
    if name and is_known and name not in (names := [q["metadata"]["name"] for q in local_queues]):
        raise VisibilityError(
            f'there is no LocalQueue "{name}" in {scope.place}{_hint(name, names)}'
        )
    name, fed = fields.get("clusterQueueName"), [q["clusterQueueName"] for q in local_queues]
    if name and is_known and name not in fed:
        if _is_missing(client, route := path(OURS, "", "clusterqueuesummaries", name)):
            raise VisibilityError(f'there is no ClusterQueue "{name}"{_hint(name, fed)}')
        with ignoring(403):
            client.get(route)
            return
        raise VisibilityError(
            f'no LocalQueue in {scope.place} feeds a ClusterQueue "{name}"{_hint(name, fed)}'
        )


def _is_missing(client: Client, route: str) -> bool:
    try:
        client.get(route)
    except ApiError as error:
        # A proxy that knows no such route answers 404 too, in other words.
        return error.code == 404 and str(error).endswith('" not found')
    return False


def _hint(name: str, existing: list[str]) -> str:
    from difflib import get_close_matches

    return "".join(f"; did you mean {near}?" for near in get_close_matches(name, existing, 1))
