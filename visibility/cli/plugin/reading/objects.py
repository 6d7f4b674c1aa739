"""Finds the object that a user names, whatever its kind, and those that own it."""

from collections.abc import Iterator

from visibility.cli.plugin.kube.client import Client
from visibility.cli.plugin.kube.errors import ignoring
from visibility.cli.plugin.reading.targets import Target
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.kinds import Kind

_MOST_OWNERS = 6
_CORE = (
    kinds.JOB,
    kinds.POD,
    kinds.CRON_JOB,
    kinds.REPLICA_SET,
)


def find(client: Client, namespace: str, target: Target) -> Document | None:
    """With only a name, it tries the kinds that can be queued and that the user may read."""
    if target.kind:
        kind = next((k for k in _known() if target.kind in (k.name.lower(), k.plural)), None)
        kind = kind or _discovered(client, target.kind)
        return _get(client, kind, namespace, target.name) if kind else None
    for kind in _known():
        with ignoring(*() if kind == kinds.JOB else (403,)):
            if found := _get(client, kind, namespace, target.name):
                return found
    return None


def _get(client: Client, kind: Kind, namespace: str, name: str) -> Document | None:
    found = client.find(kind.path(namespace, name))
    return found and {"apiVersion": kind.api_version, "kind": kind.name} | found


def kind_of(client: Client, document: Document) -> Kind | None:
    """The kind of an object or of an owner reference; None if the cluster does not serve it."""
    version, name = str(document.get("apiVersion")), document["kind"]
    if known := next((k for k in _known() if (k.api_version, k.name) == (version, name)), None):
        return known
    return next((kind for kind, _ in _served(client, version) if kind.name == name), None)


def with_owners(client: Client, document: Document) -> Iterator[Document]:
    """The object, its controller, and so on upwards, as far as the user may read."""
    for _ in range(_MOST_OWNERS):
        yield document
        metadata, owner = document["metadata"], None
        reference = next(
            (r for r in metadata.get("ownerReferences", ()) if r.get("controller")), None
        )
        with ignoring(403):
            if reference and (kind := kind_of(client, reference)):
                owner = client.find(kind.path(metadata["namespace"], reference["name"]))
        if not (reference and owner and owner["metadata"]["uid"] == reference["uid"]):
            return
        document = owner


def _known() -> Iterator[Kind]:
    yield from _CORE
    # Most commands name a Job, and need not pay for loading these.
    from visibility.model.frameworks.shipped import SHIPPED

    yield from (each.served_as for each in SHIPPED.values())


def _discovered(client: Client, word: str) -> Kind | None:
    groups = (client.find("/apis") or {}).get("groups") or ()
    for version in ("v1", *(group["preferredVersion"]["groupVersion"] for group in groups)):
        for kind, short_names in _served(client, version):
            if word in (kind.name.lower(), kind.plural, *short_names):
                return kind
    return None


def _served(client: Client, version: str) -> Iterator[tuple[Kind, list[str]]]:
    """The namespaced kinds of an API, with their short names."""
    resources: list[Document] = []
    # Another team's aggregated API may be down.
    with ignoring(400, 403, 503):
        resources = (client.find(Kind(version, "", "").path()) or {}).get("resources") or []
    for each in resources:
        if each.get("namespaced") and "/" not in each["name"]:
            yield Kind(version, each["kind"], each["name"]), each.get("shortNames") or []
