"""Objects as Table and PartialObjectMetadata."""

from collections.abc import Sequence

import orjson

from apiservice.api import Column
from apiservice.http.negotiation import View
from apiservice.http.slices import rebuild, split
from apiservice.query import Query
from apiservice.request import Document
from apiservice.status import StatusError

_META = "meta.k8s.io/v1"
_NAME_COLUMN = {
    "name": "Name",
    "type": "string",
    "format": "name",
    "description": "The name of the object.",
    "priority": 0,
}


class Presenter:
    """Shows objects in the view that one request negotiated."""

    def __init__(self, view: View, columns: Sequence[Column], query: Query) -> None:
        self._view = view
        self._columns = columns
        self._include = query.get("includeObject") or "Metadata"
        if view is View.TABLE and self._include not in ("None", "Metadata", "Object"):
            raise StatusError.bad_request(
                f"includeObject must be None, Metadata or Object, not {self._include!r}"
            )

    def one(self, item: Document, *, with_columns: bool = True) -> Document:
        if self._view is View.TABLE:
            return {**self._table(_version_of(item), with_columns), "rows": [self._row(item)]}
        return _metadata_only(item) if self._view is View.METADATA else item

    def bookmark(self, item: Document) -> Document:
        if self._view is View.TABLE:
            return {**self._table(_version_of(item), with_columns=False), "rows": []}
        return self.one(item)

    async def convert(self, body: bytes, *, is_list: bool) -> bytes:
        if not is_list:
            return orjson.dumps(self.one(orjson.loads(body)))
        envelope, items = split(body, "items")
        metadata = envelope.get("metadata", {})
        if self._view is View.TABLE:
            return await rebuild(self._table(metadata, with_columns=True), "rows", items, self._row)
        envelope = {"kind": "PartialObjectMetadataList", "apiVersion": _META, "metadata": metadata}
        return await rebuild(envelope, "items", items, _metadata_only)

    def _table(self, metadata: Document, with_columns: bool) -> Document:
        columns = [_NAME_COLUMN, *map(_definition, self._columns)] if with_columns else []
        return {
            "kind": "Table",
            "apiVersion": _META,
            "metadata": metadata,
            "columnDefinitions": columns,
        }

    def _row(self, item: Document) -> Document:
        row: Document = {"cells": [name_of(item), *(column.cell(item) for column in self._columns)]}
        if self._include != "None":
            row["object"] = item if self._include == "Object" else _metadata_only(item)
        return row


def name_of(item: Document) -> str:
    return str(item.get("metadata", {}).get("name", ""))


def _definition(column: Column) -> Document:
    return {
        "name": column.name,
        "type": column.type,
        "format": "",
        "description": column.description,
        "priority": int(column.wide),
    }


def _version_of(item: Document) -> Document:
    return {"resourceVersion": item.get("metadata", {}).get("resourceVersion", "")}


def _metadata_only(item: Document) -> Document:
    metadata = item.get("metadata", {})
    return {"kind": "PartialObjectMetadata", "apiVersion": _META, "metadata": metadata}
