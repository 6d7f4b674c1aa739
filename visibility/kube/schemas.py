"""Asks an installed CRD whether it has a field. One that it lacks is dropped without an error."""

from cachetools import TTLCache

from visibility.kube.client import Client
from visibility.model import kinds
from visibility.model.document import Document

_REMEMBERED_SECONDS = 30.0


class Schemas:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: TTLCache[kinds.Kind, Document] = TTLCache(8, _REMEMBERED_SECONDS)

    async def has_field(self, kind: kinds.Kind, path: str) -> bool:
        """Whether the CRD has the field at a dotted path, which may pass through lists."""
        if (schema := self._known.get(kind)) is None:
            schema = self._known[kind] = await self._read(kind)
        for name in path.split("."):
            fields = schema.get("items", schema).get("properties") or {}
            if name not in fields:
                return False
            schema = fields[name]
        return True

    def forget(self) -> None:
        self._known.clear()

    async def _read(self, kind: kinds.Kind) -> Document:
        group, version = kind.api_version.split("/")
        crd = await self._client.get(kinds.CRD.path(name=f"{kind.plural}.{group}"))
        served = (entry for entry in crd["spec"]["versions"] if entry["name"] == version)
        return next((entry["schema"]["openAPIV3Schema"] for entry in served), {})
