"""Writes that succeed only on the version of an object that they were decided on."""

from visibility.kube.client import Client, Params
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.meta import Record
from visibility.model.names import IN_USE_FINALIZER

# The watch brings the result anyway, so the answer need not repeat the whole object.
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"


async def update(
    client: Client,
    kind: kinds.Kind,
    record: Record,
    merge: Document,
    subresource: str = "",
    params: Params | None = None,
) -> int:
    """A merge patch. Returns the resourceVersion that is stored now, as `apply_status` does."""
    metadata = merge.get("metadata", {}) | {"resourceVersion": record.resource_version}
    path = kind.path(record.namespace, record.name, subresource)
    body = merge | {"metadata": metadata}
    return _version(await client.patch(path, body, params=params, accept=METADATA_ONLY))


async def apply_status(
    client: Client, kind: kinds.Kind, record: Record, status: Document, manager: str
) -> int:
    """A server-side apply: what `manager` applied before and `status` leaves out is removed."""
    metadata = {"name": record.name, "resourceVersion": record.resource_version}
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    path = kind.path(record.namespace, record.name, "status")
    # An apply refuses unknown fields anyway, and validation would parse the body a second time.
    params = {"fieldManager": manager, "fieldValidation": "Ignore"}
    return _version(await client.apply(path, body | {"status": status}, params, METADATA_ONLY))


def _version(answer: Document) -> int:
    return int(answer["metadata"]["resourceVersion"])


async def set_finalizer(
    client: Client, kind: kinds.Kind, record: Record, wanted: bool, name: str = IN_USE_FINALIZER
) -> None:
    if wanted != (name in record.finalizers):
        others = [each for each in record.finalizers if each != name]
        finalizers = [*others, name] if wanted else others
        await update(client, kind, record, {"metadata": {"finalizers": finalizers}})


def difference(old: Document, new: Document) -> Document:
    """The merge patch that turns one document into the other."""
    patch: Document = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if nested := difference(old[key], value):
                patch[key] = nested
        elif value != old.get(key):
            patch[key] = value
    return patch
